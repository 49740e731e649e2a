"""The options that a `TypedLoader` adds to a `DataLoader`'s, and what is wrong with them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from typedata._batch.batch import Batch
from typedata._errors import TypedataError
from typedata._runtime.device import resolve_device
from typedata._text import brief

_CHOICES = {
    "worker_method": ("process", "thread"),
    "on_error": ("raise", "skip", "replace"),
    "distributed": (False, True),
    "even_batches": (False, True),
}
_LEAST = {"seed": 0, "max_errors": 0, "max_tokens": 1}


@dataclass
class Options:
    device: Any
    worker_method: str
    output: Any
    batch_transform: Callable[[Any], Any] | None
    seed: int | None
    on_error: str
    max_errors: int | None
    bucket_by: Any
    max_tokens: int | None
    lengths: Any
    distributed: bool
    even_batches: bool

    @property
    def bucketed(self) -> bool:
        return self.bucket_by is not None or self.max_tokens is not None

    def check(self, schema: Any) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                listed = " or ".join(map(repr, choices))
                raise TypedataError(f"{name} must be {listed}, not {brief(value)}.")
        for name, least in _LEAST.items():
            if (value := getattr(self, name)) is not None:
                if not isinstance(value, int | np.integer) or not least <= value < 2**63:
                    raise TypedataError(
                        f"{name} must be a whole number from {least}, not {brief(value)}."
                    )
                setattr(self, name, int(value))
        if self.lengths is not None and not self.bucketed:
            raise TypedataError("lengths has no use without bucket_by or max_tokens.")
        resolve_device(self.device)
        if isinstance(self.output, type) and issubclass(self.output, Batch):
            named = self.output._schema
            if named is not None and (
                missing := named.__spec__.fields.keys() - schema.__spec__.fields
            ):
                raise TypedataError(
                    f"output={self.output.__name__} has fields that {schema.__name__} lacks: "
                    f"{', '.join(sorted(missing))}."
                )
        elif self.output not in ("batch", "dict", "tuple"):
            choices_ = "'batch', 'dict', 'tuple' or a subclass of Batch"
            raise TypedataError(f"output must be {choices_}, not {brief(self.output)}.")

    def lost_outside(self) -> list[str]:
        """The options in use that only our own loader carries out."""
        defaults = {
            "on_error": "raise",
            "device": None,
            "worker_method": "process",
            "distributed": False,
        }
        return [f"{k}={getattr(self, k)!r}" for k, v in defaults.items() if getattr(self, k) != v]

    def given_lengths(self, count: int, names: list[str]) -> np.ndarray:
        """`lengths` as `[samples, dims]`."""
        given = self.lengths
        lengths = (
            np.stack([given[n] for n in names], 1) if isinstance(given, dict) else np.asarray(given)
        )
        lengths = lengths[:, None] if lengths.ndim == 1 else lengths
        if lengths.shape != (count, len(names)):
            raise TypedataError(
                f"lengths needs {' and '.join(names)} for each of the dataset's {count} samples, "
                f"and has the shape {list(np.shape(given) or lengths.shape)}."
            )
        if count and (lengths.dtype.kind not in "iu" or lengths.min() < 0):
            raise TypedataError("lengths must be whole numbers from 0.")
        return lengths
