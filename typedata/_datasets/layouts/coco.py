"""COCO: one JSON file with the images, the categories and the annotations of a split."""

import gc
import json
import mmap
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from typedata._datasets.layouts import boxes
from typedata._datasets.layouts.boxes import without_suffix
from typedata._datasets.layouts.table import (
    FileColumn,
    FlatTextColumn,
    MediaTable,
    Openers,
    Options,
)
from typedata._datasets.layouts.tree import Tree, content_of, head_of, warning_about
from typedata._datasets.tables.file_kinds import refusal
from typedata._datasets.tables.paths import other_words, spellings_of, split_in
from typedata._schema.text import brief

MAX_BYTES = 4 << 30
MAX_KEYPOINTS = 1000
SOUGHT_IMAGES = 16
"""How many of a file's images are looked for, to find their folder."""
_FIRST_LINE_BYTES = _CATEGORIES_BYTES = 16 << 20
_CATEGORIES = re.compile(rb'"categories"\s*:\s*(?=\[\s*\{)')

Entries = list[dict[str, Any]]


def splits(tree: Tree) -> Openers:
    files = [file for file in tree.with_suffix(".json") if _is_coco(tree.path_of(file))]
    # COCO itself has keypoints for the same splits, which go by their whole names.
    instances = [file for file in files if os.path.basename(file).startswith("instances_")]
    main = next(filter(_are_splits, [files, instances]), [])
    share_folder = len(set(map(os.path.dirname, files))) == 1
    openers = {}
    for file in files:
        if file in main:
            name, peers = _split_of(file), main
        else:
            name = without_suffix(os.path.basename(file) if share_folder else file)
            peers = [each for each in files if other_words(each) == other_words(file)]
        openers[name] = partial(_table, tree, file, files, peers)
    return openers


def _are_splits(files: list[str]) -> bool:
    """Whether there is only one file, or each names another split."""
    return len(files) == 1 or len(set(map(_split_of, files)) - {""}) == len(files)


def _is_coco(path: Path) -> bool:
    """Whether a file is one JSON object, and not JSON Lines, with COCO's keys. None is parsed."""
    if not head_of(path, 4096).removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        end = text.find(b"\n", 0, _FIRST_LINE_BYTES)
        if end > 0 and text[:end].rstrip().endswith(b"}") and text[end : end + 64].split():
            return False
        has_objects = text.find(b'"category_id"') >= 0 or text.find(b'"categories"') >= 0
        return has_objects and text.find(b'"images"') >= 0


def _split_of(file: str) -> str:
    """The word of a file's name, or else its folder, that names a split, such as `val2017`."""
    *folders, stem = without_suffix(file).split("/")
    return next(filter(split_in, [*reversed(stem.split("_")), *reversed(folders)]), "")


@contextmanager
def _without_collections() -> Iterator[None]:
    """Pause the garbage collector, which would go through millions of new objects many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _table(tree: Tree, file: str, files: list[str], peers: list[str]) -> MediaTable:
    """The table of one of the `files`. Its `peers`, itself included, share their classes."""
    path = tree.path_of(file)
    try:
        with _without_collections():
            return _built(tree, file, files, peers, json.loads(content_of(path, MAX_BYTES)))
    except RecursionError:
        raise refusal(path, "is nested too deeply to be a COCO file.") from None
    except ValueError as error:
        raise refusal(path, f"cannot be read as COCO: {error}.") from None


def _built(
    tree: Tree, file: str, files: list[str], peers: list[str], data: dict[str, Any]
) -> MediaTable:
    images = _entries(data, "images", "id", "file_name")
    categories = _categories_of(data)
    annotations = _entries(data, "annotations") if "annotations" in data else []
    rows = _positions(images, "images", annotations, "image_id")
    strays = [
        f"image_id {brief(annotations[at].get('image_id'))}" for at in np.flatnonzero(rows < 0)
    ]
    hint = "Their boxes are in no sample."
    warnings = warning_about(strays, f"of images that {file} does not list", hint, "annotation")
    if tree.is_folder:
        warnings += tree.unread(files, _annotated_folders(tree, files))
    order = np.argsort(rows, kind="stable")[len(strays) :]

    labels = _positions(categories, "categories", annotations, "category_id")
    corners = _numbers([each.get("bbox") for each in annotations], 4)
    crowd = [each.get("iscrowd") or 0 for each in annotations]
    usable = {
        "category_id": ("is none of the categories", labels >= 0),
        "bbox": ("is not four numbers", np.isfinite(corners).all(1)),
        "iscrowd": ("is not 0 or 1", np.array([each in (0, 1) for each in crowd], bool)),
    }
    more = {"crowd": boxes.flags(np.array([each == 1 for each in crowd], bool)[order])}
    if any(each.get("keypoints") for each in annotations):
        options, points = _keypoints(annotations, categories, labels)
        are_points = np.isfinite(points).all((1, 2))
        usable["keypoints"] = "are not x, y and v for each point of its category", are_points
        more["keypoints"] = options, points[order]
    faults = {
        int(rows[at]): f"annotation {brief(annotations[at].get('id'))} of {file}, whose {key} "
        f"{fault}: {brief(annotations[at].get(key))}"
        for key, (fault, good) in usable.items()
        for at in np.flatnonzero(~good)[::-1]
    }
    counts = np.bincount(rows[order], minlength=len(images))
    own = _ids_by_name(categories)
    classes = _classes_of_all(
        own if peer == file else _ids_by_name(_categories_in(tree.path_of(peer)))
        for peer in sorted(peers, key=lambda peer: split_in(_split_of(peer)) != "train")
    )
    numbers = {name: number for number, name in enumerate(classes)}
    renumbered = np.array([*map(numbers.get, own), 0])  # the last is for an unknown category
    objects = boxes.Objects(counts, corners[order], renumbered[labels[order]], more, faults)

    names = [str(image["file_name"]).replace("\\", "/") for image in images]
    sizes = _numbers([[image.get("width"), image.get("height")] for image in images], 2)
    paths = FlatTextColumn(names)
    found = FileColumn(paths, tree.root or _image_folder(tree.path_of(file), names), None, sizes)
    return boxes.detection_table(
        "Coco", paths, found, objects, {"boxes": "xywh"}, classes, warnings
    )


def _entries(data: dict[str, Any], section: str, *keys: str) -> Entries:
    entries = data.get(section)
    if type(entries) is not list or not set(map(type, entries)) <= {dict}:
        raise ValueError(f"{section} is {brief(entries)}, and no list of objects")
    for key in keys:
        for number, entry in enumerate(entries):
            if entry.get(key) is None:
                raise ValueError(f"{section}[{number}] has no {key}")
    return entries


def _category_id(category: dict[str, Any]) -> int:
    try:
        return int(category["id"])
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"the category id {brief(category['id'])} is no number") from None


def _positions(entries: Entries, section: str, annotations: Entries, key: str) -> np.ndarray:
    """Where among `entries` the id of each annotation is, or -1. `7` and `"7"` are one id."""
    places: dict[str, int] = {}
    for number, entry in enumerate(entries):
        if places.setdefault(str(entry["id"]), number) != number:
            raise ValueError(f"two of its {section} have the id {brief(entry['id'])}")
    return np.array([places.get(str(each.get(key)), -1) for each in annotations], np.int64)


def _numbers(lists: list[Any], size: int) -> np.ndarray:
    """An array with a row for each list. That of one which is not `size` numbers holds NaN."""
    with suppress(TypeError, ValueError, OverflowError):
        if set(map(type, lists)) <= {list} and set(map(len, lists)) <= {size}:
            array = np.fromiter(chain.from_iterable(lists), np.float64, len(lists) * size)
            return array.reshape(-1, size)
    if len(lists) == 1:
        return np.full((1, size), np.nan)
    half = len(lists) // 2
    return np.concatenate([_numbers(lists[:half], size), _numbers(lists[half:], size)])


def _keypoints(
    annotations: Entries, categories: Entries, labels: np.ndarray
) -> tuple[Options, np.ndarray]:
    """The field and its points. Lacking points are unmarked, and unusable ones are NaN."""
    given = [each.get("keypoints") or [] for each in annotations]
    lengths = Counter(len(each) // 3 for each in given if type(each) is list and each)
    usual = max(lengths, key=lengths.__getitem__, default=1)
    named = [each.get("keypoints") for each in categories]
    due = [len(each) if type(each) is list and each else usual for each in [*named, None]]
    most = max(1, *due)
    if most > MAX_KEYPOINTS:
        raise ValueError(f"an object has more than {MAX_KEYPOINTS:,} keypoints")
    padded = [
        each + [0] * (3 * most - len(each))
        if type(each) is list and len(each) in (0, 3 * due[label])
        else None
        for each, label in zip(given, labels.tolist(), strict=True)
    ]
    points = _numbers(padded, 3 * most)
    options = {"type": "float32", "shape": f"n {most} 3", "points": "xyv", "within": "h w"}
    return options, boxes.as_floats(points).reshape(-1, most, 3)


def _ids_by_name(categories: Entries) -> dict[str, int]:
    """Where a name comes again, as in Roboflow's exports, the earlier gets its id added."""
    names = [str(each["name"]).strip() for each in categories]
    last = {name: number for number, name in enumerate(names)}
    ids = list(map(_category_id, categories))
    return {
        name if last[name] == number else f"{name} ({ids[number]})": ids[number]
        for number, name in enumerate(names)
    }


def _classes_of_all(splits: Iterable[dict[str, int]]) -> list[str]:
    """The names of all splits, in the order of their ids in the first split that has each."""
    ids: dict[str, int] = {}
    for own in splits:
        ids |= {name: own[name] for name in own if name not in ids}
    return sorted(ids, key=ids.__getitem__)


def _categories_in(path: Path) -> Entries:
    """Another split's categories, without parsing its annotations. A broken file has none."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        for start in [found.end() for found in _CATEGORIES.finditer(text)]:
            with suppress(ValueError, RecursionError):
                rest = text[start : start + _CATEGORIES_BYTES].decode(errors="replace")
                data = {"categories": json.JSONDecoder().raw_decode(rest)[0]}
                return _categories_of(data)
    return []


def _categories_of(data: dict[str, Any]) -> Entries:
    return sorted(_entries(data, "categories", "id", "name"), key=_category_id)


def _annotated_folders(tree: Tree, files: list[str]) -> list[str]:
    """The folders of images, but for those of a split that no file is for."""
    splits = {split_in(_split_of(file)) for file in files}
    return [
        folder
        for folder in tree.images
        if "" in splits or split_in(_split_of(f"{folder}/")) in {"", *splits}
    ]


def _image_folder(file: Path, names: list[str]) -> str:
    """The folder near a file that holds most of its images, or else the file's own."""
    tops = [file.parent, *[file.parent.parent] * (file.parent.name.lower() == "annotations")]
    split = _split_of(file.name)
    own = [file.stem.rpartition("_")[2], file.stem, split, *spellings_of(split)]
    inner = [*own, *(f"images/{each}" for each in own), "", "images", "data"]
    sought = names[:: len(names) // SOUGHT_IMAGES + 1]
    folders = [file.parent, *(top / each for top in tops for each in inner if ".." not in each)]
    counts = [sum(os.path.isfile(folder / name) for name in sought) for folder in folders]
    return str(folders[counts.index(max(counts))])
