"""The kinds of container that a record may come in, and the names that each gives its values."""

import dataclasses
import difflib
import functools
from collections.abc import Callable, Container
from typing import Any

import numpy as np
import pydantic

from typedata._check.convert import torch_geometric
from typedata._check.convert.mismatch import unreadable

NEAR_MISS = 0.8
"""The likeness from which two names, such as `dones` and `done`, mean the same thing."""


def is_ordered(raw: object) -> bool:
    """Whether `raw` has its values by position: a tuple, a list or a structured array's row."""
    if isinstance(raw, np.void | np.ndarray):
        return raw.dtype.names is not None and raw.shape == ()
    return isinstance(raw, tuple | list)


def names_in_order(raw: Any) -> tuple[str, ...]:
    """The names that an ordered record gives its values, if any."""
    if isinstance(raw, np.void | np.ndarray):
        return raw.dtype.names or ()
    return tuple(getattr(raw, "_fields", ()))


def values_in_order(raw: Any) -> Any:
    if isinstance(raw, np.void | np.ndarray):
        return [np.asarray(raw)[name][()] for name in names_in_order(raw)]
    return raw


@functools.lru_cache(256)
def contradicts(names: tuple[str, ...], keys: tuple[str, ...]) -> bool:
    """Whether some name is that of a field in another position, or very nearly."""
    for position, name in enumerate(names):
        meant = difflib.get_close_matches(name, keys, n=1, cutoff=NEAR_MISS)
        if meant and keys.index(meant[0]) != position:
            return True
    return False


def _attributes_of(kind: Any) -> dict[str, str] | None:
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):
        return None
    if dataclasses.is_dataclass(kind):
        return {each.name: each.name for each in dataclasses.fields(kind)}
    if hasattr(kind, "__attrs_attrs__"):
        return {each.name.lstrip("_"): each.name for each in kind.__attrs_attrs__}
    if issubclass(kind, pydantic.BaseModel) and kind.model_config.get("extra") != "allow":
        return {name: name for name in kind.model_fields}
    return None


attributes_of: Callable[[type], dict[str, str] | None] = functools.lru_cache(256)(_attributes_of)
"""The attribute for each key of a dataclass, or an attrs or pydantic class. Else `None`."""


def entries_of(raw: Any, wanted: Container[object] | None = None) -> dict[Any, Any] | None:
    """A record's values by name, or `None` if it has no names. It is never written to.

    A key that is not `wanted` is not read: a lazy mapping might decode an image for it.
    """
    if torch_geometric.is_hetero_data(raw):
        return torch_geometric.stores_of(raw)
    if callable(getattr(raw, "keys", None)) and hasattr(raw, "__getitem__"):
        return _entries_of_mapping(raw, wanted)
    if (attributes := attributes_of(type(raw))) is not None:
        return {key: getattr(raw, name) for key, name in attributes.items()}
    if isinstance(raw, pydantic.BaseModel):
        return dict(iter(raw))
    return None


def _entries_of_mapping(raw: Any, wanted: Container[object] | None) -> dict[Any, Any]:
    entries = dict.fromkeys(raw.keys())
    for key in entries:
        if wanted is None or key in wanted:
            try:
                entries[key] = raw[key]
            except Exception as error:
                raise unreadable(raw, error, key=str(key)) from error
    return entries
