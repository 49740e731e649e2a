"""Dates that lie apart from all others, such as the 1970-01-01 that a timestamp of 0 gives."""

from collections.abc import Iterator
from datetime import date

import numpy as np

from typedata._audit.collector import Chunk, LedgerCollector, Scan
from typedata._audit.collectors.column_values import located_columns
from typedata._audit.collectors.odd.outliers import apart
from typedata._audit.report.summary import Summary
from typedata._schema.errors import Problem

LEAST_DAYS = 366
"""The days by which a date must lie apart. Data is often gathered in a few short spells."""

_HINT = "1970-01-01, 1900-01-01 and 9999-12-31 often stand for a missing date. Give None for it."


class OddDates(LedgerCollector[str]):
    """Notes the day of each date and time."""

    def add(self, chunk: Chunk) -> None:
        for column, positions in located_columns(chunk):
            if column.field.spec.type in ("date", "datetime") and len(positions):
                convert = chunk.plan.all_fields[column.field].convert
                dates = (
                    each if isinstance(each, date) else convert(each) for each in column.values
                )
                days = np.fromiter(map(date.toordinal, dates), np.float32, len(positions))
                self.ledger.add(column.field.name, positions, days)

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        for name in sorted(self.ledger):
            entries = self.ledger[name]
            days = entries.values
            if not (odd := apart(days, days)).any() or odd.all():
                continue
            usual = days[~odd]
            odd &= (days < usual.min() - LEAST_DAYS) | (days > usual.max() + LEAST_DAYS)
            if odd.any():
                seen = f"all other dates are {_span(days[~odd])}, but it is {_span(days[odd])}"
                yield scan.warning(name, "outliers", seen, _HINT, entries.positions()[odd])


def _span(days: np.ndarray) -> str:
    ends = dict.fromkeys(date.fromordinal(int(day)) for day in (days.min(), days.max()))
    return " to ".join(map(str, ends))
