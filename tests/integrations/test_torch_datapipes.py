import pytest
from torch.utils.data import DataLoader
from torch.utils.data.datapipes.iter import IterableWrapper

from tests.ranks import join, on_two_ranks
from tests.samples import Text, flat, ids, text
from typedata import TypedLoader, typed


def pipe(**splitting):
    return typed(IterableWrapper(range(20)).shuffle().sharding_filter(), Text, text, **splitting)


@pytest.mark.long
@pytest.mark.parametrize("loader_type", [TypedLoader, DataLoader])
@pytest.mark.parametrize("splits", [True, False])
def test_two_workers_give_each_sample_once_in_a_new_order_each_pass(splits, loader_type):
    loader = loader_type(pipe(splits_workers=splits), 2, num_workers=2)
    first, second = flat(ids(loader)), flat(ids(loader))
    assert sorted(first) == sorted(second) == list(range(20))
    assert first != second


def test_a_shuffled_pipe_resumes():
    running, resumed = pipe().dataloader(4), pipe().dataloader(4)
    batches = iter(running)
    next(batches)
    resumed.load_state_dict(running.state_dict())
    assert ids(resumed) == ids(batches)


def on_ranks():
    join()
    options = [(workers, ranks) for workers in (True, False) for ranks in (True, False)]
    pipes = [pipe(splits_workers=workers, splits_ranks=ranks) for workers, ranks in options]
    return [flat(ids(each.dataloader(num_workers=count))) for each in pipes for count in (0, 2)]


@pytest.mark.slow
def test_so_do_two_ranks():
    for first, second in zip(*on_two_ranks(on_ranks), strict=True):
        assert sorted(first + second) == list(range(20))
