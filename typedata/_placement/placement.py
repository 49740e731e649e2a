"""The plainest placement, a row for each sample, and what the others override."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import torch
from torch import Tensor

from typedata._arrays import A

if TYPE_CHECKING:
    Size = int
else:
    Size = int | torch.SymInt | Tensor  # as it is under export and tracing


@dataclass(frozen=True)
class Placement:
    """Stacked: sample `i` is row `i`, and fills it. Plain data, which `torch.compile` traces."""

    lead: ClassVar[tuple[str, ...]] = ("batch",)
    """The axes of the batch's tensor that come before a sample's own."""
    packed: ClassVar[bool] = False

    pads: bool
    """Whether there may be padding."""

    @property
    def moves_starts(self) -> bool:
        """Whether a sample may start past 0, so that indices into it must be shifted."""
        return False

    def batch_axis(self, sample_axis: int) -> int:
        """Which axis of the batch's tensor an axis of a sample is."""
        if sample_axis < 0:
            return sample_axis
        return sample_axis + len(self.lead)

    def lead_shape(self, count: int) -> list[int]:
        return [count]

    def size(self, lengths: Sequence[int]) -> int:
        """The size of the axis that holds samples of these lengths."""
        return max(lengths, default=0)

    def starts(self, lengths: A, size: Size) -> A:
        """Where on that axis each sample's data begins."""
        return lengths * 0

    def parts(self, length: int, size: int) -> tuple[slice, slice]:
        """Of the part that one sample owns, that which holds data, and that which holds padding."""
        return slice(0, length), slice(length, size)

    def rows(self, batched: A, axis: int, lengths: Sequence[int]) -> list[A]:
        """Views of the part that each sample owns, with any padding. `axis` is a sample's."""
        return [batched[row, ...] for row in range(batched.shape[0])]
