"""The checks of one schema's fields and records, built once."""

from typedata._convert.records import RecordReader
from typedata._errors import DeclarationError
from typedata._spec.layout import Field, Layout, declared_at
from typedata._validate.brought import BroughtCheck
from typedata._validate.fields import FieldCheck


class CheckPlan:
    """What the generated check, the screening of columns and the diagnosis all work from."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.fields = {field: _field_check(field, layout) for field in layout.fields}
        self.records = {record: RecordReader(record) for record in layout.records}
        self.brought = {f: BroughtCheck(f) for f in layout.fields if f.kind == "computed"}

    def import_array_types(self) -> None:
        """Before any sample is checked, or each would be blamed for a library that is missing."""
        for check in self.fields.values():
            if check.wrapper.array_type is not None:
                _ = check.wrapper.array_type.cls


def _field_check(field: Field, layout: Layout) -> FieldCheck:
    try:
        return FieldCheck(field, layout)
    except DeclarationError as error:
        raise error.inside(*declared_at(field.path)) from None
