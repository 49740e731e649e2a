"""Reading what `check` is given, as samples at positions. Even an exit is traced to its sample.

A `Reader` opens a dataset, a path, a stream or a loader, and reads it through its `Source`. It also
knows how its positions are dealt to workers and ranks, so that a scan need not know its kind.
"""

import abc
import multiprocessing
import os
import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import torch
from torch.utils.data import BatchSampler, DataLoader, IterableDataset, Subset

from typedata._check.convert.many import as_item
from typedata._collate.columns.rows import Rows
from typedata._datasets import sources, tables
from typedata._datasets.excluding.exclusion import NO_STREAMS, exclusion_of
from typedata._datasets.excluding.leaves import exclusions_in
from typedata._datasets.mistaken import refuse_mistaken
from typedata._datasets.sources.buffers import unwatched
from typedata._datasets.sources.excluding import ExcludingSource, Exclusion
from typedata._datasets.sources.source import IndexedSource, name_of
from typedata._datasets.sources.stream import StreamSource, Transform
from typedata._datasets.streams.checksums import RunningChecksum
from typedata._datasets.streams.randomness import StreamRandomness
from typedata._datasets.streams.stream import TypedIterableDataset
from typedata._datasets.tables.table import scanning
from typedata._datasets.wrapped_table import WrappedTable, is_table, open_path
from typedata._datasets.wrappers import WrappedStream
from typedata._schema.errors import SampleError, SampleId, TypedataError, read_error
from typedata._schema.text import brief
from typedata._workers.ranks import Share
from typedata._workers.seeds import generators_of

ENDLESS = sys.maxsize
_KNOWN = ("torch.", "typedata.")


@contextmanager
def auditing() -> Iterator[None]:
    """The context in which a `Reader` is read: tables are scanned, and no buffer is copied."""
    with scanning(), unwatched():
        yield


class Mark:
    """Where a reader is, in shared memory: if its process dies, another can see at which sample."""

    def __init__(self) -> None:
        self._positions = multiprocessing.RawArray("q", [-1, -1])

    def set(self, wanted: int, reading: int) -> None:
        """Note the position that is wanted, and the one being read.

        The two differ while a stream passes over samples on its way to the wanted one.
        """
        self._positions[:] = wanted, reading

    def clear(self) -> None:
        self.set(-1, -1)

    def get(self) -> tuple[int, int] | None:
        wanted, reading = self._positions
        if wanted < 0:
            return None
        return wanted, reading


class Lane(NamedTuple):
    """Positions that this rank reads. Workers that are given the same lane share it."""

    positions: Sequence[int]
    part: str = ""
    """Whose part the lane is, of a stream that splits itself."""


class Reader(abc.ABC):
    """A dataset or stream, from which raw samples are read by position."""

    given: Any
    dataset: Any
    """What `given` was opened as."""
    name: str
    size = ENDLESS
    many = False
    """Whether the items of an untyped dataset are lists of samples."""
    can_go_back = True
    """Whether a position can be read again."""
    can_restart = True
    loader: DataLoader[Any] | None = None
    """The loader that stood for the dataset, if one did."""
    copies_among: str | None = None
    """"workers" or "ranks", if after `deal` each of those reads a copy of one stream."""
    exclusion: Exclusion | None = None
    """What `exclude` has left out. Positions then count the samples that stay."""

    @abc.abstractmethod
    def read(self, position: int, mark: Mark | None = None) -> Any:
        """The raw sample, or a `SampleError`."""

    @abc.abstractmethod
    def locate(self, position: int) -> tuple[object, SampleId]:
        """The innermost dataset that holds a sample, and the sample's name."""

    @abc.abstractmethod
    def deal(self, extent: int, workers: int, place: Share) -> list[Lane]:
        """This rank's share of the first `extent` positions: a lane for each worker, or one."""

    def key_at(self, position: int) -> Any:
        """What the dataset that was given is indexed with, for the sample at a position."""
        return position

    def origin(self, position: int) -> SampleId:
        return self.locate(position)[1]

    def known_count(self, limit: int | None = None) -> int | None:
        """How many samples a scan up to `limit` will read, if the dataset says."""
        return None if self.size == ENDLESS else min(self.size, limit or self.size)

    def usable_workers(self, workers: int, *, one_count: bool = False) -> int:
        """How many of `workers` can share the reading.

        With `one_count`, positions must count through the whole dataset.
        """
        return workers

    def spread_positions(self, extent: int, count: int) -> Sequence[int]:
        """Up to `count` ascending positions that stand for the first `extent`."""
        if extent <= count or not self.can_go_back:
            return range(min(extent, count))
        return sorted(random.Random(0).sample(range(extent), count))

    def restarted(self) -> "Reader":
        """A reader that is at its first position."""
        return self

    def is_columnar(self) -> bool:
        """Whether the reader has `read_columns`, which runs no code of the user's."""
        return False

    def read_columns(self, positions: Sequence[int]) -> Rows:
        raise NotImplementedError

    def read_by(self, schema: type) -> None:
        """Give the ids and boxes of a path or an untyped table as `typed` would, with `schema`."""
        return

    def exclude(self, path: str | os.PathLike[str], schema: type | None) -> None:
        """Leave out the samples that an exclude file lists."""
        raise TypedataError(NO_STREAMS)

    def excluded_count(self) -> int:
        """How many samples are left out, by `exclude` or by the dataset's own exclude files."""
        own = [each for each, _ in exclusions_in(self.dataset)]
        return sum(each.count for each in {*own, self.exclusion} if each is not None)

    def in_whole(self, position: int) -> int:
        """The position that a sample would have without `exclude`."""
        return position if self.exclusion is None else self.exclusion.kept.item(position)

    def check_parts_unlike(self, schema: type) -> None:
        """Have each part that has another schema check its samples by that, as in a loader."""
        return


class IndexedReader(Reader):
    """The reader of a map-style dataset. `Subset` and `ConcatDataset` are seen through."""

    def __init__(self, dataset: Any, keys: Sequence[Any] | None = None) -> None:
        """Open `dataset`. `keys` are what its sampler gives, if those are no integers."""
        self._given, self._keys = dataset, keys
        self._open(None)

    def read_by(self, schema: type) -> None:
        if self.dataset is self._given:
            return
        if self.dataset.schema is None:
            self.dataset._scan_by(schema)
        else:  # a saved dataset
            self._open(schema)

    def _open(self, schema: type | None) -> None:
        dataset, keys = self._given, self._keys
        self.dataset = self.given = dataset
        if tables.is_path(dataset):
            self.dataset = open_path(dataset, schema)
            if self.dataset.schema is not None:
                self.given = self.dataset
        elif is_untyped_table(dataset):
            self.dataset = WrappedTable(dataset, None)
        self.name = name_of(self.dataset)
        self._samples = self.dataset if keys is None else Subset(self.dataset, keys)
        self._length = len(self._samples)
        self._read_from(sources.source_of(self._samples))

    def _read_from(self, whole: IndexedSource) -> None:
        self._whole = self._source = whole
        self.size = self._length
        if self.exclusion is not None:
            self._source = ExcludingSource(whole, self.exclusion)
            self.size -= self.exclusion.count

    def exclude(self, path: str | os.PathLike[str], schema: type | None) -> None:
        self.exclusion = exclusion_of(self._samples, path, schema)
        self._read_from(self._whole)

    def whole(self) -> Any:
        """The dataset that `in_whole` gives indices of. Raises if its length has changed."""
        if len(self._samples) != self._length:
            raise TypedataError(f"{self.name} has another length than when it was read.")
        return self._samples

    def is_columnar(self) -> bool:
        return self._source.is_columnar()

    def key_at(self, position: int) -> Any:
        position = self.in_whole(position)
        return position if self._keys is None else self._keys[position]

    def read_columns(self, positions: Sequence[int]) -> Rows:
        return self._source.read(positions)

    def check_parts_unlike(self, schema: type) -> None:
        self._read_from(sources.source_of(self._samples, schema))

    def deal(self, extent: int, workers: int, place: Share) -> list[Lane]:
        return [Lane(range(extent)[place.number :: place.count])] * max(workers, 1)

    def locate(self, position: int) -> tuple[object, SampleId]:
        part, index = self._source.locate(position)
        return part.dataset, part.id_at(index)

    def read(self, position: int, mark: Mark | None = None) -> Any:
        if self.exclusion is not None:
            self.exclusion.verify(0)
        if mark is not None:
            mark.set(position, position)
        try:
            [raw] = self._source.read([position]).samples
        except (Exception, SystemExit) as error:
            return _unreadable(self.origin(position), error)
        if type(raw) is SampleError and raw._sample[:2] != self.origin(position)[:2]:
            return read_error(self.origin(position), raw)  # it is named for a dataset inside
        if self.many:
            return _as_item(raw, self.origin(position))
        return raw


class ForwardReader(Reader):
    """The reader of a stream, forward only. Past its end or an exception, `read` raises `Ended`."""

    can_go_back = False

    def __init__(self, dataset: Any) -> None:
        self.dataset = self.given = dataset
        if not isinstance(dataset, TypedIterableDataset):
            self.dataset = WrappedStream(dataset, None, None)
        self.name = name_of(dataset)
        self.can_restart = isinstance(dataset, IterableDataset) or not isinstance(dataset, Iterator)
        self._source: StreamSource | None = None
        self._randomness: StreamRandomness | None = None
        self.checksum: RunningChecksum | None = None
        """The checksum of the items so far, if the stream is dealt out."""

    def restarted(self) -> Reader:
        if not self.can_restart:
            raise TypedataError(
                f"A {self.name} can be read only once, and inferring a schema would use it up. "
                "Name a schema, or pass a list or an object with __iter__."
            )
        return ForwardReader(self.given)

    def usable_workers(self, workers: int, *, one_count: bool = False) -> int:
        # One worker gets the whole stream, whoever splits it. Several would each count from 0.
        splits = self.dataset.splits_workers
        return min(workers, 1) if splits is None or (splits and one_count) else workers

    def deal(self, extent: int, workers: int, place: Share) -> list[Lane]:
        stream = self.dataset
        if workers > 1 and not stream.splits_workers:
            self.copies_among = "workers"
        elif place.count > 1 and not stream.splits_ranks:
            self.copies_among = "ranks"
        if self.copies_among is not None:  # so all copies must draw alike
            self.checksum = RunningChecksum(0, window=1, has_state=False)
        rank, world = stream._share_of_ranks(place)
        of_rank = [f"rank {place.number}"] if world != place.count else []
        positions, lanes = range(extent)[rank::world], []
        for number in range(max(workers, 1)):
            share, owners = positions[number :: max(workers, 1)], of_rank
            if stream.splits_workers and workers > 1:  # each counts its own from 0
                share, owners = positions[: len(share)], [f"worker {number}", *of_rank]
            lanes.append(Lane(share, f" (in the part of {', '.join(owners)})" if owners else ""))
        return lanes

    def locate(self, position: int) -> tuple[object, SampleId]:
        return self.dataset, SampleId(self.name, position)

    def read(self, position: int, mark: Mark | None = None) -> Any:
        if self._source is None:
            self._source = StreamSource(self.dataset)
            if self.checksum is not None:
                self._source.items = self.checksum.passing(self._source.items, 0)
                self._randomness = StreamRandomness([0] * len(generators_of(None)), has_copies=True)
        if self._randomness is None:
            return self._read(self._source, position, mark, None)
        try:
            with self._randomness:
                raw = self._read(
                    self._source, position, mark, self._randomness.with_worker_generators
                )
        except Ended as end:
            assert self.checksum is not None
            end.checksum = self.checksum.value
            raise
        self._randomness.settle(self._source.position, ended=False)
        return raw

    def _read(
        self,
        source: StreamSource,
        position: int,
        mark: Mark | None,
        around: Callable[[Transform], Transform] | None,
    ) -> Any:
        while source.position < position:
            if mark is not None:
                mark.set(position, source.position)
            with suppress(SampleError, SystemExit):  # the reader whose sample it is will name it
                if source.skip_to(source.position + 1):
                    continue
            raise Ended
        if mark is not None:
            mark.set(position, position)
        try:
            samples = source.read([position], around).samples
        except (SampleError, SystemExit) as error:
            raise Ended(_unreadable(self.origin(position), error.__cause__ or error)) from None
        if not samples:
            raise Ended
        if self.many:
            return _as_item(samples[0], self.origin(position))
        return samples[0]


class Ended(Exception):
    """A stream has no more samples. If it broke off, the argument is the `SampleError`."""

    checksum: int | None = None
    """The checksum of all the stream's items, if it is dealt out."""


def reader_of(dataset: Any) -> Reader:
    if isinstance(dataset, Reader):
        return dataset
    if isinstance(dataset, DataLoader):
        keys = _keys_of(dataset)
        reader = (
            reader_of(dataset.dataset) if keys is None else IndexedReader(dataset.dataset, keys)
        )
        reader.loader = dataset
        return reader
    refuse_mistaken(dataset)
    if tables.is_path(dataset) or is_untyped_table(dataset):
        return IndexedReader(dataset)
    if not is_dataset(dataset):
        raise TypedataError(
            f"Expected a dataset, with __len__ and __getitem__ or with __iter__, got "
            f"{type(dataset).__name__} {brief(dataset)}."
        )
    if isinstance(dataset, Mapping) and dataset and 0 not in dataset:
        raise TypedataError(
            f"Expected a dataset, got a mapping with the keys {brief(list(dataset))}. Choose one."
        )
    indexed = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    if indexed and not isinstance(dataset, IterableDataset):
        return IndexedReader(dataset)
    return ForwardReader(dataset)


def _keys_of(loader: DataLoader[Any]) -> list[Any] | None:
    """The distinct keys of one epoch. `None` if they are integers, and so all can be read."""
    if isinstance(loader.dataset, IterableDataset):
        return None
    sampler: Any = loader.batch_sampler
    if sampler is None:
        sampler = loader.sampler
    is_batched = sampler is loader.batch_sampler or isinstance(sampler, BatchSampler)
    if isinstance(sampler, BatchSampler) and type(sampler).__module__.startswith(_KNOWN):
        sampler, is_batched = sampler.sampler, False
    if isinstance(sampler, Iterator):  # looking would use it up
        return None
    with torch.random.fork_rng(devices=[]):
        draws = islice(sampler, _length_of(sampler, loader.dataset))
        keys = chain.from_iterable(draws) if is_batched else draws
        first = next(keys, 0)
        if hasattr(first, "__index__") and not getattr(first, "ndim", 0):
            return None
        return list({repr(key): key for key in chain([first], keys)}.values())


def _length_of(sampler: Any, dataset: Any) -> int | None:
    """The length of a sampler. An endless one has none, and is cut at the dataset's."""
    for sized in (sampler, dataset):
        with suppress(TypeError):
            return len(sized)
    return None


def _as_item(raw: object, origin: SampleId) -> object:
    if type(raw) is SampleError:
        return raw
    try:
        return as_item(raw)
    except SampleError as error:
        return read_error(origin, error)


def is_untyped_table(value: object) -> bool:
    """Whether `value` is a table without a schema.

    With no schema to go by, a dict of lists of samples is taken for a dict of splits.
    """
    if not tables.is_dict(value):
        return is_table(value, None)
    if not is_table(value, None) or len(set(map(len, value.values()))) > 1:
        return False
    return not all(map(_holds_samples, value.values()))


def _holds_samples(items: Any) -> bool:
    if isinstance(items, list | tuple):
        return not items or isinstance(items[0], Mapping | tuple)
    return not hasattr(items, "__array__")


def is_dataset(value: object) -> bool:
    if isinstance(value, type | str | bytes):
        return False
    indexed = hasattr(value, "__getitem__") and hasattr(value, "__len__")
    return indexed or hasattr(value, "__iter__")


def _unreadable(origin: SampleId, error: BaseException) -> SampleError:
    if isinstance(error, SystemExit):
        error = RuntimeError(f"it called exit({error.code!r})").with_traceback(error.__traceback__)
    return read_error(origin, error)
