"""A dataset that fills one buffer for every sample still gives each sample's own values."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset

from tests.declaring import ints, schema
from typedata import TypedLoader, check, save_dataset, typed
from typedata._datasets.sources.buffers import WATCHED_SAMPLES

COUNT = 3 * WATCHED_SAMPLES
Row = schema("n", x=ints("n"))


@dataclasses.dataclass
class Holder:
    x: object


def filled(buffer, value):
    buffer[:] = [value] * len(buffer) if isinstance(buffer, list) else value
    return buffer


class Reuser(Dataset):
    """Sample `i` begins with `i`."""

    def __init__(self, form):
        self.form, self.array, self.tensor = form, np.zeros((2, 4), np.int64), torch.zeros(4).long()
        self.items, self.record, self.holder = [0], {}, Holder(0)

    def __len__(self):
        return COUNT

    def __getitem__(self, i):
        match self.form:
            case "array":
                return {"x": filled(self.array[0], i)}
            case "tensor":
                return (filled(self.tensor, i),)
            case "a tensor on an array":
                return Holder(torch.from_numpy(filled(self.array[0], i)))
            case "two buffers in turn":
                return {"x": filled(self.array[i % 2], i)}
            case "its end":
                return {"x": filled(self.array[0], i)[i % 3 :]}
            case "list":
                return [filled(self.items, i)]
            case "sample":
                return Row(x=filled(self.tensor, i))
            case "dataclass":
                self.holder.x = [i]
                return self.holder
        self.record["x"] = [i]
        return self.record


FORMS = ["array", "tensor", "a tensor on an array", "two buffers in turn", "its end", "list"]
FORMS += ["sample", "dataclass", "dict"]


def firsts(loader):
    return [first for batch in loader for first in batch.x[:, 0].tolist()]


WAYS = {
    "ours": lambda data: TypedLoader(typed(data, Row), 40),
    "with a worker": lambda data: TypedLoader(typed(data, Row), 8, num_workers=1),
    "stock": lambda data: DataLoader(typed(data, Row), 8),
    "joined": lambda data: TypedLoader(ConcatDataset([typed(data, Row)]), 8),
    "joined, stock": lambda data: DataLoader(ConcatDataset([typed(data, Row)]), 8),
    "in a Subset": lambda data: TypedLoader(typed(Subset(data, range(COUNT)), Row), 8),
    "a transform": lambda data: TypedLoader(typed(range(COUNT), Row, data.__getitem__), 8),
    "a table's transform": lambda data: TypedLoader(
        typed(pd.DataFrame({"i": range(COUNT)}), Row, lambda row: data[row["i"]]), 8
    ),
    "a stream": lambda data: TypedLoader(typed(map(data.__getitem__, range(COUNT)), Row), 8),
    "a stream, stock": lambda data: DataLoader(typed(map(data.__getitem__, range(COUNT)), Row), 8),
    "a stream's transform": lambda data: TypedLoader(
        typed(iter(range(COUNT)), Row, data.__getitem__), 8
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("form", FORMS)
def test_each_sample_keeps_its_values(form, way):
    assert firsts(WAYS[way](Reuser(form))) == list(range(COUNT))


def test_so_it_does_when_it_is_saved_or_checked(tmp_path):
    dataset = typed(Reuser("array"), Row)
    assert firsts(save_dataset(dataset, tmp_path).dataloader(8)) == list(range(COUNT))
    report = check(Reuser("array"), schema=Row.replace(fields={"x": {"min": 1}}))
    assert [error.index for error in report.errors] == [0]


def test_a_buffer_whose_value_changes_only_late():
    label = np.zeros(1, np.int64)
    dataset = typed(range(COUNT), Row, lambda i: (filled(label, i >= COUNT - 3),))
    assert sum(firsts(dataset.dataloader(8))) == 3


def test_a_dataset_that_reuses_nothing_is_not_copied_for_long():
    rows = torch.arange(COUNT).reshape(-1, 1)
    samples = list(typed(range(COUNT), Row, lambda i: (rows[i],)))
    assert samples[WATCHED_SAMPLES].x.data_ptr() == rows[WATCHED_SAMPLES].data_ptr()
