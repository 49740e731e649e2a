"""A change that `__post_init__` makes never reaches a sample twice."""

import pytest
import torch
from torch.utils.data import DataLoader

from tests.declaring import Rows, floats
from typedata import SampleError, Schema


class Halved(Schema):
    x: floats("2")

    def __post_init__(self):
        self.x = self.x / 2


class HalvedInPlace(Halved):
    def __post_init__(self):
        self.x /= 2


class Clamped(Halved):
    note: object = ""

    def __post_init__(self):
        self.x, self.note = self.x.clamp(max=1), object()


@pytest.mark.parametrize("made", [Halved, HalvedInPlace])
def test_a_change_that_would_add_up_is_named_where_a_sample_is_checked_again(made):
    for loader in (DataLoader(Rows(made, [([4, 8],)])), Rows(made, [([4, 8],)]).dataloader()):
        assert [batch.x.tolist() for batch in loader] == [[[2, 4]]]
    with pytest.raises(SampleError, match=r"(?s)Rows\[0\].*changes a sample each time"):
        Rows(made, [made(torch.tensor([4.0, 8]))])[0]


def test_one_that_does_not_add_up_passes():
    sample = Clamped([0.5, 8])
    sample.x[0] = 9
    assert Rows(Clamped, [sample])[0].x.tolist() == [1, 1]
