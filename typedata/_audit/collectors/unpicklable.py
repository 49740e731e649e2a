"""Python objects that could not leave a worker process."""

import pickle
from collections.abc import Iterator

from typedata._audit.collector import CaseCollector, Chunk, Scan
from typedata._audit.report.summary import Summary
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field
from typedata._schema.spec.models import CODE_TYPE


class Unpicklable(CaseCollector):
    """Warns of samples whose Python objects cannot be pickled."""

    def add(self, chunk: Chunk) -> None:
        for field in filter(_may_hold_anything, chunk.plan.fields):
            column = chunk.columns.by_field[field]
            for position, value in zip(column.positions, column.values, strict=True):
                try:
                    pickle.dumps(value)
                except Exception:
                    self.cases[field.name].append(chunk.positions[position])

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        hint = "A worker process cannot send it. Drop the field, or use worker_method='thread'."
        for name, cases in self.cases.items():
            yield scan.warning(name, "unpicklable", "cannot be pickled", hint, cases)


def _may_hold_anything(field: Field) -> bool:
    """Whether a field's type allows any object, even a lock."""
    name = field.spec.type
    is_open = name in (CODE_TYPE, "list", "tuple", "dict") or "Any" in name
    return field.kind == "object" and is_open
