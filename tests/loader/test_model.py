"""Whatever a user does to a loader, it yields what a plain model says: none lost, none twice.

The model of a pass is the list of batches that are still due. An epoch's list comes from a new
loader without workers, and must hold each good sample once. A loader with other data, another
sampler or other settings must resume with the samples that are still due, or refuse.
"""

import copy
import random
from collections import deque

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from torch.utils.data import ConcatDataset, Subset, SubsetRandomSampler

from tests.samples import Odometer, SeekingStream, Stream, Texts, flat, ids, length_of
from typedata import TypedataError, TypedLoader

BAD = {4}
WORKERS = st.sampled_from(
    [(0, "process"), (0, "process"), (2, "thread"), (1, "process"), (2, "process")]
)


class Interrupter:
    """A batch transform that raises Ctrl-C once when it is armed."""

    armed = False

    def __call__(self, batch):
        if self.armed:
            self.armed = False
            raise KeyboardInterrupt
        return batch


class Running:
    """A pass under way, and its model."""

    def __init__(self, loader, epoch, due):
        self.batches, self.epoch, self.due = iter(loader), epoch, deque(due)
        self.size, self.inline = loader.dataset.size, loader.num_workers == 0
        self.samples = 0


class OwnShuffle:
    def __init__(self, dataset, generator=random):
        self.dataset, self.draws = dataset, generator

    def __len__(self):
        return len(self.dataset)

    def __iter__(self):
        return iter(self.draws.sample(range(len(self)), len(self)))


class Ordered:
    """Gives the same samples in the order of a list."""

    def __init__(self, size, bad, order=None):
        super().__init__(size, bad)
        self.order = order or list(range(100))

    def sample(self, i):
        return super().sample(self.order[i])


class OrderedStream(Ordered, Stream, name="stream"): ...


class OrderedSeeking(Ordered, SeekingStream, name="stream"): ...


class OrderedOdometer(Ordered, Odometer, name="stream"): ...


OTHER_SETTINGS = st.fixed_dictionaries(
    {},
    optional={
        "seed": st.integers(0, 3),
        "num_workers": st.just(1),
        "bucket_by": st.just("seq"),
    },
)


class LoaderMachine(RuleBasedStateMachine):
    kinds = ()
    batchings = ()

    @initialize(data=st.data(), size=st.integers(6, 14), persistent=st.booleans(), workers=WORKERS)
    def start(self, data, size, persistent, workers):
        self.kind = data.draw(st.sampled_from(self.kinds))
        self.batching = data.draw(st.sampled_from(self.batchings))
        self.size, self.persistent, self.interrupter = size, persistent, Interrupter()
        self.loader = self.new_loader(workers)
        self.running = None
        self.next_epoch, self.saved = 0, None
        self.carried_over = None
        """What the next pass owes, if it is not a whole epoch."""

    def plain_loader(self, size, **options):
        options = {"seed": 3, "on_error": "skip", **self.batching, **options}
        return self.kind(size, BAD).dataloader(**options)

    def new_loader(self, workers):
        options = {"num_workers": 1, "persistent_workers": self.persistent}
        loader = self.plain_loader(self.size, batch_transform=self.interrupter, **options)
        loader.num_workers, loader.worker_method = workers
        return loader

    def whole_epoch(self, epoch):
        loader = self.plain_loader(self.size)
        loader.set_epoch(epoch)
        batches = ids(loader)
        assert sorted(flat(batches)) == sorted(set(range(self.size)) - BAD)
        return batches

    def begin(self):
        due, self.carried_over = self.carried_over, None
        if due is None:
            due = self.whole_epoch(self.next_epoch)
        return Running(self.loader, self.next_epoch, due)

    def step(self, running):
        """Returns whether there was a batch."""
        batch = next(running.batches, None)
        self.next_epoch = running.epoch + 1
        if batch is None:
            assert not running.due
            return False
        assert batch.id.tolist() == running.due.popleft()
        running.samples += batch.batch_size
        assert self.loader.stats.samples == running.samples
        return True

    @rule(count=st.integers(1, 4))
    def take(self, count):
        for _ in range(count):
            self.running = self.running or self.begin()
            if not self.step(self.running):
                self.running = None

    @rule()
    def finish_the_epoch(self):
        running, self.running = self.running or self.begin(), None
        while self.step(running):
            pass

    @precondition(lambda self: self.running and self.running.due)
    @rule()
    def peek(self):
        next(iter(self.loader), None)
        self.step(self.running)

    @precondition(lambda self: self.running)
    @rule()
    def break_off(self):
        self.carried_over = self.left_by_break(self.running)
        self.running = None

    def left_by_break(self, running):
        return None

    @precondition(lambda self: self.running)
    @rule(epoch=st.integers(0, 3))
    def set_epoch(self, epoch):
        self.break_off()
        self.loader.set_epoch(epoch)
        self.next_epoch = epoch

    @rule(workers=WORKERS)
    def change_workers(self, workers):
        self.loader.num_workers, self.loader.worker_method = workers

    @precondition(lambda self: self.running and self.running.due and self.running.inline)
    @rule()
    def interrupt(self):
        self.interrupter.armed = True
        try:
            self.step(self.running)  # a bucketed stream may have this batch in hand already
        except KeyboardInterrupt:
            self.step(self.running)
        self.interrupter.armed = False

    @precondition(lambda self: self.running)
    @rule()
    def checkpoint(self):
        running = self.running
        self.saved = self.loader.state_dict(), running.epoch, list(running.due), running.size

    @precondition(lambda self: self.saved)
    @rule(fresh=st.booleans(), workers=WORKERS)
    def resume(self, fresh, workers):
        state, self.next_epoch, self.carried_over, size = copy.deepcopy(self.saved)
        self.running = None
        self.resize(size)
        if fresh:
            self.loader = self.new_loader(workers)
        self.loader.load_state_dict(state)

    @rule(data=st.data(), steps=st.integers(1, 2))
    def resume_with_changes(self, data, steps):
        self.take(steps)
        if self.running and self.running.due:
            for change in ("order", "data", "settings"):
                self.resume_with(change, data)

    def resume_with(self, change, data):
        state, due = self.loader.state_dict(), self.running.due
        options, order = {"seed": 3, **self.batching}, list(range(self.running.size))
        if change == "settings":
            options = data.draw(st.sampled_from(self.batchings)) | data.draw(OTHER_SETTINGS)
        else:
            start = data.draw(st.integers(0, len(order) - 2))
            order[start:] = reversed(order[start:])
        options["on_error"] = "skip"
        loader = self.changed_loader(data, change, order, options)
        try:
            loader.load_state_dict(state)
            rest = ids(loader)
        except TypedataError as error:
            assert "does not fit this loader" in str(error)
        else:
            assert sorted(flat(rest)) == sorted(flat(due))

    def changed_loader(self, data, change, order, options):
        return self.kind(len(order), BAD, order + list(range(len(order), 100))).dataloader(
            **options
        )

    def resize(self, size):
        self.size = self.loader.dataset.size = size
        if self.loader.lengths is not None:
            self.loader.lengths = list(map(length_of, range(size)))

    @invariant()
    def a_bad_sample_is_listed_once(self):
        assert len(self.loader.errors) <= len(BAD)

    def teardown(self):
        self.running = self.loader = None


class MapStyle(LoaderMachine):
    kinds = (Texts,)
    batchings = (
        {"batch_size": 2},
        {"batch_size": 3, "shuffle": True},
        {"max_tokens": 22, "shuffle": True},
        {"batch_size": 2, "sampler": True},
    )

    def plain_loader(self, size, **options):
        options = {"seed": 3, "on_error": "skip", **self.batching, **options}
        return self.loader_of(Texts(size, BAD), options)

    def loader_of(self, dataset, options):
        if options.get("sampler") is True:
            options["sampler"] = OwnShuffle(dataset)
        if "max_tokens" in options or "bucket_by" in options:
            options["lengths"] = list(map(length_of, range(len(dataset))))
        return TypedLoader(dataset, **options)

    def changed_loader(self, data, change, order, options):
        dataset = Texts(len(order), BAD)
        if change == "data":
            halves = [Subset(dataset, order[:3]), Subset(dataset, order[3:])]
            dataset = data.draw(st.sampled_from([Subset(dataset, order), ConcatDataset(halves)]))
        elif change == "order":
            samplers = [order, SubsetRandomSampler(order), OwnShuffle(order, random.Random(0))]
            options |= {"shuffle": None, "sampler": data.draw(st.sampled_from(samplers))}
        return self.loader_of(dataset, options)

    @precondition(lambda self: not self.running and self.carried_over is None)
    @rule(more=st.integers(1, 3))
    def grow(self, more):
        self.resize(self.size + more)


class Streams(LoaderMachine):
    kinds = (OrderedStream, OrderedSeeking)
    batchings = ({"batch_size": 1}, {"batch_size": 3}, {"batch_size": 2, "bucket_by": "seq"})


class StreamsThatKeepTheirPosition(LoaderMachine):
    """After a `break`, such a stream goes on. The workers stay, since new ones would start over."""

    kinds = (OrderedOdometer,)
    batchings = ({"batch_size": 1}, {"batch_size": 3})
    change_workers = None

    def new_loader(self, workers):
        self.persistent = True
        return super().new_loader(workers)

    def left_by_break(self, running):
        if running.due or running.size % self.batching["batch_size"] == 0:
            return list(running.due)
        return None  # a short batch has met the stream's end


@pytest.mark.slow
@pytest.mark.parametrize("machine", [MapStyle, Streams, StreamsThatKeepTheirPosition])
def test_a_loader_agrees_with_the_model(machine):
    run_state_machine_as_test(
        machine, settings=settings(max_examples=20, stateful_step_count=20, phases=[Phase.generate])
    )
