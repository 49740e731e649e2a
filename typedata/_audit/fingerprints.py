"""64 bits that stand for a checked sample's values, in any process and however they are stored."""

import hashlib
import json
import math
import pickle
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import PurePath
from typing import Any, Self, TypeGuard

import numpy as np
from torch import Tensor

from typedata._audit.collector import Chunk
from typedata._audit.collectors.column_values import holds_numbers, pieces_of, positions_of, stacked
from typedata._check.arrays import NAMES, numbers
from typedata._check.plan import CheckPlan
from typedata._collate.columns.column import Column
from typedata._collate.columns.lists import Items
from typedata._collate.columns.reader import Columns
from typedata._schema.spec.layout import Field
from typedata._schema.spec.pytypes import TIMES
from typedata._schema.tensor_classes.subclasses import plain

SMALL_FIELD = 256
"""The most elements of a fixed shape for which all samples are hashed in a few numpy calls."""
ABSENT = 0
LARGEST_ROUNDED = 2**24
"""Larger floats are never rounded. float32 would make neighbouring ids or times equal."""
DEEPEST = 8
"""The depth of nested lists and dicts down to which numbers count by their values."""

Names = frozenset[str] | None
"""The dotted names of some fields, or `None` for all."""

_WIDEST = {"b": np.int64, "i": np.int64, "u": np.int64, "f": np.float64, "c": np.complex128}
_WITHOUT_FLOATS = ("str", "list[str]", "bytes", "Path", "date", "datetime", "timedelta")
_KINDS: list[tuple[Any, str]] = [
    (str | PurePath, "str"),
    (list | tuple | np.ndarray | Tensor, "sequences"),
    *((kind, kind.__name__) for kind in TIMES),
]
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")
_JSON = json.JSONEncoder(sort_keys=True, default=lambda value: _as_text(value))


def mixed(words: np.ndarray) -> np.ndarray:
    """SplitMix64: a one-to-one hash, in which each bit moves all others."""
    words = words.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


class Fingerprints:
    """The fingerprints of some samples' fields. Each is found once, for all who ask."""

    def __init__(self, columns: Columns, plan: CheckPlan, found: dict[object, np.ndarray]) -> None:
        self.columns, self.plan, self._found = columns, plan, found

    @classmethod
    def of_chunk(cls, chunk: Chunk) -> Self:
        return cls(chunk.columns, chunk.plan, chunk.fingerprints)

    def of(self, field: Field, names: Names = None, *, rounded: bool = False) -> np.ndarray:
        """A fingerprint of one field for each sample, which is `ABSENT` where it is.

        In a list of records, only the fields with these dotted `names` count. With `rounded`, a
        float counts by the digits that float32 keeps.
        """
        rounded = rounded and may_be_rounded(field)
        key = field, names if field.kind == "items" else None, rounded
        if key not in self._found:
            column = self.columns.by_field[field]
            found = self._found[key] = np.full(self.columns.count, ABSENT, np.uint64)
            if column.positions:
                own = self._of_values(column, names, rounded) + _digest_of_text(field.name)
                found[slice(None) if len(own) == len(found) else positions_of(column)] = mixed(own)
        return self._found[key]

    def total(self, names: Names = None, *, rounded: bool = False) -> np.ndarray:
        """The sum of the named fields' fingerprints. An absent field adds nothing to it."""
        total = np.zeros(self.columns.count, np.uint64)
        for field in self.plan.fields:
            if (names is None or field.name in names) and field.kind != "computed":
                total += self.of(field, names, rounded=rounded)
        return total

    def _of_values(self, column: Column, names: Names, rounded: bool) -> np.ndarray:
        field = column.field
        if isinstance(column, Items):
            items = Fingerprints(column.columns, self.plan.items[field], {})
            return _of_lists(column, items.total(names, rounded=rounded))
        if field.kind == "tensor" and field.depth:
            return _of_nested(column, self.columns, rounded)
        if holds_numbers(field):
            return _of_numbers(column, rounded)
        if field.kind != "object":  # a record, whose fields have columns of their own
            return np.ones(len(column.positions), np.uint64)
        values: Iterable[Any] = column.values
        if not column.converted:
            values = map(self.plan.fields[field].convert, values)
        if field.spec.type == "str":
            return _of_texts(list(values))
        if field.spec.type != "list[str]":
            values = (_plain(value, rounded) for value in map(_number_if_spelled, values))
        return _as_words(_digest([_as_bytes(value)]) for value in values)


def may_be_rounded(field: Field) -> bool:
    """Whether a field may hold floats that float32 would round."""
    if field.items is not None:
        return any(map(may_be_rounded, field.items.fields))
    if field.kind == "object":
        return field.spec.type not in _WITHOUT_FLOATS
    return field.spec.type == "float" or "float64" in field.spec.dtypes


def of_keys(values: Sequence[Any] | np.ndarray, rounded: bool) -> np.ndarray:
    """Fingerprints that are equal for 7, 7.0 and "7", in any field. NaN and `None` are `ABSENT`."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biu":
        return mixed(values)
    found = np.full(len(values), ABSENT, np.uint64)
    whole: dict[int, int] = {}
    for place, given in enumerate(values.tolist() if isinstance(values, np.ndarray) else values):
        value = given if type(given) is str else _plain(given, rounded)
        value = _number_if_spelled(value)
        if isinstance(value, int) and -(2**63) <= value < 2**64:
            whole[place] = value % 2**64
        elif isinstance(value, str):
            found[place] = _digest_of_text(value)
        elif not is_null(value):
            found[place] = int.from_bytes(_digest([b"\xff", _as_bytes(value)]), "little")
    found[list(whole)] = mixed(np.array(list(whole.values()), np.uint64))
    return found


def kind_of_value(value: object) -> str | None:
    """A name that two values share if their fingerprints can be equal. A null has none."""
    if is_null(value):
        return None
    if isinstance(value, np.generic) and not isinstance(value, np.void):
        value = value.item()
    if isinstance(_number_if_spelled(value), int | float) or getattr(value, "ndim", None) == 0:
        return "numbers"
    for kinds, name in _KINDS:
        if isinstance(value, kinds):
            return name
    return type(value).__name__


def is_null(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # pandas'


def _of_lists(column: Items, of_items: np.ndarray) -> np.ndarray:
    lengths = np.array(column.lengths)
    places = np.arange(lengths.sum()) - np.repeat(column.starts, lengths)
    found = mixed(lengths)
    np.add.at(found, np.arange(len(lengths)).repeat(lengths), mixed(of_items + mixed(places)))
    return found


def _of_nested(column: Column, columns: Columns, rounded: bool) -> np.ndarray:
    """The fingerprints of a field with `per`.

    A column may hold a sample's pieces joined, so where they end is taken from their dims.
    """
    field, digests = column.field, []
    dims = [dim for axis in field.axes for dim in axis.dims if dim.outer]
    for position, pieces in zip(column.positions, pieces_of(column), strict=True):
        sizes = [np.array([len(own := columns.sizes[d][position]), *own]) for d in dims]
        arrays = (np.ascontiguousarray(_by_value(field, each, rounded)) for each in pieces)
        digests.append(_digest([*sizes, *arrays]))
    return _as_words(digests)


def _of_numbers(column: Column, rounded: bool) -> np.ndarray:
    """The fingerprints of a numeric field, by numpy if it is small and else by SHA-256.

    The way depends on the declaration alone, since the two give different results.
    """
    field = column.field
    size = math.prod(axis.size or 0 for axis in field.axes)
    if not 0 < size <= SMALL_FIELD or len(field.spec.dtypes) > 1:
        return _as_words(_digest(_parts(field, each)) for each in _by_values(column, rounded))
    array = stacked(column)
    if array is None:
        array = np.stack([piece for [piece] in pieces_of(column)])
    rows = np.ascontiguousarray(_by_value(field, array, rounded)).reshape(len(array), -1)
    words = rows.view(f"u{math.gcd(rows[0].nbytes, 8)}")  # the fewer words, the faster
    if words.shape[1] == 1:
        return words[:, 0].astype(np.uint64)
    return mixed(words + mixed(np.arange(words.shape[1]))).sum(axis=1, dtype=np.uint64)


def _by_values(column: Column, rounded: bool) -> Iterator[np.ndarray]:
    arrays = (each for [each] in pieces_of(column))
    if (
        len(dtypes := column.field.spec.dtypes) == 1 and "int" in dtypes[0]
    ):  # whose bits are their values
        return arrays
    return (_by_value(column.field, each, rounded) for each in arrays)


def _parts(field: Field, array: np.ndarray) -> tuple[bytes, np.ndarray]:
    if array.ndim == 3 and field.spec.image_mode:
        array = array.transpose(1, 2, 0)  # as Pillow laid it out, which saves a copy
    return repr(array.shape).encode(), np.ascontiguousarray(array)


def _by_value(field: Field, array: np.ndarray, rounded: bool) -> np.ndarray:
    """An array whose bits are equal wherever the values of two such arrays are."""
    if len(field.spec.dtypes) > 1:
        array = array.astype(_WIDEST[array.dtype.kind], copy=False)
    if array.dtype.kind not in "fc":
        return array
    if rounded and array.dtype == np.float64:
        array = _rounded(array)
    if field.spec.takes_nan:  # NaN has many patterns of bits
        array = np.where(np.isnan(array), np.nan, array)
    return np.asarray(array + 0)  # -0.0 becomes 0.0


def _rounded(array: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.where(np.abs(array) < LARGEST_ROUNDED, array.astype(np.float32), array)


def _of_texts(texts: list[str]) -> np.ndarray:
    """Each distinct text is hashed once, since a table's column may have only a few."""
    sha256, distinct = hashlib.sha256, dict.fromkeys(texts)
    digests = [sha256(text.encode("utf-8", "surrogatepass")).digest() for text in distinct]
    words = _as_words(digests)[::4]
    if len(distinct) == len(texts):
        return words
    places = dict(zip(distinct, count()))
    return words[np.fromiter(map(places.__getitem__, texts), np.intp, len(texts))]


def _digest_of_text(text: str) -> np.uint64:
    return np.uint64(int.from_bytes(_digest([text.encode("utf-8", "surrogatepass")]), "little"))


def _number_if_spelled(value: object) -> object:
    """The integer that a text such as "7" spells. "007" may be another name, and stays."""
    if isinstance(value, str) and _INTEGER.fullmatch(value):
        return int(value)
    return value


def _plain(value: Any, rounded: bool, depth: int = DEEPEST) -> Any:
    """A value in Python's plainest types: 7.0 becomes 7, a path text, and a small array a list."""
    if isinstance(value, str | int):
        return value
    if isinstance(value, float):
        if rounded and abs(value) < LARGEST_ROUNDED:
            value = float(np.float32(value))
        return int(value) if value.is_integer() else float(value)
    if isinstance(value, PurePath):
        return str(value)
    if _is_plain_tensor(value):
        value = numbers(plain(value.detach()))
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        if value.size <= SMALL_FIELD and value.itemsize <= 8:
            return _plain(value.tolist(), rounded, depth)
        wide: np.ndarray = value.astype(_WIDEST[value.dtype.kind], order="C")
        wide = _rounded(wide) if rounded and wide.dtype.kind == "f" else wide
        return [value.shape, _digest([wide + 0]).hex()]
    if depth and isinstance(value, list | tuple):
        return [_plain(item, rounded, depth - 1) for item in value]
    if depth and isinstance(value, dict):
        return {key: _plain(item, rounded, depth - 1) for key, item in value.items()}
    return value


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


def _is_plain_tensor(value: object) -> TypeGuard[Tensor]:
    if not isinstance(value, Tensor):
        return False
    return value.is_cpu and not value.is_sparse and value.dtype in NAMES


def _as_text(value: object) -> str:
    if isinstance(value, datetime):  # pandas' and Python's are pickled differently, as are zones
        return (value.astimezone(UTC) if value.tzinfo else value).isoformat()
    if isinstance(value, timedelta):
        value = value.days, value.seconds, value.microseconds, getattr(value, "nanoseconds", 0)
    if _is_plain_tensor(value):
        value = numbers(plain(value.detach()))
    if isinstance(value, set | frozenset):
        value = sorted(map(_as_bytes, value))
    return _digest([_pickled(value)]).hex()


def _pickled(value: object) -> bytes:
    with suppress(Exception):
        return pickle.dumps(value)
    return repr(value).encode(errors="backslashreplace")
