"""Plans, which cut an epoch's keys into batches and deal those to the ranks."""

import logging
import math
import statistics
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, pairwise, repeat, takewhile

import numpy as np

from typedata._datasets.sources.source import Key
from typedata._loader.order.best_fit import Pattern, count_rows
from typedata._loader.order.buckets import JITTER, split_up_to
from typedata._loader.order.lengths import SampleSizes
from typedata._loader.order.packing import RowBuckets, SamplesByLength
from typedata._loader.order.samplers import Keys, Listed, Order
from typedata._loader.resuming.keys_checksum import KeysChecksum
from typedata._schema.errors import TypedataError
from typedata._workers import ranks
from typedata._workers.ranks import Share
from typedata._workers.seeds import mix

JITTERS = (JITTER, JITTER, JITTER, JITTER / 2, JITTER / 4, 0.0)
"""The jitter of each try at fitting an epoch into `len(loader)` batches."""
ROW_TRIALS, ROW_TRIES = 3, 4
"""How often rows are filled to find `len(loader)`, and then to meet it in an epoch."""


def count_batches(samples: int, batch_size: int, drop_last: bool) -> int:
    if drop_last:
        return samples // batch_size
    return -(-samples // batch_size)


@dataclass
class Plan:
    """Batches of `batch_size` in the sampler's order, dealt out to the ranks in turn."""

    order: Order
    batch_size: int | None
    drop_last: bool
    share: Share
    even: bool
    """Whether all ranks take as many steps."""
    earlier: "tuple[Plan, int] | None" = field(default=None, kw_only=True)
    """The plan that the epoch followed before it was resumed with other sizes, and its steps."""

    def total(self) -> int:
        """The batches of an epoch, for all ranks together."""
        assert self.batch_size is not None
        return count_batches(self.order.length, self.batch_size, self.drop_last)

    def count(self) -> int:
        """This rank's batches."""
        first = 0 if self.even else self.share.number
        return len(range(first, self.total(), self.share.count))

    def batches(self, keys: Keys, seed: int, drawn: KeysChecksum) -> Iterator[Sequence[Key]]:
        """This rank's batches. When one comes, `drawn` has seen all ranks' up to its step."""
        batches = self._summed(self._batches_left(keys, seed, drawn), drawn)
        if self.share.count == 1:
            return batches
        return ranks.deal(batches, self.share, even=self.even, may_split=self._may_split())

    def _batches_left(self, keys: Keys, seed: int, drawn: KeysChecksum) -> Iterator[Sequence[Key]]:
        """All ranks' batches of the samples that earlier plans have not given."""
        if self.earlier is None:
            return self._all_batches(keys, seed)
        return self._regrouped(self._pass_over_earlier(keys, seed, drawn), keys, seed)

    def _pass_over_earlier(
        self, keys: Keys, seed: int, drawn: KeysChecksum
    ) -> Iterator[Sequence[Key]]:
        """Draw the batches that were taken by the earlier plan, and return its others."""
        assert self.earlier is not None
        plan, steps = self.earlier
        batches = plan._batches_left(keys, seed, drawn)
        deque(plan._summed(islice(batches, steps * plan.share.count), drawn), maxlen=0)
        return batches

    def _regrouped(
        self, left: Iterator[Sequence[Key]], keys: Keys, seed: int
    ) -> Iterator[Sequence[Key]]:
        """Our batches of the samples in `left`. Here those are the keys that are not taken yet."""
        return self._all_batches(keys, seed)

    @property
    def follows_from_seed(self) -> bool:
        """Whether the settings and the seed fix every batch, so that no checksum is needed."""
        return self.order.plain

    def _summed(
        self, batches: Iterator[Sequence[Key]], drawn: KeysChecksum
    ) -> Iterator[Sequence[Key]]:
        return batches if self.follows_from_seed else map(drawn.add, batches)

    def _all_batches(self, keys: Keys, seed: int) -> Iterator[Sequence[Key]]:
        assert self.batch_size is not None
        while len(batch := keys.take(self.batch_size)) == self.batch_size:
            yield batch
        if batch and not self.drop_last:
            yield batch

    def _may_split(self) -> bool:
        return not (self.drop_last and self.batch_size)

    def taken_by(self, position: int) -> int:
        """How many keys have been taken, at least, once this rank has `position` batches."""
        return position * (self.batch_size or 1)

    def has_room_for(self, batch: list[Key]) -> bool:
        return True

    def too_large(self, keys: Keys) -> list[int]:
        """The epoch's samples that no batch can hold."""
        return []


class StridedPlan(Plan):
    """An unshuffled `DistributedSampler`'s own order, which gathering predictions relies on."""

    def count(self) -> int:
        assert self.batch_size is not None
        first = 0 if self.even else self.share.number
        samples = len(range(first, self.order.length, self.share.count))
        return count_batches(samples, self.batch_size, self.drop_last)

    def batches(self, keys: Keys, seed: int, drawn: KeysChecksum) -> Iterator[Sequence[Key]]:
        assert self.batch_size is not None
        if self.earlier is not None:
            self._pass_over_earlier(keys, seed, drawn)
        rank, world = self.share
        first: list[Key] = []
        steps = takewhile(len, map(keys.take, repeat(self.batch_size * world)))
        for step in map(list, self._summed(steps, drawn)):
            first = first or step[:world]
            if self.even:  # the epoch's first samples fill its last round
                step += (first * world)[: -len(step) % world]
            batch = step[rank::world]
            if len(batch) == self.batch_size or (batch and not self.drop_last):
                yield batch


class GivenPlan(Plan):
    """The batches of a user's own batch sampler, which are never split."""

    def total(self) -> int:
        return self.order.length

    def _all_batches(self, keys: Keys, seed: int) -> Iterator[Sequence[Key]]:
        while batches := keys.take(1):
            yield batches[0]

    def _may_split(self) -> bool:
        return False


@dataclass
class BucketPlan(Plan):
    """Batches of like size, by count or by a budget of elements."""

    sizes: SampleSizes
    budgeted_total: int = 0
    """The number of batches that `max_tokens` cuts every epoch to, from `count_by_trial`."""
    surplus: int = 0
    """The batches beyond that count, if this epoch's samples are longer than the trial's."""
    refuses_surplus: bool = False

    @property
    def follows_from_seed(self) -> bool:
        return False  # numpy may draw other numbers in another release

    def total(self) -> int:
        if self.batch_size is None:
            return self.budgeted_total
        return super().total()

    @property
    def trial_key(self) -> Hashable:
        """What `count_by_trial` depends on, besides the lengths."""
        return self.order.length

    def count_by_trial(self, keys: Keys) -> int:
        """The number of batches for every epoch and seed: that of a trial, with room for chance."""
        indices, bounds = self._cut(keys.array(0), 0, JITTER)
        count = len(bounds) - 1
        if count < 2 or not self.order.random:
            return count
        buckets = self.sizes.buckets
        # Plain sorting on one dim is the best that can be done, so the last try is sure to fit.
        if self.order.plain and len(buckets.names) == 1 and not buckets.packed:
            room = count / 500
        else:
            room = math.sqrt(count) / 2
        return min(len(indices), count + math.ceil(room))

    def _all_batches(self, keys: Keys, seed: int) -> Iterator[Sequence[Key]]:
        if self.batch_size is None:
            indices, bounds = self._cut_to_total(keys, seed)
        else:
            indices, bounds = self._cut(keys.array(), seed, JITTER)
        turns = np.arange(len(bounds) - 1)
        if self.order.random:
            shuffled = turns
            if self.batch_size and len(indices) % self.batch_size:
                shuffled = turns[:-1]  # other loaders take a short batch for the epoch's last
            np.random.default_rng([seed, 2]).shuffle(shuffled)
        return (indices[bounds.item(turn) : bounds.item(turn + 1)].tolist() for turn in turns)

    def _regrouped(
        self, left: Iterator[Sequence[Key]], keys: Keys, seed: int
    ) -> Iterator[Sequence[Key]]:
        """Batches that have our size are kept, and so are steps. Otherwise we bucket anew."""
        then = self.earlier and self.earlier[0]
        assert isinstance(then, BucketPlan)
        size, budget = self.batch_size, self.sizes.buckets.max_tokens
        if (then.batch_size, then.sizes.buckets.max_tokens) == (size, budget):
            return left
        rest = Listed(np.fromiter(chain.from_iterable(left), np.int64))
        if size and size * self.share.count == (then.batch_size or 0) * then.share.count:
            return Plan._all_batches(self, rest, seed)
        total = self.count_by_trial(rest) if size is None else 0
        return replace(self, budgeted_total=total, refuses_surplus=False)._all_batches(rest, seed)

    def _cut_to_total(self, keys: Keys, seed: int) -> tuple[np.ndarray, np.ndarray]:
        indices, bounds = self._cut(keys.array(), seed, JITTERS[0])
        for attempt in range(1, len(JITTERS)):
            if len(bounds) - 1 > self.budgeted_total:
                other = mix(seed, attempt)
                indices, bounds = self._cut(keys.array(other), other, JITTERS[attempt])
        return indices, self._to_total(indices, bounds)

    def _to_total(self, indices: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        surplus = len(bounds) - 1 - self.budgeted_total
        if surplus > 0 and not self._is_chance(indices, surplus):
            self.surplus = surplus
            if self.refuses_surplus:
                raise self.surplus_error("A trainer stops there, and would lose the rest")
            loss = "All are yielded, so do not stop there"
            logging.getLogger("typedata").warning("%s", self.surplus_error(loss))
        return split_up_to(bounds, self.budgeted_total)

    def _is_chance(self, indices: np.ndarray, surplus: int) -> bool:
        """Whether the samples are random draws, of which the last few are not owed to anyone."""
        are_draws = self.order.stateless or len(np.unique(indices)) < len(indices)
        return are_draws and surplus <= 2 * math.sqrt(self.budgeted_total)

    def surplus_error(self, loss: str) -> TypedataError:
        return TypedataError(
            "The sampler has drawn longer samples than in the loader's first epoch. They make "
            f"{self.budgeted_total + self.surplus} batches within max_tokens, and len(loader) "
            f"counts {self.budgeted_total}. {loss}. Make a new loader for each epoch and call its "
            "set_epoch, or use batch_size with bucket_by."
        )

    def _without_too_large(self, indices: np.ndarray) -> np.ndarray:
        if len(self.sizes.too_large):
            return indices[~np.isin(indices, self.sizes.too_large)]
        return indices

    def _cut(self, indices: np.ndarray, seed: int, jitter: float) -> tuple[np.ndarray, np.ndarray]:
        indices = self._without_too_large(indices)
        if self.drop_last and self.batch_size:  # before sorting, or the longest would always go
            indices = indices[: len(indices) - len(indices) % self.batch_size]
        if not self.order.random:
            jitter = 0.0
        rng = np.random.default_rng([seed, 1])
        return self.sizes.buckets.cut(indices, self.sizes.padded, self.batch_size, rng, jitter)

    def taken_by(self, position: int) -> int:
        return self.order.length

    def has_room_for(self, batch: list[Key]) -> bool:
        return self.sizes.buckets.has_room_for(self.sizes.padded[batch])

    def too_large(self, keys: Keys) -> list[int]:
        found = self.sizes.too_large
        if len(found) and not self.order.plain:
            found = np.intersect1d(found, keys.array())
        return found.tolist()


class RowPlan(BucketPlan):
    """Batches with a fixed number of full rows.

    Each epoch fills them anew, to the same number of batches.
    """

    @property
    def trial_key(self) -> Hashable:
        return self.order.length, self.drop_last

    def count_by_trial(self, keys: Keys) -> int:
        samples = self._samples(keys.array(0))
        count = statistics.median_low(self._count(samples, seed)[0] for seed in self._trial_seeds)
        if count < 2 or self._repeats_samples(keys, samples):
            return count
        room = math.ceil(math.sqrt(count) / 2)
        if self.drop_last:
            return count - room
        return count + room

    def _repeats_samples(self, keys: Keys, samples: SamplesByLength) -> bool:
        """Whether every epoch has the lengths of this one."""
        if self.order.plain:
            return True
        if self.order.stateless:
            return samples.same_lengths(self._samples(keys.array(1)))
        return np.array_equal(np.sort(keys.array()), np.arange(len(self.sizes.padded)))

    @property
    def _trial_seeds(self) -> range:
        return range(ROW_TRIALS if self.order.random else 1)

    @property
    def _buckets(self) -> RowBuckets:
        assert isinstance(self.sizes.buckets, RowBuckets)
        return self.sizes.buckets

    def _samples(self, indices: np.ndarray) -> SamplesByLength:
        return SamplesByLength(self._without_too_large(indices), self.sizes.padded)

    def _count(self, samples: SamplesByLength, seed: int) -> tuple[int, list[Pattern]]:
        """The number of batches that one random packing gives, and its rows."""
        patterns = samples.patterns(self._buckets.row_size, seed)
        return count_batches(count_rows(patterns), self._buckets.rows, self.drop_last), patterns

    def _patterns(self, samples: SamplesByLength, seed: int) -> list[Pattern]:
        """A packing with `len(loader)` batches, or else the tightest that was tried.

        The packings that set that length are the last resort: samples of equal length still change
        rows.
        """
        seeds = [mix(seed, attempt) for attempt in range(ROW_TRIES * self.order.random)]
        tried = []
        for each in [*seeds, *self._trial_seeds]:
            count, patterns = self._count(samples, each)
            if count == self.budgeted_total:
                return patterns
            tried.append(patterns)
        return min(tried, key=count_rows)

    def _all_batches(self, keys: Keys, seed: int) -> Iterator[Sequence[Key]]:
        samples, rng = self._samples(keys.array()), None
        if self.order.random:
            rng = np.random.default_rng([seed, 2])
        patterns, rows = self._patterns(samples, seed), self._buckets.rows
        indices, bounds = samples.in_batches(patterns, rows, rng)
        if self.drop_last:
            bounds = bounds[: min(count_rows(patterns) // rows, self.budgeted_total) + 1]
        bounds = self._to_total(indices, bounds)
        return (indices[start:end].tolist() for start, end in pairwise(bounds))

    def _may_split(self) -> bool:
        return not self.drop_last
