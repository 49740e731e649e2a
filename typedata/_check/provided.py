"""The check of a computed field that a sample provides.

It must be what we would compute for that sample alone.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from typedata._check.arrays import flatten, numbers, positions_within
from typedata._check.convert.converter import Converter
from typedata._check.convert.mismatch import Mismatch
from typedata._schema.spec.layout import Field
from typedata._schema.spec.shapes import evaluate
from typedata._schema.text import brief


class ProvidedCheck:
    """Compares a sample's own value of a computed field with the one that is due."""

    def __init__(self, field: Field) -> None:
        self.field, self.spec = field, field.spec
        self.converter = Converter(field)

    def check(self, value: Any, sizes: Sequence[Any]) -> None:
        """Raise a `Mismatch` unless `value` fits the sample's `sizes` on the field's dims."""
        spec, depth = self.spec, self.field.depth
        is_plain_mask = spec.mask_of and not self.field.derived and type(value) is list
        if is_plain_mask and [len(value)] == [value.count(1)] == list(sizes):
            return
        pieces = [numbers(piece) for piece in flatten(self.converter.arrays(value, depth), depth)]
        got = np.concatenate([[], *map(np.ravel, pieces)]) if depth else pieces[0]
        due = self._due(sizes)
        if np.array_equal(got, due) or not (got.size or due.size):
            return
        hint = "Leave it out: the collate makes it."
        if spec.mask_of and not got.all():
            hint = "This sample is padded already. Tokenize with padding=False."
        option = spec.computed or ""
        wanted, found = (brief(each.astype(got.dtype).tolist()) for each in (due, got))
        message = f"expected {wanted} ({option} {getattr(spec, option)}), got {found}"
        raise Mismatch("computed", message, hint)

    def _due(self, sizes: Sequence[Any]) -> np.ndarray:
        if self.field.derived:
            size_of = dict(zip(self.field.of, sizes, strict=True)).get
            sizes = [max(0, evaluate(axis.formula, size_of)) for axis in self.field.derived]
        lengths = sizes[-1] if isinstance(sizes[-1], tuple) else sizes[-1:]
        if self.spec.lengths_of:
            return np.array(sizes[-1])
        if self.spec.positions_of:
            return _positions(lengths)
        if self.spec.offsets_of:
            return np.cumsum([0, *lengths])
        if self.spec.segments_of:
            return np.zeros(sizes, np.int64)
        if self.spec.max_length_of:
            return np.array(max(lengths, default=0))
        if self.field.depth:
            return np.ones(sum(map(math.prod, zip(*sizes[self.field.depth :], strict=True))), bool)
        return np.ones(sizes, bool)


def _positions(lengths: Sequence[int]) -> np.ndarray:
    return positions_within(np.array(lengths, np.int64))
