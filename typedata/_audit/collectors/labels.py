"""Labels from which a model would learn nothing, or would learn the padding."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from typedata._audit.collector import CaseCollector, Chunk, Collector, Scan
from typedata._audit.column_values import blocks_of, holds_numbers, runs_of
from typedata._audit.summary import Summary
from typedata._columns.cells import starts_of
from typedata._columns.column import Column
from typedata._errors import Problem
from typedata._infer.observe import IGNORED
from typedata._spec.layout import Field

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
    """Samples that have nothing but `ignore_index`."""

    def add(self, chunk: Chunk) -> None:
        for field in chunk.plan.fields:
            if (ignored := _ignored_in(field)) is None:
                continue
            column = chunk.columns.by_field[field]
            for number in _all_ignored(column, ignored):
                position = column.positions[number]
                was_cut = chunk.amendments and "truncated" in chunk.amendments[position]
                key = field.name + _TRUNCATED * bool(was_cut)
                self.cases[key].add(chunk.indices[position])

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        for field in scan.plan.fields:
            ignored = _ignored_in(field)
            if cases := self.cases.get(field.name + _TRUNCATED):
                message = f"no label is left after truncation, only {ignored}, in {cases}"
                yield Problem(field.name, "no label", message, _CUT)
            if not (cases := self.cases.get(field.name)):
                continue
            figures = summary.fields[field.name]
            if figures.get("min", ignored) == figures.get("max", ignored) == ignored:
                hint = _ALL if len(field.axes) == 1 else _NAN_LOSS
                yield Problem(field.name, "no label", f"every label is {ignored}", hint)
            elif field.axes and field.spec.ignore_index is not None:
                message = f"every label is {ignored} in {cases}"
                yield Problem(field.name, "no label", message, _SOME)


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
    """Fields that hold -100, and that the schema would pad with 0."""

    def __init__(self) -> None:
        self.with_ignored: set[str] = set()
        self.with_other_negatives: set[str] = set()

    def add(self, chunk: Chunk) -> None:
        for field in filter(_is_padded_with_0, chunk.plan.fields):
            for array in blocks_of(chunk.columns.by_field[field]):
                negatives = array[array < 0]
                if (negatives != IGNORED).any():
                    self.with_other_negatives.add(field.name)
                elif negatives.size:
                    self.with_ignored.add(field.name)

    def merge(self, other: Self) -> None:
        self.with_ignored |= other.with_ignored
        self.with_other_negatives |= other.with_other_negatives

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        message = f"it holds {IGNORED} and is padded with 0, so a loss would count its padding"
        for name in sorted(self.with_ignored - self.with_other_negatives):
            yield Problem(name, "padded labels", message, f"Declare ignore_index={IGNORED}.")


def _is_padded_with_0(field: Field) -> bool:
    if not _are_signed_ids(field) or field.spec.ignore_index is not None or field.spec.pad:
        return False
    dims = [dim for axis in field.axes for dim in axis.dims if dim.ragged]
    return any(field.lays_out(dim) and not dim.packed for dim in dims)
