"""A row for each sample, filled up to the longest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from typedata._arrays import A
from typedata._placement.placement import Placement, Size
from typedata._spec.models import RaggedSpec


@dataclass(frozen=True)
class Padded(Placement):
    """`steps` is `arange(size)`, made by the caller in its own library and on its device."""

    spec: RaggedSpec
    left: bool

    @property
    def moves_starts(self) -> bool:
        return self.left

    def size(self, lengths: Sequence[int]) -> int:
        return self.spec.padded(max(lengths, default=0))

    def starts(self, lengths: A, size: Size) -> A:
        if self.left:
            return size - lengths
        return lengths * 0

    def mask(self, lengths: A, steps: A) -> A:
        """True on data, with one more axis than `lengths`."""
        if self.left:
            return steps >= self.starts(lengths, steps.shape[0])[..., None]
        return steps < lengths[..., None]

    def positions(self, lengths: A, steps: A) -> A:
        """Each element's position within its sample. Padding holds 0."""
        starts = self.starts(lengths, steps.shape[0])
        return (steps - starts[..., None]) * self.mask(lengths, steps)

    def parts(self, length: int, size: int) -> tuple[slice, slice]:
        if self.left:
            return slice(size - length, size), slice(0, size - length)
        return slice(0, length), slice(length, size)


def crossed(masks: Sequence[A]) -> A:
    """`[B, H]` and `[B, W]` give `[B, H, W]`."""
    combined = masks[0]
    for mask in masks[1:]:
        earlier = _with_axes(combined, combined.ndim, mask.ndim - 1)
        combined = earlier & _with_axes(mask, 1, combined.ndim - 1)
    return combined


def _with_axes(mask: A, place: int, count: int) -> A:
    """With `count` more axes of size 1 at `place`."""
    index: tuple[Any, ...] = (*[slice(None)] * place, *[None] * count)
    return mask[index]
