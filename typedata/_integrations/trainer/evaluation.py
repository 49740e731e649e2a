"""Loaders for `evaluate` and `predict`, whose outputs are gathered in the dataset's order.

In each step the ranks take consecutive batches, so their outputs, laid end to end, are in order
whatever a batch's layout is. A rank that has no batch still needs one to run its model on. It gets
a repeat, and tells the trainer to leave that out.
"""

import heapq
from collections import deque
from collections.abc import Callable, Iterator
from itertools import count, islice
from operator import itemgetter
from typing import Any, NamedTuple

from torch.utils.data import BatchSampler

from typedata._check.convert.many import samples_in
from typedata._datasets.sources import source_of
from typedata._integrations.trainer.transformers import Collator, Options
from typedata._loader.loader import TypedLoader
from typedata._schema.sample import id_of
from typedata._workers import accelerate, ranks


class _EvaluationStep(NamedTuple):
    batch: Any
    new: int
    """How many of the batch's samples are not repeats. They come first."""


class EvaluationLoader(TypedLoader[Any]):
    """A loader of `evaluate` or `predict`, which says how many samples of each batch are new."""

    new_samples = 0
    """How many samples of the batch that was yielded last are not repeats."""
    fills_last_step = False
    """Whether repeats fill the last step up, sample by sample, as accelerate does it."""

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        for step in accelerate.as_prepared(self._steps(super().__iter__()), self._remainder):
            self.new_samples = step.new
            yield step.batch

    def _steps(self, batches: Iterator[Any]) -> Iterator[_EvaluationStep]:
        raise NotImplementedError

    def _remainder(self) -> int:
        """How many rows accelerate keeps of what it gathers in the last step. 0 keeps all."""
        return 0


class DatasetEvaluation(EvaluationLoader):
    """Reads a map-style dataset. `row_per_sample` says that no batch is packed."""

    def __init__(self, dataset: Any, options: Options, *, row_per_sample: bool) -> None:
        options = dict(options)
        size, drop_last = options.pop("batch_size"), options.pop("drop_last")
        self._place = ranks.place() if options.pop("distributed") else ranks.ALONE
        rank, world = self._place
        batches = list(BatchSampler(range(len(dataset)), size, drop_last))
        self._new_keys = batches[rank::world]
        if row_per_sample:
            plan = list(accelerate.batches_of_rank(len(dataset), size, drop_last, rank, world))
        elif len(self._new_keys) * world < len(batches):
            plan = [*self._new_keys, batches[0]]
        else:
            plan = self._new_keys
        super().__init__(dataset, batch_sampler=plan, **options)
        self.fills_last_step = row_per_sample
        self._every_step = True
        self._new_in_last_step = 0

    def _steps(self, batches: Iterator[Any]) -> Iterator[_EvaluationStep]:
        source, new_keys = source_of(self.dataset), iter(self._new_keys)
        for batch in batches:
            keys = next(new_keys, [])
            if bad := {error._sample[:2] for error in self.errors}:
                keys = [key for key in keys if source.id_of(key)[:2] not in bad]
            self._new_in_last_step = len(keys)
            if keys or self._place.count > 1:
                yield _EvaluationStep(batch, len(keys))

    def _remainder(self) -> int:
        if not self.fills_last_step:
            return 0
        return sum(ranks.on_each(self._place, lambda: self._new_in_last_step))


class StreamEvaluation(EvaluationLoader):
    """Reads a stream. Ranks get its samples in turns, so they pool them before they collate."""

    def __init__(self, stream: Any, options: Options, collate: Collator) -> None:
        options = dict(options)
        self._collate: Collator = options.pop("collate_fn", collate)
        self._transform: Callable[[Any], Any] | None = options.pop("batch_transform", None)
        self._place = ranks.place() if options["distributed"] else ranks.ALONE
        # Several workers would each read shards of their own, and give their batches in turns.
        options["num_workers"] = min(options["num_workers"], 1)
        options |= {"even_batches": False, "pin_memory": False, "device": None, "output": "batch"}
        super().__init__(stream, collate_fn=list, **options)

    def _steps(self, batches: Iterator[Any]) -> Iterator[_EvaluationStep]:
        (rank, world), size = self._place, self.batch_size or 1
        samples = _of_all_ranks(self._with_positions(batches), self._place)
        while step := list(islice(samples, size * world)):
            own = step[rank * size : (rank + 1) * size]
            batch = self._collate(samples_in(own or step[:1]))
            yield _EvaluationStep(self._transform(batch) if self._transform else batch, len(own))

    def _with_positions(self, batches: Iterator[Any]) -> Iterator[list[tuple[int, Any]]]:
        """The samples of each batch, as pairs of their position in the stream and the sample."""
        turns = count(*self._place)
        for samples in batches:
            if self.on_error == "raise":
                yield list(zip(islice(turns, len(samples)), samples, strict=True))
            else:  # some may be missing
                yield [(_index_of(sample), sample) for sample in samples]


def _index_of(item: object) -> int:
    sample_id = id_of(samples_in([item])[0])
    assert sample_id is not None
    return sample_id.index


def _of_all_ranks(own: Iterator[list[tuple[int, Any]]], place: ranks.Share) -> Iterator[Any]:
    """Every rank's samples, by position. All ranks merge alike, so they ask for more together."""
    queues: list[deque[tuple[int, Any]]] = [deque() for _ in range(place.count)]

    def of_rank(queue: deque[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        while True:
            if not queue:
                read = ranks.on_each(place, lambda: next(own, []))
                for each, samples in zip(queues, read, strict=True):
                    each.extend(samples)
            if not queue:
                return
            yield queue.popleft()

    return map(itemgetter(1), heapq.merge(*map(of_rank, queues), key=itemgetter(0)))
