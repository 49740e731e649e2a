"""Which device a loader's batches go to, and when each of them sets out.

A process that has asked CUDA anything, even whether it is available, cannot use it in a forked
child. So nothing here asks before the first step has come, by when the workers have started.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, Self

import torch

from typedata._batch.transfer import move, pin
from typedata._workers.side_stream import Arrival, begin_copy

Destination = torch.device | Literal["auto"] | None
"""The device that batches go to. `"auto"` is left for the first batch to decide."""


def resolve_device(device: torch.device | str | int | None) -> Destination:
    """Read a loader's `device=`. torch raises for a name that it does not know."""
    if device is None:
        return None
    if device != "auto":
        return torch.device(device)
    if torch.accelerator.current_accelerator() is None:  # this only asks how torch was built
        return torch.device("cpu")
    return "auto"


def on_device(steps: Iterator[Any], device: Destination, pin_memory: bool) -> Iterator[Any]:
    """`steps`, with the `batch` of each named tuple moved or pinned. Other items pass through.

    If `steps` has a method `ready()`, which says that its next item is there without waiting, that
    item's transfer runs while the consumer works on the one before.
    """
    stays = device is None or device == torch.device("cpu")
    if stays and not pin_memory:
        return steps
    return DeviceSteps(steps, lambda: choose_transfer(device, pin_memory))


class DirectTransfer:
    """Changes each batch on the consumer's thread, as it is handed out."""

    def __init__(self, change: Callable[[Any], Any]) -> None:
        self._change = change

    def begin(self, batch: Any) -> Future[Arrival]:
        begun: Future[Arrival] = Future()
        begun.set_result(lambda: self._change(batch))
        return begun

    def close(self) -> None:
        pass


class ThreadTransfer:
    """Begins each batch's transfer on a thread of its own, which copies with one core."""

    def __init__(self, begin: Callable[[Any], Arrival], device_index: int | None) -> None:
        self._begin = begin
        self._thread = ThreadPoolExecutor(1, "typedata-device")
        cores = torch.get_num_threads()
        try:
            self._thread.submit(_prepare_thread, device_index).result()
        finally:
            torch.set_num_threads(cores)  # the last call sets the count of every later thread too

    def begin(self, batch: Any) -> Future[Arrival]:
        return self._thread.submit(self._begin, batch)

    def close(self) -> None:
        self._thread.shutdown()


def _prepare_thread(device_index: int | None) -> None:
    torch.get_num_threads()  # a thread's first use of torch would undo the next line
    torch.set_num_threads(1)
    if device_index is not None:  # or pinning would open a context on device 0
        torch.accelerator.set_device_index(device_index)


Transfer = DirectTransfer | ThreadTransfer


def choose_transfer(device: Destination, pin_memory: bool) -> Transfer:
    if device == "auto":
        device = _automatic_device()
    if device is not None and device.type == "cuda":
        if device.index is None:
            device = torch.device("cuda", torch.cuda.current_device())
        return ThreadTransfer(lambda batch: begin_copy(batch, device), device.index)
    if device is not None and device.type != "cpu":
        return DirectTransfer(lambda batch: move(batch, device, None, False))
    if pin_memory and _can_pin():
        return ThreadTransfer(begin_pinning, torch.accelerator.current_device_index())
    return DirectTransfer(lambda batch: batch)


def _automatic_device() -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if accelerator is None:
        return torch.device("cpu")
    current = torch.accelerator.current_device_index()
    return torch.device(accelerator.type, own_index(current, torch.accelerator.device_count()))


def own_index(current: int, count: int) -> int:
    """The index of this process's device, among the `count` that it sees."""
    if current != 0:  # the user has set it
        return current
    # A launcher may show each rank one device only, or start more ranks than there are devices.
    local_rank = max(int(os.environ.get("LOCAL_RANK") or 0), 0)
    return local_rank % count


def _can_pin() -> bool:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return accelerator is not None and accelerator.type != "mps"  # DataLoader has the same rule


def begin_pinning(batch: Any) -> Arrival:
    pinned = pin(batch)
    return lambda: pinned


@dataclass
class _PendingStep:
    """An item that was fetched and not yet handed out, or the error that came in its place."""

    item: Any = None
    error: Exception | None = None
    begun: Future[Arrival] | None = None
    arrived: bool = False


class DeviceSteps:
    """An iterator that moves each step's batch to the device.

    It is not a generator, so that after Ctrl-C or an error, `next` goes on and no step is lost.
    """

    def __init__(self, steps: Iterator[Any], choose: Callable[[], Transfer]) -> None:
        self._steps = steps
        self._choose = choose
        self._transfer: Transfer | None = None
        self._taken: deque[_PendingStep] = deque()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if not self._taken:
            try:
                self._taken.append(_PendingStep(next(self._steps)))
            except StopIteration:
                self.close()
                raise
        try:
            self._finish(self._taken[0])
        except Exception:
            self._taken.popleft()
            raise
        # Only now, when nothing reads the batch any more: a collate_fn may reuse its buffer.
        if len(self._taken) == 1 and isinstance(self._transfer, ThreadTransfer):
            self._take_ahead()
        return self._taken.popleft().item

    def _begin(self, taken: _PendingStep) -> None:
        has_batch = "batch" in getattr(type(taken.item), "_fields", ())
        if has_batch and taken.begun is None:
            if self._transfer is None:
                self._transfer = self._choose()
            taken.begun = self._transfer.begin(taken.item.batch)

    def _finish(self, taken: _PendingStep) -> None:
        if taken.error is not None:
            raise taken.error
        self._begin(taken)
        if taken.begun is not None and not taken.arrived:
            arrive = taken.begun.result()
            taken.item = taken.item._replace(batch=arrive())
            taken.arrived = True

    def _take_ahead(self) -> None:
        ready = getattr(self._steps, "ready", None)
        try:
            with suppress(StopIteration):
                if ready is not None and ready():
                    self._taken.append(_PendingStep(next(self._steps)))
        except Exception as error:  # a good batch is not lost to an error behind it
            self._taken.append(_PendingStep(error=error))
        self._begin(self._taken[-1])

    def close(self) -> None:
        self._taken.clear()
        if self._transfer is not None:
            self._transfer.close()
            self._transfer = None
