"""Labels from which a model would learn nothing, or would learn the padding."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from typedata._audit.collector import CaseCollector, Chunk, Collector, Scan
from typedata._audit.collectors.column_values import (
    blocks_of,
    holds_numbers,
    located_columns,
    runs_of,
)
from typedata._audit.infer.guesses import MOST_CLASSES_BESIDE_VOID
from typedata._audit.infer.observe import VOID
from typedata._audit.report.summary import Summary
from typedata._batch.display.frames import is_image
from typedata._check.arrays import starts_of
from typedata._check.rules.padded_labels import IGNORED, leaves_padding_open, padding_hint
from typedata._check.rules.rule import kinds_of
from typedata._collate.columns.column import Column
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field

_NAN_LOSS = "A batch of these has a NaN loss."
_CUT = f"{_NAN_LOSS} Raise max_length, cut the other end, or filter."
_ALL = (
    f"{_NAN_LOSS} If a chat template marks the labels, does it have "
    "{% generation %} around the assistant's turns?"
)
_SOME = f"{_NAN_LOSS} Filter them out, or declare min_labels=1 and skip them."
_TRUNCATED = " after truncation"


def _are_signed_ids(field: Field) -> bool:
    is_tensor = field.kind == "tensor" and field.spec.index_into is None
    return is_tensor and field.spec.type.startswith("int")


def _ignored_in(field: Field) -> int | None:
    """The value that marks no label. torch's own needs no declaration."""
    if field.spec.ignore_index is None and _are_signed_ids(field) and field.axes:
        return IGNORED
    if holds_numbers(field) and field.spec.index_into is None:
        return field.spec.ignore_index
    return None


class NoLabels(CaseCollector):
    """Warns of samples that have nothing but `ignore_index`."""

    def add(self, chunk: Chunk) -> None:
        for field in chunk.plan.fields:
            if (ignored := _ignored_in(field)) is None:
                continue
            column = chunk.columns.by_field[field]
            for number in _all_ignored(column, ignored):
                position = column.positions[number]
                was_cut = chunk.adjustments and "truncated" in chunk.adjustments[position]
                key = field.name + _TRUNCATED * bool(was_cut)
                self.cases[key].append(chunk.positions[position])

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        for field in scan.plan.fields:
            ignored = _ignored_in(field)
            if cases := self.cases.get(field.name + _TRUNCATED):
                message = f"no label is left after truncation, only {ignored}"
                yield scan.warning(field.name, "no label", message, _CUT, cases)
            if not (cases := self.cases.get(field.name)):
                continue
            figures = summary.fields[field.name]
            if figures.get("min", ignored) == figures.get("max", ignored) == ignored:
                hint = _ALL if len(field.axes) == 1 else _NAN_LOSS
                everywhere = Problem(field.name, "no label", f"every label is {ignored}", hint)
                yield scan.about(everywhere, cases)
            elif field.axes and field.spec.ignore_index is not None:
                message = f"every label is {ignored} in {scan.which(cases)}"
                yield scan.about(Problem(field.name, "no label", message, _SOME), cases)


def _all_ignored(column: Column, ignored: int) -> list[int]:
    """The numbers of the values that have elements, and no label among them."""
    found, done = [], 0
    for array, sizes in runs_of(column):
        is_ignored = array == ignored
        if is_ignored.any():
            filled = np.flatnonzero(sizes)
            starts = starts_of(sizes)[filled]
            found += (done + filled[np.logical_and.reduceat(is_ignored.ravel(), starts)]).tolist()
        done += len(sizes)
    return found


class PaddedAsLabels(Collector):
    """Fields that seem to mark "no label" with -100 or 255, and that would be padded with 0.

    One sample cannot show that for a mask or for narrow integers, so no rule names it.
    """

    def __init__(self) -> None:
        self.marked: set[tuple[str, int]] = set()
        """Each field's name, with the marker that it holds."""
        self.with_classes: set[tuple[str, int]] = set()
        """The fields that also hold a class above 0. In a mask of 0 and 255, 255 is foreground."""
        self.ordinary: set[tuple[str, int]] = set()
        """The fields whose other values show that the marker is a number like them."""

    def add(self, chunk: Chunk) -> None:
        for column, _ in located_columns(chunk):
            for marker in _possible_markers(column.field):
                key = column.field.name, marker
                for array in blocks_of(column):
                    if key not in self.ordinary:
                        self._add_values(key, array)

    def _add_values(self, key: tuple[str, int], array: np.ndarray) -> None:
        marker = key[1]
        others = array[array != marker]
        least, greatest = others.min(initial=0), others.max(initial=0)
        if others.size < array.size:
            self.marked.add(key)
        if greatest > 0 or marker == IGNORED:
            self.with_classes.add(key)
        # In a mask, 255 lies apart from the classes. An image has values all the way up to it.
        if least < 0 or (marker == VOID and greatest >= MOST_CLASSES_BESIDE_VOID):
            self.ordinary.add(key)

    def merge(self, other: Self) -> None:
        self.marked |= other.marked
        self.with_classes |= other.with_classes
        self.ordinary |= other.ordinary

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        for name, marker in sorted((self.marked & self.with_classes) - self.ordinary):
            message = f"it holds {marker} and is padded with 0, so a loss would count its padding"
            yield Problem(name, "padded labels", message, padding_hint(marker))


def _possible_markers(field: Field) -> Iterator[int]:
    spec = field.spec
    if not (holds_numbers(field) and leaves_padding_open(spec) and field.padded):
        return
    if kinds_of(spec) != {"integer"} or spec.index_into or spec.boxes or spec.points:
        return
    if not set(spec.dtypes).isdisjoint(("int16", "int8")):
        yield IGNORED
    has_colours = is_image(field) and any(axis.size in (3, 4) for axis in field.axes)
    if len(field.axes) >= 2 and not (has_colours or field.depth):
        yield VOID
