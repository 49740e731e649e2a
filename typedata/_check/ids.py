"""What names a sample that may be bad in any other way: its field with `id=True`, and its files."""

import operator
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from typedata._check.convert.files import path_in
from typedata._check.convert.many import as_mapping
from typedata._check.plan import CheckPlan
from typedata._schema.errors import IdValue, Problem, key_text
from typedata._schema.spec.layout import Field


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
    found = as_id(_raw_value(plan, field, raw))
    return None if found is None else IdValue(field.name, found)


def with_files(plan: CheckPlan, raw: object, problems: list[Problem]) -> list[Problem]:
    """The problems, each with the file that its field was decoded from, or else the sample's."""
    decoded = [field for field in plan.fields if field.spec.decodes_files]
    paths = {field.name: path_in(_raw_value(plan, field, raw)) for field in decoded}
    known = [(name, path) for name, path in paths.items() if path]
    named = []
    for problem in problems:
        remark = ""
        if own := paths.get(problem.field or ""):
            remark = "" if PurePath(own).name in problem.message else f" (in {own})"
        elif known and plan.layout.id_field is None:
            remark = f" (its {known[0][0]} is {key_text(known[0][1])})"
        named.append(replace(problem, message=problem.message + remark))
    return named


def _raw_value(plan: CheckPlan, field: Field, raw: object) -> Any:
    value: Any = as_mapping(raw)
    try:
        for key, record in zip(field.path, field.parent.lineage, strict=True):
            value = plan.records[record].as_dict(value)[key]
    except Exception:  # the diagnosis says what is wrong with such a sample
        return None
    return value
