"""What every check knows about one field: its conversion, its rules, and the user's own checks."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from typedata._arrays import NAMES, NUMPY, flatten, numbers
from typedata._columns.gather import NumberGatherer, ObjectGatherer
from typedata._convert.converter import Converter
from typedata._convert.lists import rows_of
from typedata._convert.mismatch import Mismatch
from typedata._convert.objects import ObjectCheck, user_check
from typedata._convert.records import default_of
from typedata._errors import DeclarationError
from typedata._rules import rules_of
from typedata._rules.interval import Interval
from typedata._rules.rule import DimSizes, Rule
from typedata._spec.layout import Field, Layout


class FieldCheck:
    def __init__(self, field: Field, layout: Layout) -> None:
        """Raises a `DeclarationError` if the field cannot be checked as it is declared."""
        self.field = field
        self.spec = spec = field.spec
        self.converter = Converter(field)
        self.rules = rules_of(field)
        for rule in self.rules:
            rule.check_layout(layout)
        self.wrapper = self.converter.wrapper
        if self.wrapper.array_type is not None and field.items is None:
            self.wrapper.array_type.check_layout(field, layout)
        self.dims = [dim for rule in self.rules for dim in rule.dims]
        """Those whose sizes its rules need."""
        self.any_sizes: DimSizes = dict.fromkeys(self.dims, sys.maxsize)
        """For a value whose sample's sizes are not known yet."""

        self.convert: Callable[[Any], Any] = self.converter.for_sample
        """Gives what a checked sample holds, or raises a `Mismatch`."""
        self.gatherer: NumberGatherer | ObjectGatherer | None = None
        if field.kind == "object":
            self.convert = check = ObjectCheck(spec.python_type, spec.notation)
            self.gatherer = ObjectGatherer(field, check)
        elif field.kind == "items":
            self.convert = partial(rows_of, field)
        elif field.kind in ("tensor", "scalar"):
            self.gatherer = NumberGatherer(field, self.converter, self.rules)

        self.user_check: Callable[[object], None] | None = None
        if spec.checks:
            base = spec.python_type if field.kind in ("scalar", "object") else Any
            self.user_check = user_check(spec.checks, base, spec.notation)
        if spec.default is not None and field.record is None:
            self._check_default()

    def pieces(self, value: Any) -> Iterator[tuple[np.ndarray, str]]:
        """The arrays of a converted value, each with its dtype's name."""
        if self.field.kind == "scalar":
            dtype = self.spec.dtypes[0]
            yield np.array(value, NUMPY[dtype]), dtype
            return
        for piece in flatten(value, self.field.depth):
            yield numbers(piece), NAMES[piece.dtype]

    def holds(self, value: Any, sizes: DimSizes) -> bool:
        """Whether a converted value keeps every rule."""
        for array, dtype in self.pieces(value):
            for rule in self.rules:
                if not rule.holds(array, dtype, sizes) and not rule.excuses(array).any():
                    return False
        return True

    def explain(self, value: Any, sizes: DimSizes, in_sample: Iterable[Any]) -> list[Mismatch]:
        """What the first rule that it breaks has to say.

        `in_sample` are all values of this field in the sample, of which a list of records has many.
        """
        for number, (array, dtype) in enumerate(self.pieces(value)):
            where = f" in item {number}" if self.field.depth else ""
            for rule in self.rules:
                found = rule.explain(array, dtype, sizes, where)
                if found and not self._is_excused(rule, in_sample):
                    return found
        return []

    def _is_excused(self, rule: Rule, values: Iterable[Any]) -> bool:
        return any(rule.excuses(array).any() for each in values for array, _ in self.pieces(each))

    def _check_default(self) -> None:
        try:
            value = self.convert(default_of(self.field))
            if self.field.kind == "tensor":
                if self.field.depth or value.shape == (0,):
                    return
                self._check_default_shape(value.shape)
            for rule in self.rules:
                if isinstance(rule, Interval):
                    [(array, dtype)] = self.pieces(value)
                    for mismatch in rule.explain(array, dtype, self.any_sizes, ""):
                        raise mismatch
        except Mismatch as mismatch:
            message = f"the default does not fit: {mismatch.message}"
            raise DeclarationError(message, "default") from None

    def _check_default_shape(self, shape: tuple[int, ...]) -> None:
        if self.field.variadic_place is not None:
            return
        due = [axis.size for axis in self.field.axes]
        pairs = zip(due, shape, strict=False)
        if len(due) != len(shape) or any(size not in (None, got) for size, got in pairs):
            raise Mismatch("shape", f"expected {self.spec.notation}, got the shape {list(shape)}")
