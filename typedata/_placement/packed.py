"""Samples end to end, without padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import ClassVar

import numpy as np

from typedata._placement.placement import A, Placement, Size, along


@dataclass(frozen=True)
class Packed(Placement):
    """With no batch axis, as graphs are batched."""

    lead: ClassVar[tuple[str, ...]] = ()
    packed: ClassVar[bool] = True

    @property
    def moves_starts(self) -> bool:
        return True

    def lead_shape(self, count: int) -> list[int]:
        return [1] * len(self.lead)

    def size(self, lengths: Sequence[int]) -> int:
        return sum(lengths)

    def starts(self, lengths: A, size: Size) -> A:
        return lengths.cumsum(0) - lengths

    def without_lead(self, batched: A) -> A:
        return batched[(0,) * len(self.lead)]

    def rows(self, batched: A, axis: int, lengths: Sequence[int]) -> list[A]:
        joined = self.without_lead(batched)
        bounds = pairwise(accumulate(lengths, initial=0))
        return [joined[along(axis, slice(start, end))] for start, end in bounds]


@dataclass(frozen=True)
class PackedInRow(Packed):
    """Behind a batch axis of size 1, as language models take packed documents."""

    lead: ClassVar[tuple[str, ...]] = ("1",)


def positions_within(lengths: np.ndarray) -> np.ndarray:
    """For samples laid end to end, each element's position within its own."""
    starts = (lengths.cumsum() - lengths).repeat(lengths)
    return np.arange(len(starts)) - starts
