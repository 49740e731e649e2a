"""Small datasets on disk, in each layout."""

import json
import zlib

import numpy as np
from PIL import Image

from typedata import check

WIDTH, HEIGHT = 40, 30


def photos(folder, *names, size=(WIDTH, HEIGHT)):
    """Write an image under each name. No two are alike."""
    for name in names:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        Image.fromarray(rng.integers(0, 256, (size[1], size[0], 3), np.uint8)).save(path)
    return folder


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def voc_xml(filename, *objects, size=(WIDTH, HEIGHT)):
    """An annotation. Each object is a name and four corners."""
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    lines = [
        "<annotation>",
        f"<filename>{filename}</filename>",
        "<size><width>{}</width><height>{}</height></size>".format(*size),
        *(
            f"<object><name>{name}</name><bndbox>{corners.format(*box)}</bndbox></object>"
            for name, *box in objects
        ),
        "</annotation>",
    ]
    return "\n".join(lines)


def column(dataset, key):
    return [np.asarray(sample[key]).tolist() for sample in dataset]


def errors_of(dataset):
    """The text of each bad sample's error, by its id."""
    return {error.id: str(error) for error in check(dataset).errors}


def unread_in(dataset):
    kinds = ("not read", "other image")
    return [each.message for each in check(dataset).warnings if each.kind in kinds]
