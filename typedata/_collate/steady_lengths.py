"""The replay of what fields must agree on: each sample's length on a ragged dim. See `steady`."""

import sys
from collections.abc import Mapping, Sequence

from typedata._collate.steady_stacks import Unsteady
from typedata._collate.writer import Job
from typedata._spec.layout import Dim


class Binder:
    """Gives one ragged dim its lengths, within its bounds."""

    def __init__(self, dim: Dim, *, cuttable: bool) -> None:
        assert dim.ragged is not None
        self.dim, self.least = dim, dim.min_length
        self.longest = sys.maxsize if dim.ragged.longest is None else dim.ragged.longest
        self.may_cut = cuttable and self.longest == dim.ragged.max_length
        self.cuts_left = dim.ragged.truncate == "left"

    def bind(self, lengths: Sequence[int], job: Job) -> bool:
        """Take one field's lengths. Returns whether it has to cut some values to `longest`."""
        dim, sizes = self.dim, job.shapes.sizes
        if dim not in job.uncut:
            job.uncut[dim] = lengths
            sizes[dim] = self._within_bounds(lengths, job)
        elif job.uncut[dim] != lengths:
            raise Unsteady
        return sizes[dim] is not job.uncut[dim]

    def _within_bounds(self, lengths: Sequence[int], job: Job) -> Sequence[int]:
        longest = self.longest
        if self.least and min(lengths) < self.least:
            raise Unsteady
        if longest == sys.maxsize or max(lengths) <= longest:
            return lengths
        if not self.may_cut:
            raise Unsteady
        cut = list(lengths)
        for position, length in enumerate(lengths):
            if length > longest:
                cut[position] = longest
                job.truncated.add(position)
        return cut


Binders = Mapping[Dim, Binder]
