"""pandas and xarray, whose arrays name their axes and the places along them."""

from typing import Any

_CLASSES = {("pandas", "Series"), ("pandas", "DataFrame"), ("xarray", "DataArray")}


def is_labelled(value: object) -> bool:
    kind = type(value)
    return (kind.__module__.partition(".")[0], kind.__name__) in _CLASSES


def axis_names(value: object) -> tuple[str, ...]:
    """Those of a `DataArray`."""
    if not is_labelled(value) or not hasattr(type(value), "dims"):
        return ()
    return tuple(map(str, value.dims))  # type: ignore[attr-defined]


def axis_labels(value: Any) -> dict[int, tuple[str, ...]]:
    """By axis, where they are words. Numbers and times are mostly those of a sample's own rows."""
    if axis_names(value):
        indexes = [value.indexes.get(name, ()) for name in value.dims]
    else:
        indexes = list(getattr(value, "axes", []))
        indexes[:-1] = [()] * (len(indexes) - 1)  # a DataFrame's rows are a sample's own
    return {
        place: tuple(index)
        for place, index in enumerate(indexes)
        if len(index) and isinstance(index[0], str)
    }
