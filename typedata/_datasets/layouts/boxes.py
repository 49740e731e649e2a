"""What the layouts for detection share: their table, and label files that lie by their images."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from typedata._check.convert.records import Incomplete
from typedata._check.rules.padded_labels import IGNORED
from typedata._datasets.layouts.table import (
    IMAGE,
    FileColumn,
    FlatListColumn,
    FlatTextColumn,
    MediaTable,
    Options,
)
from typedata._schema.errors import Problem

MAX_LABEL_BYTES = 4 << 20
"""The greatest size of a file that annotates one image."""


class Objects(NamedTuple):
    """The objects of all images, end to end."""

    counts: np.ndarray
    """How many each image has."""
    boxes: np.ndarray
    labels: np.ndarray
    more: Mapping[str, tuple[Options, np.ndarray]]
    """Further fields, with a value for each object."""
    faults: Mapping[int, str]
    """For each image whose annotations cannot be used, the file and the cause."""


def detection_table(
    name: str,
    paths: FlatTextColumn,
    images: FileColumn,
    objects: Objects,
    box_options: Options,
    classes: Sequence[str] | int,
    warnings: Sequence[Problem],
) -> MediaTable:
    hint = "Correct the annotation, or exclude the sample."
    faults = {row: Incomplete(got, hint, "annotation") for row, got in objects.faults.items()}
    boxes = {"type": "float32", "shape": "n 4", "within": "h w", **box_options}
    # A padding of 0 would be the first class.
    labels = {"type": "int64", "shape": "n", "classes": classes or None, "pad": IGNORED}
    fields = {
        "image": (IMAGE, images),
        "boxes": (
            boxes,
            FlatListColumn(as_floats(objects.boxes).reshape(-1, 4), objects.counts, faults),
        ),
        "labels": (labels, FlatListColumn(objects.labels.astype(np.int64), objects.counts, {})),
    }
    for key, (options, values) in objects.more.items():
        fields[key] = options, FlatListColumn(values, objects.counts, {})
    return MediaTable(name, "h w n", fields, paths, warnings)


def as_floats(numbers: np.ndarray) -> np.ndarray:
    """The numbers as float32. One that is too large becomes inf, which the check names."""
    with np.errstate(over="ignore"):
        return numbers.astype(np.float32)


def flags(values: Sequence[bool] | np.ndarray) -> tuple[Options, np.ndarray]:
    """A field with a bool for each object."""
    return {"type": "bool", "shape": "n"}, np.asarray(values, bool)


def without_suffix(path: str) -> str:
    return os.path.splitext(path)[0]


def namesakes(images: Iterable[str]) -> dict[str, str]:
    """The fault of each image that differs from another only in its suffix."""
    alike = defaultdict(list)
    for path in set(images):
        alike[without_suffix(path)].append(path)
    return {
        path: f"one label file for both {' and '.join(sorted(paths))}"
        for paths in alike.values()
        if len(paths) > 1
        for path in paths
    }
