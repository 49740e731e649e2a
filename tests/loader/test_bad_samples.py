import gc
import logging

import pytest
import torch
from jaxtyping import Float32
from torch import Tensor
from torch.utils.data import SubsetRandomSampler

from tests.samples import WORKERS, Stream, Text, Texts, flat, ids
from typedata import Ragged, SampleError, Schema, field, typed


@pytest.mark.parametrize("workers", WORKERS)
def test_skip_gives_each_good_sample_once_and_no_empty_batch(workers, caplog):
    loader = Texts(6, unreadable=[2, 3]).dataloader(2, on_error="skip", **workers)
    for epoch in range(2):
        caplog.clear()
        assert ids(loader) == [[0, 1], [4, 5]]
        assert [error.index for error in loader.errors] == [2, 3]
        assert isinstance(loader.errors[0].__cause__, OSError)
        assert (loader.stats.samples, loader.stats.skipped, loader.stats.batches) == (4, 2, 2)
        [record] = caplog.records
        assert (record.name, record.levelno) == ("typedata", logging.WARNING)
        assert f"Epoch {epoch}: 4 samples loaded; 2 skipped. Bad samples: 2, 3" in record.message


@pytest.mark.parametrize("workers", WORKERS)
def test_replace_gives_full_batches_of_good_samples(workers):
    def loader(**options):
        return Texts(6, bad=[2], unreadable=[3]).dataloader(
            2, on_error="replace", seed=0, **options
        )

    ours = loader(**workers)
    batches = ids(ours)
    assert batches == ids(loader())
    assert (batches[0], batches[2]) == ([0, 1], [4, 5])
    assert len(set(batches[1]) - {2, 3}) == 2
    assert [error.index for error in ours.errors] == [2, 3]
    assert (ours.stats.replaced, ours.stats.skipped) == (2, 0)


def test_a_replacement_never_comes_from_outside_the_sampler():
    sampler = SubsetRandomSampler([0, 1, 2, 3])
    loader = Texts(100, bad=[0, 1, 2]).dataloader(4, sampler=sampler, on_error="replace")
    assert ids(loader) == [[3, 3, 3, 3]]


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_it_raises_past_max_errors_and_for_an_epoch_without_a_good_sample(on_error):
    data = Texts(6, unreadable=range(6))
    loader = data.dataloader(2, on_error=on_error, max_errors=3)
    with pytest.raises(SampleError, match=r"(?s)is gone.*4 bad samples, past max_errors=3"):
        list(loader)
    with pytest.raises(SampleError, match="no good sample: 6 are bad"):
        list(data.dataloader(2, on_error=on_error))
    assert len(flat(ids(Texts(6, bad=[0, 1, 2]).dataloader(2, on_error="skip", max_errors=3)))) == 3


def test_the_odd_one_out_on_an_undeclared_dim_is_the_one_skipped():
    class Clip(Schema):
        id: int
        audio: Float32[Tensor, "channels 4"]

    samples = [(i, torch.zeros(2 if i == 0 else 1, 4)) for i in range(3)]
    loader = typed(samples, Clip).dataloader(3, on_error="skip")
    assert ids(loader) == [[1, 2]]
    assert "expected channels = 1 as in list[1], got 2" in str(loader.errors[0])


@pytest.mark.long
@pytest.mark.parametrize("workers", WORKERS)
def test_repairs_truncations_and_padding_are_counted_and_logged(workers, caplog):
    gc.collect()  # a pass that an earlier test abandoned logs its summary when it is freed
    caplog.clear()

    class Both(Schema, ragged=["n", Ragged("t", max_length=2, truncate="right")]):
        boxes: Float32[Tensor, "n 4"] = field(boxes="xyxy", repair=True)
        signal: Float32[Tensor, "t"]

    samples = [([[0, 0, 0, 0]], [1.0, 2.0, 3.0]), Both([[0, 0, 1, 1]], [1.0] * 5)]
    loader = typed(samples, Both).dataloader(2, **workers)
    list(loader)
    stats = loader.stats
    assert (stats.repaired, stats.truncated, stats.elements, stats.padding) == (1, 2, 12, 4)
    assert stats.padding_share == 4 / 12
    assert stats.wait_seconds > 0
    assert caplog.messages == ["Epoch 0: 2 samples loaded; 1 repaired, 2 truncated, 1 box dropped."]


def test_an_abandoned_epoch_logs_its_skips_too_and_a_clean_one_nothing(caplog):
    list(Texts().dataloader(on_error="skip"))
    assert not caplog.records
    next(iter(Texts(bad=[0]).dataloader(on_error="skip")))
    assert "1 skipped" in caplog.text


def test_an_error_outside_any_sample_is_not_skipped():
    data = typed([(0, [1])], Text)
    with pytest.raises(ZeroDivisionError):
        list(data.dataloader(on_error="skip", batch_transform=lambda batch: 1 / 0))


Run = Text.replace(ragged={"seq": {"pack": True, "pad_to": 32}})
CROWDED = {
    "a packed run": (Run, {"batch_size": 2}),
    "lengths that are too small": (Text, {"max_tokens": 32, "lengths": 16}),
}


def crowded(name, lengths, **options):
    schema, batching = CROWDED[name]
    if "lengths" in batching:
        batching = batching | {"lengths": [batching["lengths"]] * len(lengths)}
    data = typed([(i, [1] * length) for i, length in enumerate(lengths)], schema)
    return data.dataloader(on_error="replace", seed=0, **batching, **options)


@pytest.mark.long
@pytest.mark.parametrize("max_errors", [100, None])
@pytest.mark.parametrize("count", [2, 80])
@pytest.mark.parametrize("name", CROWDED)
def test_replace_ends_where_no_spare_fits(name, count, max_errors):
    loader = crowded(name, [20] * count, max_errors=max_errors)
    arrived, named = flat(ids(loader)), [error.index for error in loader.errors]
    assert sorted(arrived + named) == list(range(count))
    assert (loader.stats.skipped, loader.stats.replaced) == (count // 2, 0)


@pytest.mark.parametrize("name", CROWDED)
def test_a_spare_never_takes_the_room_of_a_good_sample(name):
    loader = crowded(name, [40, 20, 5, 15, 14, 16, 13, 15])
    arrived = flat(ids(loader))
    assert set(arrived) == set(range(1, 8))
    assert [error.index for error in loader.errors] == [0]


def test_a_repeat_that_does_not_fit_a_streams_batch_counts_as_skipped():
    class Long(Stream, schema=Run):
        def sample(self, i):
            return i, [1] * 20

    loader = Long(2).dataloader(2, on_error="replace")
    assert ids(loader) == [[0]]
    assert (loader.stats.skipped, loader.stats.replaced) == (1, 0)


@pytest.mark.slow
def test_every_sample_over_the_budget_is_counted():
    count = 66_000
    options = {"max_tokens": 8, "on_error": "skip", "max_errors": None}
    loader = Texts(count + 1).dataloader(lengths=[1] + [9] * count, **options)
    assert ids(loader) == [[0]]
    assert len(loader.errors) == loader.stats.skipped == count
