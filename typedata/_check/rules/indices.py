"""The rule for `index_into`: positions along another dim, such as the ends of a graph's edges."""

import numpy as np

from typedata._check.convert import hints
from typedata._check.convert.mismatch import Mismatch
from typedata._check.rules.interval import Interval, first_of, hint_for_id, remap_hint
from typedata._check.rules.rule import (
    DimSizes,
    Example,
    Piece,
    kinds_of,
    require_fixed_start,
    size_of,
)
from typedata._schema.spec.layout import Field, Layout
from typedata._schema.spec.models import FieldSpec, require
from typedata._schema.spec.shapes import parse_shape


class IndexInto(Interval):
    """The rule that each value is below its own sample's size on the indexed dim."""

    def __init__(self, field: Field) -> None:
        super().__init__(field, low=0)
        self.axes = field.index_into

    @classmethod
    def options_for(cls, spec: FieldSpec) -> tuple[str, ...]:
        if kinds_of(spec) == {"integer"}:
            return ("index_into",)
        return ()

    @classmethod
    def check_options(cls, spec: FieldSpec) -> None:
        if spec.index_into is None or len(spec.index_into.split()) == 1:
            return
        axes = parse_shape(spec.shape or "")
        has_two_rows = len(axes) == 2 and axes[0].formula == 2 and not axes[1].variadic
        require(
            len(spec.index_into.split()) == 2 and has_two_rows,
            "index_into",
            "index_into names one dim, or one for each row of a shape such as '2 edges'",
        )

    @classmethod
    def applies_to(cls, spec: FieldSpec) -> bool:
        return spec.index_into is not None

    def check_layout(self, layout: Layout) -> None:
        for target in self.axes:
            require_fixed_start(target, "index_into")
            if target.ragged is not None and target.ragged.moves_starts:
                require(
                    self.ignored is None or self.ignored < 0,
                    "ignore_index",
                    "a shifted index could equal ignore_index. Use a negative ignore_index",
                )

    def faults(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> np.ndarray:
        limit = size_of(self.axes[0], sizes)
        if len(self.axes) == 2:
            limit = by_row(limit, size_of(self.axes[1], sizes))
        return self.unless_ignored((values < 0) | (values >= limit), values)

    def holds(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> bool:
        return not np.count_nonzero(self.faults(values, dtype, sizes))

    def explain(
        self, values: np.ndarray, dtype: str, sizes: DimSizes, where: str
    ) -> list[Mismatch]:
        faults = self.faults(values, dtype, sizes)
        if not faults.any():
            return []
        target = self.axes[0]
        if len(self.axes) == 2 and not faults[0].any():
            target = self.axes[1]
        size = int(size_of(target, sizes))
        wanted = f"an index into {target.text} (size {size})"
        hint = hint_for_id(values[faults][0].item(), size) or remap_hint(size)
        if len(self.axes) == 2 and self.holds(values[::-1], dtype, sizes):
            hint = f"They fit with the rows swapped: is {self.axes[0].text} the first?\n{hint}"
        return [self.mismatch("index", wanted, first_of(values, faults) + where, hint)]

    def truncation_hint(self, uncut: list[Piece]) -> str:
        return hints.CUT_OFF

    def shape_example(self, example: Example) -> None:
        super().shape_example(example)
        for target in self.axes:
            example.high = min(example.high, int(size_of(target, example.sizes)) - 1)


def by_row(
    first: int | np.integer | np.ndarray, second: int | np.integer | np.ndarray
) -> np.ndarray:
    """A number for each row of a `2 edges` field, which broadcasts to one sample's or to many."""
    return np.where([[True], [False]], first, second)
