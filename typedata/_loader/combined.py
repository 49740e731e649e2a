"""Typed datasets that torch has joined: a sum of streams, and a `StackDataset`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch.utils.data import ChainDataset, ConcatDataset, StackDataset, Subset, default_collate

from typedata._collate.collator import Collated, Tally
from typedata._collate.columns.rows import Rows, SampleIds
from typedata._collate.screening import BadSample
from typedata._datasets.protocols import Typed, TypedStream
from typedata._datasets.sources.source import Key
from typedata._datasets.sources.stream import StreamSource, Transform
from typedata._loader.passes.fetch import Fetcher
from typedata._schema.errors import SampleError, SampleId, TypedataError, release_frames
from typedata._workers.ranks import Share


def no_schema(dataset: object) -> TypeError:
    name = type(dataset).__name__
    return TypeError(f"This {name} has no schema. Wrap it last: typed(dataset, MySchema).")


def as_typed_stream(dataset: object) -> TypedStream:
    if type(dataset) is ChainDataset:
        return StreamSum(list(_summands(dataset)))
    if not isinstance(dataset, TypedStream):
        raise no_schema(dataset)
    return dataset


def _summands(dataset: object) -> Iterator[TypedStream]:
    if type(dataset) is ChainDataset:
        for each in dataset.datasets:
            yield from _summands(each)
    else:
        yield as_typed_stream(dataset)


class StreamSum:
    """Streams that are read one after another.

    Each names and checks its own samples, and the first one's schema lays out the batch.
    """

    _typedata_name = ChainDataset.__name__

    def __init__(self, streams: list[Any]) -> None:
        self.streams = streams

    def _typed_parts(self) -> Sequence[Typed]:
        return self.streams

    def _enter_epoch(self, seed: int, epoch: int) -> None:
        for stream in self.streams:
            stream._enter_epoch(seed, epoch)

    @property
    def splits_workers(self) -> bool | None:
        said = {stream.splits_workers for stream in self.streams}
        return said.pop() if len(said) == 1 else None

    def _iterated(self) -> list[object]:
        return [each for stream in self.streams for each in stream._iterated()]

    def _transform(self) -> Transform:
        return self._transformed

    def _stateful(self) -> None:
        """`None`, since a sum of streams has no state of its own, and is replayed to resume it."""

    def _share_of_ranks(self, place: Share) -> Share:
        return _same("splits_ranks", {each._share_of_ranks(place) for each in self.streams})

    def _share_of_workers(self, place: Share) -> Share:
        return _same("splits_workers", {each._share_of_workers(place) for each in self.streams})

    def _source(self, start: int) -> StreamSource:
        return _SumSource(self, start)

    def _raw_items(self, start: int) -> Iterator[tuple[int, int, object]]:
        for number, stream in enumerate(self.streams):
            for position, item in enumerate(stream._raw_items(0)):
                yield number, position, item

    def _origin(self, position: int) -> SampleId:
        return SampleId(self._typedata_name, position)

    def _transformed(self, item: Any, position: int) -> tuple[object, SampleId, bool]:
        """The sample, its name in its own stream, and whether another schema has checked it."""
        number, position, raw = item
        stream = self.streams[number]
        sample, name = stream._transformed(raw, position), stream._origin(position)
        if (
            stream._typedata_schema is self.streams[0]._typedata_schema
            or type(sample) is SampleError
        ):
            return sample, name, False
        try:
            return stream._checked_item(sample, name), name, True
        except SampleError as error:
            return error, name, False


class _SumSource(StreamSource):
    def read(
        self, keys: Sequence[int], around: Callable[[Transform], Transform] | None = None
    ) -> Rows:
        found = super().read(keys, around).samples
        samples = [sample for sample, _, _ in found]
        checked = [position for position, each in enumerate(found) if each[2]]
        return Rows(samples, SampleIds.of(name for _, name, _ in found), checked)


def _same(option: str, shares: set[Share]) -> Share:
    if len(shares) > 1:
        raise TypedataError(
            f"Some streams of this sum say {option}=True and some False, so it cannot be dealt out "
            "as one. Give them the same."
        )
    return shares.pop()


def is_stacked(dataset: object) -> bool:
    if isinstance(dataset, Subset):
        return is_stacked(dataset.dataset)
    if isinstance(dataset, ConcatDataset):
        return is_stacked(dataset.datasets[0])
    return isinstance(dataset, StackDataset)


class StackFetcher(Fetcher):
    """Fetches the batches of a `StackDataset`.

    An item is a tuple or dict of samples, each checked by its own dataset and batched apart.
    """

    def fetch(self, keys: Sequence[Key]) -> Collated:
        rows, items, bad = self.source.read(keys), [], []
        for position, item in enumerate(rows.samples):
            if type(item) is not SampleError:
                items.append(item)
            elif self.skips_bad_samples:
                release_frames(item)
                bad.append(BadSample(position, item))
            else:
                raise item
        if not items:
            return Collated(None, Tally(), bad)
        batch: object = items
        if self.collate_fn is None and not self.single:
            batch = default_collate(items)
        return Collated(self._through_users_code(batch, rows), Tally(len(items)), bad)
