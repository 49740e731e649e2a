"""Several passes of one loader, and a pass that goes on after an exception."""

import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import contextmanager

import pytest
import torch

from tests.ranks import ROOT
from tests.samples import WORKERS, Draws, Odometer, SeekingStream, Stream, Text, Texts, flat, ids
from typedata import SampleError, TypedataError, typed

PERSISTENT = {"num_workers": 2, "persistent_workers": True}


def outcomes(batches, caught):
    """Each batch's ids, and the class of each error, to the end of the pass."""
    seen = []
    for _ in range(200):
        try:
            seen.append(next(batches).id.tolist())
        except StopIteration:
            return seen
        except caught as error:
            seen.append(type(error))
    raise AssertionError(f"the pass does not end: {seen[-3:]}")


def only_batches(seen):
    return [each for each in seen if isinstance(each, list)]


@pytest.mark.long
@pytest.mark.parametrize("workers", [*WORKERS, PERSISTENT])
@pytest.mark.parametrize("look", [next, list], ids=["a peek", "a whole pass"])
def test_checkpoints_errors_and_stats_belong_to_the_pass_that_yielded_last(workers, look):
    def make(**options):
        return Texts(12, bad=range(0, 12, 4)).dataloader(
            2, shuffle=True, seed=0, on_error="skip", **options
        )

    loader, undisturbed = make(**workers), make()
    batches, due = iter(loader), iter(undisturbed)
    assert next(batches) == next(due)
    look(iter(loader))
    assert loader.state_dict()["epoch"] > 0
    assert [next(batches), next(batches)] == [next(due), next(due)]
    assert loader.state_dict() == undisturbed.state_dict()
    assert loader.stats.samples == undisturbed.stats.samples
    assert [each.index for each in loader.errors] == [each.index for each in undisturbed.errors]
    assert ids(batches) + ids(loader) == ids(due) + ids(undisturbed)


@pytest.mark.long
@pytest.mark.parametrize("workers", [*WORKERS, PERSISTENT])
@pytest.mark.parametrize("kind", [Stream, SeekingStream, Odometer])
def test_a_peek_takes_nothing_from_a_pass_over_a_stream(kind, workers):
    loader = kind(20).dataloader(2, **workers)
    batches = iter(loader)
    head = ids(itertools.islice(batches, 3))
    next(iter(loader))
    assert flat(head + ids(batches)) == list(range(20))


def test_a_peek_leaves_the_sampler_and_the_dataset_in_the_running_epoch():
    class Lazy:
        def set_epoch(self, epoch):
            self.epoch = epoch

        def __iter__(self):
            return (self.epoch for _ in range(3))

    loader = Draws().dataloader(sampler=Lazy())
    told = []
    for batch in loader:
        told.append((int(batch.id), int(batch.tokens[0, 0])))
        next(iter(loader))
    assert told == [(0, 0)] * 3


@contextmanager
def ctrl_c_after(seconds):
    timer = threading.Timer(seconds, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)


@pytest.mark.long
@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("data", [Texts(10), Stream(10), Odometer(10)], ids=type)
def test_the_remaining_batches_follow_ctrl_c(data, workers, tmp_path):
    def wait_for_the_signal(batch):
        while batch.id[0] == 4 and not (tmp_path / "caught").exists():
            time.sleep(0.01)
        return batch

    batches = iter(data.dataloader(2, batch_transform=wait_for_the_signal, **workers))
    head = ids(itertools.islice(batches, 2))
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.1):
        next(batches)
    (tmp_path / "caught").touch()
    assert flat(head + ids(batches)) == list(range(10))


@pytest.mark.parametrize("workers", WORKERS)
def test_ctrl_c_inside_a_sampler_loses_no_batch(workers):
    class Interrupted:
        once = True

        def __iter__(self):
            for index in torch.randperm(10).tolist():
                if index == 5 and self.once:
                    self.once = False
                    raise KeyboardInterrupt
                yield index

    batches = iter(Texts().dataloader(2, sampler=Interrupted(), **workers))
    seen = outcomes(batches, KeyboardInterrupt)
    assert seen.count(KeyboardInterrupt) == 1
    assert sorted(flat(only_batches(seen))) == list(range(10))


def test_a_sampler_that_raised_does_not_pass_for_a_finished_epoch():
    batches = iter(Texts().dataloader(sampler=(1 // index for index in (1, 0, 1))))
    next(batches)
    with pytest.raises(ZeroDivisionError):
        next(batches)
    with pytest.raises(TypedataError, match="cannot go on: its sampler raised ZeroDivisionError"):
        next(batches)


@pytest.mark.long
@pytest.mark.parametrize("method", ["process", "thread"])
@pytest.mark.parametrize("data", [Texts(6), Stream(6)], ids=type)
def test_a_slow_batch_arrives_after_its_timeouts(data, method):
    def slow(batch):
        time.sleep(0.5 * (int(batch.id[0]) == 2))
        return batch

    options = {"num_workers": 1, "worker_method": method, "timeout": 0.15}
    seen = outcomes(iter(data.dataloader(2, batch_transform=slow, **options)), RuntimeError)
    assert len(seen) > 3
    assert only_batches(seen) == [[0, 1], [2, 3], [4, 5]]


@pytest.mark.long
@pytest.mark.parametrize("mishap", ["hangs", "is killed"])
def test_a_pass_goes_on_with_new_workers(mishap, tmp_path):
    def once(batch):
        if batch.id[0] == 2 and not (tmp_path / "happened").exists():
            (tmp_path / "happened").touch()
            time.sleep(60) if mishap == "hangs" else os.kill(os.getpid(), signal.SIGKILL)
        return batch

    loader = Texts(8).dataloader(2, batch_transform=once, num_workers=2, timeout=0.5)
    seen = outcomes(iter(loader), RuntimeError)
    assert len(seen) > 4
    assert flat(only_batches(seen)) == list(range(8))


def test_next_goes_on_after_a_sample_over_the_budget():
    data = typed([(i, [1] * n) for i, n in enumerate([2, 9, 2, 9])], Text)
    seen = outcomes(iter(data.dataloader(max_tokens=8, lengths=[2, 9, 2, 9])), SampleError)
    assert seen == [SampleError, SampleError, [2, 0]]


@pytest.mark.parametrize("kind", [Texts, Stream])
def test_next_goes_on_past_max_errors(kind):
    loader = kind(6, bad=[1, 3]).dataloader(on_error="skip", max_errors=1)
    assert outcomes(iter(loader), SampleError) == [[0], [2], SampleError, [4], [5]]


def test_a_broken_stream_does_not_pass_for_a_finished_epoch():
    batches = iter(typed((1 // i for i in [0]), Text).dataloader())
    with pytest.raises(SampleError, match="ZeroDivisionError"):
        next(batches)
    with pytest.raises(TypedataError, match="cannot go on") as caught:
        next(batches)
    assert not isinstance(caught.value, SampleError)  # a loop that skips those must not spin


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_end_as_soon_as_nothing_needs_them(persistent):
    others = set(multiprocessing.active_children())
    loader = Texts().dataloader(num_workers=2, persistent_workers=persistent)
    batches = iter(loader)
    next(batches)
    del loader
    assert next(batches).id == 1
    del batches
    assert set(multiprocessing.active_children()) <= others


@pytest.mark.long
def test_a_script_that_ends_in_the_middle_of_passes_exits_quietly():
    script = """
        from tests.samples import Images, Stream

        options = [{}, {"persistent_workers": True}, {"worker_method": "thread"}]
        passes = [iter(Images(side=128).dataloader(2, num_workers=2, **each)) for each in options]
        passes.append(iter(Stream().dataloader(num_workers=2)))
        kept = [next(each) for each in passes]
        passes.append(passes)
    """
    command = [sys.executable, "-W", "ignore:This DataLoader", "-c", textwrap.dedent(script)]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, "")


def test_nothing_asks_the_accelerator_before_the_workers_have_forked():
    """Even asking whether CUDA is available makes it unusable in a child that is forked later."""
    questions, others = [], set(multiprocessing.active_children())

    def watch(frame, event, _):
        in_torch = frame.f_globals.get("__name__") in ("torch.cuda", "torch.accelerator")
        asks = frame.f_code.co_name in ("is_available", "device_count", "_lazy_init")
        if event == "call" and in_torch and (asks or frame.f_locals.get("check_available")):
            questions.append(len(set(multiprocessing.active_children()) - others))

    sys.setprofile(watch)
    try:
        loader = Texts().dataloader(max_tokens=30, num_workers=2, device="auto", pin_memory=True)
        len(loader), loader.state_dict()
        next(iter(loader))
    finally:
        sys.setprofile(None)
    assert set(questions) == {2}
