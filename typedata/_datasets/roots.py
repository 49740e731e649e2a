"""A dataset's `root`: the folder from which the paths in its samples are sought.

One batch may hold samples of several datasets, so each path is given its root as it is read.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from typedata._check.convert.files import rooted, sought_from
from typedata._check.convert.many import Item
from typedata._check.convert.records import SavedRecord, rows_of
from typedata._check.plan import CheckPlan
from typedata._schema.spec.layout import Field, Record

Read = Callable[..., Any]


def folder_of(data: str | os.PathLike[str]) -> str:
    """The default root of a data file, a folder of them, or a glob."""
    path = Path(os.path.abspath(os.path.expanduser(data)))
    return str(next(each for each in (path, *path.parents) if each.is_dir()))


class Rooting:
    """Gives a root to the paths in the raw samples of one schema."""

    def __init__(self, root: str, plan: CheckPlan) -> None:
        self.root, self.plan = root, plan

    def during(self, read: Read, *arguments: object) -> Any:
        """Call `read`. The samples that it checks by itself find their files too."""
        with sought_from(self.root):
            return read(*arguments)

    def sample(self, raw: object) -> object:
        if type(raw) is Item:
            return Item(map(self.sample, raw))
        return self._record(self.plan, self.plan.layout.root, raw)

    def _record(self, plan: CheckPlan, record: Record, raw: object) -> object:
        if isinstance(raw, Exception) or type(raw) is record.factory:
            return raw
        reader = plan.records[record]
        try:
            values = dict(reader.as_dict(raw))
            for field in record.file_fields:
                if values.get(field.key) is not None:
                    values[field.key] = self._value(plan, field, values[field.key])
        except Exception:  # the diagnosis meets it again, and names the sample
            return raw
        if not reader.sourced:
            return values
        return SavedRecord(values, frozenset(f.key for f in reader.sourced if f.key in values))

    def _value(self, plan: CheckPlan, field: Field, value: object) -> object:
        if field.record is not None:
            return self._record(plan, field.record, value)
        if field.items is None or field.spec.views:
            return rooted(value, self.root)
        items = plan.items[field]
        return [self._record(items, items.layout.root, row) for row in rows_of(field, value)]
