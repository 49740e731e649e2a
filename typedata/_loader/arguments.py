"""The loader's keyword arguments, for type checkers and for `help()`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from multiprocessing.context import BaseContext
from typing import Any, Literal, TypedDict

import torch
from numpy.typing import ArrayLike
from torch.distributed import ProcessGroup


class LoaderOptions(TypedDict, total=False):
    """Loader options that do not change the batch's type."""

    sampler: Iterable[Any] | None
    batch_sampler: Iterable[Iterable[Any]] | None
    num_workers: int
    pin_memory: bool
    drop_last: bool
    timeout: float
    worker_init_fn: Callable[[int], object] | None
    multiprocessing_context: BaseContext | str | None
    generator: torch.Generator | None
    prefetch_factor: int | None
    persistent_workers: bool
    pin_memory_device: str
    in_order: bool
    device: torch.device | str | int | None
    worker_method: Literal["process", "thread"]
    seed: int | None
    reproducible: bool
    on_error: Literal["raise", "skip", "replace"]
    max_errors: int | None
    bucket_by: str | Sequence[str] | None
    max_tokens: int | None
    lengths: ArrayLike | Mapping[str, ArrayLike] | None
    distributed: bool | ProcessGroup
    even_batches: bool


class AllOptions(LoaderOptions, total=False):
    """All loader options, with those that let the user's code decide what a batch is."""

    collate_fn: Callable[[Any], Any] | None
    batch_transform: Callable[[Any], Any] | None
    output: Literal["batch", "dict", "tuple"] | type
