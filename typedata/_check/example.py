"""Valid random samples."""

import enum
import math
import types
import typing
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Union

import numpy as np
import torch

from typedata._check.arrays import TORCH
from typedata._check.checker import Checker
from typedata._check.convert.mismatch import Mismatch
from typedata._check.rules.rule import Example
from typedata._check.rules.texts import example_text
from typedata._schema.errors import SampleError, TypedataError
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Axis, Dim, Field, Layout, Record
from typedata._schema.spec.shapes import evaluate
from typedata._schema.text import suggest

ATTEMPTS = 200
"""The most draws for one example. They know nothing of users' own checks, and so may fail."""
ATTEMPTS_AT_A_SIZE = 20
STATIC_SIZE = 4
SPREAD = 8
ABSENT_SHARE = 0.25


def make_example(checker: Checker, seed: int, dim_sizes: dict[str, int]) -> Any:
    dims = [dim for dim in checker.layout.batched.dims.values() if not dim.anonymous]
    given: dict[str, int] = {}
    for name, size in dim_sizes.items():
        named = [dim for dim in dims if f".{dim.name}".endswith(f".{name}")]
        if not named:
            raise TypedataError(f"{checker.layout.name} has no dim {name!r}. {suggest(name, dims)}")
        if not hasattr(size, "__index__") or size < 0:
            raise TypedataError(f"The size of {name} must be a whole number from 0, not {size!r}.")
        given |= {dim.name: size for dim in named}
    rng = np.random.default_rng(seed)
    for attempt in range(ATTEMPTS):
        try:
            draw = _RandomSample(checker, rng, given, grow=attempt // ATTEMPTS_AT_A_SIZE)
            return checker.validate(draw.record(checker.layout.root))
        except SampleError as error:
            refusal = error
    raise TypedataError(f"No random sample passed in {ATTEMPTS} tries. {refusal}") from refusal


class _RandomSample:
    """One attempt at a random sample, in which the dims that are `given` have those sizes."""

    def __init__(
        self, checker: Checker, rng: np.random.Generator, given: dict[str, int], grow: int
    ) -> None:
        self.checker, self.rng, self.given, self.grow = checker, rng, given, grow
        self.has_requirements = any(scope.requirements for scope in checker.layout.scopes)
        self.sizes: dict[tuple[Dim, tuple[int, ...]], int] = {}

    def _between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, max(low, high), endpoint=True))

    def _size(self, dim: Dim, place: tuple[int, ...] = ()) -> int:
        if dim.name in self.given or dim.ragged is None:
            return self.given.get(dim.name, STATIC_SIZE)  # for every seed, so examples collate
        if (dim, place) not in self.sizes:
            longest = math.inf if dim.ragged.longest is None else dim.ragged.longest
            # Sizes that `require` compares may have to lie far apart.
            grow = self._between(0, 2 * self.grow) if self.has_requirements else self.grow
            low = int(min(max(dim.min_length, 2**grow), longest))
            self.sizes[dim, place] = self._between(low, int(min(low + SPREAD - 1, longest)))
        return self.sizes[dim, place]

    def _axis(self, axis: Axis, place: tuple[int, ...] = ()) -> int:
        size = evaluate(axis.formula, lambda dim: self._size(dim, place[: len(dim.outers)]))
        return int(max(0, size))

    def record(self, record: Record) -> dict[str, Any]:
        return {
            field.key: self._field(field) for field in record.fields if field.kind != "computed"
        }

    def _field(self, field: Field) -> Any:
        if field.spec.optional and self.rng.random() < ABSENT_SHARE and not self.given:
            return None
        if field.record is not None:
            return self.record(field.record)
        if field.items is not None:
            return [self._item(field, field.items) for _ in range(self._axis(field.axes[0]))]
        if field.kind == "object" and field.axes:
            item = next(iter(typing.get_args(field.spec.python_type)), str)
            return [self._object(item, field) for _ in range(self._axis(field.axes[0]))]
        if field.spec.limits_text:
            return self._text(field)
        if field.kind == "object":
            return self._object(field.spec.python_type, field)
        if field.kind == "scalar":
            return self._values(field, []).item()
        return self._tensor(field, ())

    def _text(self, field: Field) -> str:
        """A text that passes, if one of many draws does. Then other fields need no new attempt."""
        for _ in range(ATTEMPTS):
            text = example_text(field.spec, self.rng)
            with suppress(Mismatch):
                return self.checker.plan.all_fields[field].convert(text)
        message = f"Cannot make an example of {field.name} for its pattern. Give it a default."
        raise TypedataError(message)

    def _item(self, field: Field, layout: Layout) -> Any:
        """One item of a list, whose own dims are drawn anew."""
        self.sizes = {key: size for key, size in self.sizes.items() if key[0] not in layout.ragged}
        if field.view is not None:
            return self._field(field.view)
        return self.record(layout.root)

    def _tensor(self, field: Field, place: tuple[int, ...]) -> Any:
        shape = [self._axis(axis, place) for axis in field.axes[len(place) :]]
        if len(place) < field.depth:
            return [self._tensor(field, (*place, item)) for item in range(shape[0])]
        values = self._values(field, shape)
        return torch.from_numpy(values).to(TORCH[field.spec.dtypes[0]])

    def _values(self, field: Field, shape: list[int]) -> np.ndarray:
        check = self.checker.plan.all_fields[field]
        example = Example(self.rng, shape, {dim: self._size(dim) for dim in check.dims})
        for rule in check.rules:
            rule.shape_example(example)
        if example.values is not None:
            return example.values
        values = np.asarray(self._within_bounds(example, field.spec.dtypes[0]))
        if example.gap is None:
            return values
        return np.where(self.rng.random(shape) < ABSENT_SHARE, example.gap, values).astype(
            values.dtype
        )

    def _within_bounds(self, example: Example, dtype: str) -> np.ndarray | np.generic:
        if dtype == "bool":
            return self.rng.integers(0, 2, example.shape).astype(bool)
        low, high = _closed(example.low, example.high, dtype)
        if dtypes.kind_of(dtype) != "integer":
            share = self.rng.random(example.shape)
            return np.clip(low * (1 - share) + high * share, low, high)
        low = math.ceil(low)
        high = max(low, min(math.floor(high), 2**63 - 1))
        return self.rng.integers(low, high, example.shape, endpoint=True)

    def _object(self, annotation: Any, field: Field) -> Any:
        origin: Any = typing.get_origin(annotation) or annotation
        arguments = typing.get_args(annotation)
        word = "".join(self.rng.choice(list("abcdefgh"), 5))
        number = self._between(0, 99)
        plain = {str: word, Any: word, bytes: word.encode(), Path: Path(word), type(None): None}
        plain |= {int: number, float: number / 99, bool: number % 2 == 0}
        days = timedelta(number)
        plain |= {timedelta: days, date: date(2000, 1, 1) + days}
        plain |= {datetime: datetime(2000, 1, 1) + days}
        if origin in plain:
            return plain[origin]
        if origin is Annotated:
            return self._object(arguments[0], field)
        if origin in (Union, types.UnionType):
            return self._object(arguments[number % len(arguments)], field)
        if origin is Literal or isinstance(annotation, enum.EnumMeta):
            choices = arguments or list(annotation)
            return choices[number % len(choices)]
        if origin is tuple and arguments and ... not in arguments:
            return tuple(self._object(each, field) for each in arguments)
        count = 1 + number % 3
        if origin in (list, set, frozenset, tuple):
            return origin(self._object((*arguments, str)[0], field) for _ in range(count))
        if origin is dict:
            keys, values = arguments or (str, str)
            return {self._object(keys, field): self._object(values, field) for _ in range(count)}
        if field.spec.default is not None or field.spec.optional:
            return field.spec.default
        try:
            return origin()
        except Exception as error:
            message = (
                f"Cannot make an example of {field.name}: {field.spec.notation}. Give it a default."
            )
            raise TypedataError(message) from error


def _closed(low: float, high: float, dtype: str) -> tuple[float, float]:
    """Bounds for a draw: an open end lies a usual span away, and both lie inside the dtype."""
    span = 1
    if dtypes.kind_of(dtype) == "integer":
        span = 255 if dtype == "uint8" else 99
    least, greatest = dtypes.range_of(dtype)
    if low == -math.inf:
        low = min(0, high - span)
    low = max(low, least)
    if high == math.inf:
        high = max(low, 0) + span
    return low, min(high, greatest)
