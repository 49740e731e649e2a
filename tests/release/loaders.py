"""Loaders whose states and orders were recorded with each release.

`python -m tests.release.loaders` records them with whichever typedata it imports, in the file of
that release's format. A stored file is a promise to users: never rewrite an entry.
"""

import itertools
import json
import random
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import (
    BatchSampler,
    DistributedSampler,
    RandomSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from tests.ranks import ROOT, join, on_two_ranks
from tests.samples import Draws, Odometer, SeekingStream, SplitStream, Stream, Text, Texts, text
from typedata import typed

FIXTURES = {
    1: ROOT / "tests" / "fixtures" / "released_loaders.json",
    2: ROOT / "tests" / "fixtures" / "released_loaders_2.json",
    3: ROOT / "tests" / "fixtures" / "released_loaders_3.json",
}
"""By the format of their states."""
Packed = Text.replace(ragged={"seq": {"pack": True}})


class Run(NamedTuple):
    make: Callable
    steps: int = 2
    """How far into its second epoch the state is taken."""
    pinned_epochs: int = 2
    """Of those after the state. Unshuffled ranks keep the old dealing for one epoch only."""
    pinned_order: bool = True
    since: int = 1
    """The first format in which it was recorded."""


class Drawing:
    """Draws each index only when it is asked for."""

    def __init__(self, source, count=14):
        self.source, self.count = source, count
        self.generator = torch.Generator() if source == "own" else None

    def __len__(self):
        return self.count

    def draw(self):
        if self.source == "python":
            return random.randrange(30)
        if self.source == "numpy":
            return int(np.random.randint(30))
        return int(torch.randint(30, (), generator=self.generator))

    def __iter__(self):
        return (self.draw() for _ in range(self.count))


class DrawingBatches(Drawing):
    def __iter__(self):
        return ([self.draw() for _ in range(1 + step % 3)] for step in range(self.count // 2))


class OwnBatches(BatchSampler):
    pass


class ByEpoch:
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return iter(range(self.epoch, self.epoch + 14))


class Shuffling(Stream):
    def __iter__(self):
        return map(self.sample, random.sample(range(self.size), self.size))


def hugging_face_stream(shuffled, **options):
    import datasets

    stream = datasets.Dataset.from_list(list(map(text, range(24)))).to_iterable_dataset(4)
    if shuffled:
        stream = stream.shuffle(seed=0, buffer_size=6)
    return typed(stream, Text, splits_workers=True).dataloader(3, **options)


def texts(*arguments, size=30, bad=(), **options):
    return Texts(size, bad).dataloader(*arguments, **options)


def sampled(make_sampler, **batching):
    batching = batching or {"batch_size": 3}
    return Run(lambda **seed: texts(sampler=make_sampler(), **batching, **seed))


def batch_sampled(make_sampler):
    return Run(lambda **seed: texts(batch_sampler=make_sampler(), **seed))


def sharded(rank, shuffle, **batching):
    def make(**seed):
        sampler = DistributedSampler(range(29), 2, rank, shuffle, seed=5)
        return texts(size=29, sampler=sampler, **batching, **seed)

    if shuffle or "batch_size" not in batching:
        return Run(make)
    return Run(make, pinned_epochs=1, pinned_order=False)


def streamed(kind, size, *arguments, steps=2, **options):
    return Run(lambda **seed: kind(size).dataloader(*arguments, **options, **seed), steps)


def weighted(**options):
    return WeightedRandomSampler(torch.arange(30.0), 14, **options)


SHUFFLED = {"shuffle": True}
SOURCES = ("torch", "numpy", "python", "own")
ALONE = {
    "in order": Run(partial(texts, 4)),
    "shuffled": Run(partial(texts, 4, **SHUFFLED)),
    "shuffled, at an epoch's last batch": Run(partial(texts, 4, **SHUFFLED), 8),
    "drop_last": Run(partial(texts, 4, drop_last=True, **SHUFFLED)),
    "bucketed": Run(partial(texts, 4, bucket_by="seq", **SHUFFLED)),
    "bucketed in order": Run(partial(texts, 4, bucket_by="seq")),
    "budgeted": Run(partial(texts, max_tokens=36, **SHUFFLED)),
    "packed": Run(partial(typed(range(30), Packed, text).dataloader, max_tokens=36, **SHUFFLED)),
    "skip": Run(partial(texts, 4, bad=range(0, 30, 4), on_error="skip", **SHUFFLED)),
    "replace": Run(partial(texts, 4, bad=range(0, 30, 4), on_error="replace", **SHUFFLED)),
    "replace, budgeted": Run(
        partial(texts, max_tokens=36, bad=range(0, 30, 4), on_error="replace", **SHUFFLED)
    ),
    "replace, weighted": Run(
        lambda **seed: texts(3, bad=range(0, 30, 3), sampler=weighted(), on_error="replace", **seed)
    ),
    "rng": Run(partial(Draws().dataloader, 2, **SHUFFLED)),
    "weighted": sampled(weighted),
    "weighted, own generator": sampled(lambda: weighted(generator=torch.Generator())),
    "weighted, bucketed": sampled(weighted, batch_size=3, bucket_by="seq"),
    "weighted, budgeted": sampled(weighted, max_tokens=24),
    "subset": sampled(lambda: SubsetRandomSampler(range(5, 20))),
    "RandomSampler": sampled(lambda: RandomSampler(range(30))),
    "RandomSampler with replacement": sampled(lambda: RandomSampler(range(30), True, 14)),
    "sampler by epoch": sampled(ByEpoch),
    **{f"sampler, {source}": sampled(partial(Drawing, source)) for source in SOURCES},
    "long sampler": Run(
        lambda **seed: texts(7, sampler=Drawing("python", 65_600), **seed), 9360, 1, False
    ),
    **{f"batch sampler, {each}": batch_sampled(partial(DrawingBatches, each)) for each in SOURCES},
    "BatchSampler": batch_sampled(lambda: BatchSampler(RandomSampler(range(30)), 4, False)),
    "BatchSampler subclass": batch_sampled(
        lambda: OwnBatches(RandomSampler(range(30), generator=torch.Generator()), 4, False)
    ),
    **{
        f"rank {rank}, shuffle={shuffle}, {name}": sharded(rank, shuffle, **batching)
        for rank in (0, 1)
        for shuffle in (True, False)
        for name, batching in [("batches", {"batch_size": 3}), ("budget", {"max_tokens": 24})]
    },
    "stream": streamed(Stream, 20, 3),
    "stream, bucketed": streamed(Stream, 30, 4, bucket_by="seq"),
    "stream, budgeted": streamed(Stream, 30, max_tokens=36),
    "splitting stream": streamed(SplitStream, 20, 3, num_workers=2, steps=3),
    "splitting stream, budgeted": streamed(SplitStream, 30, max_tokens=36, num_workers=2),
    "stateful stream": streamed(SeekingStream, 20, 3),
    "stateful stream, bucketed": streamed(SeekingStream, 30, 4, bucket_by="seq"),
    "long stream": Run(partial(Stream(90).dataloader, 2), 40, 1, False, since=2),
    "stream, dealt": Run(partial(Stream(20).dataloader, 3, num_workers=2), 3, 1, False, since=2),
    "stream that keeps its position": Run(lambda **seed: Odometer(20).dataloader(3), since=2),
    "stream that its one worker shuffles": Run(
        partial(Shuffling(20).dataloader, 3, num_workers=1, seed=0), 2, 1, False, since=2
    ),
    # Later passes over this one had their shards reordered, which no other loader does.
    "Hugging Face stream": Run(partial(hugging_face_stream, False), 3, 1, False, since=2),
    "Hugging Face stream, shuffled": Run(partial(hugging_face_stream, True), 3, since=2),
}

DEALT = {"distributed": True}
ON_RANKS = {
    "shuffled": Run(partial(texts, 4, **SHUFFLED, **DEALT)),
    "in order": Run(partial(texts, 4, **DEALT)),
    "budgeted": Run(partial(texts, max_tokens=24, **SHUFFLED, **DEALT)),
    "uneven": Run(partial(texts, 2, even_batches=False, **SHUFFLED, **DEALT)),
    "replace": Run(partial(texts, 4, bad=range(0, 30, 4), on_error="replace", **SHUFFLED, **DEALT)),
    "weighted": Run(lambda **seed: texts(2, sampler=weighted(), **DEALT, **seed)),
    "batch sampler": Run(
        lambda **seed: texts(batch_sampler=DrawingBatches("python"), **DEALT, **seed)
    ),
    "stream": streamed(Stream, 21, 2, **DEALT),
    "stateful stream": streamed(SeekingStream, 21, 2, **DEALT),
}


def seed_everything(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def contents(batches):
    """The ids of each batch, and what `rng` drew for it if the dataset draws."""
    return [
        batch.id.tolist() + [int(draw) % 1000 for draw in batch.tokens.flatten() if draw > 2**32]
        for batch in batches
    ]


def seeded_order(run):
    loader = run.make(seed=7)
    return [contents(loader), contents(loader)]


def record(run):
    seed_everything(1)
    loader = run.make()
    list(loader)
    batches = iter(loader)
    list(itertools.islice(batches, run.steps))
    entry = {"state": loader.state_dict(), "then": [contents(batches)]}
    entry["then"] += [contents(loader) for _ in range(run.pinned_epochs - 1)]
    if run.pinned_order:
        entry["seeded"] = seeded_order(run)
    return entry


def record_on_ranks():
    join()
    return {name: record(run) for name, run in ON_RANKS.items()}


if __name__ == "__main__":
    from tests.release import loaders  # ranks import the function by its module's real name

    entries = {name: record(run) for name, run in ALONE.items()}
    for rank, recorded in enumerate(on_two_ranks(loaders.record_on_ranks)):
        entries |= {f"{name}, on rank {rank} of 2": entry for name, entry in recorded.items()}
    lines = [f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items()]
    name = f"released_loaders_{texts().state_dict()['typedata']}.json"
    FIXTURES[1].with_name(name).write_text("{\n" + ",\n".join(lines) + "\n}\n")
