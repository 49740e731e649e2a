"""The order of a report's warnings, and one warning for a fault that several collectors see."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from typedata._audit.report.warning import DataWarning
from typedata._schema.spec.layout import Layout

WORST_FIRST = (
    *("incomplete", "empty"),
    *("substitute", "overwritten", "drift", "generator", "open file"),
    *("inf", "nan", "sentinel", "flat", "empty sample", "blank", "blurred mask", "misspelt"),
    *("minority", "scale", "length", "nearly constant", "outliers", "rare class", "garbled"),
)
"""Kinds of warning. Of two that see one fault, the one that names its cause comes first."""
MILDEST_LAST = ("missing", "duplicates", "near duplicates")

_WITHOUT_CONTENT = {"nan", "sentinel", "flat", "empty sample", "blank"}
_OF_VALUES = {*WORST_FIRST[WORST_FIRST.index("inf") :], "missing"}
"""The kinds that may be symptoms of one fault."""


def ranked(
    warnings: Iterable[DataWarning], layout: Layout, is_bad: Callable[[int], bool]
) -> list[DataWarning]:
    """The warnings, worst first, without those that only repeat an error or another warning."""
    kept: list[DataWarning] = []
    for warning in sorted(warnings, key=_rank):
        if warning.kind not in _OF_VALUES:
            if not any(_are_copies_for(warning, each) for each in kept):
                kept.append(warning)
            continue
        earlier = [each for each in kept if each.kind in _OF_VALUES]
        twin = next((each for each in earlier if _are_twins(each, warning)), None)
        if twin is not None:
            also = f"Likewise {warning.headline.rpartition(', in ')[0]}."
            kept[kept.index(twin)] = replace(twin, hint=f"{also}\n{twin.hint}")
        elif not (_is_explained(warning, earlier, layout) or all(map(is_bad, warning.positions))):
            kept.append(warning)
    return kept


def _rank(warning: DataWarning) -> tuple[int, int]:
    order = (*WORST_FIRST, None, *MILDEST_LAST)
    if warning.kind not in order:
        return order.index(None), 0
    return order.index(warning.kind), -len(warning.indices)


def _are_copies_for(copies: DataWarning, cause: DataWarning) -> bool:
    """Whether some duplicates are just the samples of another warning, such as rows of NaN."""
    if copies.kind not in ("duplicates", "labels differ"):
        return False
    ours, theirs = set(copies.positions), set(cause.positions)
    if cause.kind == "repeated id":  # which names only the later of each pair
        return copies.kind == "duplicates" and theirs <= ours and len(ours) <= 2 * len(theirs)
    return cause.kind in _WITHOUT_CONTENT and ours <= theirs


def _are_twins(first: DataWarning, second: DataWarning) -> bool:
    """Whether two warnings say the same of the same samples, in different fields."""
    is_alike = first.kind == second.kind and first.field != second.field
    return is_alike and first.positions == second.positions


def _is_explained(warning: DataWarning, earlier: list[DataWarning], layout: Layout) -> bool:
    """Whether all its samples are named already, for its field or one that shares a dim."""
    dims = {
        field.name: {dim for axis in field.axes for dim in axis.dims} for field in layout.all_fields
    }
    own = dims.get(warning.field or "", set())
    is_of_size = warning.kind in ("length", "minority")
    named = [
        each.positions
        for each in earlier
        if each.field == warning.field or (is_of_size and own & dims.get(each.field or "", set()))
    ]
    return bool(named) and bool(np.isin(warning.positions, np.concatenate(named)).all())
