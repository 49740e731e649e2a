import threading

import pytest
import torch
from torch.utils.data import DataLoader

from tests.samples import WORKERS, Images, Texts, holds_its_ids, ids
from typedata import SampleError
from typedata._collate.collator import Tally
from typedata._loader.steps import Step
from typedata._runtime.device import carve, gather, one_ahead
from typedata._runtime.workers import Failure


def test_fields_carved_from_one_buffer_are_equal_aligned_and_independent():
    tensors = [
        torch.rand(3, 5),
        torch.arange(7, dtype=torch.uint8),
        torch.rand(2, 3, 4, 4).to(memory_format=torch.channels_last),
        torch.arange(12).view(3, 4)[:, ::2],
    ]
    flat = gather(tensors, pinned=False)
    parts = carve(flat.clone(), tensors)
    assert all(map(torch.equal, parts, tensors))
    assert not any(part.data_ptr() % 64 for part in parts)
    assert parts[2].is_contiguous(memory_format=torch.channels_last)
    parts[0].add_(1)
    assert [part._version > parts[1]._version for part in parts] == [True, False, False, False]
    assert [part.untyped_storage().nbytes() for part in parts] == [t.nbytes for t in tensors]
    assert carve(gather([], pinned=False), []) == []


def test_transfers_run_one_ahead_and_errors_keep_their_place():
    begun = [threading.Event() for _ in range(3)]

    def steps():
        yield from (Step(number, Tally(), number) for number in range(2))
        yield Failure(KeyError())
        yield Step(2, Tally(), 2)
        raise OSError

    def begin(batch):
        begun[batch].set()
        return lambda: -batch

    moved = one_ahead(steps(), begin)
    assert next(moved).position == 0
    assert begun[1].wait(10)
    assert not begun[2].is_set()
    assert next(moved).batch == -1
    assert isinstance(next(moved), Failure)
    assert next(moved).batch == -2
    with pytest.raises(OSError):
        next(moved)


@pytest.mark.cuda
@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("data", [Texts(21), Images(21)], ids=["small", "large"])
def test_cuda_batches_equal_those_on_the_cpu(data, workers):
    batches = list(data.dataloader(4, device="cuda", **workers))
    assert all(tensor.is_cuda for batch in batches for tensor in batch.values())
    assert [batch.to("cpu") for batch in batches] == list(data.dataloader(4))
    assert batches[0].sample_indices == [0, 1, 2, 3]


@pytest.mark.cuda
@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("own_stream", [False, True])
def test_buffers_are_not_reused_while_the_gpu_still_needs_them(workers, own_stream):
    """The GPU lags far behind, and each batch is dropped as soon as its kernels are queued."""
    wrong = []
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        for number, batch in enumerate(
            Images(800, side=224).dataloader(8, device="cuda", **workers)
        ):
            torch.cuda._sleep(20_000_000)
            due = torch.arange(8 * number, 8 * number + 8, device="cuda")
            wrong.append((batch.pixels != due.view(-1, 1, 1, 1)).sum() + (batch.id != due).sum())
        assert torch.stack(wrong).sum().item() == 0


@pytest.mark.cuda
def test_a_kept_id_keeps_no_image_on_the_gpu():
    before = torch.cuda.memory_allocated()
    kept = [batch.id for batch in Images(400, side=224).dataloader(8, device="cuda")]
    assert len(kept) == 50
    assert torch.cuda.memory_allocated() - before < 2**20


@pytest.mark.cuda
def test_the_batch_that_is_ahead_is_neither_counted_nor_lost():
    loader = Texts(8, bad=[4]).dataloader(2, device="cuda")
    batches = iter(loader)
    next(batches)
    assert loader.state_dict()["position"] == 1
    assert next(batches).id.tolist() == [2, 3]
    with pytest.raises(SampleError):
        next(batches)
    assert ids(batches) == [[6, 7]]


@pytest.mark.cuda
def test_pinning_and_the_way_back():
    for loader in (
        Images().dataloader(4, pin_memory=True),
        DataLoader(Images(), 4, pin_memory=True),
    ):
        batch = next(iter(loader))
        assert batch.pixels.is_pinned()
        on_gpu = batch.to("cuda")
        torch.cuda._sleep(100_000_000)
        back = on_gpu.to("cpu", non_blocking=True)
        assert holds_its_ids(back.pixels, [0, 1, 2, 3])
