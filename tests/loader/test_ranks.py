"""Two real ranks run every scenario once, and the tests read what they saw."""

import itertools
import re
import shutil
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler

from tests.ranks import ROOT, join, on_two_ranks
from tests.samples import SeekingStream, SplitStream, Stream, Text, Texts, flat, ids, text
from typedata import TypedataError, TypedIterableDataset, typed


class Uneven(TypedIterableDataset[Text], splits_ranks=True, splits_workers=False):
    def __init__(self, *sizes):
        self.rank = dist.get_rank()  # a worker that was not forked has no process group
        self.size = sizes[self.rank]

    def __iter__(self):
        return (text(100 * self.rank + i) for i in range(self.size))


class MeanToken(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))

    def forward(self, batch):
        return (self.weight * batch.tokens)[batch.mask_of("seq")].mean()


def trained(loader):
    """Each step is a collective, so ranks with unequal steps would hang."""
    model, seen = torch.nn.parallel.DistributedDataParallel(MeanToken()), []
    for batch in loader:
        model(batch).backward()
        seen.append(batch.id.tolist())
    return seen


def resumed_from_rank_0(make, steps):
    whole, loader = ids(make()), make()
    head = ids(itertools.islice(loader, steps))
    states = [loader.state_dict()]
    dist.broadcast_object_list(states)
    loader = make()
    loader.load_state_dict(states[0])
    return whole, head + ids(loader)


def refusal(run):
    try:
        run()
    except TypedataError as error:
        return str(error)


def scenarios():
    rank = join()
    torch.manual_seed(rank)
    dealt = {"distributed": True}
    skipping = {"on_error": "skip", **dealt}
    sampler = DistributedSampler(Texts(9), seed=4)
    return {
        "stream": ids(Stream(8).dataloader(num_workers=2, **dealt)),
        "self-splitting stream": ids(SplitStream(8).dataloader(num_workers=2, **dealt)),
        "stream, stock": ids(DataLoader(Stream(8), num_workers=2)),
        "stream, spawned": ids(
            DataLoader(Stream(8), num_workers=1, multiprocessing_context="spawn")
        ),
        "undeclared": refusal(lambda: list(typed(iter([]), Text).dataloader())),
        "corrupt": trained(Texts(5, unreadable=[2, 3]).dataloader(2, **skipping)),
        "corrupt, uneven": ids(Texts(5, bad=[2, 3]).dataloader(2, even_batches=False, **skipping)),
        "budget": trained(Texts(101).dataloader(max_tokens=30, shuffle=True, **dealt)),
        "sampler": trained(Texts(9).dataloader(2, sampler=sampler, **dealt)),
        "not dealt": ids(Texts(4).dataloader(2)),
        "seeds": refusal(lambda: list(Texts().dataloader(shuffle=True, seed=rank, **dealt))),
        "lengths": refusal(
            lambda: list(Texts().dataloader(2, bucket_by="seq", lengths=[rank] * 10, **dealt))
        ),
        "cropped": ids(
            typed(range(40), Text, lambda i: (i, [0] * int(torch.randint(1, 99, ())))).dataloader(
                4, bucket_by="seq", shuffle=True, **dealt
            )
        ),
        "own orders": ids(Texts().dataloader(10, shuffle=True)),
        "short stream": trained(Uneven(7, 2).dataloader(2, num_workers=2, **dealt)),
        "empty stream": trained(Uneven(0, 3).dataloader(2, **dealt)),
        "short stream, uneven": ids(Uneven(7, 2).dataloader(2, even_batches=False, **dealt)),
        "resumed": [
            resumed_from_rank_0(make, 3)
            for make in (
                lambda: Texts(50, bad=[3]).dataloader(max_tokens=30, shuffle=True, **skipping),
                lambda: SeekingStream(50, bad=[1, 3]).dataloader(2, **skipping),
                lambda: Stream(90).dataloader(max_tokens=30, **dealt),
                lambda: Uneven(2, 11).dataloader(2, **dealt),
            )
        ],
    }


@pytest.fixture(scope="module")
def seen():
    first, second = on_two_ranks(scenarios)
    return {name: [first[name], second[name]] for name in first}


def everything(runs):
    return sorted(flat(flat(runs)))


@pytest.mark.parametrize(
    "name", ["stream", "self-splitting stream", "stream, stock", "stream, spawned"]
)
def test_a_stream_gives_each_value_once(seen, name):
    assert everything(seen[name]) == list(range(8))


def test_a_stream_must_say_who_splits_ranks(seen):
    assert all("splits_ranks=True" in message for message in seen["undeclared"])


def test_a_rank_whose_whole_batch_is_corrupt_keeps_step(seen):
    assert [len(run) for run in seen["corrupt"]] == [2, 2]
    assert set(everything(seen["corrupt"])) == {0, 1, 4}
    assert everything(seen["corrupt, uneven"]) == [0, 1, 4]


def test_batches_are_planned_for_all_ranks_and_dealt_once(seen):
    for name, size in (("budget", 101), ("sampler", 9)):
        assert len(seen[name][0]) == len(seen[name][1])
        assert set(everything(seen[name])) == set(range(size))
        assert len(everything(seen[name])) <= size + 1


def test_dealing_is_never_automatic(seen):
    assert seen["not dealt"] == [[[0, 1], [2, 3]]] * 2
    assert seen["own orders"][0] != seen["own orders"][1]


def test_a_seed_that_differs_between_ranks_is_refused(seen):
    [message] = filter(None, seen["seeds"])
    assert "give them one seed" in message


def test_ranks_plan_from_the_same_lengths_or_are_refused(seen):
    assert everything(seen["cropped"]) == list(range(40))
    [message] = filter(None, seen["lengths"])
    assert "different lengths" in message


def test_streams_of_different_length_do_not_hang(seen):
    longer = [[0, 1], [2, 3], [4, 5], [6]]
    assert seen["short stream"] == [longer, [[100, 101], *longer[1:]]]
    assert seen["empty stream"] == [[[100, 101], [102]]] * 2
    assert seen["short stream, uneven"] == [longer, [[100, 101]]]


def test_one_ranks_state_resumes_every_rank(seen):
    for whole, resumed in flat(seen["resumed"]):
        assert len(whole) > 3
        assert resumed == whole


# torchrun's store listens on every interface, so it gets a network that has only loopback.
ON_LOOPBACK = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 1))  # SIOCSIFFLAGS: up
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""


@pytest.mark.slow
def test_the_example_trains_and_resumes_under_torchrun(tmp_path):
    confined = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*confined, "true"]).returncode:
        pytest.skip("needs a network namespace")
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    program = [ROOT / "examples" / "distributed.py", tmp_path / "checkpoint.pt"]
    command = [*confined, sys.executable, "-c", ON_LOOPBACK, *torchrun, *program]
    whole, resumed = (subprocess.check_output(command, text=True, timeout=120) for _ in range(2))
    assert float(re.findall(r"loss ([\d.]+)", whole)[-1]) < 0.1
    [steps] = set(re.findall(r"(\d+) steps", whole))
    assert re.findall(r"epoch 2, rank \d: (\d+) steps", resumed) == [str(int(steps) % 10)] * 2
