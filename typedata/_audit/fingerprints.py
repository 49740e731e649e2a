"""64 bits that stand for a checked sample's values, in any process and however it was read."""

import hashlib
import json
import math
import pickle
from collections.abc import Container, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from torch import Tensor

from typedata._audit.collectors.column_values import holds_numbers, pieces_of, positions_of, stacked
from typedata._check.arrays import numbers
from typedata._check.plan import CheckPlan
from typedata._collate.columns.column import Column
from typedata._collate.columns.lists import Items
from typedata._collate.columns.reader import Columns
from typedata._schema.spec.layout import Field
from typedata._schema.tensor_classes.subclasses import plain

SMALL_FIELD = 256
"""The most elements of a fixed shape for which all samples are hashed in a few numpy calls."""
ABSENT = 0

_JSON = json.JSONEncoder(sort_keys=True, default=lambda value: _as_text(value))


def mixed(words: np.ndarray) -> np.ndarray:
    """SplitMix64: a one-to-one hash, in which each bit moves all others."""
    words = words.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def fingerprints(columns: Columns, plan: CheckPlan, names: Container[str]) -> np.ndarray:
    """A fingerprint for each sample, of the fields with these dotted names."""
    total = np.zeros(columns.count, np.uint64)
    for field in plan.fields:
        if field.name in names and field.kind != "computed":
            total = mixed(total + of_field(columns, plan, field, names))
    return total


def of_field(columns: Columns, plan: CheckPlan, field: Field, names: Container[str]) -> np.ndarray:
    column, found = columns.by_field[field], np.full(columns.count, ABSENT, np.uint64)
    if not column.positions:
        return found
    if isinstance(column, Items):
        own = _of_lists(column, plan.items[field], names)
    elif field.kind == "tensor" and field.depth:
        own = _of_nested(column, columns)
    elif holds_numbers(field):
        own = _of_numbers(column)
    elif field.kind == "object":
        values: Iterable[Any] = column.values
        if not column.converted:
            values = map(plan.fields[field].convert, values)
        own = _as_words(_digest([_as_bytes(value)]) for value in values)
    else:  # a record, whose fields have columns of their own
        own = np.ones(len(column.positions), np.uint64)
    found[positions_of(column)] = own
    return found


def _of_lists(column: Items, plan: CheckPlan, names: Container[str]) -> np.ndarray:
    lengths = np.array(column.lengths)
    places = np.arange(lengths.sum()) - np.repeat(column.starts, lengths)
    found = mixed(lengths)
    items = mixed(fingerprints(column.columns, plan, names) + mixed(places))
    np.add.at(found, np.arange(len(lengths)).repeat(lengths), items)
    return found


def _of_nested(column: Column, columns: Columns) -> np.ndarray:
    """The fingerprints of a field with `per`.

    A column may hold a sample's pieces joined, so where they end is taken from their dims.
    """
    dims = [dim for axis in column.field.axes for dim in axis.dims if dim.outer]
    digests = []
    for position, pieces in zip(column.positions, pieces_of(column), strict=True):
        sizes = [np.array([len(own := columns.sizes[d][position]), *own]) for d in dims]
        digests.append(_digest([*sizes, *map(np.ascontiguousarray, pieces)]))
    return _as_words(digests)


def _of_numbers(column: Column) -> np.ndarray:
    """The fingerprints of a numeric field, by numpy if it is small and else by SHA-256.

    The way depends on the declaration alone, since the two give different results.
    """
    field = column.field
    size = math.prod(axis.size or 0 for axis in field.axes)
    if not 0 < size <= SMALL_FIELD or len(field.spec.dtypes) > 1:
        return _as_words(_digest(_parts(field, array)) for [array] in pieces_of(column))
    array = stacked(column)
    if array is None:
        array = np.stack([piece for [piece] in pieces_of(column)])
    rows = np.ascontiguousarray(array).reshape(len(array), -1)
    words = rows.view(f"u{min(rows.itemsize, 8)}")
    return mixed(words + mixed(np.arange(words.shape[1]))).sum(axis=1, dtype=np.uint64)


def _parts(field: Field, array: np.ndarray) -> tuple[bytes, np.ndarray]:
    if field.spec.image_mode and array.ndim == 3:
        array = array.transpose(1, 2, 0)  # as Pillow laid it out, which saves a copy
    return repr(array.shape).encode(), np.ascontiguousarray(array)


def _digest(parts: Iterable[Any]) -> bytes:
    """64 bits of the SHA-256 of `parts`.

    Processors have instructions for SHA-256, which makes it the fastest in hashlib.
    """
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part)
    return hasher.digest()[:8]


def _as_words(digests: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(digests), "<u8")


def _as_bytes(value: object) -> bytes:
    """A Python value as bytes, by JSON where it can be.

    A pickle would show the order of a dict's keys, and which strings are one object.
    """
    try:
        return _JSON.encode(value).encode()
    except (TypeError, ValueError, RecursionError, OverflowError):  # odd keys, cycles, year 1
        return _pickled(value)


def _as_text(value: object) -> str:
    if isinstance(value, datetime):  # pandas' and Python's are pickled differently, as are zones
        return (value.astimezone(UTC) if value.tzinfo else value).isoformat()
    if isinstance(value, timedelta):
        value = value.days, value.seconds, value.microseconds, getattr(value, "nanoseconds", 0)
    if isinstance(value, Tensor) and value.is_cpu and not value.is_sparse:
        value = numbers(plain(value.detach()))
    if isinstance(value, set | frozenset):
        value = sorted(map(_as_bytes, value))
    return _digest([_pickled(value)]).hex()


def _pickled(value: object) -> bytes:
    with suppress(Exception):
        return pickle.dumps(value)
    return repr(value).encode(errors="backslashreplace")
