"""One number for each sample, in every form that a label comes in."""

import numpy as np
import pytest
import torch

from tests.collate.kernel.oracle import assert_alike, assert_taken
from tests.declaring import ints, schema
from typedata import field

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
def test_a_label_tensor_is_judged_as_in_python(bad, declared):
    made, good = schema(y=(declared, field(classes=3))), (torch.tensor(2),)
    assert_alike(made, [good, (bad,)])


@pytest.mark.parametrize("form", [int, torch.tensor, NAMES.__getitem__])
def test_labels_are_taken(form):
    batch = assert_taken(Label, [(form(2),), (form(0),)])
    assert batch["y"].tolist() == [2, 0]


@pytest.mark.parametrize("form", [int, torch.tensor, NAMES.__getitem__])
@pytest.mark.parametrize(
    "given",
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
def test_a_label_of_another_form_is_judged_as_in_python(form, given):
    assert_alike(Label, [*((form(number),) for number in range(3)), (given,)])
