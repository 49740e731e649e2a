"""A computed field that samples provide, such as a tokenizer's mask, checked for a whole batch."""

from itertools import repeat

import numpy as np

from typedata._arrays import positions_within
from typedata._columns.column import Column
from typedata._columns.join import Joiner
from typedata._columns.sizes import Sizes
from typedata._validate.brought import BroughtCheck


class ProvidedColumnCheck:
    def __init__(self, check: BroughtCheck) -> None:
        self.check, self.field, self.spec = check, check.field, check.spec
        self.joiner = Joiner(self.field, check.converter, ())
        is_per_element = self.spec.mask_of or self.spec.positions_of
        self.is_vector = len(self.field.axes) == 1 and bool(is_per_element)

    def breaking(self, column: Column, sizes: Sizes) -> list[int]:
        """The positions of the samples that provide another value."""
        if not column.values or (self.is_vector and self._all_agree(column, sizes)):
            return []
        found = []
        for position, value in zip(column.positions, column.values, strict=True):
            try:
                self.check.check(value, [sizes[dim][position] for dim in self.field.of])
            except Exception:  # the diagnosis meets it again, and names the sample
                found.append(position)
        return found

    def _all_agree(self, column: Column, sizes: Sizes) -> bool:
        """A tokenizer's masks and positions, for the whole batch at once."""
        values = column.values
        lengths = list(map(sizes[self.field.of[0]].__getitem__, column.positions))
        if self.spec.mask_of and set(map(type, values)) == {list}:
            try:
                return list(map(len, values)) == list(map(list.count, values, repeat(1))) == lengths
            except Exception:  # from comparing some item
                return False
        joined = self.joiner.join(values, column.positions, None)
        if joined is None or joined.array.ndim != 1 or joined.lengths != lengths:
            return False
        due = 1 if self.spec.mask_of else positions_within(np.array(lengths, np.int64))
        return bool((joined.numbers() == due).all())
