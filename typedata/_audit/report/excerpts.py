"""A sample in one line, with its picture or its curve, to show beside a finding."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from typedata._audit.infer.observe import SeenNumbers, observe
from typedata._audit.reader import Reader
from typedata._audit.report.numbers import number, span
from typedata._audit.report.pictures import Picture, picture_of
from typedata._check.arrays import numbers
from typedata._check.convert.many import Item
from typedata._check.plan import CheckPlan
from typedata._schema.text import brief

SHOWN_FIELDS = 4
LEAST_CURVE, CURVE_POINTS = 32, 160


class Excerpt(NamedTuple):
    """What a finding shows of one of its samples."""

    index: Any
    text: str
    picture: Picture | None = None
    curve: np.ndarray | None = None
    """For a recording or a series, the least and the greatest value of each stretch."""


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
        curve = next((each for each in map(_curve, shown.values()) if each is not None), None)
        return Excerpt(source.origin(position).index, text, picture_of(plan, raw), curve)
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


def _curve(value: object) -> np.ndarray | None:
    array = numbers(value) if isinstance(value, Tensor) else value
    if not isinstance(array, np.ndarray) or array.dtype.kind != "f" or array.ndim not in (1, 2):
        return None
    if max(array.shape) < LEAST_CURVE or not array.size:
        return None
    steps = np.moveaxis(array, np.argmax(array.shape), 0).reshape(max(array.shape), -1)
    steps = np.nan_to_num(steps.astype(np.float64), posinf=0, neginf=0)
    starts = np.unique(np.linspace(0, len(steps), CURVE_POINTS, endpoint=False).astype(int))
    low, high = np.minimum.reduceat(steps.min(1), starts), np.maximum.reduceat(steps.max(1), starts)
    return np.stack([low, high])
