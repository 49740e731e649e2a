"""The workers of a scan read copies of a stream, which must yield the same items."""

import random

import numpy as np
import pytest
import torch

from tests.declaring import schema
from typedata import TypedataError, check, field, typed

COUNT = 500
Number = schema(x=(int, field(max=COUNT - 11)))


class Shuffled:
    def __init__(self, by):
        self.by = by

    def __iter__(self):
        shuffle = {
            "random": lambda count: random.sample(range(count), count),
            "numpy": np.random.permutation,
            "torch": torch.randperm,
            "the clock": np.random.default_rng().permutation,
        }[self.by]
        return map(int, shuffle(COUNT))


def with_a_draw(x):
    return (x + 0 * random.randrange(2),)


@pytest.mark.parametrize("by", ["random", "numpy", "torch"])
def test_each_sample_of_a_stream_that_shuffles_is_checked_once(by):
    report = check(typed(Shuffled(by), Number, with_a_draw, splits_workers=False), workers=2)
    found = sorted(int(error.problems[0].message.split()[-1]) for error in report.errors)
    assert (report.samples, found) == (COUNT, list(range(COUNT - 10, COUNT)))


def test_copies_that_differ_are_refused():
    with pytest.raises(TypedataError, match="its copies do not yield the same items"):
        check(typed(Shuffled("the clock"), Number, with_a_draw, splits_workers=False), workers=2)
