"""What `typed` returns: a typed dataset or stream around one that exists already."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar

from torch.utils.data import IterableDataset, get_worker_info

from typedata._batch.memory.shared import in_worker_process
from typedata._datasets.dataset import TypedDataset
from typedata._datasets.epoch import READING, STREAM_READING
from typedata._datasets.holdings import FEW_ENTRIES
from typedata._datasets.options import DEFAULTS, DatasetOptions
from typedata._datasets.protocols import Stateful
from typedata._datasets.sources.buffers import BufferWatch
from typedata._datasets.sources.composed import typed_parts
from typedata._datasets.sources.excluding import ExcludingSource, Exclusion
from typedata._datasets.sources.source import IndexedSource, Key, is_typed, name_of
from typedata._datasets.streams import torch_datapipes, webdataset
from typedata._datasets.streams.stream import TypedIterableDataset, as_stateful, worker_place
from typedata._datasets.tables import is_path, returned_table
from typedata._datasets.unmoved_annotations import watched
from typedata._schema.errors import TypedataError
from typedata._workers import accelerate
from typedata._workers.ranks import ALONE, Share
from typedata._workers.seeds import mix

S = TypeVar("S", covariant=True)
Transform = Callable[[Any], object]

_OF_ALL_SAMPLES = ("classes", "class_to_idx", "features", "columns", "column_names")
"""Attributes that have no entry for each sample, even if they are as long as the dataset."""


class _Wrapper:
    """Shows the wrapped dataset's data. Its methods stay hidden: they would bypass the check."""

    def __init__(
        self,
        dataset: Any,
        schema: type | None,
        transform: Transform | None,
        options: DatasetOptions = DEFAULTS,
    ) -> None:
        vars(self).update(
            dataset=dataset, schema=schema, transform=transform, _typedata_options=options
        )

    dataset: Any
    schema: Any
    transform: Transform | None
    _typedata_options: DatasetOptions

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "dataset" not in vars(self):  # as while it is unpickled
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        value = getattr(self.dataset, name)
        if callable(value) and (hasattr(type(self.dataset), name) or inspect.isroutine(value)):
            raise AttributeError(
                f"{self!r} hides {name}, which would give unchecked data. Use .dataset.{name}."
            )
        self._require_shown(name, value)
        return value

    def _require_shown(self, name: str, value: object) -> None:
        """Raise an `AttributeError` if this data of the wrapped dataset would mislead."""

    def __dir__(self) -> list[str]:
        shown = [name for name in getattr(self.dataset, "__dict__", ()) if hasattr(self, name)]
        return sorted({*super().__dir__(), *shown})

    def __setattr__(self, name: str, value: object) -> None:
        """Set an attribute on the wrapper or on the wrapped dataset, or refuse it.

        A `worker_init_fn` sets up `get_worker_info().dataset`, and means the wrapped one.
        """
        ours = name.startswith("_") or name in vars(self) or hasattr(type(self), name)
        if in_worker_process():
            if not ours and self._passes_writes_on() and hasattr(self.dataset, name):
                setattr(self.dataset, name, value)
                return
        elif (name == "transform" or not ours) and self._wrapped_has(name):
            raise AttributeError(
                f"{name} is an attribute of the dataset inside {self!r}, which would not see a "
                f"value that is set on the wrapper. Set .dataset.{name}. That also changes any "
                "other wrapper of the same dataset."
            )
        super().__setattr__(name, value)

    def _wrapped_has(self, name: str) -> bool:
        inner = self.dataset
        if isinstance(inner, _Wrapper):
            return vars(inner).get(name) is not None or inner._wrapped_has(name)
        return not is_path(inner) and hasattr(inner, name)

    def _passes_writes_on(self) -> bool:
        return True

    @property
    def _typedata_name(self) -> str:
        return self._typedata_options.name or name_of(self.dataset)

    @property
    def _typedata_root(self) -> str | None:
        inner = self.dataset._typedata_root if is_typed(self.dataset) else None
        return self._typedata_options.root or inner

    def __repr__(self) -> str:
        return f"typed({self._typedata_name}, {self.schema.__name__})"

    def __len__(self) -> int:
        return len(self.dataset)

    def set_epoch(self, epoch: SupportsIndex) -> None:
        """Set the epoch for `rng`, for the wrapped dataset, and for the next pass of each loader.

        Args:
            epoch: A whole number from 0.
        """
        if hasattr(self.dataset, "set_epoch"):
            self.dataset.set_epoch(epoch)
            return
        for inner in typed_parts(self.dataset):
            inner.set_epoch(epoch)


class Wrapped(_Wrapper, TypedDataset[S]):
    """A typed map-style dataset around another.

    With an exclusion, only its length and its source count the samples that stay. Its raw readers
    take the whole dataset's indices.
    """

    _typedata_exclusion: Exclusion | None = None

    def __len__(self) -> int:
        exclusion, length = self._typedata_exclusion, self._whole_length()
        if exclusion is None:
            return length
        if length != exclusion.length:
            raise exclusion.changed(self._typedata_name)
        return len(exclusion.kept)

    def _whole_length(self) -> int:
        return len(self.dataset)

    def _make_source(self, name: str | None = None, schema: type | None = None) -> IndexedSource:
        whole = super()._make_source(name, schema)
        if self._typedata_exclusion is None:
            return whole
        return ExcludingSource(whole, self._typedata_exclusion)

    def _follow_epoch(self) -> None:
        super()._follow_epoch()
        if self._typedata_exclusion is not None:
            len(self)  # which raises if the dataset has another length now
            self._typedata_exclusion.verify(self._typedata_epoch.get()[1])

    def _require_shown(self, name: str, value: object) -> None:
        exclusion = self._typedata_exclusion
        if exclusion and name not in _OF_ALL_SAMPLES and _is_per_sample(value, exclusion.length):
            raise AttributeError(
                f"{self!r} hides {name}, which has an entry for each sample, also for those that "
                f"{exclusion.path} leaves out. .dataset.{name} goes by the indices that errors "
                "and sample_indices have."
            )

    if TYPE_CHECKING:

        def __getitem__(self, index: Key) -> S: ...

    else:

        def __getitem__(self, index: Key) -> object:
            if self.transform is None:
                return self.dataset[index]
            return self.transform(self.dataset[index])

    def _raw_reader(self) -> Callable[[Key], object]:
        read = self._lasting_reader()
        if self.transform is None and not self._typedata_options.many:
            return self._reader_of(self.dataset.__getitem__)  # spares a call for each sample
        return read


def _is_per_sample(value: Any, length: int) -> bool:
    """Whether a value has an entry for each sample, or is a few columns that have."""
    columns = [value]
    if isinstance(value, tuple | list | dict) and len(value) <= FEW_ENTRIES:
        columns += value.values() if isinstance(value, dict) else value
    for column in columns:
        with suppress(TypeError):  # it has no length
            if not isinstance(column, str | bytes) and len(column) == length:
                return True
    return False


class WrappedBatches(Wrapped[S]):
    def __getitems__(self, indices: list[Key]) -> Any:
        samples = self.dataset.__getitems__(indices)
        if self.transform is None:
            return samples
        if (table := returned_table(samples)) is not None:
            samples = table.__getitems__(range(len(table)))
        return list(map(self.transform, samples))


class WrappedStream(_Wrapper, TypedIterableDataset[S]):
    _spent = False

    @cached_property
    def _transforms_buffers(self) -> BufferWatch:
        return BufferWatch()

    def __iter__(self) -> Iterator[S]:
        if self._spent:
            raise TypedataError("an iterator gives one epoch only. Wrap an object with __iter__.")
        if torch_datapipes.is_datapipe(self.dataset):
            torch_datapipes.prepare(self.dataset, *self._own_part(), self._seed_of_all_copies())
        items: Iterator[Any] = iter(self._for_this_pass())
        self._spent = items is self.dataset and not isinstance(items, IterableDataset)
        return items

    def _for_this_pass(self) -> Any:
        reading = STREAM_READING.get()
        if reading is None or reading.seed is None:
            return self.dataset
        return webdataset.in_epoch(self.dataset, self._typedata_epoch.get()[1], reading.seed)

    def _own_part(self) -> Share:
        """The part that this copy has promised to take by itself."""
        worker = rank = ALONE
        if self.splits_workers:
            worker = worker_place()
        if self.splits_ranks and (READING.get() or not accelerate.deals_batches()):
            rank = self._typedata_epoch.place()
        return Share(worker.number * rank.count + rank.number, worker.count * rank.count)

    def _seed_of_all_copies(self) -> int | None:
        """A seed that all workers and ranks of a pass agree on. `None` if nobody else reads."""
        info, seed = get_worker_info(), mix(*self._typedata_epoch.get())
        if READING.get() or self._typedata_epoch.place().count > 1:
            return seed
        if info is not None:  # a stock loader has no epochs, but draws a seed for each pass
            return mix(seed, info.seed - info.id)
        return None

    def __bool__(self) -> bool:
        return True

    def _passes_writes_on(self) -> bool:
        # Copies that we deal from must stay alike.
        return self.splits_workers or worker_place().count == 1

    def _set_splitting(self, workers: bool | None, ranks: bool | None) -> None:
        known = self._known_splitting()
        self.splits_workers = known.get("splits_workers") if workers is None else workers
        self.splits_ranks = known.get("splits_ranks") if ranks is None else ranks

    def _known_splitting(self) -> dict[str, bool]:
        return webdataset.splitting(self.dataset)

    def _stateful(self) -> Stateful | None:
        return as_stateful(self.dataset)

    def _iterated(self) -> Sequence[object]:
        return [self.dataset]

    def _users_transform(self) -> Transform | None:
        if self.transform is None:
            return None
        return self._transforms_buffers.around(watched(self, self.transform))
