"""`check` of a `DataLoader` names the samples on which that loader's own collate fails."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, IterableDataset

from tests.audit.findings import clip, made, photo, spoilt
from typedata import check

CLIPS = [
    {"video": np.random.default_rng(i).random((8 + (i % 5 == 0), 3, 4, 4)), "label": i % 3}
    for i in range(50)
]


class Stream(IterableDataset):
    def __iter__(self):
        return iter(CLIPS)


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.long)])
@pytest.mark.parametrize("dataset", [CLIPS, Stream()], ids=["list", "stream"])
def test_a_frame_more_is_an_error_under_the_default_collate(dataset, workers):
    report = check(DataLoader(dataset, batch_size=4), workers)
    assert [error.index for error in report.errors] == list(range(0, 50, 5))
    assert "stack expects each tensor to be equal size" in str(report.errors[0])
    assert not report.ok and report.warnings == []


def test_it_is_only_a_warning_where_no_batch_mixes_them():
    for options in ({"batch_size": 1}, {"batch_size": None}, {"collate_fn": list, "batch_size": 4}):
        report = check(DataLoader(CLIPS, **options))
        assert report.ok and [each.kind for each in report.warnings] == ["minority"]


def test_a_collate_that_pads_is_right_and_one_that_does_not_fails_on_all_other_lengths():
    samples = made(clip, 40)

    def pad(batch):
        return pad_sequence([torch.as_tensor(each["audio"]) for each in batch])

    assert check(DataLoader(samples, 8, collate_fn=pad)).ok
    assert len(check(DataLoader(samples, 8)).errors) > 35


def test_a_none_among_numbers():
    samples, indices = spoilt(made(photo, 40), 0.2, lambda _: {"label": None})
    assert [error.index for error in check(DataLoader(samples, 8)).errors] == indices


def test_a_collate_that_takes_no_sample():
    images = [(Image.fromarray(np.full((4, 4), i, np.uint8)), i % 2) for i in range(10)]
    report = check(DataLoader(images, 2))
    assert len(report.errors) == 10 and "ToTensor" in str(report)
