"""The lists, arrays and paths that a dataset holds, found without reading a sample."""

import os
import zlib
from collections.abc import Iterator, Sequence, Sized
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset, Subset

from typedata._datasets import hugging_face
from typedata._datasets.sources.source import name_of
from typedata._schema.libraries import imported
from typedata._workers.fingerprints import attributes_of

ENTRIES = 512
"""How many entries of a list are looked at, evenly spread. The parts of a dataset share them."""
FEW_ENTRIES = 16
"""The greatest size of a dict or a tuple that may hold a dataset's columns."""
_NO_DATA = (".log", ".lock", ".py", ".yaml", ".yml", ".toml", ".cfg", ".ini")


class Holding(NamedTuple):
    """A dataset, or a list or a file that it holds."""

    name: str
    """The path to the value, such as `dataset.datasets[1].samples`.

    Neither a wrapper nor a `Subset` adds to it.
    """
    value: Any
    """A dataset, a list, an array, a table, or the path of a file."""
    entries: int
    """How many of the value's entries to look at."""
    is_dataset: bool = False
    per_sample: bool = False
    """Whether the value has an entry for each sample."""
    folders: Sequence[str] = ("",)
    """The folders in which a relative file name in the value may be meant."""


def holdings(
    dataset: Any, name: str = "dataset", entries: int = ENTRIES, outer: tuple[int, ...] = ()
) -> Iterator[Holding]:
    """`dataset`, and all that it holds. `outer` has the `id` of each dataset around it."""
    if id(dataset) in outer:
        return
    outer = *outer, id(dataset)
    yield Holding(name, dataset, entries, is_dataset=True)
    if hasattr(type(dataset), "_identity"):  # it speaks for itself
        return
    if _only_wraps(dataset):
        yield from holdings(dataset.dataset, name, entries, outer)
    elif _is_list(dataset):
        yield Holding(name, dataset, entries, per_sample=True)
    else:
        yield from _attributes(dataset, name, entries, outer)


def _attributes(
    dataset: object, name: str, entries: int, outer: tuple[int, ...]
) -> Iterator[Holding]:
    values = dict(_named_values(dataset, name))
    paths = [os.fspath(value) for value in values.values() if is_path(value)]
    folders = ["", *filter(os.path.isdir, paths)]
    parts = sum(issubclass(type(value), Dataset) for value in values.values())
    length = _length_of(dataset) if any(map(_is_list, values.values())) else None
    for key, value in values.items():
        if issubclass(type(value), Dataset):
            yield from holdings(value, key, max(entries // parts, 2), outer)
        elif _is_list(value):
            yield Holding(key, value, entries, per_sample=len(value) == length, folders=folders)
        elif is_path(value) and os.path.isfile(value) and Path(value).suffix not in _NO_DATA:
            yield Holding(key, value, entries)


def _named_values(dataset: object, name: str) -> Iterator[tuple[str, Any]]:
    """A dataset's attributes, by name.

    A list of datasets, and a few columns in a tuple or a dict, come one by one.
    """
    for key, value in attributes_of(dataset).items():
        kind, inner = type(value), {}
        if kind is dict and len(value) <= FEW_ENTRIES:
            inner = value
        elif kind in (list, tuple) and value and issubclass(type(value[0]), Dataset):
            inner = dict(enumerate(value))
        elif kind is tuple and len(value) <= FEW_ENTRIES:
            inner = {place: each for place, each in enumerate(value) if _is_array(each)}
        elif kind is np.memmap:
            yield f"{name}.{key}#file", value.filename
        for place, each in inner.items():
            yield f"{name}.{key}[{place}]", each
        if not inner and not key.startswith("_typedata"):
            yield f"{name}.{key}", value


def _length_of(dataset: object) -> int | None:
    if isinstance(dataset, IterableDataset) or not isinstance(dataset, Sized):
        return None
    try:
        return len(dataset)
    except Exception:  # it may have none until its set_epoch is called
        return None


def _only_wraps(dataset: object) -> bool:
    return isinstance(dataset, Subset) or hasattr(type(dataset), "_wrapped_has")


def outline_of(dataset: Any) -> int:
    """A checksum of a dataset's name, and of its attributes that are numbers or text."""
    name = name_of(dataset)
    while _only_wraps(dataset):
        dataset = dataset.dataset
    values = attributes_of(dataset).values()
    plain = [str(each) for each in values if issubclass(type(each), int | float | str | PurePath)]
    return zlib.crc32(repr([name, name_of(dataset), plain]).encode(errors="replace"))


def is_path(value: object) -> bool:
    return issubclass(type(value), str | PurePath)


def _is_list(value: Any) -> bool:
    """Whether a value has entries that can be looked at without running the user's code."""
    getter = getattr(type(value), "__getitem__", None)
    is_built_in = getter in (list.__getitem__, tuple.__getitem__, range.__getitem__)
    is_table = _is_frame(value) or hugging_face.is_dataset(value)
    return (is_built_in or _is_array(value) or is_table) and len(value) > 0


def _is_array(value: Any) -> bool:
    if issubclass(type(value), torch.Tensor):
        is_dense = value.layout is torch.strided and not value.is_nested
        return is_dense and value.is_cpu and value.ndim > 0
    return issubclass(type(value), np.ndarray) and value.ndim > 0


def _is_frame(value: object) -> bool:
    return issubclass(type(value), imported("pandas.core.generic", "NDFrame") or ())


def entries_of(values: Any, count: int) -> list[Any]:
    """About `count` entries of a list, evenly spread from the first to the last."""
    if hugging_face.is_dataset(values):  # a row may hold a whole image
        table, rows = hugging_face.arrow_of(values)
        numbers = entries_of(range(len(values)) if rows is None else rows, min(count, FEW_ENTRIES))
        return [table.slice(number, 1).to_pylist()[0] for number in numbers]
    last = len(values) - 1
    steps = max(min(count - 1, last), 1)
    places = sorted({step * last // steps for step in range(steps + 1)})
    if _is_frame(values):
        return values.iloc[places].to_numpy(object).tolist()
    if _is_array(values) and values.ndim == 1:
        return values[places].tolist()
    return [values[place] for place in places]
