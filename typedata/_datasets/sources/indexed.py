"""Sources for map-style datasets, typed or not."""

import operator
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol, runtime_checkable

from typedata._collate.columns.rows import Indices, Rows, SampleIds
from typedata._datasets.sources.buffers import WATCHED_SAMPLES, BufferWatch
from typedata._datasets.sources.source import Key, Part
from typedata._datasets.tables import returned_table
from typedata._schema.errors import SampleError, SampleId
from typedata._schema.sample import id_of


@runtime_checkable
class RawReadable(Protocol):
    """A typed dataset, beneath its checks."""

    _typedata_epoch: Any
    _typedata_buffers: BufferWatch

    def __len__(self) -> int: ...
    def _follow_epoch(self) -> None: ...
    def _checked_item(self, raw: object, sample_id: SampleId) -> object: ...
    def _raw_reader(self) -> Callable[[Key], object]: ...
    def _lasting_reader(self) -> Callable[[Key], object]: ...
    def _raw_batch_reader(self) -> Callable[[list[Key]], Sequence[object]] | None: ...


class TypedSource(Part):
    """Reads with the user's own `__getitem__` or `__getitems__`, and leaves the check to others."""

    dataset: RawReadable
    trusted = False

    def __init__(self, dataset: RawReadable, name: str | None = None) -> None:
        super().__init__(dataset, name)
        self.is_sized = hasattr(type(dataset), "__len__")
        self._length = getattr(type(dataset), "_whole_length", len)
        """Gives the dataset's length, with any excluded samples: keys here count those too."""
        self.reads_batches = getattr(type(dataset), "_read_many", None) is not None

    def reader(self) -> Callable[[Key], object]:
        read, buffers = self.dataset._raw_reader(), self.dataset._typedata_buffers
        if buffers.is_idle:
            return read
        return buffers.around(
            read, self._length(self.dataset) if self.is_sized else WATCHED_SAMPLES
        )

    def read(self, keys: Sequence[Key]) -> Rows:
        indices = self._indices(keys)
        if self.reads_batches and (read_batch := self.dataset._raw_batch_reader()):
            samples = self._read_together(read_batch, indices)
        else:
            samples = self.read_each(indices)
        return Rows(samples, SampleIds.in_dataset(self.name, indices))

    def _read_together(
        self, read_batch: Callable[[list[Key]], Sequence[object]], indices: Sequence[Key]
    ) -> Sequence[object]:
        try:
            samples = as_samples(read_batch(list(indices)))
            if len(samples) != len(indices):
                message = f"__getitems__ gave {len(samples)} samples for {len(indices)} indices"
                raise ValueError(message)
        except Exception as error:
            failure = error
        else:
            return samples
        samples = self.read_each(indices)  # one by one, they tell which it was
        if SampleError not in map(type, samples):
            raise failure
        return samples

    def _indices(self, keys: Sequence[Key]) -> Sequence[Key]:
        if not self.is_sized:
            return list(keys)
        count = self._length(self.dataset)
        if type(keys) is Indices and keys.bound <= count:
            return keys.array.tolist()
        return _plain_indices(keys, count) or [self.locate(key)[1] for key in keys]

    def locate(self, key: Key) -> tuple[Part, Key]:
        """This source, and the key as its dataset takes it.

        Integers become plain ints from 0. Other keys, as some samplers give, stay.
        """
        if not self.is_sized:
            return self, key
        size = self._length(self.dataset)
        if type(key) is int and 0 <= key < size:
            return self, key
        if isinstance(key, slice):
            raise TypeError("A typed dataset gives one sample at a time. For a part, use Subset.")
        if not hasattr(key, "__index__"):
            return self, key
        index = int(operator.index(key))
        if not -size <= index < size:
            self.dataset._follow_epoch()  # it may grow in an epoch that this process has not seen
            size = self._length(self.dataset)
        if not -size <= index < size:
            raise IndexError(f"{self.name} has {size} samples, so it has no index {index}")
        return self, index % size


def _plain_indices(keys: Sequence[Key], count: int) -> list[int] | None:
    """The keys as a list of ints. `None` unless all are integers in `range(count)`."""
    try:
        indices = array("Q", keys).tolist()
    except (TypeError, OverflowError):
        return None
    if indices and max(indices) >= count:
        return None
    return indices


def as_samples(returned: Any) -> Sequence[object]:
    """The samples that `__getitems__` has returned, which may be columns."""
    if type(returned) is not list and (table := returned_table(returned)) is not None:
        return table.whole()
    return list(returned)


class CheckedSource(TypedSource):
    """Reads a typed dataset whose schema is not the batch's, and checks by its own first."""

    def reader(self) -> Callable[[Key], object]:
        return partial(self._read_checked, super().reader())

    def read(self, keys: Sequence[Key]) -> Rows:
        indices = self._indices(keys)
        return Rows(self.read_each(indices), SampleIds.in_dataset(self.name, indices))

    def _read_checked(self, read: Callable[[Key], object], index: Key) -> object:
        raw = read(index)
        try:
            return self.dataset._checked_item(raw, SampleId(self.name, index))
        except SampleError as error:
            return error


class PlainSource(Part):
    """Reads an untyped dataset.

    That may wrap typed ones, whose samples keep their check and their name.
    """

    trusted = True

    def __init__(self, dataset: Any, name: str | None = None) -> None:
        super().__init__(dataset, name)
        self._buffers = BufferWatch()

    def reader(self) -> Callable[[Key], object]:
        if type(self.dataset) is list:
            return self.dataset.__getitem__
        return self._buffers.around(partial(operator.getitem, self.dataset))

    def failure(self, index: Key, error: Exception) -> SampleError:
        if type(error) is SampleError:
            return error
        return super().failure(index, error)

    def read(self, keys: Sequence[Key]) -> Rows:
        keys = list(keys)
        samples = self.read_each(keys)
        ids = [
            id_of(sample) or SampleId(self.name, key)
            for sample, key in zip(samples, keys, strict=True)
        ]
        return Rows(samples, SampleIds.of(ids), trusted=range(len(samples)))

    def locate(self, key: Key) -> tuple[Part, Key]:
        return self, key
