"""A loader's settings, as one pass reads them, and what can be wrong with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.context import BaseContext
from typing import Any

import numpy as np
import torch
from torch.distributed import ProcessGroup

from typedata._batch.batch import Batch, as_class
from typedata._schema.errors import TypedataError
from typedata._schema.schema import Schema
from typedata._schema.text import brief
from typedata._workers.device import resolve_device
from typedata._workers.ranks import Group

_CHOICES = {
    "worker_method": ("process", "thread"),
    "on_error": ("raise", "skip", "replace"),
    "reproducible": (False, True),
    "even_batches": (False, True),
}
_OUTPUTS = ("batch", "dict", "tuple")


@dataclass(frozen=True, eq=False)
class Config:
    """A loader's settings.

    Each field is the loader's attribute of that name. A pass keeps the settings that it began with.
    """

    batch_size: int | None
    """The samples in a batch.

    It is `None` if batches are sized by `max_tokens` or a batch sampler, or are single samples.
    """
    drop_last: bool
    unbatched: bool
    """Whether samples are yielded one by one, as `batch_size=None` asks."""
    collate_fn: Callable[[Any], Any] | None
    """The user's own `collate_fn`, if any."""
    num_workers: int
    prefetch_factor: int | None
    persistent_workers: bool
    pin_memory: bool
    timeout: float
    worker_init_fn: Callable[[int], object] | None
    multiprocessing_context: BaseContext | None
    generator: torch.Generator | None
    device: torch.device | str | int | None
    worker_method: str
    output: str | type
    batch_transform: Callable[[Any], Any] | None
    seed: int | None
    reproducible: bool
    on_error: str
    max_errors: int | None
    bucket_by: str | Sequence[str] | None
    max_tokens: int | None
    lengths: object
    distributed: object
    """Whether ranks share the epoch: a bool, or their process group."""
    even_batches: bool
    every_step: bool
    """Whether a batch that has lost all its samples is replaced, even without other ranks."""
    stops_at_len: bool
    """Whether a trainer reads the pass, and takes no more than `len(loader)` batches."""

    @property
    def group(self) -> Group:
        return self.distributed if isinstance(self.distributed, ProcessGroup) else None

    @property
    def bucketed(self) -> bool:
        return self.bucket_by is not None or self.max_tokens is not None

    @property
    def threaded(self) -> bool:
        return self.num_workers > 0 and self.worker_method == "thread"

    @property
    def prefetch(self) -> int:
        """How many batches are under way at a time."""
        return self.num_workers * (self.prefetch_factor or 2)

    def worker_settings(self) -> tuple[object, ...]:
        """What workers are started with. Persistent ones are replaced when it changes."""
        return (
            self.num_workers,
            self.worker_method,
            self.worker_init_fn,
            self.multiprocessing_context,
            self.timeout,
            self.generator,
            self.seed,
            self.reproducible,
            self.collate_fn,
            self.batch_transform,
            self.on_error,
            self.bucket_by,
            self.max_tokens,
        )

    def options_of_ours(self) -> list[str]:
        """The options in use that no other loader would carry out."""
        defaults = {
            "on_error": "raise",
            "device": None,
            "worker_method": "process",
            "distributed": False,
            "reproducible": False,
        }
        in_use = [name for name, default in defaults.items() if getattr(self, name) != default]
        return [f"{name}={getattr(self, name)!r}" for name in in_use]

    def check(self, schema: type[Schema]) -> None:
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if value not in choices:
                listed = " or ".join(map(repr, choices))
                raise TypedataError(f"{name} must be {listed}, not {brief(value)}.")
        if self.group is None and self.distributed not in (False, True):
            raise TypedataError(
                "distributed must be False, True or a process group that this rank is in, not "
                f"{brief(self.distributed)}."
            )
        if self.num_workers < 0:
            raise TypedataError(f"num_workers must be at least 0, not {self.num_workers}.")
        if self.lengths is not None and not self.bucketed:
            raise TypedataError("lengths has no use without bucket_by or max_tokens.")
        if self.bucket_by is not None and self.unbatched:
            raise TypedataError("bucket_by needs a batch_size or max_tokens.")
        if self.reproducible and self.threaded:
            raise TypedataError(
                "reproducible=True seeds the global generators for each read, and threads share "
                "them. Use worker_method='process', or draw from dataset.rng(i)."
            )
        resolve_device(self.device)
        _check_output(self.output, schema)


def whole_number(name: str, value: object, least: int) -> int | None:
    if value is None:
        return None
    if not isinstance(value, int | np.integer) or not least <= value < 2**63:
        raise TypedataError(f"{name} must be a whole number from {least}, not {brief(value)}.")
    return int(value)


def _check_output(output: str | type, schema: type[Schema]) -> None:
    if output in _OUTPUTS:
        return
    if not (isinstance(output, type) and issubclass(output, Batch)):
        raise TypedataError(
            f"output must be 'batch', 'dict', 'tuple' or a subclass of Batch, not {brief(output)}."
        )
    if output._schema is None:
        return
    if missing := output._schema.__spec__.fields.keys() - schema.__spec__.fields:
        raise TypedataError(
            f"output={output.__name__} has fields that {schema.__name__} lacks: "
            f"{', '.join(sorted(missing))}."
        )


def as_output(batch: Any, output: str | type) -> Any:
    """A batch in the form that `output=` asks for. What a user's code made stays as it is."""
    if output == "batch" or Batch not in type(batch).__mro__:
        return batch
    if output == "dict":
        return batch.as_dict()
    if isinstance(output, str):
        return batch.as_tuple()
    if batch._views:
        return as_class(batch, output)
    return output(batch)
