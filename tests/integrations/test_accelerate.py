import warnings

import pytest
import torch

from tests.ranks import join, on_two_ranks
from tests.samples import Draws, Stream, Text, Texts, flat, ids
from typedata import Batch, SampleError, TypedataError

pytestmark = pytest.mark.slow

BATCHING = {
    "plain": {"batch_size": 4},
    "bucketed": {"batch_size": 4, "bucket_by": "seq"},
    "budget": {"max_tokens": 30},
}


@pytest.fixture
def accelerator():
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState

    yield Accelerator(cpu=True)
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.mark.parametrize("name", BATCHING)
def test_prepare_keeps_every_sample_and_the_order(accelerator, name):
    def make():
        return Texts(43).dataloader(shuffle=True, seed=0, num_workers=2, **BATCHING[name])

    prepared, ours = accelerator.prepare(make()), make()
    assert len(prepared) == len(ours)
    for _ in range(2):
        batches = list(prepared)
        assert batches == list(ours)
        assert isinstance(batches[0], Batch[Text])


def test_epochs_transform_and_output_survive(accelerator):
    def double(batch):
        batch.id = batch.id * 2
        return batch

    options = {"num_workers": 1, "persistent_workers": True, "output": "tuple"}
    prepared = accelerator.prepare(Draws().dataloader(8, batch_transform=double, **options))
    for epoch in range(3):
        [(doubled, tokens)] = prepared
        assert (doubled[-1], tokens[0, 0]) == (14, epoch)


def test_an_option_that_is_discarded_is_never_lost_quietly(accelerator):
    loader = Texts(bad=[3]).dataloader(2, on_error="skip", device="meta")
    loader.load_state_dict(loader.state_dict())
    prepared = accelerator.prepare(loader)
    with (
        pytest.warns(UserWarning, match="on_error='skip', device='meta', load_state_dict"),
        pytest.raises(SampleError, match=r"Texts\[3\]"),
    ):
        list(prepared)
    with pytest.raises(TypedataError, match="does not know how far"):
        loader.state_dict()
    with pytest.warns(UserWarning, match="max_tokens"):
        assert flat(ids(accelerator.prepare(Stream().dataloader(max_tokens=30)))) == list(range(10))


def test_a_packed_stream_that_accelerate_would_slice_gets_a_warning(accelerator):
    stream = Stream()
    stream.schema = Text.replace(ragged={"seq": {"pack": True}})
    with pytest.warns(UserWarning, match="cuts off part of tokens. Set dispatch_batches=False"):
        next(iter(accelerator.prepare(stream.dataloader(2))))


class LeftToAccelerate(Stream, splits_ranks=True):
    pass


def two_process_scenarios():
    from accelerate import Accelerator, DataLoaderConfiguration

    torch.manual_seed(join())
    config = DataLoaderConfiguration(dispatch_batches=False)
    accelerator = Accelerator(cpu=True, dataloader_config=config)
    seen = {"processes": accelerator.num_processes}
    for name, batching in BATCHING.items():
        prepared = accelerator.prepare(Texts(43).dataloader(shuffle=True, **batching))
        seen[name] = [ids(prepared), ids(prepared)]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        prepared = accelerator.prepare(Texts(43).dataloader(4, shuffle=True, distributed=True))
        seen["distributed"] = [ids(prepared), ids(prepared)]
    seen["warnings"] = [str(warning.message) for warning in caught]
    seen["stream"] = ids(accelerator.prepare(LeftToAccelerate(16).dataloader(2)))
    seen["unprepared"] = ids(Stream(16).dataloader(2, distributed=True))
    try:
        list(accelerator.prepare(Stream(16).dataloader(2)))
    except TypedataError as error:
        seen["refusal"] = str(error)
    return seen


@pytest.fixture(scope="module")
def ranks():
    seen = on_two_ranks(two_process_scenarios)
    assert seen[0]["processes"] == 2
    return seen


@pytest.mark.parametrize("name", [*BATCHING, "distributed"])
def test_two_processes_keep_every_sample(ranks, name):
    for first, second in zip(ranks[0][name], ranks[1][name], strict=True):
        assert len(first) == len(second)
        assert set(flat(first + second)) == set(range(43))
        assert len(flat(first + second)) < 43 + 20
    assert ranks[0][name][0] != ranks[0][name][1]
    assert any("distributed=True" in message for message in ranks[0]["warnings"])


def test_a_stream_is_dealt_once(ranks):
    for name in ("stream", "unprepared"):
        assert sorted(flat(ranks[0][name] + ranks[1][name])) == list(range(16))
    assert "Say splits_ranks=True" in ranks[1]["refusal"]
