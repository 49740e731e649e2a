"""Pascal VOC: an XML file for each image, in the images' folder or in one of its own."""

import re
from collections import Counter, defaultdict
from functools import cached_property, partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from typedata._datasets.layouts import boxes
from typedata._datasets.layouts.boxes import MAX_LABEL_BYTES, without_suffix
from typedata._datasets.layouts.splits import by_split
from typedata._datasets.layouts.table import FileColumn, FlatTextColumn, MediaTable, Openers
from typedata._datasets.layouts.tree import Tree, content_of, head_of, listed_in, warning_about
from typedata._datasets.tables.file_kinds import refusal
from typedata._datasets.tables.walk import path_under
from typedata._schema.errors import Problem
from typedata._schema.text import brief

MAX_LEVELS = 32
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}
_LIST = re.compile(r"(?:.*/)?imagesets/main/[^/]+\.txt", re.I)
_OF_ONE_CLASS = re.compile(r".*\s(-1|0|1)")
"""A line of a list such as `cat_train.txt`, which says whether an image shows that class."""


class _Annotation(NamedTuple):
    """What one XML file says. A size that it does not declare is NaN."""

    filename: str = ""
    size: tuple[float, ...] = (np.nan, np.nan)
    objects: tuple[tuple[str, list[float], bool], ...] = ()
    fault: str | None = None


def splits(tree: Tree) -> Openers:
    files = tree.with_suffix(".xml")
    if not any(re.search(rb"<annotation[\s>]", head_of(tree.path_of(f), 4096)) for f in files):
        return {}
    if not tree.images:
        raise refusal(tree.given, "has Pascal VOC files and no image. Pass the folder with both.")
    dataset = _VocDataset(tree, files)
    return {name: partial(dataset.table, images) for name, images in dataset.splits.items()}


class _VocDataset:
    """The images of all splits, each with its XML file."""

    def __init__(self, tree: Tree, files: list[str]) -> None:
        self.tree, self.files = tree, files
        self.lists = [
            path
            for path in tree.others
            if _LIST.fullmatch(path) and head_of(tree.path_of(path), 64).strip()
        ]
        stems: dict[str, dict[str, str]] = defaultdict(dict)
        for file in files:
            folder, _, name = file.rpartition("/")
            stems[folder][without_suffix(name)] = file
        self.file_of: dict[str, str | None] = {}
        for folder, own in stems.items():
            for images, annotated in _image_folders(tree, folder, set(own)).items():
                self._pair({stem: own[stem] for stem in sorted(annotated)}, images)
        self.file_of = dict(sorted(self.file_of.items()))
        self.splits = self._listed_splits() or self._folder_splits()

    def _pair(self, files: dict[str, str], folder: str) -> None:
        """Give each file the image of its own name. Only without one does `<filename>` count."""
        names, left = self.tree.images[folder], dict(files)
        for name in names:
            self._claim(path_under(folder, name), files.get(without_suffix(name)))
            left.pop(without_suffix(name), None)
        for stem, file in left.items():
            image = path_under(folder, _read(self.tree, file).filename)
            if self.file_of.get(image, file) is not None:  # it is missing, or has its own
                image = path_under(folder, stem + PurePosixPath(names[0]).suffix)
            self._claim(image, file)

    def _claim(self, image: str, file: str | None) -> None:
        if (earlier := self.file_of.get(image)) and file:
            raise refusal(self.tree.path_of(image), f"has two annotations: {earlier} and {file}.")
        self.file_of[image] = earlier or file

    def _listed_splits(self) -> dict[str, list[str]]:
        by_stem = defaultdict(list)
        for image in self.file_of:
            by_stem[PurePosixPath(image).stem].append(image)
        found: dict[str, list[str]] = {}
        for file in map(self.tree.path_of, self.lists):
            lines = listed_in(file)
            if all(map(_OF_ONE_CLASS.fullmatch, lines)) and by_stem.keys().isdisjoint(lines):
                continue
            if file.stem in found:
                raise refusal(self.tree.given, "holds several VOC datasets. Pass one's folder.")
            found[file.stem] = []
            for line in lines:
                path = PureWindowsPath(line)
                images = by_stem.get(path.name) or by_stem.get(path.stem, [])
                found[file.stem] += _meant_by(file, path, images) or [
                    path_under(_folder_of(min(self.file_of)), f"{line}.jpg")
                ]
        return found

    def _folder_splits(self) -> dict[str, list[str]]:
        """The splits that the folders of the images name, or else those of the XML files."""
        found = _by_folder({image: image for image in self.file_of})
        if "" in found:
            by_files = _by_folder({image: file for image, file in self.file_of.items() if file})
            return found if "" in by_files else by_files
        return found

    @cached_property
    def annotations(self) -> dict[str, _Annotation]:
        return {image: _read(self.tree, file) for image, file in self.file_of.items() if file}

    def table(self, images: list[str]) -> MediaTable:
        classes = sorted({name for each in self.annotations.values() for name, *_ in each.objects})
        ids = {name: number for number, name in enumerate(classes)}
        own = [self.annotations.get(image, _Annotation()) for image in images]
        found = [each for annotation in own for each in annotation.objects]
        shared = boxes.namesakes(self.annotations)
        faults = (shared.get(image) or each.fault for image, each in zip(images, own, strict=True))
        objects = boxes.Objects(
            counts=np.array([len(each.objects) for each in own]),
            boxes=np.array([box for _, box, _ in found]),
            labels=np.array([ids[name] for name, _, _ in found]),
            more={"difficult": boxes.flags([difficult for _, _, difficult in found])},
            faults={row: fault for row, fault in enumerate(faults) if fault},
        )
        paths = FlatTextColumn(images)
        files = FileColumn(
            paths, self.tree.base, self.tree.root, np.array([each.size for each in own])
        )
        options = {"boxes": "xyxy"}
        warnings = self._warnings(images)
        return boxes.detection_table("Voc", paths, files, objects, options, classes, warnings)

    def _warnings(self, images: list[str]) -> list[Problem]:
        misnamed = [
            str(self.file_of[image])
            for image in images
            if (named := self.annotations.get(image, _Annotation()).filename)
            and PurePosixPath(image).stem not in (named, without_suffix(named))
        ]
        unlisted = sorted(set(self.file_of).difference(*self.splits.values()))
        hint = "Each is read with the image of its own name. Look at the boxes in the report."
        return [
            *warning_about(
                misnamed, "whose <filename> is another image's", hint, kind="other image"
            ),
            *warning_about(
                unlisted,
                "in no list of ImageSets/Main" if self.lists else "in no split",
                "",
                "image",
            ),
            *self.tree.unread([*self.files, *self.lists], set(map(_folder_of, self.file_of))),
        ]


def _folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def _by_folder(paths: dict[str, str]) -> dict[str, list[str]]:
    """Images, by the split that the folder of each one's path names."""
    found = by_split(dict.fromkeys(map(_folder_of, paths.values())))
    split_of = {folder: name for name, (_, folders) in found.items() for folder in folders}
    images = defaultdict(list)
    for image, path in paths.items():
        images[split_of[_folder_of(path)]].append(image)
    return images


def _meant_by(file: Path, entry: PureWindowsPath, images: list[str]) -> list[str]:
    """Of the images that have an entry's name, those in the folder that it gives."""
    if len(set(map(_folder_of, images))) < 2:
        return images
    own = f"/{entry.parent.as_posix()}"
    meant = [image for image in images if f"/{_folder_of(image)}".endswith(own)]
    if len(set(map(_folder_of, meant))) != 1:
        which = f"{images[0]} or {images[-1]}"
        raise refusal(
            file, f"lists {brief(entry.as_posix())}, which may be {which}. Add its folder."
        )
    return meant


def _image_folders(tree: Tree, folder: str, stems: set[str]) -> dict[str, set[str]]:
    """Where the images of a folder's XML files are, and which of the `stems` belong there.

    That is the folder itself, or else the nearest. The first also takes those without an image.
    """
    if folder in tree.images:
        return {folder: stems}
    steps = Counter(folder.split("/"))
    nearness = {each: (steps & Counter(each.split("/"))).total() for each in tree.images}
    nearest = max(nearness.values())
    named = {
        each: stems.intersection(map(without_suffix, tree.images[each]))
        for each in nearness
        if nearness[each] == nearest
    }

    def fit(each: str) -> tuple[int, bool]:
        return len(named[each]), "image" in each.lower()  # and not the masks

    best, *others = sorted(named, key=fit, reverse=True)
    found, left = {best: named[best]}, stems - named[best]
    for each in others:
        if named[each] and named[each] <= left:  # masks would have the names of other images
            found[each] = named[each]
            left -= named[each]
    found[best] |= left
    return found


def _read(tree: Tree, file: str) -> _Annotation:
    try:
        return _annotation(_parsed(tree.path_of(file)))
    except (ValueError, LookupError, expat.ExpatError) as error:
        return _Annotation(fault=f"{file}, which cannot be used: {error}")


def _parsed(path: Path) -> Element:
    def refuse_entity(name: str, *_: object) -> None:
        raise ValueError(f"it has the entity {brief(name)}, and entities are not expanded")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    parser.Parse(content_of(path, MAX_LABEL_BYTES).lstrip(), True)
    level = [root := builder.close()]
    for _ in range(MAX_LEVELS):
        level = [child for element in level for child in element]
    if level:
        raise ValueError(f"it is more than {MAX_LEVELS} levels deep")
    return root


def _annotation(root: Element) -> _Annotation:
    if root.tag != "annotation":
        raise ValueError(f"it holds {brief(root.tag)}, and no <annotation>")
    size: tuple[float, ...] = (np.nan, np.nan)
    if _text(root, "size/width") or _text(root, "size/height"):
        size = _number(root, "size/width"), _number(root, "size/height")
    elements = root.findall("object")
    if len(elements) < sum(1 for _ in root.iter("object")):
        raise ValueError("it has an <object> that is not directly in <annotation>")
    objects = []
    for number, element in enumerate(elements):
        try:
            objects.append(_object(element))
        except ValueError as error:
            raise ValueError(f"in object {number}, {error}") from None
    return _Annotation(PureWindowsPath(_text(root, "filename")).name, size, tuple(objects))


def _object(element: Element) -> tuple[str, list[float], bool]:
    """An object's class, box and `difficult`. Its parts, such as hands, are no objects."""
    name, difficult = _text(element, "name"), _text(element, "difficult")
    if not name:
        raise ValueError("<name> is missing or empty")
    if difficult.lower() not in _FLAGS:
        raise ValueError(f"<difficult> is {brief(difficult)}, and not 0 or 1")
    if len(found := element.findall("bndbox")) != 1:
        raise ValueError(f"there are {len(found)} of <bndbox>")
    return name, [_number(found[0], corner) for corner in _CORNERS], _FLAGS[difficult.lower()]


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _number(element: Element, path: str) -> float:
    text = _text(element, path)
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"<{path}> is {brief(text)}, which is no number") from None
