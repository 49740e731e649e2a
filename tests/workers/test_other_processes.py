"""A program's child processes are one list, which any thread or finalizer may change."""

import gc
import multiprocessing
import sys
from contextlib import contextmanager

import pytest

from tests.samples import Images, Texts, holds_its_ids

pytestmark = pytest.mark.timeout(60)


@contextmanager
def once_children_are_listed(action):
    """Runs `action` at the worst moment, as the collector or another thread might."""
    pending = [action]

    def watch(frame, event, _):
        if pending and event == "return" and frame.f_code.co_name == "active_children":
            pending.pop()()

    previous = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(previous)
    assert not pending


def begun_epoch():
    batches = iter(Texts().dataloader(num_workers=1))
    next(batches)
    return batches


def assert_an_epoch_is_whole():
    batches = list(Images(8, side=128).dataloader(2, num_workers=1))
    assert [batch.id.tolist() for batch in batches] == [[0, 1], [2, 3], [4, 5], [6, 7]]
    assert all(holds_its_ids(batch.pixels, batch.id) for batch in batches)


@pytest.mark.long
def test_an_abandoned_epoch_may_be_collected_while_a_batch_arrives():
    abandoned = [begun_epoch()]

    def collect():
        abandoned.clear()
        gc.collect()

    with once_children_are_listed(collect):
        assert_an_epoch_is_whole()


def test_a_program_may_close_a_process_of_its_own_while_a_batch_arrives():
    done = multiprocessing.Event()
    process = multiprocessing.Process(target=done.wait, daemon=True)
    process.start()

    def close():
        done.set()
        process.join()
        process.close()

    with once_children_are_listed(close):
        assert_an_epoch_is_whole()


def test_a_program_that_listed_the_workers_can_still_ask_about_them_when_they_have_ended():
    others = set(multiprocessing.active_children())
    batches = begun_epoch()
    [worker] = set(multiprocessing.active_children()) - others
    del batches
    gc.collect()
    assert (worker.is_alive(), worker.exitcode) == (False, 0)
