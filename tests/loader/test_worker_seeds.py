import random

import numpy as np
import pytest
import torch

from tests.samples import Texts

GENERATORS = {
    "torch": lambda batch: torch.rand(()).item(),
    "numpy": lambda batch: np.random.random(),
    "python": lambda batch: random.random(),
}


@pytest.mark.long
@pytest.mark.parametrize("name", GENERATORS)
def test_each_worker_and_epoch_draws_differently_and_a_seed_repeats_it(name):
    def draws():
        loader = Texts(2).dataloader(num_workers=2, seed=0, batch_transform=GENERATORS[name])
        return [*loader, *loader]

    first = draws()
    assert len(set(first)) == 4
    GENERATORS[name](None)  # the parent's own generator has no say
    assert draws() == first
