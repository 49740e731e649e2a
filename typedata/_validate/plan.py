"""The checks of one schema's fields and records, built once."""

from functools import cached_property

from typedata._convert.records import RecordReader
from typedata._errors import DeclarationError
from typedata._integrations.torchvision_transforms import may_lie_on_image
from typedata._spec.layout import Field, Layout, declared_at
from typedata._validate.brought import BroughtCheck
from typedata._validate.fields import FieldCheck


class CheckPlan:
    """What the generated check, the screening of columns and the diagnosis all work from."""

    def __init__(self, layout: Layout, whole: Layout | None = None) -> None:
        """`whole` is the schema's layout, where `layout` is that of a list's items."""
        self.layout, whole = layout, whole or layout
        self.fields = {field: _field_check(field, whole) for field in layout.fields}
        self.items = {f: CheckPlan(f.items, whole) for f in layout.fields if f.items is not None}
        self.records = {record: RecordReader(record) for record in layout.records}
        self.brought = {f: BroughtCheck(f) for f in layout.fields if f.kind == "computed"}

    @cached_property
    def all_fields(self) -> dict[Field, FieldCheck]:
        """With those of its lists' items."""
        inner = [each for plan in self.items.values() for each in plan.all_fields.items()]
        return self.fields | dict(inner)

    @cached_property
    def has_annotated_image(self) -> bool:
        """Whether some field may have to move with an image: boxes, points or a mask."""
        specs = [field.spec for field in self.all_fields if field.kind == "tensor"]
        has_coordinates = any(spec.boxes or spec.points for spec in specs)
        return has_coordinates or sum(map(may_lie_on_image, specs)) > 1

    def import_array_types(self) -> None:
        """Before any sample is checked, or each would be blamed for a library that is missing."""
        for check in self.all_fields.values():
            if check.wrapper.array_type is not None:
                _ = check.wrapper.array_type.cls


def _field_check(field: Field, layout: Layout) -> FieldCheck:
    try:
        return FieldCheck(field, layout)
    except DeclarationError as error:
        raise error.inside(*declared_at(field.path)) from None
