"""polars's frames and series."""

import re
from typing import Any

from typedata._schema.libraries import is_instance


def is_frame(value: object) -> bool:
    return is_instance(value, "polars.dataframe.frame", "DataFrame")


def is_series(value: object) -> bool:
    return is_instance(value, "polars.series.series", "Series")


def holds_objects(series: Any) -> bool:
    """Whether Arrow lacks a series's type. An `Object` would be exported as its address."""
    return re.search(r"\b(Object|U?Int128)\b", str(series.dtype)) is not None
