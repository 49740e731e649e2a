"""Dropping one bad sample lets no other one through."""

import torch

from tests.declaring import floats, schema
from typedata import check, field, typed

NAN = float("nan")


def test_a_column_that_can_be_joined_once_a_sample_has_gone_is_still_checked():
    """Values that are too large to join wait for their rules until they are copied one by one."""
    dropped = torch.ones(100_000), 9
    made = schema("n", x=floats("n"), label=(int, field(classes=2)))
    rows = [(torch.ones(2), 0), dropped, (torch.tensor([1, NAN]), 1), (torch.ones(3), 1)]
    loader = typed(rows, made).dataloader(batch_size=4, on_error="skip", max_errors=None)
    [batch] = loader
    assert batch.x.tolist() == [[1, 1, 0], [1, 1, 1]]
    named = [(1, "label"), (2, "x")]
    assert [(error.index, error.field) for error in loader.errors] == named
    assert [(error.index, error.field) for error in check(rows, schema=made).errors] == named
