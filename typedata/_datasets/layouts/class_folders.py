"""A folder of images or of recordings, with or without a folder for each class."""

import re
from collections import Counter
from contextlib import suppress
from functools import partial

import numpy as np

from typedata._check.convert.audio import open_recording
from typedata._check.convert.files import file_for
from typedata._datasets.layouts.splits import by_split
from typedata._datasets.layouts.table import (
    IMAGE,
    FileColumn,
    FlatTextColumn,
    MediaTable,
    Openers,
    Options,
)
from typedata._datasets.layouts.tree import Tree
from typedata._datasets.tables.arrays import ArrayColumn
from typedata._datasets.tables.file_kinds import is_data, refusal
from typedata._datasets.tables.walk import path_under

PROBED_RECORDINGS = 32
_CHOOSE = "Choose the files with a glob, such as */*.jpg."
_INPUTS = re.compile(r"(jpeg|raw)?[-_ ]?(image|img)s?", re.I)
_TARGETS = re.compile(r"(mask|label|annotation|ground[-_ ]?truth|gt|seg(mentation)?)s?", re.I)


def splits(tree: Tree) -> Openers:
    media = tree.images or tree.audio
    if not media:
        return {}
    if tree.images and tree.audio:
        image, recording = (_first_in(each) for each in (tree.images, tree.audio))
        raise refusal(tree.given, f"holds both images ({image}) and audio ({recording}). {_CHOOSE}")
    for path in filter(is_data, map(tree.path_of, tree.others)):
        raise refusal(path, f"may hold labels, in no layout that we know. {_CHOOSE}")
    found = by_split(media) if tree.is_folder else {"": ("", list(media))}
    class_of = _classes_of(
        [
            {folder: folder.removeprefix(top).lstrip("/") for folder in folders}
            for top, folders in found.values()
        ]
    )
    _refuse_masks(tree, set(class_of.values()))
    return {name: partial(_table, tree, class_of, folders) for name, (_, folders) in found.items()}


def _classes_of(splits: list[dict[str, str]]) -> dict[str, str]:
    """The class of each folder. `splits` has, for each folder, its path from its split's own.

    An archive often unpacks to one folder around all the classes, which is no class itself.
    """
    steps = [{folder: path.partition("/") for folder, path in own.items()} for own in splits]
    has_one_folder = all(len({first for first, _, _ in own.values()}) == 1 for own in steps)
    if has_one_folder and any(all(rest for _, _, rest in own.values()) for own in steps):
        return _classes_of([{folder: rest for folder, (*_, rest) in own.items()} for own in steps])
    return {folder: first for own in steps for folder, (first, _, _) in own.items()}


def _refuse_masks(tree: Tree, classes: set[str]) -> None:
    """Raise for `images/` beside `masks/`, which are the two halves of each sample."""
    inputs, targets = (sorted(filter(each.fullmatch, classes)) for each in (_INPUTS, _TARGETS))
    if inputs and targets:
        raise refusal(
            tree.given,
            f"has {inputs[0]}/ beside {targets[0]}/, which look like images and their masks, and "
            'not like classes. Pair their paths in a table, as in {"image": [...], "mask": [...]}, '
            "and pass that.",
        )


def _first_in(media: dict[str, list[str]]) -> str:
    return next(path_under(folder, names[0]) for folder, names in media.items())


def _table(tree: Tree, class_of: dict[str, str], folders: list[str]) -> MediaTable:
    media = tree.images or tree.audio
    folders = sorted(folders, key=lambda folder: (class_of[folder], folder))  # as ImageFolder does
    prefixes = [path_under(folder, "") for folder in folders]
    lists = [media[folder] for folder in folders]
    paths = FlatTextColumn(
        [at + name for at, names in zip(prefixes, lists, strict=True) for name in names]
    )
    files = FileColumn(paths, tree.base, tree.root)
    name, ragged, key = ("Images", "h w", "image") if tree.images else ("Audio", "time", "audio")
    fields: dict[str, tuple[Options, FileColumn | ArrayColumn]]
    fields = {key: (IMAGE if tree.images else _audio_field(tree), files)}
    warnings = tree.unread((), media)
    if class_of[folders[-1]]:
        if not class_of[folders[0]]:
            loose = tree.path_of(prefixes[0] + lists[0][0])
            raise refusal(loose, f"lies beside the folders of classes, and has none. {_CHOOSE}")
        classes = sorted(set(class_of.values()) - {""})
        ids = {name: number for number, name in enumerate(classes)}
        labels = np.repeat([ids[class_of[folder]] for folder in folders], list(map(len, lists)))
        fields["label"] = {"type": "int", "classes": classes}, ArrayColumn(labels)
    return MediaTable(name, ragged, fields, paths, warnings)


def _audio_field(tree: Tree) -> Options:
    """The field for the commonest rate and count of channels, among files from all splits."""
    paths = [path_under(folder, name) for folder, names in tree.audio.items() for name in names]
    votes: Counter[tuple[int, int]] = Counter()
    for path in paths[:: -(-len(paths) // PROBED_RECORDINGS)]:
        with suppress(Exception), open_recording(file_for(tree.path_of(path))) as recording:
            votes[recording.samplerate, recording.channels] += 1
    # If none can be opened, each sample's error says why.
    rate, channels = max(votes, key=votes.__getitem__, default=(16_000, 1))
    shape = "time" if channels == 1 else f"{channels} time"
    return {"type": "float32", "shape": shape, "sample_rate": rate}
