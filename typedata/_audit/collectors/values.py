"""The range of each field's values, its classes, and what they suggest."""

import dataclasses
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from typedata._audit.collector import Chunk, Collector, Scan
from typedata._audit.collectors.column_values import blocks_of
from typedata._audit.report.summary import Summary
from typedata._batch.display.frames import is_image
from typedata._check.arrays import NAMES
from typedata._check.plan import FieldCheck
from typedata._check.rules.gaps import are_gaps
from typedata._collate.columns.lists import Items
from typedata._collate.columns.reader import Columns
from typedata._schema.errors import Problem
from typedata._schema.spec.dtypes import range_of
from typedata._schema.spec.layout import Field
from typedata._schema.spec.models import FieldSpec

SCALED_TWICE = 0.005
"""The maximum up to which images look scaled twice: a little over 1/255."""

SEEN_CLASSES, SAMPLES_OF_A_CLASS = 0.95, 5
"""The share of the other classes, and the samples for each, with which chance hides no class 0."""


@dataclasses.dataclass
class Values:
    """The finite values of one field, apart from `ignore_index` and gaps."""

    low: float = math.inf
    high: float = -math.inf
    classes: Counter[int] = dataclasses.field(default_factory=Counter)
    absent: int = 0
    ignored: int = 0
    non_finite: int = 0
    gaps: int = 0
    unknown: int = 0

    @property
    def seen(self) -> bool:
        return self.low <= self.high

    def add(self, array: np.ndarray, spec: FieldSpec) -> None:
        if spec.ignore_index is not None:
            kept = array[array != spec.ignore_index]
            self.ignored += array.size - kept.size
            array = kept
        if spec.missing is not None:
            kept = array[~are_gaps(array, spec, spec.dtypes[0])]
            self.gaps += array.size - kept.size
            array = kept
        if not spec.finite:
            kept = array[np.isfinite(array)]
            self.non_finite += array.size - kept.size
            array = kept
        if array.size == 0 or array.dtype.kind == "c":
            return
        least, greatest = range_of(NAMES[array.dtype])  # images soon reach both, and are skipped
        if self.low > least:
            self.low = min(self.low, array.min().item())
        if self.high < greatest:
            self.high = max(self.high, array.max().item())
        if spec.classes is not None:
            ids, counts = class_counts(array, spec.class_count or 0)
            self.classes.update(dict(zip(ids.tolist(), counts.tolist(), strict=True)))

    def merge(self, other: "Values") -> None:
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.classes.update(other.classes)
        self.absent += other.absent
        self.ignored += other.ignored
        self.non_finite += other.non_finite
        self.gaps += other.gaps
        self.unknown += other.unknown


def class_counts(ids: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    if classes > ids.size:
        return np.unique(ids, return_counts=True)
    counts = np.bincount(ids.ravel().astype(np.intp, copy=False))
    return np.flatnonzero(counts), counts[counts > 0]


class FieldValues(Collector):
    """Collects each field's range and class counts, and warns of what they suggest."""

    def __init__(self) -> None:
        self.values: defaultdict[str, Values] = defaultdict(Values)

    def add(self, chunk: Chunk) -> None:
        for name, count in chunk.unknown.items():
            self.values[name].unknown += count
        self._add_columns(chunk.columns)

    def _add_columns(self, columns: Columns) -> None:
        for field, column in columns.by_field.items():
            values = self.values[field.name]
            if field.spec.optional:
                values.absent += columns.count - len(column.positions)
            if isinstance(column, Items):
                self._add_columns(column.columns)
            for array in blocks_of(column):
                values.add(array, field.spec)

    def merge(self, other: Self) -> None:
        for name, values in other.values.items():
            self.values[name].merge(values)

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        for field, check in scan.plan.all_fields.items():
            values = self.values[field.name]
            if field.kind != "computed":
                summary.fields[field.name] = _figures(field.spec, values)
            if values.seen:
                yield from _warnings(field, check, values)


def _figures(spec: FieldSpec, values: Values) -> dict[str, Any]:
    figures: dict[str, Any] = {"type": spec.notation}
    if values.seen:
        figures |= {"min": values.low, "max": values.high}
    counts = {"absent": values.absent, "ignored": values.ignored, "non_finite": values.non_finite}
    counts |= {"gaps": values.gaps, "unknown": values.unknown}
    figures |= {name: count for name, count in counts.items() if count}
    if (total := spec.class_count) is not None:
        names = spec.classes if isinstance(spec.classes, tuple) else range(total)
        figures["classes"] = {str(names[id]): count for id, count in sorted(values.classes.items())}
        figures["unused_classes"] = total - len(values.classes)
    return figures


def _counts_from_one(field: Field, values: Values) -> bool:
    """Whether a sample's one label is never 0. Among boxes and tokens, 0 is often set aside."""
    if not isinstance(field.spec.classes, int) or field.axes or field.parent.in_list:
        return False
    has_the_others = len(values.classes) >= max(2, SEEN_CLASSES * (field.spec.classes - 1))
    is_enough = values.classes.total() >= SAMPLES_OF_A_CLASS * field.spec.classes
    return values.low == 1 and has_the_others and is_enough


def _warnings(field: Field, check: FieldCheck, values: Values) -> Iterator[Problem]:
    for rule in check.rules:
        for warning in rule.warnings(values.low, values.high):
            yield warning.of(field.name)
    if _counts_from_one(field, values):
        hint = "If the labels count from 1, subtract 1. Otherwise one output of the model is idle."
        yield Problem(field.name, "no class 0", f"the classes run from 1 to {values.high}", hint)
    like_image = is_image(field) or (len(field.axes) >= 2 and field.spec.max == 1)
    if like_image and values.low >= 0 and 0 < values.high <= SCALED_TWICE:
        yield Problem(
            field.name,
            "dark images",
            f"the maximum of all images is {values.high:.4g}",
            "Were they scaled twice? ToTensor() already divides by 255.",
        )
