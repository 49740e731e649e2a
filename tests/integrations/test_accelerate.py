import warnings

import pytest
import torch

from tests.loader.test_resume import interrupted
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
    prepared = accelerator.prepare(loader)
    with (
        pytest.warns(UserWarning, match="on_error='skip', device='meta'"),
        pytest.raises(SampleError, match=r"Texts\[3\]"),
    ):
        list(prepared)
    with pytest.raises(TypedataError, match="does not know how far"):
        loader.state_dict()
    with pytest.warns(UserWarning, match="max_tokens"):
        assert flat(ids(accelerator.prepare(Stream().dataloader(max_tokens=30)))) == list(range(10))


@pytest.mark.parametrize("workers", [{}, {"num_workers": 1, "multiprocessing_context": "spawn"}])
def test_a_packed_stream_that_accelerate_would_slice_is_refused(accelerator, workers):
    stream = Stream()
    stream.schema = Text.replace(ragged={"seq": {"pack": True}})
    with pytest.raises(
        TypedataError, match=r"cuts off part of tokens\. Set dispatch_batches=False"
    ):
        next(iter(accelerator.prepare(stream.dataloader(2, **workers))))


RESUMABLE = {
    "dataset": lambda: Texts(12).dataloader(2, shuffle=True),
    "stream": lambda: Stream(12).dataloader(2),
}


@pytest.mark.parametrize("steps", [2, 7], ids=["within an epoch", "between epochs"])
@pytest.mark.parametrize("load_first", [False, True])
@pytest.mark.parametrize("name", RESUMABLE)
def test_a_state_that_a_prepared_loader_would_ignore_is_refused(
    accelerator, name, load_first, steps
):
    running, loader = RESUMABLE[name](), RESUMABLE[name]()
    _, state = interrupted(running, steps)
    if load_first:
        loader.load_state_dict(state)
    prepared = accelerator.prepare(loader)
    if not load_first:
        loader.load_state_dict(state)
    with pytest.raises(TypedataError, match="would start the epoch again"):
        list(prepared)


@pytest.mark.parametrize("name", RESUMABLE)
def test_one_from_between_epochs_serves_in_its_epoch_and_no_other_can_be_saved(accelerator, name):
    running, loader = RESUMABLE[name](), RESUMABLE[name]()
    loader.load_state_dict(interrupted(running, 7)[1])
    prepared = accelerator.prepare(loader)
    prepared.set_epoch(1)
    assert ids(prepared) == ids(running)
    with pytest.raises(TypedataError, match="does not know how far"):
        loader.state_dict()


@pytest.mark.parametrize("is_prepared", [False, True])
def test_skipping_batches_needs_a_seed(accelerator, is_prepared):
    def rest(skipped, **seed):
        loader = Texts(12).dataloader(2, shuffle=True, **seed)
        loader = accelerator.prepare(loader) if is_prepared else loader
        return ids(accelerator.skip_first_batches(loader, skipped))

    assert rest(2, seed=0) == ids(Texts(12).dataloader(2, shuffle=True, seed=0))[2:]
    assert len(rest(0)) == 6
    with pytest.raises(TypedataError, match="without seed= is resumed by skipping"):
        rest(2)


def test_skipping_the_batches_of_a_stream_that_our_workers_share_is_refused(accelerator):
    assert ids(accelerator.skip_first_batches(Stream(6).dataloader(2), 1)) == [[2, 3], [4, 5]]
    loader = Stream(6).dataloader(2, num_workers=2, multiprocessing_context="fork")
    with pytest.raises(TypedataError, match="share the stream out in another way"):
        list(accelerator.skip_first_batches(loader, 1))


@pytest.mark.filterwarnings("default:::torchdata", "default:.*set_vital")
@pytest.mark.parametrize("workers", [0, 1])
def test_its_stateful_loader_resumes_in_order_and_refuses_a_shuffle(accelerator, workers):
    from accelerate.data_loader import prepare_data_loader

    def rest(shuffle):
        running, resumed = (
            prepare_data_loader(
                Texts(12).dataloader(2, shuffle, num_workers=workers), use_stateful_dataloader=True
            )
            for _ in range(2)
        )
        batches = iter(running)
        next(batches), next(batches)
        resumed.load_state_dict(running.state_dict())
        return ids(resumed)

    assert flat(rest(shuffle=False)) == list(range(4, 12))
    with pytest.raises(TypedataError, match="use_stateful_dataloader"):
        rest(shuffle=True)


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
