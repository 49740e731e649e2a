"""Between torch and numpy without a copy. Small operations cost far less in numpy."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedata._spec.dtypes import EXACT

TORCH: dict[str, torch.dtype] = {name: getattr(torch, name) for name in EXACT}
# numpy has no bfloat16, so its bits travel as int16.
NUMPY = {name: np.dtype("int16" if name == "bfloat16" else name) for name in EXACT}
NAMES: dict[Any, str] = {
    **{dtype: name for name, dtype in NUMPY.items() if name != "bfloat16"},
    **{dtype: name for name, dtype in TORCH.items()},
}


def bits(value: Tensor | np.ndarray) -> np.ndarray:
    """The same memory as an array, for copying."""
    if isinstance(value, np.ndarray):
        return value
    return (value.view(torch.int16) if value.dtype is torch.bfloat16 else value).numpy()


def numbers(value: Tensor | np.ndarray) -> np.ndarray:
    """The same values as an array, for comparing."""
    if isinstance(value, np.ndarray):
        return value
    return (value.float() if value.dtype is torch.bfloat16 else value).numpy()


def from_bits(array: np.ndarray, dtype: str) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if dtype == "bfloat16" else tensor


def as_tensor(value: Tensor | np.ndarray) -> Tensor:
    """Share an array's memory where torch can, and copy it where not."""
    if isinstance(value, Tensor):
        return value
    if not value.flags.writeable or any(
        step < 0 or step % value.itemsize for step in value.strides
    ):
        value = value.copy("K")
    # C's unsigned long long equals uint64 for numpy, but torch does not know it.
    return torch.from_numpy(value.view(np.uint64) if value.dtype.char == "Q" else value)


def flatten(nested: Any, depth: int) -> Iterator[Any]:
    """The items that lie `depth` lists deep."""
    if depth == 0:
        yield nested
    elif depth == 1:
        yield from nested
    else:
        for item in nested:
            yield from flatten(item, depth - 1)
