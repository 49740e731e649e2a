"""One pass over a map-style dataset: batches of keys go out ahead, and come back in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from itertools import chain, cycle, islice
from typing import Any

from typedata._collate.collator import Collated
from typedata._datasets.sources.source import Key
from typedata._loader.config import Config
from typedata._loader.lightning import IndexRecorder
from typedata._loader.order.plans import Plan
from typedata._loader.order.samplers import Keys
from typedata._loader.passes.base import FetchPool, Loaded, Pass, Workers
from typedata._loader.passes.fetch import Task
from typedata._loader.resuming import checkpoints
from typedata._loader.resuming.keys_checksum import KeysChecksum
from typedata._loader.resuming.peers import Peers
from typedata._loader.resuming.progress import Progress
from typedata._schema.errors import SampleError, TypedataError, describe_exception
from typedata._workers.pools import Failure, Interruption
from typedata._workers.ranks import Share
from typedata._workers.seeds import Seeds, mix

SPARE_TRIES = 1000
"""How many spare samples are tried against `max_tokens` before a place is left empty."""
REFILL_TRIES = 32
"""How often in a row a batch is read again in vain before its places are left empty."""
_REPEATABLE = (
    "Have it draw from its `generator`, from the global generators, or from the epoch that "
    "set_epoch gives it"
)


class Schedule:
    """This rank's batches of keys. Each is kept until it is done, so an interrupt loses none."""

    def __init__(
        self,
        plan: Plan,
        keys: Keys,
        seeds: Seeds,
        progress: Progress,
        recorder: IndexRecorder | None,
        peers: Peers | None,
    ) -> None:
        """`peers` are the ranks that must draw the same keys."""
        self.plan, self.keys, self.seeds = plan, keys, seeds
        self.position, self.checksum = progress.position, progress.keys_checksum
        """The number of batches that are done, and the checksum of their keys."""
        self._epoch, self._recorder, self._peers = progress.epoch, recorder, peers
        self._under_way: deque[tuple[Sequence[Key], int]] = deque()
        self._undrawn: Iterator[Sequence[Key]] | None = None
        self._drawn = KeysChecksum()
        self._sampler_error = ""

    def remaining(self) -> Iterator[Sequence[Key]]:
        yield from [batch for batch, _ in self._under_way]
        if self._sampler_error:
            raise TypedataError(f"This pass cannot go on: its sampler raised {self._sampler_error}")
        while True:
            try:
                if self._undrawn is None:
                    self._undrawn = self._start()
                batch = next(self._undrawn, None)
                if batch is None:
                    return
                self._under_way.append((batch, self._drawn.value))
            except BaseException as error:
                self._start_over(error)
                raise
            yield batch

    def finish_batch(self) -> None:
        _, self.checksum = self._under_way.popleft()
        self.position += 1

    def _start(self) -> Iterator[Sequence[Key]]:
        """Draw the epoch from its start, and pass over the batches that were drawn before."""
        self._drawn = KeysChecksum()
        batches = self.plan.batches(self.keys, self.seeds.order, self._drawn)
        if self._peers is not None:
            batches = self._compared(batches, self._peers)
        if self._recorder is not None:
            batches = self._recorder.record(map(list, batches))
        count = self.position + len(self._under_way)
        deque(islice(batches, count), maxlen=0)
        due = self._under_way[-1][1] if self._under_way else self.checksum
        if due not in (None, self._drawn.value):
            which = "the earlier" if self.plan.earlier else f"the first {count}"
            cause = f"{which} batches of the epoch now have other samples than they had"
            fix = f"Use the same sampler. {_REPEATABLE}"
            raise checkpoints.state_mismatch(self._epoch, cause, fix, checkpoints.NOT_STRICT_HINT)
        return batches

    def _compared(self, batches: Iterator[Sequence[Key]], peers: Peers) -> Iterator[Sequence[Key]]:
        """The batches, whose keys the ranks compare after the first step and after the last."""

        def compare(subject: str) -> None:
            if not peers.agree(subject, self._drawn.value):
                raise TypedataError(
                    "This rank's sampler draws other samples than another rank's. Each would keep "
                    f"its share of another order, and samples would be lost. {_REPEATABLE}, or "
                    "seed its generator alike on all ranks."
                )

        first = list(islice(batches, 1))
        compare("first keys")
        yield from chain(first, batches)
        compare("all keys")

    def _start_over(self, error: BaseException) -> None:
        """Draw the epoch anew after an exception, or note that the sampler cannot be repeated.

        An exception ends a generator, and the epoch would seem to be over.
        """
        order = self.plan.order
        self._undrawn = None
        repeatable = not isinstance(error, Exception) and not isinstance(order.sampler, Iterator)
        if order.stateless or repeatable:
            self.keys = order.keys(self.seeds)
        else:
            self._sampler_error = describe_exception(error)


class MapPass(Pass):
    """A pass over a map-style dataset, which skips or replaces its bad samples."""

    def __init__(
        self,
        config: Config,
        progress: Progress,
        get_workers: Callable[[], Workers],
        schedule: Schedule,
        share: Share,
        too_large: Iterator[tuple[int, SampleError]],
    ) -> None:
        super().__init__(config, progress, get_workers)
        self._schedule, self._rank, self._too_large = schedule, share.number, too_large
        self._never_empty = config.every_step or (schedule.plan.even and share.count > 1)
        """Whether a batch that was emptied is replaced, as when other ranks will take each step."""
        self._task = partial(Task, "fetch", schedule.seeds.rng, progress.epoch)

    def _remaining(self, pool: FetchPool) -> Iterator[Loaded | Failure | Interruption]:
        yield from self._refuse_too_large()
        schedule = self._schedule
        tasks = enumerate(map(self._task, schedule.remaining()))
        for task, fetched in pool.map(tasks, self.config.prefetch):
            if isinstance(fetched, Interruption):
                yield fetched
                continue
            if type(fetched) is Collated and fetched.bad:
                fetched = yield from self._handle_bad_samples(pool, task.argument, fetched)
            schedule.finish_batch()
            if isinstance(fetched, Failure):
                yield fetched
            elif fetched.tally.samples:
                yield Loaded(fetched.batch, fetched.tally, schedule.position, schedule.checksum)
            del fetched  # its buffers should be free when the next batch is made

    def _refuse_too_large(self) -> Iterator[Failure]:
        log = self.progress.log
        for index, error in self._too_large:
            if self.config.on_error == "raise":
                yield Failure(error)
                continue
            log.record(index, error)
            log.stats.skipped += 1
            if log.over_limit:
                yield Failure(log.too_many(error))

    def _handle_bad_samples(
        self, pool: FetchPool, keys: Sequence[Key], fetched: Collated
    ) -> Generator[Interruption, None, Collated | Failure]:
        """Record the bad samples, and read the batch again with spares in their places if due."""
        log = self.progress.log
        wanted, lost = len(keys), len(fetched.bad)
        if too_many := self._record(keys, fetched):
            return too_many
        emptied = self._never_empty and not fetched.tally.samples
        if self.config.on_error == "replace" or emptied:
            refilled = yield from self._refill(pool, keys, fetched)
            if isinstance(refilled, Failure):
                return refilled
            keys, fetched = refilled
            if not fetched.tally.samples:
                return Failure(log.no_good_sample())
        skipped = wanted - (len(keys) - len(fetched.bad))
        log.stats.skipped += skipped
        log.stats.replaced += lost - skipped
        return fetched

    def _record(self, keys: Sequence[Key], fetched: Collated) -> Failure | None:
        """List the bad samples. Returns a failure if they are too many."""
        log = self.progress.log
        for place, error in fetched.bad:
            if log.record(keys[place], error) and log.over_limit:
                return Failure(log.too_many(error))
        return None

    def _refill(
        self, pool: FetchPool, keys: Sequence[Key], fetched: Collated
    ) -> Generator[Interruption, None, tuple[Sequence[Key], Collated] | Failure]:
        """Try spares until the batch is full. A good spare may still not fit the other samples."""
        spares, tries = self._spares(), 0
        while fetched.bad and tries < REFILL_TRIES:
            holes = {place for place, _ in fetched.bad}
            filled, spare_places = self._filled(keys, holes, spares)
            if not spare_places:
                break
            again = yield from self._fetch(pool, filled)
            if isinstance(again, Failure):
                return again
            # With no other sample in their way, those that fail are bad in themselves.
            if not again.tally.samples and (too_many := self._record(filled, again)):
                return too_many
            if fetched.tally.samples:
                tries += 1
            if all(place in spare_places for place, _ in again.bad):  # no spare ousts a sample
                if again.tally.samples > fetched.tally.samples:
                    tries = 0
                keys, fetched = filled, again
        return keys, fetched

    def _fetch(self, pool: FetchPool, keys: Sequence[Key]) -> Generator[Interruption, None, Any]:
        for _, fetched in pool.map([(self._schedule.position + 1, self._task(keys))], 1):
            if not isinstance(fetched, Interruption):
                return fetched
            yield fetched

    def _spares(self) -> Iterator[Key]:
        """Samples that may stand in for a bad one: never any that the sampler leaves out."""
        schedule = self._schedule
        position = schedule.position + 1
        seed = mix(schedule.seeds.order, position, self._rank)
        yield from schedule.keys.spares(seed, schedule.plan.taken_by(position))

    def _filled(
        self, keys: Sequence[Key], holes: set[int], spares: Iterator[Key]
    ) -> tuple[list[Key], set[int]]:
        """The keys with spares in their holes, and the places of those spares."""
        good = [key for place, key in enumerate(keys) if place not in holes]
        # Only when no other sample is left does one come twice in a batch.
        candidates = chain((spare for spare in spares if spare not in keys), cycle(good))
        filled, spare_places = list(good), set()
        for hole in sorted(holes):
            place = min(hole, len(filled))
            for spare in islice(candidates, SPARE_TRIES if filled else None):
                if self._schedule.plan.has_room_for([*filled[:place], spare, *filled[place:]]):
                    filled.insert(place, spare)
                    spare_places.add(place)
                    break
        return filled, spare_places
