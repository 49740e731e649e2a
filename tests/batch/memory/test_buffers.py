"""A batch never changes under its holder, and its memory comes back."""

import gc
import io
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from jaxtyping import Float16, Float32, UInt16
from torch import Tensor
from torch.utils.data import DataLoader

from tests.conftest import ROOT
from tests.samples import Image, Images, holds_its_ids
from typedata import Schema, TypedDataset, TypedLoader, typed
from typedata._batch.memory import libc
from typedata._batch.memory.pool import SMALL_BYTES, Pool, Segment

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

LOADERS = {
    "no workers": (TypedLoader, {}),
    "threads": (TypedLoader, {"num_workers": 2, "worker_method": "thread"}),
    "processes": (TypedLoader, {"num_workers": 2}),
    "stock": (DataLoader, {"num_workers": 2}),
    "processes, no memfd": (TypedLoader, {"num_workers": 2}),
    "stock, no memfd": (DataLoader, {"num_workers": 2}),
}
POOLED = [name for name in LOADERS if "memfd" not in name]


@pytest.fixture(params=LOADERS)
def load(request, monkeypatch):
    loader_type, options = LOADERS[request.param]
    if "no memfd" in request.param:
        monkeypatch.setattr(libc, "can_share", lambda: False)
        options = {**options, "multiprocessing_context": "fork"}  # so that workers inherit the lack
    return lambda data, batch_size=2, **more: loader_type(data, batch_size, **options, **more)


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def segments(pid="self"):
    return Path(f"/proc/{pid}/maps").read_text().count("memfd:typedata")


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def saved_for_backward(batch):
    weight = torch.ones_like(batch.pixels, requires_grad=True)
    loss = (weight * batch.pixels).sum()
    return lambda: torch.autograd.grad(loss, weight)[0]


def holder(keep, read=lambda kept: kept):
    def hold(batch):
        kept = keep(batch)
        return lambda: read(kept)

    return hold


HOLDERS = {
    "batch": holder(lambda batch: batch, lambda batch: batch.pixels),
    "field": holder(lambda batch: batch.pixels),
    "view": holder(lambda batch: batch.pixels[:, 1:, ::2]),
    "numpy": holder(lambda batch: batch.pixels.numpy()[:, :1]),
    "dlpack": holder(lambda batch: batch.pixels.__dlpack__(), torch.from_dlpack),
    "storage": holder(
        lambda batch: batch.pixels.untyped_storage(),
        lambda storage: torch.empty(0).set_(storage).view(2, 3, 64, 64),
    ),
    "backward": saved_for_backward,
}


def test_whatever_is_kept_stays_right(load):
    kept = []
    for number, batch in enumerate(load(Images(160))):
        assert holds_its_ids(batch.pixels, batch.id)
        if number % 3 == 0:  # the others' buffers are free for reuse
            kept.append((list(HOLDERS.values())[number % len(HOLDERS)](batch), batch.id.tolist()))
    assert all(holds_its_ids(read(), sample_ids) for read, sample_ids in kept)


@pytest.mark.parametrize("load", POOLED, indirect=True)
def test_buffers_are_reused_and_aligned(load):
    addresses = [batch.pixels.data_ptr() for batch in load(Images(200))]
    assert len(set(addresses)) <= 14
    assert not any(address % 64 for address in addresses)


@pytest.mark.long
@pytest.mark.parametrize("load", POOLED, indirect=True)
def test_a_whole_epoch_can_be_kept_without_a_descriptor_each(load):
    before = descriptors()
    batches = list(load(Images(400)))
    assert descriptors() <= before + 8
    assert all(holds_its_ids(batch.pixels, batch.id) for batch in batches)
    del batches
    gc.collect()
    assert segments() == 0


@pytest.mark.long
def test_kept_ids_hold_neither_descriptors_nor_images(load):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        seen, counts, memory = [], [], []
        for batch in load(Images(1000, side=128), 1):
            seen.append(batch.id)
            if batch.pixels.sum() >= 0 and len(seen) % 100 == 0:
                counts.append(descriptors()), memory.append(resident_mib())
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert torch.cat(seen).tolist() == list(range(1000))
    assert max(counts) <= counts[0] + 4
    assert memory[-1] - memory[0] < 20  # the images are 190 MiB


class Clip(Schema, ragged="time"):
    audio: Float32[Tensor, "time"]


class Clips(TypedDataset[Clip]):
    def __init__(self, size):
        self.size, self.source = size, torch.ones(200_000)

    def __len__(self):
        return self.size

    def __getitem__(self, i):
        return (self.source[: 17_000 + i * 7919 % 183_000],)


@pytest.mark.long
@pytest.mark.parametrize("load", ["no workers", "processes"], indirect=True)
def test_memory_is_flat_over_ten_thousand_ragged_batches_and_is_given_back(load):
    gc.collect()
    before, marks = descriptors(), []
    loader = load(Clips(10_000), 1)
    for number, batch in enumerate(loader):
        if batch.audio.sum() > 0 and number % 1000 == 999:
            marks.append((resident_mib(), descriptors(), segments()))
    assert marks[-1][0] - marks[0][0] < 16
    assert max(mark[1] for mark in marks) == marks[0][1]
    assert max(mark[2] for mark in marks) < 40
    del loader, batch
    assert (descriptors(), segments()) == (before, 0)


def test_a_loaders_pool_goes_with_it():
    loader = Images(8, side=1024).dataloader(4)  # 48 MiB a batch
    assert sum(batch.id.numel() for batch in loader) == 8
    held = resident_mib()
    del loader
    gc.collect()
    assert held - resident_mib() > 40


@pytest.mark.long
@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("load", ["threads", "processes", "stock"], indirect=True)
def test_abandoned_epochs_leak_nothing(load, persistent):
    gc.collect()
    before, marks = descriptors(), []
    loader = load(Images(), persistent_workers=persistent)
    for _ in range(12):
        batch = next(iter(loader))
        assert batch.id.tolist() == [0, 1]
        assert holds_its_ids(batch.pixels, batch.id)
        marks.append(segments())
    assert max(marks) <= 14
    del loader, batch
    gc.collect()
    assert multiprocessing.active_children() == []
    assert segments() == 0
    assert descriptors() <= before + 4  # torch's queues close theirs from a thread


class Pair(Schema):
    left: Float32[Tensor, "20000"]
    right: Float32[Tensor, "20000"]
    none: Float32[Tensor, "0"]
    wide: UInt16[Tensor, "40000"]
    half: Float16[Tensor, "40000"]


def test_each_field_has_a_storage_of_its_own(load):
    # The float16 values are valid, although their sum overflows.
    sample = np.ones(20000), np.ones(20000), [], [65535] * 40000, np.full(40000, 60000.0)
    [batch] = load(typed([sample] * 2, Pair))
    assert (batch.none.shape, batch.wide[1, -1].item(), batch.half.min()) == ((2, 0), 65535, 60000)
    weight = torch.ones(20000, requires_grad=True)
    loss = (weight * batch.left).sum()
    batch.right.add_(1)
    loss.backward()
    assert weight.grad.unique().tolist() == [2]
    file = io.BytesIO()
    torch.save([batch.left, batch.half], file)
    assert file.tell() < batch.left.nbytes + batch.half.nbytes + 4096


class Wrapper:
    """A collate around ours that does what such wrappers do."""

    def __init__(self, habit):
        self.habit, self.kept = habit, []

    def __call__(self, samples):
        batch = Image.collate(samples)
        assert all(holds_its_ids(*each) for each in self.kept)
        if self.habit == "keeps":
            self.kept.append((batch.pixels, batch.id))
        elif self.habit == "reshapes":
            batch.pixels.transpose_(1, 3)
        elif self.habit == "adds a view":
            batch.corner = batch.pixels[:, :, 1:]
        elif self.habit == "replaces":
            batch.pixels = batch.pixels.double()
        elif self.habit == "swaps the storage":
            batch.pixels.set_(batch.pixels[:, :2].clone())
        return {"dict": dict(batch), "twice": [batch, batch.copy()]}.get(self.habit, batch)


@pytest.mark.long
@pytest.mark.parametrize(
    "habit", ["keeps", "reshapes", "adds a view", "replaces", "swaps the storage", "dict", "twice"]
)
@pytest.mark.parametrize("load", ["processes", "stock"], indirect=True)
def test_a_wrapper_in_the_worker_may_do_as_it_likes(load, habit):
    expected = DataLoader(Images(), 2, collate_fn=Wrapper(habit))
    loader = load(Images(), collate_fn=Wrapper(habit))
    for got, due in zip(loader, expected, strict=True):
        for ours, theirs in zip(got, due, strict=True) if habit == "twice" else [(got, due)]:
            assert list(ours) == list(theirs)
            assert all(torch.equal(ours[key], theirs[key]) for key in ours)


def test_a_forked_childs_batch_is_not_recycled(load):
    batches = iter(load(Images(120)))
    batch = next(batches)
    context = multiprocessing.get_context("fork")
    epoch_over = context.Event()

    def child(batch):
        epoch_over.wait(60)
        sys.exit(0 if holds_its_ids(batch.pixels, [0, 1]) else 1)

    process = context.Process(target=child, args=(batch,))
    process.start()
    del batch
    assert sum(1 for _ in batches) == 59
    epoch_over.set()
    process.join()
    assert process.exitcode == 0


def test_a_received_batch_can_be_sent_on(load):
    ours, theirs = multiprocessing.Pipe()
    for batch in load(Images(8)):
        ours.send(batch)
        assert theirs.recv() == batch


SENDERS = {
    "batch": lambda batch, connection: connection.send(batch),
    "dict": lambda batch, connection: connection.send(dict(batch)),
    "share_memory_": lambda batch, connection: [value.share_memory_() for value in batch.values()],
}


@pytest.mark.long
@pytest.mark.parametrize("how", SENDERS)
@pytest.mark.parametrize("load", ["processes", "stock", "processes, no memfd"], indirect=True)
def test_an_array_stays_right_when_torch_moves_its_tensor_to_shared_memory(load, how):
    ours, theirs = multiprocessing.Pipe()
    kept = []
    for batch in load(Images(60)):
        kept.append((batch.pixels.numpy(), batch.id.numpy()))
        SENDERS[how](batch, ours)
        if theirs.poll():
            assert batch == theirs.recv()
    assert np.concatenate([sample_ids for _, sample_ids in kept]).tolist() == list(range(60))
    assert all(holds_its_ids(*arrays) for arrays in kept)


@pytest.mark.parametrize("load", ["no workers", "threads"], indirect=True)
def test_a_pooled_array_stays_right_when_its_tensor_is_shared(load):
    kept = []
    for batch in load(Images(60)):
        kept.append((batch.pixels.numpy(), batch.id))
        batch.pixels.share_memory_()
    assert all(holds_its_ids(*each) for each in kept)


@pytest.mark.parametrize("load", ["processes", "stock"], indirect=True)
def test_a_python_without_memfd_create_still_recycles_segments(load, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    mapped = [segments() for _ in load(Images(100))]
    assert 0 < min(mapped) <= max(mapped) <= 14


WITHOUT_DUPFD = """
from multiprocessing import reduction
del reduction.DupFd
import torch
from tests.samples import Images, holds_its_ids

torch.multiprocessing.set_sharing_strategy("file_system")  # the only one on Windows
for options in ({}, {"num_workers": 1, "multiprocessing_context": "fork"}):
    loader = Images(8).dataloader(2, **options)
    print([holds_its_ids(batch.pixels, batch.id) for batch in loader].count(True))
"""


@pytest.mark.long
def test_the_package_imports_and_loads_where_descriptors_cannot_be_sent():
    command = [sys.executable, "-c", WITHOUT_DUPFD]
    assert subprocess.check_output(command, cwd=ROOT, text=True, timeout=200).split() == ["4", "4"]


def test_a_batch_of_many_large_tensors_looks_at_each_segment_once(monkeypatch):
    looks, is_free = [], Segment.free.fget
    monkeypatch.setattr(Segment, "free", property(lambda self: looks.append(1) or is_free(self)))
    pool = Pool()
    for _ in range(3):
        pool.tick()
        batch = [pool.empty([SMALL_BYTES + 1], "uint8")[0] for _ in range(300)]
        assert len({tensor.data_ptr() for tensor in batch}) == 300
    assert len(looks) <= 3 * 600


SMALL_SHM = """
from torch.utils.data import DataLoader
from tests.samples import Images
from typedata import TypedLoader
from typedata._batch.memory import libc

def run(loader_type):
    loader = loader_type(Images(384, side=224), 64, num_workers=2, multiprocessing_context="fork")
    print(sum(len(batch.id) for batch in loader))

run(TypedLoader), run(DataLoader)
libc.can_share = lambda: False
try:
    run(TypedLoader)
except RuntimeError as error:
    print(error)
"""


@pytest.mark.long
def test_batches_larger_than_dev_shm_run_and_elsewhere_say_what_they_need():
    shell = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"'
    confined = ["unshare", "--map-root-user", "--mount", "sh", "-c", shell, "sh"]
    if not shutil.which("unshare") or subprocess.run([*confined, "true"]).returncode:
        pytest.skip("needs a mount namespace, to have a small /dev/shm of its own")
    command = [*confined, sys.executable, "-c", SMALL_SHM]
    lines = subprocess.check_output(command, cwd=ROOT, text=True, timeout=200).splitlines()
    assert lines[:2] == ["384", "384"]
    assert "needs 36.8 MiB more of shared memory" in lines[2]
    assert "--shm-size" in lines[2]
