"""The checks of one schema's fields and records, built once."""

import sys
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

import numpy as np

from typedata._check.arrays import NUMPY
from typedata._check.convert.converter import Converter
from typedata._check.convert.mismatch import Mismatch
from typedata._check.convert.objects import ObjectCheck, user_check
from typedata._check.convert.records import RecordReader, default_of, rows_of
from typedata._check.provided import ProvidedCheck
from typedata._check.rules import rules_of
from typedata._check.rules.interval import Interval
from typedata._check.rules.rule import DimSizes, Piece, Rule, pieces_of
from typedata._check.rules.texts import TextCheck
from typedata._schema.errors import DeclarationError
from typedata._schema.spec.layout import Field, Layout, declared_at
from typedata._schema.tensor_classes.torchvision_transforms import may_lie_on_image


class FieldCheck:
    """The conversion, the rules and the user's own checks of one field."""

    def __init__(self, field: Field, layout: Layout) -> None:
        """Plan the check, or raise a `DeclarationError` if the declaration allows none."""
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
        """The dims whose sizes the field's rules need."""
        self.any_sizes: DimSizes = dict.fromkeys(self.dims, sys.maxsize)
        """Sizes that any value fits, for one whose sample's sizes are not known yet."""

        self.convert: Callable[[Any], Any] = self.converter.for_sample
        """Gives what a checked sample holds, or raises a `Mismatch`."""
        if spec.limits_text:
            self.convert = TextCheck(spec)
        elif field.kind == "object":
            self.convert = ObjectCheck(spec.python_type, spec.notation)
        elif field.kind == "items":
            self.convert = partial(rows_of, field)

        self.user_check: Callable[[object], None] | None = None
        if spec.checks:
            base = spec.python_type if field.kind in ("scalar", "object") else Any
            self.user_check = user_check(spec.checks, base, spec.notation)
        if spec.default is not None and field.record is None:
            self._check_default()

    def pieces(self, value: Any) -> list[Piece]:
        """The arrays of a converted value, each with its dtype's name."""
        if self.field.kind == "scalar":
            dtype = self.spec.dtypes[0]
            return [(np.array(value, NUMPY[dtype]), dtype)]
        return pieces_of(value, self.field.depth)

    def holds(self, value: Any, sizes: DimSizes) -> bool:
        """Whether a converted value keeps every rule."""
        pieces = self.pieces(value)
        return all(rule.holds_in_sample(pieces, sizes) for rule in self.rules)

    def explain(
        self, value: Any, sizes: DimSizes, in_sample: Iterable[Any], uncut: object = None
    ) -> list[Mismatch]:
        """What the first rule that a converted value breaks has to say.

        `in_sample` are all values of this field in the sample, of which a list of records has many.
        `uncut` is the raw value, if the sample was truncated.
        """
        pieces = self.pieces(value)
        for rule in self.rules:
            for number, (array, dtype) in enumerate(rule.judged_pieces(pieces)):
                where = f" in item {number}" if self.field.depth else ""
                found = rule.explain(array, dtype, sizes, where)
                if found and not self._is_excused(rule, in_sample):
                    return found if uncut is None else self._blaming_truncation(found, rule, uncut)
        return []

    def _blaming_truncation(
        self, found: list[Mismatch], rule: Rule, uncut: object
    ) -> list[Mismatch]:
        hint = rule.truncation_hint(self.pieces(self.convert(uncut)))
        for mismatch in found:
            mismatch.hint = hint or mismatch.hint
        return found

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


class CheckPlan:
    """What the generated check, the screening of columns and the diagnosis all work from."""

    def __init__(self, layout: Layout, whole: Layout | None = None) -> None:
        """Plan the checks. `whole` is the schema's layout, where `layout` is that of list items."""
        self.layout, whole = layout, whole or layout
        self.fields = {field: _field_check(field, whole) for field in layout.fields}
        self.items = {f: CheckPlan(f.items, whole) for f in layout.fields if f.items is not None}
        self.records = {record: RecordReader(record) for record in layout.records}
        self.provided = {f: ProvidedCheck(f) for f in layout.fields if f.kind == "computed"}

    @cached_property
    def all_fields(self) -> dict[Field, FieldCheck]:
        """The check of every field, with those inside the items of lists."""
        inner = [each for plan in self.items.values() for each in plan.all_fields.items()]
        return self.fields | dict(inner)

    @cached_property
    def has_annotated_image(self) -> bool:
        """Whether some field may have to move with an image: boxes, points or a mask."""
        specs = [field.spec for field in self.all_fields if field.kind == "tensor"]
        has_coordinates = any(spec.boxes or spec.points for spec in specs)
        return has_coordinates or sum(map(may_lie_on_image, specs)) > 1

    def import_array_types(self) -> None:
        """Import the tensor classes that fields declare.

        This comes before any check, or each sample would be blamed for a missing library.
        """
        for check in self.all_fields.values():
            if check.wrapper.array_type is not None:
                _ = check.wrapper.array_type.cls


def _field_check(field: Field, layout: Layout) -> FieldCheck:
    try:
        return FieldCheck(field, layout)
    except DeclarationError as error:
        raise error.inside(*declared_at(field.path)) from None
