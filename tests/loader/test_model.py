"""Whatever a user does to a loader, it yields what a plain model says: none lost, none twice.

The model of a pass is the list of batches that are still due. An epoch's list comes from a new
loader without workers, and must hold each good sample once.
"""

import copy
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

from tests.samples import Odometer, SeekingStream, Stream, Texts, flat, ids, length_of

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
        if self.kind is Texts and "max_tokens" in options:
            options["lengths"] = list(map(length_of, range(size)))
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
    )

    @precondition(lambda self: not self.running and self.carried_over is None)
    @rule(more=st.integers(1, 3))
    def grow(self, more):
        self.resize(self.size + more)


class Streams(LoaderMachine):
    kinds = (Stream, SeekingStream)
    batchings = ({"batch_size": 1}, {"batch_size": 3}, {"batch_size": 2, "bucket_by": "seq"})


class StreamsThatKeepTheirPosition(LoaderMachine):
    """After a `break`, such a stream goes on. The workers stay, since new ones would start over."""

    kinds = (Odometer,)
    batchings = ({"batch_size": 1}, {"batch_size": 3})
    change_workers = None

    def new_loader(self, workers):
        self.persistent = True
        return super().new_loader(workers)

    def left_by_break(self, running):
        if running.due or running.size % self.batching["batch_size"] == 0:
            return list(running.due)
        return None  # a short batch has met the stream's end


@pytest.mark.parametrize("machine", [MapStyle, Streams, StreamsThatKeepTheirPosition])
def test_a_loader_agrees_with_the_model(machine):
    run_state_machine_as_test(
        machine, settings=settings(max_examples=20, stateful_step_count=20, phases=[Phase.generate])
    )
