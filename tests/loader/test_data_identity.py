"""A checkpoint is refused by other data of the same length, and by no data that are the same."""

import json
import os
import random
import shutil

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, StackDataset, Subset, TensorDataset, random_split

from tests.loader.test_resume import interrupted
from tests.samples import Odometer, Text, Texts, flat, ids, text
from typedata import TypedataError, TypedDataset, TypedLoader, typed

SIZE = 12


def rows(start=0, count=SIZE):
    return [text(start + i) for i in range(count)]


def shuffled(values, seed=1):
    return random.Random(seed).sample(list(values), len(values))


class Holding(TypedDataset[Text]):
    """Sample `i` is made by `read`, from any attributes."""

    def __init__(self, read=lambda self, i: text(i), size=SIZE, **attributes):
        vars(self).update(attributes, read=read, size=size)

    def __len__(self):
        return self.size

    def __getitem__(self, i):
        return self.read(self, i)


def in_a_frame(start):
    import pandas as pd

    return Holding(frame=pd.DataFrame({"name": [f"n{start + i}" for i in range(SIZE)]}))


def in_arrow(seed):
    import datasets

    return Holding(rows=datasets.Dataset.from_list(rows()).shuffle(seed=seed))


def halves(first, second):
    return ConcatDataset([first, second])


def split(seed):
    generator = torch.Generator().manual_seed(seed)
    return random_split(typed(rows(count=20), Text), [SIZE, 8], generator)[0]


def with_one_swap(count):
    indices = list(range(count))
    indices[1], indices[count - 2] = count - 2, 1
    return indices


PAIRS = {
    "other rows": lambda other: typed(rows(100 * other), Text),
    "rows in another order": lambda other: typed(shuffled(rows(), other), Text),
    "another range": lambda other: typed(range(other, other + SIZE), Text, text),
    "another random split": split,
    "a Subset inside typed": lambda other: typed(
        Subset(rows(0, 20), range(other, 12 + other)), Text
    ),
    "a Subset, or none": lambda other: (
        Subset(Texts(SIZE), shuffled(range(SIZE))) if other else Texts(SIZE)
    ),
    "one swap in a large Subset": lambda other: Subset(
        Texts(1999), with_one_swap(1999) if other else range(1999)
    ),
    "parts in another order": lambda other: ConcatDataset(
        [typed(rows(start, 6), Text) for start in (6 * other, 6 - 6 * other)]
    ),
    "parts of other sizes": lambda other: halves(Texts(5 + other), Texts(7 - other)),
    "parts that only a number tells apart": lambda other: halves(
        Holding(size=6, offset=other), Holding(size=6, offset=1 - other)
    ),
    "a stacked part": lambda other: StackDataset(Texts(SIZE), typed(rows(other), Text)),
    "its own list": lambda other: Holding(rows=rows(other), labels=[i % 2 for i in range(SIZE)]),
    "its own array": lambda other: Holding(x=np.random.default_rng(other).random((SIZE, 3))),
    "its own order": lambda other: Holding(rows=rows(), order=np.roll(range(SIZE), other)),
    "its own frame": in_a_frame,
    "its own Hugging Face dataset": in_arrow,
    "its own columns": lambda other: Holding(columns={"x": torch.arange(12.0) + other}),
    "a TensorDataset": lambda other: typed(
        TensorDataset(torch.arange(SIZE), torch.arange(24).view(SIZE, 2) + other), Text
    ),
    "a dataset inside the user's": lambda other: Holding(inner=split(other)),
}


def resumed(make_first, make_second, **options):
    """The batches after a checkpoint from the middle of an epoch."""
    first = TypedLoader(make_first(), 2, shuffle=True, collate_fn=len)
    batches = iter(first)
    next(batches), next(batches)
    state = json.loads(json.dumps(first.state_dict()))
    second = TypedLoader(make_second(), 2, shuffle=True, collate_fn=len)
    second.load_state_dict(state, **options)
    return sum(second) + 4 == len(second.dataset)


@pytest.mark.parametrize("name", PAIRS)
def test_other_data_are_refused_and_the_same_resume(name):
    make = PAIRS[name]
    assert resumed(lambda: make(0), lambda: make(0))
    with pytest.raises(TypedataError, match=r"saved with other data \(the difference is in"):
        resumed(lambda: make(0), lambda: make(1))
    assert resumed(lambda: make(0), lambda: make(1), strict=False)


def test_a_table_of_paths_may_name_another_folder():
    def table(root, order=range(SIZE)):
        columns = {"id": np.arange(SIZE), "file": [f"{root}/{i}/row.json" for i in order]}
        return lambda: typed(columns | {"tokens": [[1]] * SIZE}, Text, lambda row: text(row["id"]))

    assert resumed(table("/data"), table("/mnt/copy"))
    with pytest.raises(TypedataError, match="other data"):
        resumed(table("/data"), table("/data", shuffled(range(SIZE))))


@pytest.mark.parametrize("steps", [6, 7], ids=["after the last batch", "between epochs"])
def test_the_data_may_change_where_nothing_of_the_epoch_is_left(steps):
    _, state = interrupted(typed(rows(), Text).dataloader(2), steps)
    loader = typed(rows(100), Text).dataloader(2)
    loader.load_state_dict(state)
    assert flat(ids(loader) or ids(loader)) == list(range(100, 100 + SIZE))


def written(folder, start=0):
    """A folder for each sample, so that only the whole path tells the files apart."""
    for i in range(SIZE):
        (folder / f"case{i}").mkdir(parents=True)
        (folder / f"case{i}" / "row.json").write_text(json.dumps(text(start + i)))
    return folder


def files_in(folder):
    return sorted(folder.glob("*/row.json"))


LISTINGS = {
    "as ImageFolder": lambda paths: Holding(samples=[(str(path), 0) for path in paths]),
    "paths": lambda paths: Holding(paths=paths),
    "names under a root": lambda paths: Holding(
        root=str(paths[0].parent.parent), names=[os.path.join(*path.parts[-2:]) for path in paths]
    ),
    "rows in a list": lambda paths: typed(
        [{"file": str(p)} for p in paths], Text, lambda _: text(0)
    ),
    "shards": lambda paths: Holding(shards=paths[:5]),
    "one file": lambda paths: Holding(path=paths[0]),
}


@pytest.mark.parametrize("name", LISTINGS)
def test_files_may_move_but_not_change_places_or_content(name, tmp_path):
    make, first = LISTINGS[name], files_in(written(tmp_path / "first"))
    moved = files_in(shutil.copytree(tmp_path / "first", tmp_path / "far" / "away"))
    assert resumed(lambda: make(first), lambda: make(moved))
    for others in (first[::-1], files_in(written(tmp_path / "second", 100))):
        with pytest.raises(TypedataError, match="other data"):
            resumed(lambda: make(first), lambda others=others: make(others))


class Sharded(Odometer):
    def __init__(self, shards):
        super().__init__(20)
        self.shards = shards


class SavesItsOrder(Sharded):
    def state_dict(self):
        return super().state_dict() | {"order": list(range(len(self.shards)))}


def test_the_lists_of_a_stream_with_its_own_state_are_compared(tmp_path):
    def resume(kind, first, second):
        kind(second).dataloader(2).load_state_dict(interrupted(kind(first).dataloader(2), 2)[1])

    files = files_in(written(tmp_path / "first"))
    resume(Sharded, files, files_in(shutil.copytree(tmp_path / "first", tmp_path / "moved")))
    resume(SavesItsOrder, files, files[::-1])
    for arguments in [
        (Sharded, files, files[::-1]),
        (Sharded, rows(), shuffled(rows())),
        (SavesItsOrder, files, files[1:]),
    ]:
        with pytest.raises(TypedataError, match=r"other data .* dataset\.shards"):
            resume(*arguments)


def cached(self, i):
    self.cache[i] = text(i)
    return self.cache[i]


def counted(self, i):
    self.seen[i] += 1 + i
    return text(i)


def logged(self, i):
    with open(self.reads, "a") as file:
        file.write(f"{i}\n")
    return text(i)


def in_place(row):
    row["tokens"] = [token + 1 for token in row["tokens"]]
    return row


SOUND = {
    "a cache": lambda: Holding(cached, cache=[None] * SIZE),
    "counts": lambda: Holding(counted, seen=np.arange(SIZE) % 3),
    "a transform that works in place": lambda: typed(rows(), Text, in_place),
    "noise beside the samples": lambda: Holding(rows=rows(), noise=torch.randn(SIZE)),
    "something else that is random": lambda: Holding(projection=torch.randn(5, 5)),
    "dicts in another order": lambda: typed(
        [dict(shuffled(row.items(), random.random())) for row in rows()], Text
    ),
    "a part with another name": lambda: halves(
        typed(rows(0, 6), Text, name=f"part {random.random()}"), Texts(6)
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_what_does_not_say_which_sample_an_index_means_may_differ(name):
    assert resumed(SOUND[name], SOUND[name])
    data = SOUND[name]()
    assert resumed(lambda: data, lambda: data)


def test_a_file_that_the_dataset_writes_to_is_no_data(tmp_path):
    (tmp_path / "reads.txt").touch()
    assert resumed(*[lambda: Holding(logged, reads=tmp_path / "reads.txt")] * 2)


def test_the_same_subset_and_the_same_wrapping_may_be_written_in_another_way():
    assert resumed(
        lambda: Subset(typed(rows(0, 20), Text), range(SIZE)),
        lambda: typed(Subset(rows(0, 20), torch.arange(SIZE)), Text),
    )


@pytest.mark.parametrize("attribute", [rows, lambda: np.arange(SIZE)])
def test_a_list_that_set_epoch_shuffles_must_come_out_the_same(attribute):
    class Reshuffling(Holding):
        def set_epoch(self, epoch):
            np.random.default_rng(self.seed).shuffle(self.order)

    def make(seed):
        return lambda: Reshuffling(order=attribute(), seed=seed)

    assert resumed(make(0), make(0))
    with pytest.raises(TypedataError, match=r"dataset\.order"):
        resumed(make(0), make(1))


def test_no_sample_is_read_to_identify_the_data():
    class Lazy(dict):
        def __getitem__(self, key):
            raise AssertionError("read")

    inner = Texts(SIZE)
    data = Holding(inner=inner, lazy=[os.environ] * SIZE, archive=Lazy(a=1))
    assert resumed(lambda: data, lambda: data)
    assert inner.reads == []
