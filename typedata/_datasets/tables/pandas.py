"""pandas's frames and series."""

from typing import Any

from typedata._schema.libraries import is_instance


def is_frame(value: object) -> bool:
    return is_instance(value, "pandas.core.frame", "DataFrame")


def is_series(value: object) -> bool:
    return is_instance(value, "pandas.core.series", "Series")


def holds_objects(series: Any) -> bool:
    """Whether Arrow would change a series: a dict would gain keys, and a period be a number."""
    dtype = series.dtype
    if dtype.name == "category":
        dtype = dtype.categories.dtype
    return dtype.name.startswith(("object", "period", "interval"))


def objects_of(series: Any) -> list[Any]:
    """A series as a list, with `None` for each of pandas's ways to say that a value is missing."""
    pairs = zip(series.tolist(), series.isna().tolist(), strict=True)
    return [None if missing else value for value, missing in pairs]
