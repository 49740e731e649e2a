"""Large numbers, such as timestamps and ids, that a float32 field cannot tell apart."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import compress

import numpy as np

from typedata._audit.collector import CaseCollector, Chunk, Scan
from typedata._audit.collectors.column_values import (
    blocks_of,
    holds_numbers,
    located_columns,
    stacked,
)
from typedata._audit.report.summary import Summary
from typedata._check.convert.casts import FLOAT32_WHOLE, loses_units
from typedata._collate.columns.column import Column, Pieces
from typedata._schema.errors import Problem

_HINT = "Declare it as float64 or as an integer, or subtract an offset first."


class Rounded(CaseCollector):
    """Warns of samples with numbers that float32 rounds by more than their fractions."""

    def add(self, chunk: Chunk) -> None:
        for column, positions in located_columns(chunk):
            field = column.field
            if holds_numbers(field) and field.spec.dtypes == ("float32",) and _is_large(column):
                self.cases[field.name].extend(compress(positions, _rounded(column, chunk)))

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        for name, cases in sorted(self.cases.items()):
            if cases:
                message = f"float32 rounds numbers above {FLOAT32_WHOLE:,}"
                message += f", and does so in {scan.which(cases)}"
                yield scan.about(Problem(name, "precision", message, _HINT), cases)


def _is_large(column: Column) -> bool:
    """Whether a column has numbers that float32 may have rounded.

    Nothing is lost where values come as float32, as most large arrays do.
    """
    if column.field.kind == "tensor" and _come_as_float32(column):
        return False
    return any((np.abs(array) >= FLOAT32_WHOLE).any() for array in blocks_of(column))


def _come_as_float32(column: Column) -> bool:
    if isinstance(column, Pieces) or not column.positions:  # it has forgotten what they came as
        return False
    return str(getattr(column.values[0], "dtype", "")).endswith("float32")


def _rounded(column: Column, chunk: Chunk) -> np.ndarray:
    """True for each value that lost more than a fraction."""
    if column.field.kind == "scalar" and (floats := stacked(column)) is not None:
        return (np.abs(floats) > FLOAT32_WHOLE) & (floats.astype(np.float32) != floats)
    values = column.values
    if isinstance(column, Pieces) and column.field in chunk.plan.fields:
        values, positions = chunk.reader.raw_values(column.field, chunk.raw)
        by_position = dict(zip(positions, values, strict=True))
        values = [by_position.get(position) for position in column.positions]
    return np.array(list(map(_loses_units, values)), bool)


def _loses_units(value: object) -> bool:
    with suppress(TypeError, ValueError, RuntimeError):  # such as lists of different lengths
        array = np.asarray(value)
        return array.dtype.kind in "iuf" and loses_units(array)
    return False
