import gc
import multiprocessing
import os
import signal
import time

import pytest

from tests.samples import Fatal, Images, Texts, ids
from typedata import Schema, typed

pytestmark = pytest.mark.timeout(60)


@pytest.fixture(autouse=True)
def no_earlier_workers():
    gc.collect()  # a caught error's traceback keeps its pass, and so its workers


@pytest.mark.long
@pytest.mark.parametrize("persistent", [False, True])
def test_a_killed_worker_is_a_runtime_error_and_the_next_epoch_has_new_workers(persistent):
    data = Fatal()
    loader = data.dataloader(2, num_workers=2, on_error="skip", persistent_workers=persistent)
    with pytest.raises(RuntimeError, match=r"worker 0 \(pid \d+\) .* killed by SIGKILL"):
        list(loader)
    assert multiprocessing.active_children() == []
    data.size = 4
    assert ids(loader) == [[0, 1], [2, 3]]


class Blob(Schema):
    content: bytes


@pytest.mark.long
@pytest.mark.parametrize(
    "data",
    [typed([(bytes(5_000_000),)] * 9, Blob), Images(side=128)],
    ids=["half-way through a message", "with a segment not yet fetched"],
)
def test_a_worker_killed_in_the_middle_of_a_hand_over(data):
    batches = iter(data.dataloader(num_workers=1))
    next(batches)
    time.sleep(0.3)  # it is now blocked on a full pipe, or has sent its next batches
    [worker] = multiprocessing.active_children()
    os.kill(worker.pid, signal.SIGKILL)
    with pytest.raises(RuntimeError, match="killed by SIGKILL"):
        list(batches)


def test_a_worker_that_exits_is_named_too():
    loader = Texts().dataloader(num_workers=1, batch_transform=lambda batch: os._exit(3))
    with pytest.raises(RuntimeError, match="ended with status 3"):
        list(loader)


@pytest.mark.long
@pytest.mark.parametrize("method", ["process", "thread"])
def test_timeout(method):
    data = Fatal()
    data.stall = True
    batches = iter(data.dataloader(num_workers=1, timeout=0.5, worker_method=method))
    for _ in range(2):  # going on is no quiet end of the epoch
        with pytest.raises(RuntimeError, match=r"timed out after 0\.5 seconds"):
            list(batches)
    assert multiprocessing.active_children() == []


@pytest.mark.long
@pytest.mark.parametrize("method", ["process", "thread"])
def test_an_error_in_worker_init_fn_is_raised(method):
    loader = Texts().dataloader(num_workers=1, worker_method=method, worker_init_fn=lambda n: 1 / n)
    with pytest.raises(ZeroDivisionError):
        list(loader)


@pytest.mark.long
def test_large_requests_and_large_replies_do_not_deadlock():
    data = typed([(bytes(8),)] * 400_000, Blob, transform=lambda sample: (os.urandom(8),))
    loader = data.dataloader(100_000, num_workers=1, shuffle=True)
    assert [batch.batch_size for batch in loader] == [100_000] * 4


@pytest.mark.skipif(not hasattr(signal, "SIGRTMIN"), reason="needs real-time signals")
def test_a_signal_without_a_name_is_given_by_its_number():
    number = signal.SIGRTMIN + 3
    loader = Texts().dataloader(num_workers=1, collate_fn=lambda _: os.kill(os.getpid(), number))
    with pytest.raises(RuntimeError, match=f"killed by signal {number}"):
        list(loader)
