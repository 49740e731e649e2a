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
from typedata._datasets.layouts.splits import are_splits, by_split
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
from typedata._datasets.tables.paths import split_in
from typedata._datasets.tables.walk import path_under, walk
from typedata._schema.errors import Problem, SchemaError, TypedataError
from typedata._schema.files.document import MAX_BYTES, Document
from typedata._schema.spec.models import as_list
from typedata._schema.text import brief

MAX_CLASSES = 100_000
_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
PROBED_LABELS = 64
"""How many text files beside images are read, to tell boxes from captions."""
_NAMES_FILES = ("classes.txt", "obj.names")
_ROW = re.compile(rb"(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t]+[-+.\deE]+){4}")
_LAST_IMAGES = re.compile(r"^(.*/)?(images)(?=/|$)", re.I)


class _DataFile(Document):
    kind = "a YOLO data file"


def by_data_file(tree: Tree) -> Openers:
    files = [f for f in _data_files(tree, tree.others) if "/" not in f]
    if not files:
        return {}
    if len(files) > 1:
        raise refusal(tree.given, f"has the YOLO data files {' and '.join(files)}. Pass one.")
    file = tree.path_of(files[0])
    data = _data_in(file)
    keys = [key for key in _SPLIT_KEYS if data.get(key)]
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
    lists = [_relative(tree, place) for own in places.values() for place in own]
    return _YoloDataset(tree, images, _classes_in(file, data), files + lists, warnings).openers()


def by_folders(tree: Tree) -> Openers:
    texts = tree.with_suffix(".txt")
    labelled = {os.path.dirname(path).lower() for path in texts}
    folders = [folder for folder in tree.images if _LAST_IMAGES.match(folder)]
    if labelled.isdisjoint(_label_folder(folder).lower() for folder in folders):
        if not _lie_beside_images(tree, texts):
            return {}
        folders = list(tree.images)
    images = {
        split: [path_under(folder, name) for folder in own for name in tree.images[folder]]
        for split, (_, own) in by_split(folders).items()
    }
    return _YoloDataset(tree, images, _classes_near(tree), [], []).openers()


def _lie_beside_images(tree: Tree, texts: list[str]) -> bool:
    """Whether images have text files of their own names that hold boxes, as LabelImg saves them."""
    if not texts:
        return False
    stems = {without_suffix(path_under(at, n)) for at, names in tree.images.items() for n in names}
    own = [text for text in texts if without_suffix(text) in stems]
    probed = own[:: len(own) // PROBED_LABELS + 1]
    return any(_ROW.match(head_of(tree.path_of(text), 256)) for text in probed)


def _classes_near(tree: Tree) -> Sequence[str] | None:
    """The class names of a dataset that was not opened by its data file."""
    files = tree.others
    if are_splits([os.path.basename(tree.base)]):  # its data file is beside the other splits
        files = [*files, *(f"../{name}" for name in next(walk(Path(tree.base).parent))[1])]
    found: dict[tuple[str, ...], Path] = {}
    for file in map(tree.path_of, filter(_is_names_file, files)):
        found[tuple(_checked(file, listed_in(file)))] = file
    for file in map(tree.path_of, _data_files(tree, files)):
        if isinstance(names := _classes_in(file, _data_in(file)), list):
            found[tuple(names)] = file
    if len(found) > 1:
        first, second, *_ = found.values()
        raise refusal(first, f"names other classes than {second}.")
    return next(map(list, found), None)


def _is_names_file(path: str) -> bool:
    return os.path.basename(path) in _NAMES_FILES


def _data_files(tree: Tree, files: list[str]) -> list[str]:
    return [f for f in files if f.lower().endswith((".yaml", ".yml")) and _is_data(tree, f)]


def _data_in(file: Path) -> dict[str, Any]:
    try:
        data = _DataFile(file).data
    except SchemaError as error:
        raise TypedataError(str(error)) from None
    return data if isinstance(data, dict) else {}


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
        extra = "" if (place.parent / "data").exists() else "data/"  # which CVAT's entries have
        entries = (each.replace("\\", "/").removeprefix(extra) for each in listed_in(place))
        found = [os.path.join(place.parent, each) for each in entries]
    else:
        raise refusal(file, f"names {place}, which does not exist.")
    return [_relative(tree, path) for path in found]


def _relative(tree: Tree, path: str | Path) -> str:
    return os.path.relpath(path, tree.base).replace(os.sep, "/")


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
        read: list[str],
        warnings: list[Problem],
    ) -> None:
        """`read` are the files that gave the images: a data file, and its lists."""
        self.tree, self.images, self.classes, self.warnings = tree, images, classes, warnings
        self.read = [*read, *filter(_is_names_file, tree.others)]
        self.count = classes if isinstance(classes, int) else len(classes or ()) or MAX_CLASSES
        self._rows: dict[str, np.ndarray | str] = {}

    def openers(self) -> Openers:
        return {name: partial(self._table, name) for name in self.images}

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
        left = sorted(
            f for f in texts.difference(found.values(), self.read) if not _is_names_file(f)
        )
        hint = "Is the image missing, or has it another name? Its boxes are in no sample."
        self.warnings += warning_about(left, "without an image", hint, "label file")
        if self.tree.is_folder:
            self.warnings += self.tree.unread([*self.read, *texts], folders)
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

    def _unlabelled(self, split: str) -> dict[str, str]:
        """The fault of each image, if a split that needs label files has not one."""
        images = self.images[split]
        if split_in(split) not in ("train", "validation") or self._file_of.keys() & images:
            return {}
        return {
            image: f"no {without_suffix(_label_folder(image))}.txt, nor any label file in {split}"
            for image in images
        }

    def _table(self, split: str) -> MediaTable:
        images = self.images[split]
        faults = boxes.namesakes(self._file_of) | self._unlabelled(split)
        own = [faults.get(image) or self._rows_of(image) for image in images]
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
