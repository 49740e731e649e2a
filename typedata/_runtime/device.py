"""From the CPU to the device. On CUDA: through pinned memory, on a side stream, one batch ahead."""

from collections.abc import Callable, Iterator, MutableMapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from typedata._batch.transfer import map_tensors, move, pin
from typedata._loader.steps import Step
from typedata._memory.pool import ALIGNMENT, SMALL_BYTES

Arrival = Callable[[], Any]
"""Called by the consumer, to get a batch whose transfer has begun."""


def resolve_device(device: Any) -> torch.device | None:
    if isinstance(device, str) and device == "auto":
        device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    return None if device is None else torch.device(device)


def on_device(steps: Iterator[Any], device: torch.device | None, pin_memory: bool) -> Iterator[Any]:
    if device is not None and device.type == "cuda":
        return one_ahead(steps, CudaTransfer(device).begin)
    if device is not None and device.type != "cpu":
        return (
            step._replace(batch=_moved(step.batch, device)) if isinstance(step, Step) else step
            for step in steps
        )
    if pin_memory and torch.cuda.is_available():
        index = torch.cuda.current_device()

        def begin(batch: Any) -> Arrival:
            with torch.cuda.device(index):
                pinned = batch.pin_memory() if hasattr(batch, "pin_memory") else pin(batch)
            return lambda: pinned

        return one_ahead(steps, begin)
    return steps


def _moves_itself(batch: Any) -> bool:
    """Whether a user's collate made an object that only its own `to` can move."""
    return hasattr(batch, "to") and not isinstance(batch, Tensor | MutableMapping | tuple)


def _moved(batch: Any, device: torch.device) -> Any:
    return batch.to(device) if _moves_itself(batch) else move(batch, device, None, False)


def one_ahead(steps: Iterator[Any], begin: Callable[[Any], Arrival]) -> Iterator[Any]:
    """Begin each batch's transfer on a thread, before the batch ahead of it is handed out."""

    def arrived(step: Any, transfer: Future[Arrival] | None) -> Any:
        return step if transfer is None else step._replace(batch=transfer.result()())

    with ThreadPoolExecutor(1, "typedata-device") as thread:
        waiting: list[tuple[Any, Future[Arrival] | None]] = []
        while True:
            try:
                step = next(steps, None)
            except Exception:  # a good batch is not lost to an error behind it
                yield from (arrived(*each) for each in waiting)
                raise
            if isinstance(step, Step):
                waiting.append((step._replace(batch=None), thread.submit(begin, step.batch)))
            elif step is not None:
                waiting.append((step, None))
            if not waiting:
                return
            ended, step = step is None, None
            if ended or len(waiting) > 1:
                yield arrived(*waiting.pop(0))


class CudaTransfer:
    """torch's caching host allocator reuses each pinned buffer once its copy has completed."""

    def __init__(self, device: torch.device) -> None:
        index = torch.cuda.current_device() if device.index is None else device.index
        self.device = torch.device("cuda", index)
        self.stream = torch.cuda.Stream(self.device)

    def begin(self, batch: Any) -> Arrival:
        if _moves_itself(batch):
            return lambda: batch.to(self.device)
        found: dict[int, Tensor] = {}
        map_tensors(lambda tensor: found.setdefault(id(tensor), tensor), batch)
        plain = list(filter(_is_plain, found.values()))
        large = [tensor for tensor in plain if tensor.nbytes > SMALL_BYTES]
        with torch.cuda.device(self.device), torch.cuda.stream(self.stream):
            flat = gather(large, pinned=True).to(self.device, non_blocking=True)
            # Small fields stay apart, or keeping a label would keep its images.
            small = {
                id(tensor): tensor.pin_memory().to(self.device, non_blocking=True)
                for tensor in plain
                if tensor.nbytes <= SMALL_BYTES
            }
            moved = dict(zip(map(id, large), carve(flat, large), strict=True)) | small
            copied = self.stream.record_event()

        def arrive() -> Any:
            consumer = torch.cuda.current_stream(self.device)
            consumer.wait_event(copied)
            # On the flat tensor: the allocator does not know the storages that are carved from it.
            for allocation in (flat, *small.values()):
                allocation.record_stream(consumer)
            # Sparse tensors and the like move only now, on the consumer's own stream.
            return map_tensors(
                lambda t: moved[id(t)] if id(t) in moved else t.to(self.device), batch
            )

        return arrive


def _is_plain(tensor: Tensor) -> bool:
    dense = tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized)
    return type(tensor) is Tensor and tensor.is_cpu and dense and not tensor.requires_grad


def _aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def gather(tensors: Sequence[Tensor], *, pinned: bool) -> Tensor:
    """One buffer with a copy of each tensor."""
    size = sum(_aligned(tensor.nbytes) for tensor in tensors)
    flat = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=pinned and size > 0)
    for part, tensor in zip(carve(flat, tensors), tensors, strict=True):
        part.copy_(tensor)
    return flat


def carve(flat: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    """Tensors in `flat`, each with its own storage: plain views would share one version counter."""
    storage, parts, start = flat.untyped_storage(), [], 0
    for tensor in like:
        part = torch.empty(0, dtype=tensor.dtype, device=flat.device)
        # A channels-last tensor stays so.
        strides = torch.empty_like(tensor, device="meta").stride()
        parts.append(part.set_(storage[start : start + tensor.nbytes], 0, tensor.shape, strides))
        start += _aligned(tensor.nbytes)
    return parts
