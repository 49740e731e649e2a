"""YOLO: a text file of boxes for each image, found by a data YAML or as `images/` and `labels/`."""

import os
import re
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from typedata._datasets.layouts import boxes
from typedata._datasets.layouts.boxes import MAX_LABEL_BYTES, without_suffix
from typedata._datasets.layouts.splits import by_split
from typedata._datasets.layouts.table import FileColumn, FlatTextColumn, MediaTable, Openers
from typedata._datasets.layouts.tree import (
    Tree,
    head_of,
    images_among,
    lines_of,
    listed_in,
    warning_about,
)
from typedata._datasets.tables.file_kinds import refusal
from typedata._datasets.tables.walk import path_under, walk
from typedata._schema.errors import Problem, SchemaError, TypedataError
from typedata._schema.files.document import MAX_BYTES, Document
from typedata._schema.spec.models import as_list
from typedata._schema.text import brief

MAX_CLASSES = 100_000
_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
_NAMES_FILE = "classes.txt"
_LAST_IMAGES = re.compile(r"^(.*/)?(images)(?=/|$)", re.I)


class _DataFile(Document):
    kind = "a YOLO data file"


def by_data_file(tree: Tree) -> Openers:
    files = [f for f in tree.with_suffix(".yaml", ".yml") if "/" not in f and _is_data(tree, f)]
    if not files:
        return {}
    if len(files) > 1:
        raise refusal(tree.given, f"has the YOLO data files {' and '.join(files)}. Pass one.")
    file = tree.path_of(files[0])
    try:
        data = _DataFile(file).data
    except SchemaError as error:
        raise TypedataError(str(error)) from None
    keys = [key for key in _SPLIT_KEYS if isinstance(data, dict) and data.get(key)]
    if not keys:
        raise refusal(file, "names no images under train, val or test.")
    places = {
        key: [_place(tree, file, data.get("path"), each) for each in as_list(data[key])]
        for key in keys
    }
    warnings = []
    if len(places) > 1 and not all(map(Path.exists, places.get("test", ()))):  # as exports have it
        warnings = warning_about(
            as_list(data["test"]), f"that {file.name} names and that is not there", "", "split"
        )
        del places["test"]
    images = {
        key: [image for place in own for image in _images_at(tree, file, place)]
        for key, own in places.items()
    }
    if tree.is_folder:
        read = [*files, *tree.with_suffix(".txt")]
        warnings += tree.unread(read, {os.path.dirname(f) for own in images.values() for f in own})
    return _YoloDataset(tree, images, _classes_in(file, data), warnings).openers()


def by_folders(tree: Tree) -> Openers:
    texts = tree.with_suffix(".txt")
    labelled = {os.path.dirname(path).lower() for path in texts}
    folders = [folder for folder in tree.images if _LAST_IMAGES.match(folder)]
    if labelled.isdisjoint(_label_folder(folder).lower() for folder in folders):
        return {}
    images = {
        split: [path_under(folder, name) for folder in own for name in tree.images[folder]]
        for split, (_, own) in by_split(folders).items()
    }
    lists = {
        tuple(listed_in(tree.path_of(path))): tree.path_of(path)
        for path in texts
        if os.path.basename(path) == _NAMES_FILE
    }
    if len(lists) > 1:
        first, second, *_ = lists.values()
        raise refusal(first, f"names other classes than {second}.")
    classes = next((_checked(file, names) for names, file in lists.items()), None)
    return _YoloDataset(tree, images, classes, tree.unread(texts, folders)).openers()


def _is_data(tree: Tree, file: str) -> bool:
    text = head_of(tree.path_of(file), MAX_BYTES)
    keys = (b"names|nc", "|".join(_SPLIT_KEYS).encode())
    start = rb"(?m)(^(\xef\xbb\xbf)?|[{,\r]) *['\"]?(%s)['\"]? *:"
    return all(re.search(start % each, text) for each in keys)


def _place(tree: Tree, file: Path, path: object, entry: object) -> Path:
    """The folder or the list that an entry of a data file means.

    Its `path` often holds only on its author's machine, and Roboflow's entries begin with a `../`
    too many. So each is also sought from the file's own folder.
    """
    if not isinstance(entry, str) or "\0" in f"{path}{entry}":
        raise refusal(file, f"has {brief(entry)} in place of a folder or a list of images.")
    start, entry = (str(each or "").replace("\\", "/") for each in (path, entry))
    tried = [
        Path(os.path.normpath(os.path.join(tree.base, folder, each)))
        for folder in (start, "")
        for each in (entry, entry.removeprefix("../"))
    ]
    place = next(filter(os.path.exists, tried), tried[0])
    root = tree.root or tree.base
    if os.path.exists(place) and not place.is_relative_to(root):
        raise refusal(file, f"names {place}, outside {root}. If you trust it, give a wider root=.")
    return place


def _images_at(tree: Tree, file: Path, place: Path) -> list[str]:
    """The images in a folder or a list, as paths from the data file's folder."""
    if place.is_dir():
        folders = walk(place)
        found = [
            f"{place}/{path_under(at, n)}" for at, names in folders for n in images_among(names)
        ]
    elif place.exists():
        found = [os.path.join(place.parent, each.replace("\\", "/")) for each in listed_in(place)]
    else:
        raise refusal(file, f"names {place}, which does not exist.")
    return [os.path.relpath(path, tree.base).replace(os.sep, "/") for path in found]


def _classes_in(file: Path, data: dict[str, Any]) -> Sequence[str] | int | None:
    names, count = data.get("names"), data.get("nc")
    if isinstance(names, dict) and set(names) == set(map(str, range(len(names)))):
        names = [names[str(number)] for number in range(len(names))]
    if names is None and (count is None or (type(count) is int and 0 < count <= MAX_CLASSES)):
        return count
    if not isinstance(names, list) or not all(isinstance(name, str | int) for name in names):
        raise refusal(file, "needs names: a list, or a name for each id from 0, with no gap.")
    if count is not None and str(count) != str(len(names)):
        raise refusal(file, f"has nc: {brief(count)}, and {len(names)} names.")
    return _checked(file, list(map(str, names)))


def _checked(file: Path, names: Sequence[str]) -> Sequence[str]:
    ids: dict[str, int] = {}
    for number, name in enumerate(names):
        if ids.setdefault(name, number) != number:
            raise refusal(file, f"has the name {brief(name)} for both {ids[name]} and {number}.")
    return list(names)


def _label_folder(folder: str) -> str:
    """The folder with `labels` for the last `images` in it. Without one, it is the same."""
    spelt = {"Images": "Labels", "IMAGES": "LABELS"}
    return _LAST_IMAGES.sub(lambda found: (found[1] or "") + spelt.get(found[2], "labels"), folder)


class _YoloDataset:
    """The images of all splits, and their label files."""

    def __init__(
        self,
        tree: Tree,
        images: dict[str, list[str]],
        classes: Sequence[str] | int | None,
        warnings: list[Problem],
    ) -> None:
        self.tree, self.images, self.classes, self.warnings = tree, images, classes, warnings
        self.count = classes if isinstance(classes, int) else len(classes or ()) or MAX_CLASSES
        self._rows: dict[str, np.ndarray | str] = {}

    def openers(self) -> Openers:
        return {name: partial(self._table, images) for name, images in self.images.items()}

    @cached_property
    def _file_of(self) -> dict[str, str]:
        """Each image's label file, if it has one. The others are noted among the warnings."""
        every = [image for own in self.images.values() for image in own]
        folders = {folder: _label_folder(folder) for folder in set(map(os.path.dirname, every))}
        beside = {own: self._texts_in(own) for own in {*folders, *folders.values()}}
        found = {}
        for image in every:
            folder, name = os.path.split(image)
            stem = without_suffix(name)
            if file := beside[folders[folder]].get(stem) or beside[folder].get(stem):
                found[image] = file
        texts = {file for own in beside.values() for file in own.values()}
        texts.update(f for f in self.tree.with_suffix(".txt") if "labels" in f.lower().split("/"))
        left = sorted(f for f in texts - set(found.values()) if Path(f).name != _NAMES_FILE)
        hint = "Is the image missing, or has it another name? Its boxes are in no sample."
        self.warnings += warning_about(left, "without an image", hint, "label file")
        return found

    def _texts_in(self, folder: str) -> dict[str, str]:
        path = self.tree.path_of(folder)
        is_allowed = Path(os.path.normpath(path)).is_relative_to(self.tree.root or self.tree.base)
        names = next(walk(path))[1] if is_allowed and os.path.isdir(path) else []
        return {
            name[:-4]: path_under(folder, name) for name in names if name.lower().endswith(".txt")
        }

    def _rows_of(self, image: str) -> np.ndarray | str:
        """An image's rows of class and box, or else what is wrong with its file."""
        file = self._file_of.get(image)
        if file is None:
            return np.empty((0, 5))
        if file not in self._rows:
            try:
                lines = lines_of(self.tree.path_of(file), MAX_LABEL_BYTES)
                self._rows[file] = np.reshape([self._row(*line) for line in lines], (-1, 5))
            except ValueError as error:
                self._rows[file] = f"{file}, which cannot be used: {error}"
        return self._rows[file]

    def _row(self, number: int, line: str) -> list[float]:
        try:
            row = list(map(float, line.split()))
        except ValueError:
            row = []
        if len(row) != 5:
            more = ". Polygons, keypoints and scores are not read" if len(row) > 5 else ""
            raise ValueError(f"line {number} is {brief(line)}, and not 'class cx cy w h'{more}")
        if not (row[0].is_integer() and 0 <= row[0] < self.count):
            raise ValueError(f"line {number} has the class {row[0]:g}, not in 0..{self.count - 1}")
        return row

    def _table(self, images: list[str]) -> MediaTable:
        shared = boxes.namesakes(self._file_of)
        own = [shared.get(image) or self._rows_of(image) for image in images]
        rows = np.concatenate([np.empty((0, 5)), *(r for r in own if not isinstance(r, str))])
        objects = boxes.Objects(
            counts=np.array([0 if isinstance(each, str) else len(each) for each in own]),
            boxes=rows[:, 1:],
            labels=rows[:, 0],
            more={},
            faults={row: each for row, each in enumerate(own) if isinstance(each, str)},
        )
        classes = self.classes
        if not classes:  # so many as the labels of all splits need
            every = (
                each for each in map(self._rows_of, self._file_of) if not isinstance(each, str)
            )
            classes = 1 + int(max((each[:, 0].max(initial=0) for each in every), default=0))
        paths = FlatTextColumn(images)
        files = FileColumn(paths, self.tree.base, self.tree.root)
        options = {"boxes": "cxcywh", "normalized": True}
        return boxes.detection_table("Yolo", paths, files, objects, options, classes, self.warnings)
