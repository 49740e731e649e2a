"""Two real ranks run every scenario once, and the tests read what they saw."""

import itertools
import re
import shutil
import subprocess
import sys
from datetime import timedelta
from functools import partial

import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler, random_split

from tests.loader.test_resume import Private
from tests.loader.test_stream_copies import Listed, Shuffling, with_a_draw
from tests.ranks import ROOT, join, on_two_ranks
from tests.samples import Odometer, SeekingStream, SplitStream, Stream, Text, Texts, flat, ids, text
from typedata import TypedataError, TypedIterableDataset, TypedLoader, typed
from typedata._workers.ranks import _side_group, timeout_of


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


class ClaimsRanks(Stream, splits_ranks=True):
    pass


def after_a_peek(rank, loader, *, sets_epoch):
    if rank == 0:
        next(iter(loader))
    if sets_epoch:
        loader.set_epoch(0)
    return ids(loader)


def disagreements(rank):
    """Programs whose ranks would lose or repeat samples."""
    dealt = {"shuffle": True, "distributed": True}
    uneven, rows = Texts(20 - 10 * rank), list(map(text, range(20)))
    loaders = {
        "length": uneven.dataloader(2, **dealt),
        "length, in order": uneven.dataloader(2, sampler=DistributedSampler(uneven, shuffle=False)),
        "batch size": Texts().dataloader(2 + rank, **dealt),
        "sampler's seed": Texts().dataloader(sampler=DistributedSampler(Texts(), seed=rank)),
        "split": TypedLoader(random_split(Texts(20), [10, 10])[0], **dealt),
        "parts": typed(rows[rank::2], Text).dataloader(**dealt),
        "sampler": Texts(40).dataloader(4, sampler=Private(rank), distributed=True),
        "stream's order": Listed(Private(rank)).dataloader(2),
        "stream's length": Stream(20 + rank).dataloader(2),
        "stream's order, in step": Listed(Private(rank)).dataloader(2, distributed=True),
        "stream's length, in step": Stream(700 + 90 * rank).dataloader(8, distributed=True),
        "same parts": ClaimsRanks(40).dataloader(2),
        "same parts, in step": ClaimsRanks(40).dataloader(2, distributed=True),
    }
    seen = {name: refusal(partial(list, loader)) for name, loader in loaders.items()}
    peeked = Texts().dataloader(2, **dealt)
    return seen | {"epoch": refusal(lambda: after_a_peek(rank, peeked, sets_epoch=False))}


def sound_programs(rank):
    """Each gives every sample once."""
    dealt = {"shuffle": True, "distributed": True}
    if rank == 0:
        next(iter(Texts(7).dataloader(2, **dealt)))
    loaders = [Texts(size).dataloader(2, **dealt) for size in (8, 12)]
    shuffling = typed(
        Shuffling(size=100), Text, with_a_draw, splits_workers=False, splits_ranks=False
    )
    strided = DistributedSampler(Texts(12), shuffle=False)
    return {
        "a peek": (8, after_a_peek(rank, loaders[0], sets_epoch=True)),
        "one more loader on a rank": (12, ids(loaders[1])),
        "own batch sizes": (12, ids(Texts(12).dataloader(2 + rank, sampler=strided))),
        "own datasets": (12, ids(typed(range(rank, 12, 2), Text, text).dataloader(2, True))),
        "a stream that shuffles": (100, ids(shuffling.dataloader(5, distributed=True))),
        "the same, with workers": (100, ids(shuffling.dataloader(5, num_workers=2))),
        "the same, stock": (100, ids(DataLoader(shuffling, 5))),
    }


def draws(**options):
    data = typed(range(8), Text, lambda i: with_a_draw({"id": i}))
    loader = data.dataloader(2, **options)
    return [[(batch.id.tolist(), batch.tokens.tolist()) for batch in loader] for _ in range(2)]


def groups(rank):
    own, both = [dist.new_group([each]) for each in range(2)][rank], dist.new_group([0, 1])
    workers = {"num_workers": 1, "multiprocessing_context": "fork"}
    shared = DistributedSampler(range(8), num_replicas=1, rank=0)
    stream = typed(Shuffling(size=20), Text, with_a_draw, splits_ranks=False)
    return {
        "twins": [
            draws(sampler=shared, **workers),
            draws(sampler=shared, seed=1, **workers),
            draws(shuffle=True, distributed=own),
            draws(shuffle=True, distributed=own, **workers),
            draws(shuffle=True, distributed=own, reproducible=True),
            [batch.tokens.tolist() for batch in stream.dataloader(2, distributed=own)],
        ],
        "no twins": draws(seed=1, **workers),
        "dealt": trained(Texts(12).dataloader(2, shuffle=True, distributed=both)),
        "in step": trained(Uneven(7, 2).dataloader(2, distributed=both)),
        "another sampler": refusal(
            lambda: Texts().dataloader(sampler=DistributedSampler(Texts()), distributed=own)
        ),
        "timeouts": [timeout_of(_side_group()), timeout_of(both), timeout_of(dist.group.WORLD)],
    }


def after_a_break(make):
    """The rest of the second epoch, and that after a resume from rank 0's state."""
    running, resumed = make(), make()
    ids(itertools.islice(running, 2))
    batches = iter(running)
    next(batches)
    states = [running.state_dict()]
    dist.broadcast_object_list(states)
    resumed.load_state_dict(states[0])
    return ids(batches), ids(resumed)


class OwnOdometer(Odometer, splits_ranks=True):
    def sample(self, i):
        return text(100 * dist.get_rank() + i)


def scenarios():
    rank = join(timeout=timedelta(hours=5))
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
        "after a break": after_a_break(lambda: Odometer(30).dataloader(2, **dealt)),
        "after a break, own parts": refusal(
            lambda: after_a_break(lambda: OwnOdometer(30).dataloader(2, **dealt))
        ),
        "disagreements": disagreements(rank),
        "sound": sound_programs(rank),
        "groups": groups(rank),
    }


@pytest.fixture(scope="module")
def seen():
    first, second = on_two_ranks(scenarios)
    return {name: [first[name], second[name]] for name in first}


def everything(runs):
    return sorted(flat(flat(runs)))


@pytest.mark.long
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


def test_a_stream_that_kept_its_position_resumes_from_one_ranks_state_or_is_refused(seen):
    for rest, resumed in seen["after a break"]:
        assert resumed == rest
        assert min(flat(rest)) in (12, 13)
    assert "each rank's own state" in seen["after a break, own parts"][1]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("length", "the dataset's length is .0 here and .0 on another rank"),
        ("length, in order", "the dataset's length is"),
        ("batch size", r"the batch size \(batch_size\) is"),
        ("sampler's seed", "give them one seed"),
        ("split", "they differ in the Subset"),
        ("parts", "If each rank has a part of its own"),
        ("sampler", "draws other samples than another rank's"),
        ("epoch", "If one rank peeks, call set_epoch"),
        ("stream's order", "its copies do not yield the same items"),
        ("stream's length", "its copies do not yield the same items"),
        ("same parts", "Say splits_ranks=False"),
    ],
)
def test_ranks_that_would_lose_or_repeat_samples_are_refused(seen, name, words):
    assert any(re.search(words, rank[name] or "") for rank in seen["disagreements"])


@pytest.mark.parametrize("name", ["stream's order", "stream's length", "same parts"])
def test_ranks_that_are_in_step_all_stop_if_one_refuses(seen, name):
    messages = [rank[f"{name}, in step"] for rank in seen["disagreements"]]
    assert all(messages)
    assert any("splits_ranks=" in message for message in messages)


def test_ranks_that_differ_in_harmless_ways_are_not_refused(seen):
    first, second = seen["sound"]
    for name, (size, batches) in first.items():
        assert everything([batches, second[name][1]]) == list(range(size)), name


def test_ranks_with_the_same_place_get_the_same_batches_and_draws(seen):
    first, second = seen["groups"]
    assert first["twins"] == second["twins"]
    assert all(epochs[0] != epochs[1] for epochs in first["twins"])
    assert first["no twins"] != second["no twins"]


def test_a_process_group_is_dealt_to_and_kept_in_step(seen):
    first, second = seen["groups"]
    assert everything([first["dealt"], second["dealt"]]) == list(range(12))
    assert second["in step"] == [[100, 101], *first["in step"][1:]]
    assert "use_distributed_sampler=False" in first["another sampler"]


def test_our_own_group_waits_as_long_as_the_users(seen):
    ours, default, users = seen["groups"][0]["timeouts"]
    assert ours == users == timedelta(hours=5) != default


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
