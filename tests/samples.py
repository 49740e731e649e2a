"""Schemas and datasets for the loader's tests. Spawned workers import them from here."""

import os
import signal
import time

import torch
from jaxtyping import Float32, Int64
from torch import Tensor

from typedata import Schema, TypedDataset, TypedIterableDataset, field


class Text(Schema, ragged="seq"):
    id: int
    tokens: Int64[Tensor, "seq"] = field(min=0)


class Image(Schema):
    pixels: Float32[Tensor, "3 h w"]
    id: int


def length_of(i):
    return 1 + i * 7 % 11


def text(i):
    return {"id": i, "tokens": [i] * length_of(i)}


class Texts(TypedDataset[Text]):
    """`bad` samples hold a negative token, and `unreadable` ones raise."""

    def __init__(self, size=10, bad=(), unreadable=()):
        self.size, self.bad, self.unreadable = size, set(bad), set(unreadable)
        self.reads = []

    def __len__(self):
        return self.size

    def __getitem__(self, i):
        self.reads.append(i)
        if i in self.unreadable:
            raise OSError(f"file {i} is gone")
        return {"id": i, "tokens": [-1] * length_of(i)} if i in self.bad else text(i)


class Images(TypedDataset[Image]):
    """Large enough to be pooled. Every pixel holds the sample's index."""

    def __init__(self, size=40, side=64):
        self.size, self.side = size, side

    def __len__(self):
        return self.size

    def __getitem__(self, i):
        # A view, so that the tests of memory see our buffers and not malloc's fragments.
        return torch.tensor(float(i)).expand(3, self.side, self.side), i


class Fatal(Texts):
    """Sample 4 kills its worker, or stalls it."""

    stall = False

    def __getitem__(self, i):
        if i == 4:
            time.sleep(60) if self.stall else os.kill(os.getpid(), signal.SIGKILL)
        return super().__getitem__(i)


class Draws(TypedDataset[Text]):
    """Each sample holds the epoch that it was told, and a random draw."""

    told = -1

    def set_epoch(self, epoch):
        self.told = epoch

    def __len__(self):
        return 8

    def __getitem__(self, i):
        return {"id": i, "tokens": [max(self.told, 0), self.rng(i).integers(2**62)]}


class Stream(TypedIterableDataset[Text], splits_workers=False, splits_ranks=False):
    def __init__(self, size=10, bad=()):
        self.size, self.bad = size, set(bad)

    def sample(self, i):
        return {"id": i, "tokens": [-1]} if i in self.bad else text(i)

    def __iter__(self):
        return map(self.sample, range(self.size))


class SplitStream(Stream, splits_workers=True):
    def __iter__(self):
        info = torch.utils.data.get_worker_info()
        start, step = (info.id, info.num_workers) if info else (0, 1)
        return map(self.sample, range(start, self.size, step))


class SeekingStream(Stream):
    """Has a state of its own, and notes where each pass began."""

    next = start = 0

    def __iter__(self):
        self.began, self.next, self.start = self.start, self.start, 0
        while self.next < self.size:
            self.next += 1
            yield self.sample(self.next - 1)

    def state_dict(self):
        return {"next": self.next}

    def load_state_dict(self, state):
        self.start = state["next"]


class Odometer(Stream):
    """Has a state of its own, and goes on from it whenever it is iterated."""

    next = 0

    def __iter__(self):
        while self.next < self.size:
            self.next += 1
            yield self.sample(self.next - 1)
        self.next = 0

    def state_dict(self):
        return {"next": self.next}

    def load_state_dict(self, state):
        self.next = state["next"]


def ids(loader):
    return [batch["id"].tolist() for batch in loader]


def flat(batches):
    return [i for batch in batches for i in batch]


def holds_its_ids(pixels, sample_ids):
    return bool((torch.as_tensor(pixels) == torch.as_tensor(sample_ids).view(-1, 1, 1, 1)).all())


WORKERS = [
    {},
    {"num_workers": 2},
    {"num_workers": 2, "worker_method": "thread"},
]
