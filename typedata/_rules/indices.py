"""`index_into`: positions along another dim, such as the ends of a graph's edges."""

import numpy as np

from typedata._convert.mismatch import Mismatch
from typedata._placement import placement_of
from typedata._rules.interval import Interval, first_of, hint_for_id, remap_hint
from typedata._rules.rule import DimSizes, Example, kinds_of, require_fixed_start, size_of
from typedata._spec.layout import Field, Layout
from typedata._spec.models import FieldSpec
from typedata._spec.options import require


class Indices(Interval):
    """Each value is below its own sample's size on that dim."""

    def __init__(self, field: Field) -> None:
        super().__init__(field, low=0)
        assert field.index_into is not None
        self.target = field.index_into
        self.axes = (self.target,)

    @classmethod
    def options_for(cls, spec: FieldSpec) -> tuple[str, ...]:
        if kinds_of(spec) == {"integer"}:
            return ("index_into",)
        return ()

    @classmethod
    def check_options(cls, spec: FieldSpec) -> None:
        if spec.index_into is not None:
            require(len(spec.index_into.split()) == 1, "index_into", "index_into names one dim")

    @classmethod
    def applies_to(cls, spec: FieldSpec) -> bool:
        return spec.index_into is not None

    def check_layout(self, layout: Layout) -> None:
        require_fixed_start(self.target, "index_into")
        if placement_of([self.target.ragged]).moves_starts:
            require(
                self.ignored is None or self.ignored < 0,
                "ignore_index",
                "a shifted index could equal ignore_index. Use a negative ignore_index",
            )

    def faults(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> np.ndarray:
        return self.unless_ignored((values < 0) | (values >= size_of(self.target, sizes)), values)

    def holds(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> bool:
        return not np.count_nonzero(self.faults(values, dtype, sizes))

    def explain(
        self, values: np.ndarray, dtype: str, sizes: DimSizes, where: str
    ) -> list[Mismatch]:
        faults = self.faults(values, dtype, sizes)
        if not faults.any():
            return []
        size = int(size_of(self.target, sizes))
        wanted = f"an index into {self.spec.index_into} (size {size})"
        hint = hint_for_id(values[faults][0].item(), size) or remap_hint(size)
        return [self.mismatch("index", wanted, first_of(values, faults) + where, hint)]

    def shape_example(self, example: Example) -> None:
        super().shape_example(example)
        example.high = min(example.high, int(size_of(self.target, example.sizes)) - 1)
