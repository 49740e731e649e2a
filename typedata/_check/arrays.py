"""Passing arrays between torch and numpy without a copy, and indexing them in either.

Small operations cost far less in numpy.
"""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from typedata._schema.spec.dtypes import EXACT

Array = Tensor | np.ndarray

TORCH: dict[str, torch.dtype] = {name: getattr(torch, name) for name in EXACT}
# numpy has no bfloat16, so its bits travel as int16.
NUMPY = {name: np.dtype("int16" if name == "bfloat16" else name) for name in EXACT}
NAMES: dict[np.dtype | torch.dtype, str] = {
    **{dtype: name for name, dtype in NUMPY.items() if name != "bfloat16"},
    **{dtype: name for name, dtype in TORCH.items()},
}
_WHOLE = (slice(None),)
A = TypeVar("A", np.ndarray, Tensor)
"""An array of either library.

The collate computes with numpy, and a batch's methods with torch, from the same formulas.
"""


def bits(value: Array) -> np.ndarray:
    """A numpy array on the memory of `value`, for copying. bfloat16 comes as int16."""
    if isinstance(value, np.ndarray):
        return value
    if value.dtype is torch.bfloat16:
        value = value.view(torch.int16)
    return value.numpy()


def numbers(value: Array) -> np.ndarray:
    """A numpy array with the numbers of `value`, for comparing. bfloat16 comes as float32."""
    if isinstance(value, np.ndarray):
        return value
    if value.dtype is torch.bfloat16:
        value = value.float()
    return value.numpy()


def from_bits(array: np.ndarray, dtype: str) -> Tensor:
    tensor = torch.from_numpy(array)
    if dtype == "bfloat16":
        return tensor.view(torch.bfloat16)
    return tensor


def bits_as_numbers(array: np.ndarray, dtype: str) -> np.ndarray:
    if dtype == "bfloat16":
        return numbers(from_bits(array, dtype))
    return array


def element(value: float, dtype: str) -> np.generic:
    """A number as it is written to an array of `dtype`'s bits."""
    if dtype == "bfloat16":
        return np.int16(bits(torch.tensor(value, dtype=torch.bfloat16, device="cpu")).item())
    return NUMPY[dtype].type(value)


def rounded_to(value: float, dtype: str) -> np.ndarray:
    """A number as `dtype` holds it, in an array without axes."""
    return bits_as_numbers(np.array(element(value, dtype)), dtype)


def as_tensor(value: Array) -> Tensor:
    """`value` as a tensor. It shares an array's memory where torch can, and is a copy where not."""
    if isinstance(value, Tensor):
        return value
    if not value.flags.writeable or any(
        step < 0 or step % value.itemsize for step in value.strides
    ):
        value = value.copy("K")
    if value.dtype.char == "Q":  # C's unsigned long long: uint64 for numpy, unknown to torch
        value = value.view(np.uint64)
    return torch.from_numpy(value)


def flatten(nested: Any, depth: int) -> Iterator[Any]:
    """The items that lie `depth` lists deep."""
    if depth == 0:
        yield nested
    elif depth == 1:
        yield from nested
    else:
        for item in nested:
            yield from flatten(item, depth - 1)


def along(axis: int, part: slice | np.ndarray | list[int]) -> tuple[Any, ...]:
    """The index that takes `part` of one axis. A negative axis counts from the end."""
    if axis < 0:
        return (..., part, *_WHOLE * (-axis - 1))
    return (*_WHOLE * axis, part)


def positions_within(lengths: np.ndarray) -> np.ndarray:
    """For samples laid end to end, each element's position within its own."""
    starts = (lengths.cumsum() - lengths).repeat(lengths)
    return np.arange(len(starts)) - starts


def positions_of_runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The positions that runs cover: starts `[5, 0]`, lengths `[2, 3]` give `[5, 6, 0, 1, 2]`."""
    positions = (starts - starts_of(lengths)).repeat(lengths)
    positions += np.arange(len(positions))
    return positions


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """The starts of runs that have these lengths and lie end to end."""
    return lengths.cumsum() - lengths
