"""A sample in one line, with its picture, to show beside a finding."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from typedata._audit.infer.observe import SeenNumbers, observe
from typedata._audit.reader import Reader
from typedata._audit.report.numbers import number, span
from typedata._batch.display.pictures import Picture, picture_of
from typedata._check.convert.many import Item
from typedata._check.plan import CheckPlan
from typedata._schema.text import brief

SHOWN_FIELDS = 4


class Excerpt(NamedTuple):
    """What a finding shows of one of its samples."""

    index: Any
    text: str
    picture: Picture | None = None


def excerpts_of(
    source: Reader, schema: Any, wanted: Sequence[tuple[int, str | None]]
) -> list[Excerpt | None]:
    """An excerpt for each position, which leads with the field that is named beside it."""
    plan = schema.__compiled__.checker.plan
    return [_excerpt(source, plan, position, name) for position, name in wanted]


def _excerpt(source: Reader, plan: CheckPlan, position: int, name: str | None) -> Excerpt | None:
    with suppress(Exception):  # it was good in the scan, and cannot be read now
        raw = source.read(position)
        raw = raw[0] if type(raw) is Item else raw
        values = plan.records[plan.layout.root].as_dict(raw)
        fields = [field for field in plan.layout.root.fields if field.kind != "computed"]
        fields.sort(key=lambda each: (not each.spec.id, each.key != (name or "").partition(".")[0]))
        shown = {field.key: values.get(field.key) for field in fields[:SHOWN_FIELDS]}
        text = ", ".join(f"{key}={_described(value)}" for key, value in shown.items())
        return Excerpt(source.origin(position).index, text, picture_of(plan, raw, name))
    return None


def _described(value: object) -> str:
    if isinstance(value, float | np.floating):
        return number(float(value))
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}={_described(each)}" for key, each in value.items()) + "}"
    seen = observe(value, level=1)
    if not isinstance(seen, SeenNumbers):
        return brief(value)
    if not seen.shape:
        return brief(value) if seen.low is None else number(seen.low)
    shape = " ".join("_" if isinstance(size, tuple) else str(size) for size in seen.shape)
    bounds = "" if seen.low is None else f" ({span(np.array([seen.low, seen.high]))})"
    return f"{seen.dtype}[{shape}]{bounds}"
