"""Sources for torch's `Subset` and `ConcatDataset`, and finding the datasets that one wraps."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from torch.utils.data import ChainDataset, ConcatDataset, Dataset, StackDataset, Subset

from typedata._collate.columns.rows import Indices, Rows, SampleIds
from typedata._datasets.composites import picked, place_in_concat, shares_of
from typedata._datasets.options import options_of
from typedata._datasets.sources.indexed import PlainSource, TypedSource
from typedata._datasets.sources.source import IndexedSource, Key, Part, is_typed, name_of
from typedata._datasets.sources.table import Remarks, TableSource, as_row_numbers, interleaved
from typedata._schema.errors import SampleId, read_error
from typedata._schema.sample import id_of

SourceOf = Callable[[Any], IndexedSource]
PartNames = dict[int, tuple[str, object]]
"""By a dataset's `id`: its name, and itself, so that no other object can take that `id`."""


class SubsetSource(IndexedSource):
    dataset: Subset[Any]

    def __init__(self, dataset: Subset[Any], source_of: SourceOf) -> None:
        super().__init__(dataset)
        self._source_of = source_of
        self._inner = source_of(dataset.dataset)

    @property
    def inner(self) -> IndexedSource:
        if self._inner.dataset is not self.dataset.dataset:
            self._inner = self._source_of(self.dataset.dataset)
        return self._inner

    def read(self, keys: Sequence[Key]) -> Rows:
        return self.inner.read(picked(self.dataset.indices, keys))

    def is_columnar(self) -> bool:
        return self.inner.is_columnar()

    def locate(self, key: Key) -> tuple[Part, Key]:
        index: Key = self.dataset.indices[key]
        if type(index) is not int and hasattr(index, "__index__"):
            index = index.__index__()
        return self.inner.locate(index)


class ConcatSource(IndexedSource):
    dataset: ConcatDataset[Any]

    def __init__(self, dataset: ConcatDataset[Any], source_of: SourceOf) -> None:
        super().__init__(dataset)
        self._source_of = source_of
        self._parts: dict[int, IndexedSource] = {}
        self._sizes, self._readers = PartSizes(dataset.cumulative_sizes), PartReaders()

    def locate(self, key: Key) -> tuple[Part, Key]:
        ends = self.dataset.cumulative_sizes
        if type(key) is not int or not 0 <= key < ends[-1]:
            if not hasattr(key, "__index__") or not -ends[-1] <= key < ends[-1]:
                return PlainSource(self.dataset), key  # it says what is wrong when it is read
            key = key.__index__() % ends[-1]
        number, inner = place_in_concat(self.dataset, key)
        return self._part(number).locate(inner)

    def _part(self, number: int) -> IndexedSource:
        dataset, part = self.dataset.datasets[number], self._parts.get(number)
        if part is None or part.dataset is not dataset:
            part = self._parts[number] = self._source_of(dataset)
        return part

    def is_columnar(self) -> bool:
        return all(self._part(n).is_columnar() for n in range(len(self.dataset.datasets)))

    def read(self, keys: Sequence[Key]) -> Rows:
        if type(first := self._part(0)) is TypedSource:
            return self._read_typed(keys, first) or self._read_each(keys)
        return self._read_tables(keys) or self._read_each(keys)

    def _read_typed(self, keys: Sequence[Key], first: TypedSource) -> Rows | None:
        """Read with no call of ours for each sample.

        `None` unless all keys lead to typed datasets.
        """
        sizes = self._part_sizes()
        located = sizes.locate(keys)
        if located is None:
            return None
        numbers, indices = located
        readers = self._readers
        for number in readers.outdated(numbers, self.dataset.datasets, first):
            part = self._part(number)
            if type(part) is not TypedSource or len(part.dataset) != sizes.sizes[number]:
                return None
            readers.keep(number, part)
        return readers.read(numbers, indices)

    def _part_sizes(self) -> "PartSizes":
        if self.dataset.cumulative_sizes != self._sizes.given:
            self._sizes, self._readers = PartSizes(self.dataset.cumulative_sizes), PartReaders()
        return self._sizes

    def _read_tables(self, keys: Sequence[Key]) -> Rows | None:
        """Read part by part. `None` unless all keys lead to tables."""
        if not self._part(0).is_columnar():
            return None
        sizes = self._part_sizes()
        indices = as_row_numbers(keys, sizes.total)
        if indices is None:
            return None
        shares, places = shares_of(indices, sizes.starts)
        if not all(self._part(number).is_columnar() for number in shares):
            return None
        parts = [self._part(number).read(Indices(share)) for number, share in shares.items()]
        return interleaved(parts, places)

    def _read_each(self, keys: Sequence[Key]) -> Rows:
        """Read sample by sample, which costs the same for two parts as for a thousand."""
        readers: dict[Part, Callable[[Key], object]] = {}
        samples: list[object] = []
        names, indices, trusted = [], [], []
        for part, index in map(self.locate, keys):
            if part not in readers:
                readers[part] = part.reader()
            try:
                sample = readers[part](index)
            except Exception as error:
                sample = part.failure(index, error)
            name = part.name
            if part.trusted:
                trusted.append(len(samples))
                name, index, _ = id_of(sample) or (name, index, "")
            samples.append(sample)
            names.append(name)
            indices.append(index)
        remarks: Sequence[str] = [""] * len(samples)
        if TableSource in map(type, readers):
            remarks = Remarks(lambda key: self.id_of(key).remark, keys)
        return Rows(samples, SampleIds(names, indices, remarks), trusted)


class PartSizes:
    """Where each part of a `ConcatDataset` begins and ends."""

    def __init__(self, ends: Sequence[int]) -> None:
        self.given, self.total = list(ends), ends[-1]
        self.ends, self.starts = np.array(ends), np.array([0, *ends[:-1]])
        self.sizes: list[int] = (self.ends - self.starts).tolist()

    def locate(self, keys: Sequence[Key]) -> tuple[list[int], list[int]] | None:
        """Each key's part, and its index there. `None` unless all are integers within range."""
        rows = as_row_numbers(keys, self.total)
        if rows is None:
            return None
        owners = self.ends.searchsorted(rows, "right")
        return owners.tolist(), (rows - self.starts[owners]).tolist()


class PartReaders:
    """The readers of typed parts, by number. Each serves until its part is in another epoch."""

    def __init__(self) -> None:
        self._datasets: dict[int, object] = {}
        self._readers: dict[int, Callable[[Key], object]] = {}
        self._names: dict[int, str] = {}
        self._epoch = 0

    def outdated(self, numbers: list[int], parts: Sequence[Any], first: TypedSource) -> list[int]:
        """The parts that need a new reader, as when another loader has put one in another epoch."""
        _, epoch = first.dataset._typedata_epoch.get()
        if epoch != self._epoch:
            self._datasets, self._epoch = {}, epoch
        kept = self._datasets
        return [
            number
            for number in set(numbers)
            if kept.get(number) is not parts[number]
            or parts[number]._typedata_epoch.announced != epoch
        ]

    def keep(self, number: int, part: TypedSource) -> None:
        buffers = part.dataset._typedata_buffers
        is_lasting = buffers.is_idle  # or else the reader is asked for again, once the watch ends
        self._readers[number] = buffers.around(part.dataset._lasting_reader())
        self._names[number] = part.name
        if is_lasting:
            self._datasets[number] = part.dataset  # last, since other threads go by it

    def read(self, numbers: list[int], indices: list[int]) -> Rows:
        readers, samples = self._readers, []
        for number, index in zip(numbers, indices, strict=True):
            try:
                samples.append(readers[number](index))
            except Exception as error:
                samples.append(read_error(SampleId(self._names[number], index), error))
        names = list(map(self._names.__getitem__, numbers))
        return Rows(samples, SampleIds(names, indices, [""] * len(samples), True))


def leaves_of(dataset: object, place: tuple[int, ...] = ()) -> Iterator[tuple[str, object]]:
    """The datasets that are joined end to end in this one, each with its position, as `1.0`."""
    if type(dataset) is Subset:
        yield from leaves_of(dataset.dataset, place)
    elif type(dataset) is ConcatDataset or type(dataset) is ChainDataset:
        for number, part in enumerate(dataset.datasets):
            yield from leaves_of(part, (*place, number))
    else:
        yield ".".join(map(str, place)), dataset


def positional_names(dataset: object) -> PartNames:
    """Names for the parts that were given none, and that their class does not tell apart."""
    leaves: PartNames = {}
    for place, leaf in leaves_of(dataset):
        leaves.setdefault(id(leaf), (place, leaf))
    counts = Counter(name_of(leaf) for _, leaf in leaves.values())
    return {
        key: (f"part {place}: {_path_of(leaf) or name_of(leaf)}", leaf)
        for key, (place, leaf) in leaves.items()
        if counts[name_of(leaf)] > 1 and options_of(leaf).name is None
    }


def _path_of(dataset: object) -> str | None:
    """The path that a typed dataset was given, whose folders tell it from others of its name."""
    path = vars(dataset).get("_path") if hasattr(type(dataset), "_open_columns") else None
    return os.fspath(path) if isinstance(path, str | os.PathLike) else None


def typed_parts(dataset: object) -> Iterator[Any]:
    """The outermost typed datasets that `dataset` is or wraps."""
    return filter(is_typed, _walk(dataset, set(), stop=is_typed))


def nested_datasets(dataset: object) -> Iterator[object]:
    """`dataset`, and all that it wraps."""
    return _walk(dataset, set(), stop=lambda _: False)


def open_tables(dataset: object) -> None:
    """Do now what each worker would otherwise do for itself, such as decoding Parquet."""
    for each in nested_datasets(dataset):
        if hasattr(type(each), "_open_columns"):
            each._open_columns()  # type: ignore[attr-defined]


def _walk(dataset: object, seen: set[int], stop: Callable[[object], bool]) -> Iterator[object]:
    """A dataset and all that it wraps, without looking into those that `stop` names.

    A user's own wrapper does not say what it wraps: any dataset in its attributes counts.
    """
    if id(dataset) in seen:
        return
    seen.add(id(dataset))
    yield dataset
    if stop(dataset):
        return
    if isinstance(dataset, StackDataset):
        stacked = dataset.datasets
        for item in stacked.values() if isinstance(stacked, dict) else stacked:
            yield from _walk(item, seen, stop)
    for name, value in getattr(dataset, "__dict__", {}).items():
        if isinstance(value, Dataset) or (name == "dataset" and is_typed(dataset)):
            yield from _walk(value, seen, stop)
        elif isinstance(value, list | tuple) and value and isinstance(next(iter(value)), Dataset):
            for item in value:
                yield from _walk(item, seen, stop)
