"""The way to the device. The side stream's code also runs on the CPU, whose streams do nothing."""

import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import pytest
import torch
from torch.utils.data import DataLoader

from tests.conftest import ROOT
from tests.samples import WORKERS, Images, Texts, holds_its_ids, ids
from typedata import Batch, SampleError, Schema, typed
from typedata._batch.transfer import pin
from typedata._workers.device import (
    DeviceSteps,
    ThreadTransfer,
    begin_pinning,
    on_device,
    own_index,
    resolve_device,
)
from typedata._workers.side_stream import begin_copy, side_stream

CPU = torch.device("cpu")
DEVICES = ["meta", pytest.param("cuda", marks=pytest.mark.cuda)]
STREAM_DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


class Step(NamedTuple):
    batch: Any
    position: int = 0


class Prefetched:
    """Steps as workers give them. An exception among them is raised in its turn."""

    def __init__(self, items, ready=True):
        self.items, self.is_ready = list(items), ready

    def __iter__(self):
        return self

    def __next__(self):
        if not self.items:
            raise StopIteration
        item = self.items.pop(0)
        if isinstance(item, BaseException):
            raise item
        return item

    def ready(self):
        return self.is_ready


def on_thread(steps, begin):
    return DeviceSteps(steps, lambda: ThreadTransfer(begin, None))


def through_side_stream(steps, device):
    if device == "cuda":
        return on_device(steps, resolve_device(device), False)
    return on_thread(steps, lambda batch: begin_copy(batch, CPU))


def negated(batch):
    return lambda: -batch


def large_fields():
    return {
        "image": torch.rand(8, 3, 64, 64).to(memory_format=torch.channels_last),
        "target": torch.arange(8 * 64 * 64).view(8, 64, 64),
        "every_other": torch.rand(200_000)[::2],
        "label": torch.arange(8),
    }


@pytest.mark.parametrize("device", STREAM_DEVICES)
def test_each_field_owns_a_plain_allocation(device):
    """A part of another's storage cannot be resized, and `record_stream` does nothing for it."""
    given = large_fields()
    [step] = through_side_stream(iter([Step(given)]), device)
    for key, tensor in step.batch.items():
        storage = tensor.untyped_storage()
        assert storage.resizable() and storage.nbytes() == tensor.nbytes and tensor._base is None
        assert torch.equal(tensor.cpu(), given[key]) and tensor.data_ptr() != given[key].data_ptr()
    assert step.batch["image"].is_contiguous(memory_format=torch.channels_last)


@pytest.mark.cuda
def test_a_kept_target_keeps_no_image_on_the_gpu():
    before = torch.cuda.memory_allocated()
    steps = (Step(large_fields()) for _ in range(50))
    kept = [step.batch["target"] for step in through_side_stream(steps, "cuda")]
    assert torch.cuda.memory_allocated() - before == sum(target.nbytes for target in kept)


@pytest.mark.cuda
def test_record_stream_protects_a_field_on_the_users_own_stream():
    """That stream lags far behind, and each batch is dropped as soon as its kernels are queued."""
    own, wrong = torch.cuda.Stream(), []
    steps = (Step([torch.full([500_000], n), torch.full([500_000], -n)]) for n in range(100))
    for number, step in enumerate(through_side_stream(steps, "cuda")):
        own.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(own):
            torch.cuda._sleep(20_000_000)
            wrong.append((step.batch[0] != number).sum() + (step.batch[1] != -number).sum())
        for tensor in step.batch:
            tensor.record_stream(own)
    torch.cuda.synchronize()
    assert torch.stack(wrong).sum().item() == 0


@pytest.mark.cuda
def test_a_graph_is_captured_while_the_next_batch_is_pinned():
    """As the docs say. The next batch's transfer is held back until the capture has begun."""
    device = torch.device("cuda", torch.cuda.current_device())
    capturing, copied = threading.Event(), threading.Event()

    def begin(batch):
        if len(batch) == 1:
            return begin_copy(batch, device)
        assert capturing.wait(30)
        arrival = begin_copy(batch, device)
        copied.set()
        return arrival

    batches = [torch.ones(1), torch.ones(3_333_333)]  # no cached buffer has that size
    steps = DeviceSteps(Prefetched(map(Step, batches)), lambda: ThreadTransfer(begin, device.index))
    static, graph = next(steps).batch, torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        capturing.set()
        assert copied.wait(30)
        doubled = static * 2
    static.fill_(4)
    graph.replay()
    assert doubled.item() == 8
    assert [step.batch.sum().item() for step in steps] == [3_333_333]


@pytest.mark.parametrize("device", [None, "cpu"])
def test_with_nothing_to_do_the_steps_are_returned_as_they_are(device):
    steps = iter([])
    assert on_device(steps, resolve_device(device), False) is steps


def test_a_step_that_is_ready_sets_out_early_and_errors_keep_their_place():
    begun = [threading.Event() for _ in range(3)]

    def begin(batch):
        begun[batch].set()
        return negated(batch)

    moved = on_thread(Prefetched([Step(0), Step(1, 7), "a failure", OSError(), Step(2)]), begin)
    assert next(moved) == Step(0)
    assert begun[1].wait(10)
    assert next(moved) == Step(-1, 7)
    assert next(moved) == "a failure"
    assert not begun[2].is_set()
    with pytest.raises(OSError):
        next(moved)
    assert list(moved) == [Step(-2)]
    assert not any(thread.name.startswith("typedata-device") for thread in threading.enumerate())


@pytest.mark.parametrize("device", STREAM_DEVICES)
def test_a_batch_does_not_wait_for_one_that_is_not_ready(device):
    steps = Prefetched([Step(torch.ones(1)), Step(torch.ones(2))], ready=False)
    assert next(through_side_stream(steps, device)).batch.tolist() == [1]
    assert len(steps.items) == 1


@pytest.mark.parametrize("device", STREAM_DEVICES)
@pytest.mark.parametrize("size", [4, 100_000])
def test_a_collate_may_reuse_its_buffer(device, size):
    buffer = torch.empty(size, pin_memory=device == "cuda")

    class Refilled(Prefetched):
        def __next__(self):
            return Step(buffer.fill_(super().__next__()))

    steps = list(through_side_stream(Refilled(range(20)), device))
    assert [step.batch.unique().tolist() for step in steps] == [[n] for n in range(20)]


@pytest.mark.parametrize("workers", WORKERS)
def test_a_loader_neither_counts_nor_loses_a_step_that_set_out_early(workers, monkeypatch):
    def on_the_cpu(device, pin_memory):
        return ThreadTransfer(lambda batch: begin_copy(batch, CPU), None)

    monkeypatch.setattr("typedata._workers.device.choose_transfer", on_the_cpu)
    loader = Texts(8, bad=[4]).dataloader(2, pin_memory=True, **workers)
    batches = iter(loader)
    assert next(batches).sample_indices == [0, 1]
    time.sleep(0.3)  # so that the workers are ahead
    assert next(batches).id.tolist() == [2, 3]
    assert (loader.state_dict()["position"], loader.stats.batches) == (2, 2)
    with pytest.raises(SampleError):
        next(batches)
    assert ids(batches) == [[6, 7]]


@pytest.mark.parametrize("ready", [False, True])
def test_no_step_is_lost_to_an_interrupt(ready):
    interrupts = [KeyboardInterrupt()]

    def begin(batch):
        def arrive():
            if batch == 3 and interrupts:
                raise interrupts.pop()
            return -batch

        return arrive

    moved = on_thread(Prefetched([Step(1), KeyboardInterrupt(), Step(2), Step(3)], ready), begin)
    outcomes = []
    for _ in range(5):
        try:
            outcomes.append(next(moved).batch)
        except KeyboardInterrupt:
            outcomes.append(None)
    assert [batch for batch in outcomes if batch] == [-1, -2, -3]
    assert next(moved, None) is None


@pytest.mark.parametrize("device", STREAM_DEVICES)
def test_every_epoch_takes_the_same_stream(device):
    side_stream.cache_clear()
    for _ in range(3):
        assert len(list(through_side_stream(iter([Step(torch.ones(1))] * 2), device))) == 2
    assert side_stream.cache_info().misses == 1


@pytest.mark.cuda
def test_reserved_memory_does_not_grow_with_the_epochs():
    loader, reserved = Images(32, side=224).dataloader(8, device="cuda"), []
    for _ in range(8):
        for _batch in loader:
            torch.cuda.synchronize()
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] == reserved[1]


@pytest.mark.parametrize(
    ("current", "local_rank", "count", "due"),
    [(0, "", 4, 0), (0, "3", 4, 3), (2, "3", 4, 2), (0, "3", 1, 0), (0, "-1", 4, 0)],
)
def test_auto_is_the_device_that_was_set_or_that_of_the_local_rank(
    monkeypatch, current, local_rank, count, due
):
    monkeypatch.setenv("LOCAL_RANK", local_rank)
    assert own_index(current, count) == due


@pytest.mark.cuda
def test_auto_gives_a_rank_its_own_gpu(monkeypatch):
    last = torch.cuda.device_count() - 1
    monkeypatch.setenv("LOCAL_RANK", str(last))
    assert next(iter(Texts().dataloader(2, device="auto"))).id.device.index == last
    monkeypatch.setenv("LOCAL_RANK", "0")
    with torch.cuda.device(last):
        assert next(iter(Texts().dataloader(2, device="auto"))).id.device.index == last


class Pins:
    """Notes how many cores its copy would have had."""

    cores = None

    def pin_memory(self):
        pinned = Pins()
        pinned.cores = torch.get_num_threads()
        return pinned


@pytest.mark.parametrize("device", STREAM_DEVICES)
def test_pinning_takes_one_core_and_other_threads_keep_theirs(device):
    torch.set_num_threads(2)
    try:
        steps = iter([Step(Pins())])
        if device == "cuda":
            [step] = on_device(steps, None, True)
        else:
            [step] = on_thread(steps, begin_pinning)
        cores = [step.batch.cores, torch.get_num_threads()]
        later = threading.Thread(target=lambda: cores.append(torch.get_num_threads()))
        later.start()
        later.join()
    finally:
        torch.set_num_threads(1)
    assert cores == [1, 2, 2]


class Marked(torch.Tensor):
    def pin_memory(self):
        """What torch does, but for the allocator."""
        return torch.empty_strided(self.shape, self.stride()).copy_(self).add_(1)


@pytest.mark.parametrize("device", STREAM_DEVICES)
@pytest.mark.parametrize("rows", [0, 3, 100_000])
def test_an_expanded_tensor_arrives(device, rows):
    expanded = torch.arange(2).expand(rows, 2)
    [step] = through_side_stream(iter([Step([expanded, expanded.T])]), device)
    assert torch.equal(step.batch[0].cpu(), expanded)
    assert torch.equal(step.batch[1].cpu(), expanded.T)


def test_an_expanded_tensor_can_be_pinned():
    assert pin(torch.zeros(1).expand(3).as_subclass(Marked)).tolist() == [1, 1, 1]


@pytest.mark.cuda
def test_an_expanded_tensor_is_pinned():
    assert Batch(x=torch.zeros(1).expand(3)).pin_memory().x.is_pinned()


class Graph:
    def __init__(self, edges):
        self.edges = edges

    def to(self, device):
        return Graph(self.edges.to(device))


@dataclass(frozen=True)
class Frozen:
    graph: Graph


class Subclassed(Schema):
    image: Marked | None
    meta: dict


def subclassed():
    image = torch.zeros(2).as_subclass(Marked)
    return typed([(None, {}), (image, {"stays": torch.zeros(1)})], Subclassed)


def nested(samples):
    graph = Graph(torch.zeros(1))
    return graph, MappingProxyType({"ids": torch.zeros(1), "frozen": Frozen(graph)})


@pytest.mark.parametrize("device", DEVICES)
def test_objects_move_wherever_they_are_and_read_only_mappings_too(device):
    graph, mapping = next(iter(Texts().dataloader(2, collate_fn=nested, device=device)))
    moved = graph.edges, mapping["ids"], mapping["frozen"].graph.edges
    assert [tensor.device.type for tensor in moved] == [device] * 3
    assert type(mapping) is MappingProxyType


@pytest.mark.parametrize("device", DEVICES)
def test_a_field_typed_as_a_tensor_subclass_moves_and_other_objects_stay(device):
    [batch] = subclassed().dataloader(2, device=device)
    assert batch.image[0] is None
    assert (type(batch.image[1]), batch.image[1].device.type) == (Marked, device)
    assert batch.meta[1]["stays"].is_cpu


def test_objects_and_subclasses_are_pinned_by_their_own_method():
    assert pin((MappingProxyType({"own": Pins()}),))[0]["own"].cores == 1
    [batch] = subclassed().dataloader(2)
    del batch["image_present"]
    assert batch.pin_memory().image[1].tolist() == [1, 1]


@pytest.mark.parametrize("device", STREAM_DEVICES)
def test_the_side_stream_carries_every_kind_of_leaf(device):
    large = torch.rand(100_000)
    leaves = [large, large, large.double(), torch.eye(2).to_sparse(), torch.tensor(1j).conj()]
    [step] = through_side_stream(iter([Step((leaves, Graph(large), "text"))]), device)
    moved, graph, text = step.batch
    for got, due in zip([*moved, graph.edges], [*leaves, large], strict=True):
        assert got.device.type == device
        assert torch.equal(got.cpu().to_dense(), due.to_dense())
    assert text == "text"


@pytest.mark.parametrize("device", STREAM_DEVICES)
def test_the_side_stream_keeps_a_subclass_and_its_attributes(device):
    marked = torch.arange(3.0).as_subclass(Marked)
    marked.canvas_size = 4, 5
    [step] = through_side_stream(iter([Step(marked)]), device)
    assert (type(step.batch), step.batch.canvas_size) == (Marked, (4, 5))
    assert (step.batch.device.type, step.batch.tolist()) == (device, [0, 1, 2])
    assert step.batch.data_ptr() != marked.data_ptr()


@pytest.mark.parametrize(
    ("device", "pin_memory"), [("auto", False), ("cuda", False), ("cuda:1", True), (None, True)]
)
def test_nothing_asks_for_a_gpu_before_the_first_batch_is_read(device, pin_memory):
    asked = []

    def note_calls(frame, event, argument):
        module, name = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        is_about_gpus = module.startswith(("torch.cuda", "torch.accelerator"))
        if event == "call" and is_about_gpus and name != "current_accelerator":
            asked.append(f"{module}.{name}")

    class Stop(BaseException):
        pass

    def stop(samples):
        raise Stop

    sys.setprofile(note_calls)
    try:
        with pytest.raises(Stop):
            next(iter(Texts().dataloader(2, collate_fn=stop, device=device, pin_memory=pin_memory)))
    finally:
        sys.setprofile(None)
    assert asked == []


CUDA_IN_WORKERS = """
import torch
from tests.samples import Texts

def use_cuda(worker):
    torch.ones(1, device="cuda")

options = {"num_workers": 2, "multiprocessing_context": "fork", "worker_init_fn": use_cuda}
print({batch.id.device.type for batch in Texts().dataloader(2, device="auto", **options)})
"""


@pytest.mark.cuda
def test_forked_workers_can_still_use_cuda():
    printed = subprocess.check_output([sys.executable, "-c", CUDA_IN_WORKERS], cwd=ROOT, text=True)
    assert printed == "{'cuda'}\n"


def test_without_an_accelerator_auto_and_pinning_leave_batches_on_the_cpu():
    if torch.accelerator.is_available():
        pytest.skip("needs a machine without an accelerator")
    step = Step(torch.ones(1))
    for device in ("auto", None):
        assert next(on_device(iter([step]), device, True)).batch is step.batch


def test_float64_on_a_macs_gpu_names_the_field():
    batch = Batch(target=Batch(time=torch.zeros(1, dtype=torch.float64)))
    with pytest.raises(TypeError, match=r"target\.time is float64.*float32"):
        batch.to("mps")
    with pytest.raises(TypeError, match=r"target\.time is float64"):
        next(on_device(iter([Step(batch)]), resolve_device("mps"), False))


@pytest.mark.cuda
def test_float64_stays_float64_on_cuda_and_is_pinned_for_the_accelerator():
    step = Step(torch.zeros(1, dtype=torch.float64))
    assert next(on_device(iter([step]), resolve_device("cuda"), False)).batch.dtype == torch.float64
    assert next(on_device(iter([step]), None, True)).batch.is_pinned()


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
