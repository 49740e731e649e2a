"""One field of many samples."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate, compress, pairwise
from typing import Any

import numpy as np
from torch import Tensor

from typedata._check.arrays import Array, along, bits, bits_as_numbers, flatten, from_bits, numbers
from typedata._check.diagnosis.adjusting import truncated
from typedata._check.rules.rule import Piece, Rule, pieces_of
from typedata._collate.columns.rows import as_array
from typedata._collate.columns.table_values import ColumnSlice
from typedata._schema.spec.layout import Axis, Dim, Field

PerSample = Mapping[Dim, Sequence[Any]]
"""Each dim's value in each sample, or `None` where no field gives it one."""
Written = tuple[int, list[int], list[int]]
"""The count of elements other than padding, the samples out of bounds, and the samples declined."""


class Column:
    """One field's Python objects or records, for many samples. The subclasses hold numbers."""

    __slots__ = ("converted", "field", "positions", "sizes", "values")

    def __init__(
        self, field: Field, values: Sequence[Any], positions: Sequence[int], converted: bool = True
    ) -> None:
        self.field = field
        self.values = values
        """The values that are present."""
        self.positions = positions
        """The sample that each value belongs to."""
        self.converted = converted
        """Whether `values` are just what checked samples would hold."""
        self.sizes: dict[Axis, Sequence[Any]] = {}
        """For each axis that is not a number, its size in each value."""

    def for_all(self, items: Sequence[Any], count: int) -> Sequence[Any]:
        """`items`, one for each value, with `None` for each sample that has none."""
        if len(items) == count:
            return items
        spread: list[Any] = [None] * count
        for position, item in zip(self.positions, items, strict=True):
            spread[position] = item
        return spread

    def present(self, count: int) -> np.ndarray:
        mask = np.zeros(count, bool)
        mask[as_array(self.positions)] = True
        return mask

    def _kept(self, renumbered: Sequence[int | None]) -> tuple[list[bool], list[Any], list[int]]:
        """Which values stay, those values, and their new positions."""
        moved = [renumbered[position] for position in self.positions]
        stays = [position is not None for position in moved]
        return stays, list(compress(self.values, stays)), [p for p in moved if p is not None]

    def select(self, renumbered: Sequence[int | None]) -> "Column":
        """The column without the samples whose new position is `None`."""
        _, values, positions = self._kept(renumbered)
        return type(self)(self.field, values, positions, self.converted)

    def cut(self, place: int, length: int) -> None:
        """Truncate every value to `length` on one of the field's axes."""
        self.values = self._cut_values(place, length)

    def _cut_values(self, place: int, length: int) -> list[Any]:
        axis = self.field.axes[place]
        return [
            truncated(value, self.field, place, length) if size > length else value
            for value, size in zip(self.values, self.sizes[axis], strict=True)
        ]

    def breaking(self, rules: Sequence[Rule], sizes: PerSample) -> list[int]:
        """The positions of the samples that break a rule."""
        return []


class Pieces(Column):
    """A converted tensor or array for each sample: they are large, or cannot be joined."""

    __slots__ = ()

    def arrays(self) -> list[np.ndarray]:
        return list(map(bits, self.values))

    def each_numbers(self) -> Iterator[np.ndarray]:
        return map(numbers, flatten(self.values, self.field.depth + 1))

    def breaking(self, rules: Sequence[Rule], sizes: PerSample) -> list[int]:
        return [
            position
            for position, value in zip(self.positions, self.values, strict=True)
            if not passes(rules, pieces_of(value, self.field.depth), sizes, position)
        ]


class Joined(Column):
    """All values in one fresh array, so that each step is one call for the whole batch."""

    __slots__ = ("array", "axis", "checked", "dtype", "lengths", "tensor")

    def __init__(
        self,
        field: Field,
        values: Sequence[Any],
        positions: Sequence[int],
        array: np.ndarray,
        dtype: str,
        axis: int = 0,
        lengths: Sequence[int] | None = None,
    ) -> None:
        self.field, self.values, self.positions = field, values, positions
        self.converted = self.checked = False
        """`checked` says that the values passed their rules while they were copied."""
        self.sizes = {}
        self.array, self.dtype = array, dtype
        """The joined numbers, and their dtype's name. bfloat16 is held as its bits."""
        self.axis, self.lengths = axis, lengths
        """Each value's length on `axis`. Without lengths, they are stacked on a new first axis."""
        self.tensor: Tensor | None = None
        """`array` as a tensor, if it lies in the batch's own memory already."""

    def arrays(self) -> list[np.ndarray]:
        if self.lengths is None:
            return [self.array[row, ...] for row in range(len(self.array))]
        bounds = pairwise(accumulate(self.lengths, initial=0))
        return [self.array[along(self.axis, slice(start, end))] for start, end in bounds]

    def pieces(self) -> Sequence[Array]:
        """Each sample's part of `array`, as a value that needs no conversion."""
        if self.dtype == "bfloat16":
            return [from_bits(array, self.dtype) for array in self.arrays()]
        return self.arrays()

    def numbers(self) -> np.ndarray:
        return bits_as_numbers(self.array, self.dtype)

    def each_numbers(self) -> Iterator[np.ndarray]:
        yield self.numbers()

    def repeated(self, per_value: Sequence[Any] | np.ndarray) -> np.ndarray:
        """An entry for each value becomes one for each index on the joined axis."""
        if self.lengths is None:
            return np.asarray(per_value)
        return np.asarray(per_value).repeat(self.lengths)

    def broadcast(self, per_sample: Sequence[int | None] | np.ndarray) -> np.ndarray:
        """Each sample's number, in a shape that broadcasts to `array`."""
        lacks_some = isinstance(per_sample, list) and None in per_sample
        if lacks_some or len(per_sample) > len(self.positions):
            per_sample = [per_sample[position] or 0 for position in self.positions]
        trailing = [1] * (self.array.ndim - self.axis - 1)
        return self.repeated(per_sample).reshape(-1, *trailing)

    def owners(self, marked: np.ndarray) -> list[int]:
        """The positions of the samples that have a marked element."""
        others = tuple(axis for axis in range(marked.ndim) if axis != self.axis)
        return np.unique(self.repeated(as_array(self.positions))[marked.any(others)]).tolist()

    def breaking(self, rules: Sequence[Rule], sizes: PerSample) -> list[int]:
        if self.checked:
            return []
        found = []
        for rule in rules:
            found += rule.breaking(self, {dim: self.broadcast(sizes[dim]) for dim in rule.dims})
        return found

    def select(self, renumbered: Sequence[int | None]) -> Column:
        stays, values, positions = self._kept(renumbered)
        if not values:  # `array` would keep the sizes and the dtype of those that go
            return Pieces(self.field, values, positions)
        array = self.array.compress(self.repeated(stays), self.axis)
        column = Joined(self.field, values, positions, array, self.dtype, self.axis)
        column.converted = self.converted
        if self.lengths is not None:
            column.lengths = list(compress(self.lengths, stays))
        return column

    def cut(self, place: int, length: int) -> None:
        uncut = Column(self.field, self.values, self.positions)
        uncut.sizes = dict(self.sizes)
        assert self.lengths is not None
        old, from_left = np.array(self.lengths), self.field.axes[place].cuts_left
        kept = np.minimum(old, length)
        runs = np.empty((len(old), 2), np.int64)  # for each value, what comes first and what last
        runs[:, int(from_left)], runs[:, 1 - from_left] = kept, old - kept
        stays = np.array([not from_left, from_left] * len(old)).repeat(runs.ravel())
        self.array = self.array[along(self.axis, stays)]
        self.lengths = kept.tolist()
        make: Callable[[], Sequence[Any]] = partial(uncut._cut_values, place, length)
        if type(uncut.values) is ColumnSlice:
            make = copy.copy(self).pieces
        self.values = Deferred(len(old), make)


class Measured(Column):
    """Values of which only the shapes were read. Writing them converts, cuts and judges them."""

    __slots__ = ("dtype",)

    dtype: str

    def write(self, count: int, out: np.ndarray | None, starts: np.ndarray | None) -> Written:
        """Fill `out`, the field's memory for `count` samples. Without it, only judge the values.

        `starts` are the samples' on the packed axis, if there is one.
        """
        raise NotImplementedError

    def cut(self, place: int, length: int) -> None:
        return

    def breaking(self, rules: Sequence[Rule], sizes: PerSample) -> list[int]:
        _, out_of_bounds, declined = self.write(self.positions[-1] + 1, None, None)
        return out_of_bounds + declined


class Deferred(Sequence[Any]):
    """Values that are made only if they are asked for. A batch needs just their array."""

    def __init__(self, count: int, make: Callable[[], Sequence[Any]]) -> None:
        self._count, self._make = count, make

    @cached_property
    def _values(self) -> Sequence[Any]:
        return self._make()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __getitem__(self, position: Any) -> Any:
        return self._values[position]


def passes(rules: Sequence[Rule], pieces: list[Piece], sizes: PerSample, position: int) -> bool:
    """Whether one sample's value keeps every rule."""
    for rule in rules:
        own = {dim: sizes[dim][position] or 0 for dim in rule.dims}
        if not rule.holds_in_sample(pieces, own):
            return False
    return True
