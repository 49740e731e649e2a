"""Remembering the labels that have passed never lets another through."""

import numpy as np
import pytest
import torch

from tests.collate.replaying import assert_as_if_first, assert_replayed, fresh, outcome
from tests.declaring import ints, schema
from typedata import field
from typedata._collate.steady_labels import REMEMBERED

NAMES = ["cat", "dog", "eel"]
Label = schema(y=(int, field(classes=NAMES)))


@pytest.mark.parametrize(
    "bad",
    [
        torch.tensor([1]),
        torch.tensor(1.0),
        torch.tensor(3),
        torch.tensor(1).to_sparse(),
        torch.tensor(1, device="meta"),
    ],
)
@pytest.mark.parametrize("declared", [int, ints("")])
def test_a_later_label_tensor_is_judged_as_a_first_would_be(bad, declared):
    made, good = schema(y=(declared, field(classes=3))), (torch.tensor(2),)
    assert_as_if_first(made, [good], [good, (bad,)])


@pytest.mark.parametrize("form", [int, torch.tensor, NAMES.__getitem__])
def test_labels_are_replayed(form):
    batch = assert_replayed(Label, [(form(0),)], [(form(2),), (form(0),)])
    assert batch["y"].tolist() == [2, 0]


@pytest.mark.parametrize("form", [int, torch.tensor, NAMES.__getitem__])
@pytest.mark.parametrize(
    "later",
    [
        3,
        -1,
        2**63,
        True,
        1.0,
        1.5,
        "1",
        "cow",
        None,
        np.int8(1),
        torch.tensor(3),
        torch.tensor(1.0),
    ],
)
def test_a_label_beside_remembered_ones_is_judged_as_a_first_would_be(form, later):
    made, good = fresh(Label), [(form(number),) for number in range(3)]
    for _ in range(3):
        made.collate(good)
    samples = [*good, (later,)]
    assert str(outcome(made, samples)) == str(outcome(fresh(Label), samples))


def test_a_refused_label_is_not_remembered():
    made = fresh(Label)
    for _ in range(3):
        for _ in range(10):  # enough for the replay to be learnt again
            made.collate([(0,)])
        assert outcome(made, [(0,), (3,)]).startswith("Sample 1 of the batch")


def test_labels_are_checked_when_no_more_can_be_remembered():
    count = 3 * REMEMBERED
    made = schema(y=(int, field(classes=count)))
    for labels in torch.arange(count).view(6, -1):
        assert torch.equal(made.collate([(label,) for label in labels.tolist()]).y, labels)
    assert outcome(made, [(0,), (count,)]).startswith("Sample 1 of the batch")
