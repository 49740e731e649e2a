"""What the fast and the slow check both know about a field or a record."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from typedata._arrays import NUMPY, as_tensor, flatten, numbers
from typedata._errors import brief
from typedata._mapping import Sample
from typedata._spec.layout import Axis, Field, Record
from typedata._spec.shapes import evaluate
from typedata._validate.boxes import BoxRule
from typedata._validate.convert import Converter
from typedata._validate.mismatch import Mismatch, describe
from typedata._validate.objects import object_check, user_check
from typedata._validate.values import ValueRule

Row = Sequence[Any]


def size_in(row: Row, axis: Axis) -> Any:
    """The size of `axis` in a sample. A dim that only absent fields have counts as 0."""
    return evaluate(axis.formula, lambda dim: row[dim.slot] or 0)


class FieldCheck:
    """The conversion and the rules of one field."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self.spec = spec = field.spec
        self.converter = Converter(field)
        self.rule = ValueRule(spec)
        self.boxes = BoxRule(spec) if spec.boxes else None
        base = spec.python_type if field.kind in ("scalar", "object") else Any
        self.user_check = user_check(spec.checks, base, spec.notation) if spec.checks else None
        self.convert: Callable[[Any], Any] = self.converter
        if field.kind == "object":
            self.convert = object_check(spec.python_type, spec.notation)
        elif field.kind == "scalar":
            self.convert = self._scalar
        elif field.depth:
            self.convert = lambda value: self.converter.nested(value, field.depth)

        is_tensor = field.kind == "tensor"
        self.has_rules = bool(spec.boxes or spec.index_into or (is_tensor and self.rule.active))
        self.deferred = (
            is_tensor
            and spec.type in NUMPY
            and spec.type != "bfloat16"
            and not (field.may_be_absent or field.listed or field.depth or spec.boxes)
        )
        """Whether a collate may convert lists, and check values, once for a whole batch."""

    def default(self) -> Any:
        return copy.deepcopy(self.spec.default)

    def _scalar(self, value: Any) -> Any:
        value = self.converter.scalar(value)
        if not self.rule.low < value < self.rule.high:
            for mismatch in self.rule.explain(self._as_array(value)):
                raise mismatch
        return value

    def _as_array(self, value: Any) -> np.ndarray:
        return np.array(value, NUMPY[self.spec.dtypes[0]])

    def as_tensors(self, value: Any, depth: int) -> Any:
        """What a sample holds, in place of arrays and of lists that are not converted yet."""
        if depth:
            return [self.as_tensors(item, depth - 1) for item in value]
        return as_tensor(self.converter(value) if type(value) is list else value)

    def _pieces(self, value: Any) -> Any:
        if self.field.kind == "scalar":
            return [self._as_array(value)]
        return flatten(value, self.field.depth)

    def _limit(self, row: Row) -> int | None:
        return size_in(row, self.field.index_into) if self.field.index_into else None

    def image_size(self, row: Row) -> list[int]:
        """Empty where the image is absent: its boxes then only need an area."""
        within = self.field.within
        size = [axis.size or size_in(row, axis) for axis in within]
        absent = 0 in size and any(axis.dim and axis.dim.may_be_absent for axis in within)
        return [] if absent else size

    def holds(self, value: Any, row: Row) -> bool:
        """Whether a converted value passes every rule on values."""
        if self.boxes is not None:
            size = self.image_size(row)
            for piece in self._pieces(value) if self.field.depth else (value,):
                if not self.boxes.holds(piece, size):
                    return False
            if not self.rule.bounded:
                return True
        limit = self._limit(row)
        return all(self.rule.holds(piece, limit) for piece in self._pieces(value))

    def explain(self, value: Any, row: Row) -> list[Mismatch]:
        for number, piece in enumerate(self._pieces(value)):
            found = self.rule.explain(piece, self._limit(row))
            if self.boxes and not found:
                found = self.boxes.explain(piece, self.image_size(row))
            if found:
                item = f" in item {number}" if self.field.depth else ""
                return [Mismatch(m.args[0], m.args[1] + item, m.args[2]) for m in found]
        return []

    def check_brought(self, value: Any, row: Row) -> None:
        """A computed field that a sample brings must be what we would compute for it alone."""
        spec, sizes = self.spec, [row[dim.slot] for dim in self.field.of]
        if spec.mask_of and type(value) is list and [len(value)] == [value.count(1)] == sizes:
            return
        lengths = sizes[-1] if isinstance(sizes[-1], tuple) else sizes[-1:]
        if spec.lengths_of:
            due = np.array(sizes[-1])
        elif spec.positions_of:
            due = np.concatenate([np.arange(n) for n in (0, *lengths)])
        else:
            due = np.ones(sum(lengths) if self.field.depth else sizes, bool)
        converted = self.converter.nested(value, self.field.depth)
        pieces = [numbers(piece) for piece in flatten(converted, self.field.depth)]
        got = np.concatenate([[], *map(np.ravel, pieces)]) if self.field.depth else pieces[0]
        if not np.array_equal(got, due) and (got.size or due.size):
            option, hint = spec.computed or "", "Leave it out: the collate makes it."
            if spec.mask_of and not got.all():
                hint = "This sample is padded already. Tokenize with padding=False."
            wanted, found = (brief(each.astype(got.dtype).tolist()) for each in (due, got))
            message = f"expected {wanted} ({option} {getattr(spec, option)}), got {found}"
            raise Mismatch("computed", message, hint)


class RecordCheck:
    """Reads any kind of raw sample as a dict."""

    def __init__(self, record: Record) -> None:
        self.given = [field for field in record.fields if field.kind != "computed"]
        self.known = frozenset([*record.spec.fields, *record.spec.ignore])
        self.forbids_extra = record.spec.extra == "forbid"
        self.required = [
            field.key
            for field in self.given
            if not field.spec.optional and field.spec.default is None
        ]

    def as_dict(self, raw: Any) -> dict[Any, Any]:
        if isinstance(raw, Sample):
            return raw._values
        if isinstance(raw, tuple):
            names = getattr(raw, "_fields", ())
            if names and (self.known.issuperset(names) or set(names).issuperset(self.required)):
                return dict(zip(names, raw, strict=True))
            keys = [field.key for field in self.given]
            if len(raw) > len(keys) or not set(keys[: len(raw)]).issuperset(self.required):
                message = (
                    f"expected a tuple of {len(keys)} ({', '.join(keys)}), got one of {len(raw)}"
                )
                raise Mismatch("sample", message, "A tuple gives the fields in their order.")
            return dict(zip(keys, raw, strict=False))
        if callable(getattr(raw, "keys", None)) and hasattr(raw, "__getitem__"):
            # Unknown keys are never read: a lazy mapping might decode an image for one.
            return {key: raw[key] if key in self.known else None for key in raw.keys()}  # noqa: SIM118
        if dataclasses.is_dataclass(raw) and not isinstance(raw, type):
            return {each.name: getattr(raw, each.name) for each in dataclasses.fields(raw)}
        keys = [field.key for field in self.given]
        hint = f"Return the fields {brief(keys)} as a dict."
        raise Mismatch(
            "sample",
            f"expected a mapping, a dataclass or a tuple, got {describe(raw)}",
            f"Is a return missing? {hint}" if raw is None else hint,
        )
