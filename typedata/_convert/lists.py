"""A list of records or of views, as the rows of its items."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from typedata._convert import hints
from typedata._convert.mismatch import Mismatch, describe
from typedata._spec.layout import Field

BY_COLUMN = (
    "This is one record, or a list for each key. Give a list of records, or declare a record "
    "whose fields have that axis."
)
NOT_VIEWS = "Give a list with a tensor for each view. Use list(tensor) if they are stacked."


def rows_of(field: Field, value: object) -> list[Any]:
    """Each view becomes a record with that one field, so that it is checked like any other."""
    holds_objects = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "OV"
    if not isinstance(value, list | tuple) and not holds_objects:
        message = f"expected {field.spec.notation}, got {describe(value)}"
        raise Mismatch("type", message, _hint(field, value))
    items: Any = value
    if field.spec.views:
        return [{field.key: view} for view in items]
    return list(items)


def _hint(field: Field, value: object) -> str:
    if value is None:
        return hints.for_type(None)
    if field.spec.views:
        return NOT_VIEWS
    if isinstance(value, Mapping):
        return BY_COLUMN
    return "Give a list of records, which may be empty."
