"""Checksums of any value, which are the same in every process."""

import os
import sys
import zlib
from collections.abc import Iterable, Mapping
from itertools import islice, takewhile
from numbers import Number
from pathlib import PurePath
from typing import Any

import numpy as np
import torch

from typedata._schema.libraries import is_instance
from typedata._schema.sample import FieldMapping

LONGEST_PATH = 1024
_NUMBERS, _SEQUENCES, _TEXTS = {int, float}, (list, tuple), (str, bytes)
_PLAIN_MAPPINGS = (dict, FieldMapping)
"""The mappings that are safe to look into. Others may read their values from a file."""


def combined(checksum: int, more: int) -> int:
    return zlib.crc32(more.to_bytes(4), checksum)


class QuickFingerprints:
    """Cheap checksums, which look at a small part of a value. Stored checkpoints rely on them."""

    parts = 16
    """About how many parts of an array or a container go into its checksum."""
    mappings: tuple[type, ...] = (dict, Mapping)

    def of(self, value: object, depth: int = 3) -> int:
        return zlib.crc32(repr(self._digest(value, depth)).encode(errors="replace"))

    def _digest(self, value: Any, depth: int) -> object:
        """A value as plain data whose `repr` holds no address."""
        kind = type(value)
        if kind is int or kind is float or value is None:
            return value
        # By its type, since `isinstance` would ask a lazy proxy for its class.
        if depth and issubclass(kind, _SEQUENCES):
            parts = list(value[:: len(value) // self.parts + 1])
            if not _NUMBERS.issuperset(map(type, parts)):
                parts = [self._digest(part, depth - 1) for part in parts]
            return len(value), parts
        if depth and issubclass(kind, self.mappings):
            return [self._digest(part, depth - 1) for part in self._values(value)]
        if issubclass(kind, _TEXTS):
            return self._text(value)
        if issubclass(kind, np.ndarray):
            return self._array(value)
        if issubclass(kind, torch.Tensor):
            try:
                return self._array(value.numpy())
            except (TypeError, RuntimeError):  # numpy lacks its dtype or layout, or it needs grad
                return self._unknown(value.numel())
        if issubclass(kind, Number | np.generic):
            return str(value)
        if issubclass(kind, PurePath):
            return self._path(str(value))
        if depth and hasattr(kind, "__dataclass_fields__"):
            fields = [getattr(value, name, None) for name in kind.__dataclass_fields__]
            return [self._digest(field, depth - 1) for field in fields]
        return self._object(value, depth)

    def _path(self, path: str) -> object:
        return path

    def _text(self, text: str | bytes) -> object:
        return len(text), text[:64], text[-64:]

    def _array(self, array: np.ndarray) -> object:
        if array.dtype.hasobject:
            return self._unknown(array.shape)
        return array.shape, array.flat[:: array.size // self.parts + 1].tobytes()

    def _values(self, mapping: Mapping[Any, object]) -> Iterable[object]:
        return islice(mapping.values(), self.parts)

    def _object(self, value: object, depth: int) -> object:
        return self._unknown(type(value).__name__)

    def _unknown(self, outline: object) -> object:
        """The digest of a value of which only an outline can be seen."""
        return outline


fingerprint = QuickFingerprints().of


class PortableFingerprints(QuickFingerprints):
    """Checksums of a series of samples, which stay the same if their files move to another folder.

    A path counts as seen from the path that the first sample has in its place. Without `relative`,
    only the file's name counts, and so it does not matter which sample came first.
    """

    mappings = _PLAIN_MAPPINGS

    def __init__(self, *, relative: bool = True) -> None:
        self._relative = relative
        self._first_folders: list[str] = []
        self._paths_seen = 0

    def of(self, value: object, depth: int = 3) -> int:
        self._paths_seen = 0
        return super().of(value, depth)

    def _text(self, text: str | bytes) -> object:
        if isinstance(text, bytes) or len(text) > LONGEST_PATH or "\n" in text:
            return super()._text(text)
        return self._path(text)

    def _path(self, path: str) -> object:
        folder, slash, name = path.replace(os.sep, "/").rpartition("/")
        if not (slash and self._relative):
            return name
        if self._paths_seen == len(self._first_folders):
            self._first_folders.append(folder)
        first = self._first_folders[self._paths_seen]
        self._paths_seen += 1
        if folder == first:
            return name
        steps, first_steps = folder.split("/"), first.split("/")
        shared = sum(takewhile(bool, map(str.__eq__, steps, first_steps)))
        return len(first_steps) - shared, steps[shared:], name

    def _values(self, mapping: Mapping[Any, object]) -> Iterable[object]:
        """A mapping's values, sorted by key.

        A dict that was made from a set has another order in each process.
        """
        return map(mapping.__getitem__, sorted(mapping, key=str)[: self.parts])

    def _object(self, value: object, depth: int) -> object:
        public = {name: part for name, part in attributes_of(value).items() if name[:1] != "_"}
        if depth and public:
            return self._digest(public, depth)
        return super()._object(value, depth)


class WholeFingerprints(QuickFingerprints):
    """Checksums of all of a value, for where equal ones must mean equal values."""

    parts, mappings = sys.maxsize, _PLAIN_MAPPINGS

    def __init__(self) -> None:
        self.saw_all = True
        """False once a value has had a part that could not be looked into."""

    def of(self, value: object, depth: int = 16) -> int:
        return super().of(value, depth)

    def _text(self, text: str | bytes) -> object:
        return text if isinstance(text, str) else (len(text), zlib.crc32(text))

    def _array(self, array: np.ndarray) -> object:
        if array.dtype.hasobject:
            return self._unknown(array.shape)
        return array.shape, zlib.crc32(array.tobytes())

    def _object(self, value: Any, depth: int) -> object:
        attributes = attributes_of(value)
        if is_instance(value, "PIL.Image", "Image"):
            if not attributes.get("tile"):  # else it is not decoded yet, and that may fail
                return value.size, zlib.crc32(value.tobytes())
            return attributes.get("filename") or self._unknown(value.size)
        if depth and attributes:  # not deeply, since objects may refer to each other
            return self._digest(attributes, min(depth, 3))
        return super()._object(value, depth)

    def _unknown(self, outline: object) -> object:
        self.saw_all = False
        return outline


def attributes_of(value: object) -> dict[str, Any]:
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return {}
