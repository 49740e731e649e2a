"""pandas's frames and series."""

import sys
from typing import Any


def is_frame(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def is_series(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].Series)


def objects_of(series: Any) -> list[Any]:
    """By position, with `None` for each of pandas's ways to say that a value is missing."""
    pairs = zip(series.tolist(), series.isna().tolist(), strict=True)
    return [None if missing else value for value, missing in pairs]
