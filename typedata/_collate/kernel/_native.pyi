from collections.abc import Sequence
from typing import final

import numpy as np

MAX_RANK: int

def can_read(tensor_type: type, /) -> bool:
    """Whether such tensors have the version of DLPack's C interface that the kernel reads."""

@final
class Kernel:
    def __new__(
        cls,
        dtype: str,
        axes: tuple[tuple[int, int, bool, bool, bool], ...],
        pad: bytes,
        bounds: tuple[int, int, int, int, bool, bool] | None,
        array_dtypes: tuple[str, ...],
        takes_numbers: bool,
        takes_empty: bool,
        class_ids: dict[str, int],
        tensor_type: type,
        array_types: tuple[type, ...],
    ) -> Kernel:
        """
        Args:
            dtype: That of the batch.
            axes: A `KernelAxis` for each axis of a sample.
            pad: The bytes of one number.
            bounds: `KernelBounds`, unless any number will do.
            array_dtypes: The dtypes that it casts tensors and arrays from.
            takes_numbers: Whether it takes Python's numbers, and regular lists of them.
            takes_empty: Whether it takes a value without an element.
            class_ids: The number that each class name stands for.
            tensor_type: The class that it reads through DLPack.
            array_types: The classes that it reads through their buffers.
        """

    def measure(self, values: Sequence[object], /) -> tuple[list[list[int]], list[int]]:
        """The sizes on each axis that has no fixed one, and the positions that it declines."""

    def write(
        self,
        values: Sequence[object],
        sizes: Sequence[Sequence[int | None]],
        out: np.ndarray | None,
        starts: np.ndarray | None,
        /,
    ) -> tuple[int, list[int], list[int]]:
        """Fill `out` with the values and their padding, or without `out` only judge them.

        Args:
            values: One for each sample. `None` is all padding.
            sizes: The lists that `measure` gave. A value that has changed since is declined.
            starts: Where each value begins on the packed axis, if there is one.

        Returns:
            The count of elements other than padding, the positions of the values that are out of
            bounds, and the positions of those that it declined to write.
        """

    def write_table(
        self,
        dtype: str,
        segments: tuple[np.ndarray, ...],
        owners: np.ndarray | None,
        places: np.ndarray,
        lengths: np.ndarray | None,
        item_shape: tuple[int, ...],
        out: np.ndarray | None,
        starts: np.ndarray | None,
        /,
    ) -> tuple[int, list[int], list[int]]:
        """As `write`, for values that begin at `segments[owners[i]][places[i]]`.

        Each value is one item, or with `lengths` a run of items.
        """
