"""The value of the field with `id=True`, read from a sample that may be bad in any other way."""

import operator
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from typedata._check.convert.many import as_mapping
from typedata._check.plan import CheckPlan
from typedata._schema.errors import IdValue


def as_id(value: Any) -> str | int | None:
    """A value as the text or whole number that stands for it. `None` if it can be no id."""
    if isinstance(value, PurePath):
        return value.as_posix()
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool):
        return None
    with suppress(TypeError):
        return int(operator.index(value))
    return None


def id_in(plan: CheckPlan, raw: object) -> IdValue | None:
    """A raw sample's id. `None` if the schema has no id, or the sample gives none."""
    field = plan.layout.id_field
    if field is None:
        return None
    value: Any = as_mapping(raw)
    try:
        for key, record in zip(field.path, field.parent.lineage, strict=True):
            value = plan.records[record].as_dict(value)[key]
    except Exception:  # the diagnosis says what is wrong with such a sample
        return None
    found = as_id(value)
    return None if found is None else IdValue(field.name, found)
