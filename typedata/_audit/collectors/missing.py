"""NaN, inf and missing values, in fields that take them."""

from collections.abc import Iterator

import numpy as np

from typedata._audit.collector import CaseCollector, Chunk, Positions, Scan
from typedata._audit.collectors.column_values import (
    holds_numbers,
    located_columns,
    runs_of,
)
from typedata._audit.report.summary import Summary
from typedata._collate.columns.column import Column
from typedata._collate.columns.lists import Items
from typedata._collate.columns.reader import Columns
from typedata._collate.columns.rows import as_array
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field
from typedata._schema.text import first_few

MOST_WARNINGS = 6
"""The most fields that get a warning each. More share one."""

_WORDS = {
    "missing": (
        "it is missing",
        "Fill or exclude them. If values may be missing, declare the field optional in a schema.",
    ),
    "nan": (
        "it has NaN",
        "One NaN makes the loss NaN. It often comes from 0/0, as in normalising silence or a flat "
        "image.\nIf it marks gaps, declare missing=float('nan') in a schema.",
    ),
    "inf": (
        "it has inf",
        "It comes from a division by 0, from log(0) or from an overflow, and isnan() misses it.",
    ),
}


class MissingValues(CaseCollector):
    """Names the minority for whose sake an inferred field is optional, or takes NaN.

    A declared `finite=False` is mostly meant for NaN, so a minority with inf is named there too.
    """

    def add(self, chunk: Chunk) -> None:
        if chunk.inferred is not None:
            self._add_absent(chunk.columns, chunk.positions)
        for column, positions in located_columns(chunk):
            field = column.field
            if holds_numbers(field) and field.spec.takes_nan and len(positions):
                for kind, test in [("inf", np.isinf), ("nan", np.isnan)]:
                    if kind == "inf" or chunk.inferred is not None:
                        found = as_array(positions)[_having(column, test)]
                        self.cases[field.name, kind].extend(found.tolist())

    def _add_absent(self, columns: Columns, positions: Positions) -> None:
        """Note the absent fields of samples, or of the items of their lists."""
        for field, column in columns.by_field.items():
            if field.spec.optional:
                is_absent = ~column.present(columns.count)
                around = _record_around(field, columns)
                if around is not None:  # the fields of an absent record are absent with it
                    is_absent &= around.present(columns.count)
                self.cases[field.name, "missing"].extend(as_array(positions)[is_absent].tolist())
            if isinstance(column, Items):
                self._add_absent(column.columns, as_array(positions)[column.owners])

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        for kind, (seen, hint) in _WORDS.items():
            names = [field.name for field in scan.plan.all_fields]
            having = {name: np.unique(self.cases.get((name, kind), ())) for name in names}
            having = {name: at for name, at in having.items() if 0 < len(at) < scan.samples / 2}
            if len(having) > MOST_WARNINGS:
                everywhere = f"{seen} in some of {len(having)} fields ({first_few(list(having))})"
                yield scan.warning(None, kind, everywhere, hint, np.concatenate([*having.values()]))
            else:
                yield from (scan.warning(name, kind, seen, hint, at) for name, at in having.items())


def _record_around(field: Field, columns: Columns) -> Column | None:
    found = (column for other, column in columns.by_field.items() if other.record is field.parent)
    return next(found, None)


def _having(column: Column, test: np.ufunc) -> np.ndarray:
    """Marks the values that have an element which passes `test`."""
    marks = []
    for array, sizes in runs_of(column):
        marked = np.zeros(len(sizes), bool)
        marked[sizes.cumsum().searchsorted(np.flatnonzero(test(array)), "right")] = True
        marks.append(marked)
    return np.concatenate(marks)
