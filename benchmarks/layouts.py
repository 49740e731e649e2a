"""Opening a folder of images and a COCO file, and workers' memory, beside the usual readers.

python -m benchmarks.layouts [--scale 0.1]

A reader whose library is not installed is left out: `ImageFolder` needs torchvision.
"""

import argparse
import contextlib
import importlib.util
import io
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch.utils.data import DataLoader

from benchmarks.harness import duration, interleaved, table
from benchmarks.table_memory import in_a_fresh_process, written_by_worker
from typedata import typed

IMAGES, CLASSES, BOXES_AN_IMAGE = 100_000, 100, 10
SIDE = 32


def write_images(folder: Path, count: int) -> list[str]:
    jpeg = io.BytesIO()
    Image.new("RGB", (SIDE, SIDE), "teal").save(jpeg, "JPEG")
    names = [f"class_{number % CLASSES:03}/{number:08}.jpg" for number in range(count)]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(jpeg.getvalue())
    return names


def write_coco(path: Path, names: list[str]) -> None:
    rng, count = np.random.default_rng(0), len(names) * BOXES_AN_IMAGE
    boxes = rng.uniform(1, SIDE / 2, (count, 4)).round(2).tolist()
    owners, labels = (rng.integers(0, bound, count).tolist() for bound in (len(names), CLASSES))
    images = [
        {"id": number, "file_name": name, "width": SIDE, "height": SIDE}
        for number, name in enumerate(names)
    ]
    annotations = [
        {"id": number, "image_id": owner, "category_id": label, "bbox": box, "iscrowd": 0}
        for number, (owner, label, box) in enumerate(zip(owners, labels, boxes, strict=True))
    ]
    categories = [{"id": number, "name": f"class {number}"} for number in range(CLASSES)]
    path.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )


def image_folder(folder: Path) -> Any:
    from torchvision.datasets import ImageFolder

    return ImageFolder(folder)


class CocoImages:
    """A dataset on pycocotools, as torchvision's `CocoDetection` is."""

    def __init__(self, file: Path) -> None:
        from pycocotools.coco import COCO

        with contextlib.redirect_stdout(io.StringIO()):
            self.coco = COCO(file)
        self.folder, self.ids = file.parent / "images", list(self.coco.imgs)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> Any:
        image = self.coco.imgs[self.ids[index]]
        objects = self.coco.loadAnns(self.coco.getAnnIds(image["id"]))
        boxes = np.array([each["bbox"] for each in objects])
        return Image.open(self.folder / image["file_name"]).convert("RGB"), boxes


def seconds_to_open(reader: Callable[[Path], Any], path: Path, library: str) -> float:
    importlib.import_module(library)
    started = time.perf_counter()
    dataset = reader(path)
    seconds = time.perf_counter() - started
    assert len(dataset)
    return seconds


def over_an_epoch(reader: Callable[[Path], Any], path: Path) -> list[str]:
    options = {"shuffle": True, "num_workers": 2, "multiprocessing_context": "fork"}
    if reader is typed:
        loader = typed(path).dataloader(64, batch_transform=written_by_worker, **options)
    else:
        loader = DataLoader(reader(path), 64, collate_fn=written_by_worker, **options)
    sizes = list(loader)
    return [f"{sizes[at]:.0f} MiB" for at in (4, len(sizes) // 2, -1)]


def compared(title: str, path: Path, peer: str, reader: Callable[..., Any], library: str) -> None:
    readers = {"`typed`": (typed, "typedata")}
    if importlib.util.find_spec(library.partition(".")[0]):
        readers[peer] = reader, library
    runs = {
        name: partial(in_a_fresh_process, seconds_to_open, function, path, module)
        for name, (function, module) in readers.items()
    }
    table(
        f"{title}: the time to open it, and a worker's private memory over an epoch",
        ["Reader", "Opening", "At the start", "Half-way", "At the end"],
        (
            [name, duration(seconds), *in_a_fresh_process(over_an_epoch, readers[name][0], path)]
            for name, seconds in interleaved(runs, 3).items()
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("data", nargs="?", help="not used: all data is made")
    parser.add_argument("--scale", type=float, default=1, help="a share of the full size")
    count = int(IMAGES * parser.parse_args().scale)
    with tempfile.TemporaryDirectory() as name:
        folder, file = Path(name, "images"), Path(name, "instances.json")
        write_coco(file, write_images(folder, count))
        title = f"A folder of {count:,} images"
        compared(title, folder, "`ImageFolder`", image_folder, "torchvision.datasets")
        title = f"A COCO file of {count * BOXES_AN_IMAGE:,} boxes"
        compared(title, file, "pycocotools", CocoImages, "pycocotools.coco")


if __name__ == "__main__":
    main()
