"""The store of numbers that are one array or tensor."""

import math

import numpy as np

from typedata._arrays import NAMES, Array, bits, from_bits
from typedata._columns.cells import Location, Store


class ArrayStore(Store):
    """Its items lie along the first axis."""

    def __init__(self, array: Array, *, as_python: bool) -> None:
        # A view of a tensor is not kept: it would dangle once the tensor moves to shared memory.
        self._array, self.as_python = array, as_python
        self.dtype, self.item_shape = NAMES[array.dtype], tuple(array.shape[1:])
        self.item_bytes = math.prod(self.item_shape) * array.itemsize

    def locate(self, positions: np.ndarray) -> Location | None:
        array = bits(self._array)
        if array.ndim == 1:
            return Location((array,), None, positions)
        if not array.flags.c_contiguous:
            return None
        return Location((array.reshape(-1),), None, positions * math.prod(self.item_shape))

    def take(self, positions: np.ndarray, out: np.ndarray | None = None) -> Array:
        array = bits(self._array)
        if array.flags.c_contiguous and array.flags.aligned:
            # Positions are known to be in range, and "raise" would write through a buffer.
            taken = array.take(positions, 0, out, "clip")
        else:  # `take` would first copy the whole array
            taken = np.ascontiguousarray(array[positions])
            if out is not None:
                out[...] = taken
        if self.dtype == "bfloat16":
            return from_bits(taken, self.dtype)
        return taken
