"""The size of every dim in every sample: fields must agree on it, and it has bounds."""

import sys
from collections.abc import Iterable, Sequence
from itertools import islice, repeat
from typing import Any

from typedata._collate.columns.column import Column
from typedata._schema.spec.layout import Axis, Dim, Layout, empty_size
from typedata._schema.spec.shapes import Formula, evaluate, evaluate_each

Sizes = dict[Dim, Sequence[Any]]
"""A ragged dim has an int for each sample, or with `per` a tuple of them. Any other dim has `None`
for a sample in which no field gives it."""


def bind(
    layout: Layout,
    columns: Iterable[Column],
    count: int,
    suspects: set[int],
    shared: Sizes | None = None,
) -> Sizes:
    """Find each dim's size in each sample. One whose fields disagree becomes a suspect.

    For the items of a list, `shared` has their samples' sizes. Until then, arithmetic waits.
    """
    sizes: Sizes = dict(shared or ())
    derived: list[tuple[Axis, Sequence[Any]]] = []
    for column in columns:
        for axis, own in column.sizes.items():
            given = column.for_all(own, count)
            if axis.dim is None:
                derived.append((axis, given))
            elif (known := sizes.setdefault(axis.dim, given)) is not given and known != given:
                sizes[axis.dim] = _merged(known, given, suspects)
    if len(sizes) < len(layout.dims):
        for dim in layout.dims.values():
            sizes.setdefault(dim, [None] * count)
    if layout.shared and shared is None:
        return sizes
    for axis, given in derived:
        suspects.update(_breaking_formula(axis, given, sizes))
    return sizes


def _merged(known: Sequence[Any], given: Sequence[Any], suspects: set[int]) -> list[Any]:
    merged = list(known)
    for position, size in enumerate(given):
        if merged[position] is None:
            merged[position] = size
        elif size is not None and size != merged[position]:
            suspects.add(position)
    return merged


def _breaking_formula(axis: Axis, given: Sequence[Any], sizes: Sizes) -> list[int]:
    """The samples in which an axis such as `time//4` has another size."""
    try:
        if list(islice(evaluate_each(axis.formula, sizes.__getitem__), len(given))) == list(given):
            return []
    except (TypeError, ZeroDivisionError):  # some sample lacks a dim
        pass
    return [
        position
        for position, size in enumerate(given)
        if size is not None and size != _evaluate_one(axis.formula, sizes, position)
    ]


def _evaluate_one(formula: Formula, sizes: Sizes, position: int) -> int | None:
    try:
        return evaluate(formula, lambda dim: sizes[dim][position])
    except (TypeError, ZeroDivisionError):
        return None


def longest_pieces(dim: Dim, sizes: Sizes) -> Sequence[int]:
    """Each sample's size on a ragged dim. With `per`, that of its longest piece."""
    if dim.outer is None:
        return sizes[dim]
    return [max(each, default=0) for each in sizes[dim]]


def truncate_sizes(dim: Dim, sizes: Sizes) -> list[int]:
    """Cut a dim's sizes to its `max_length`. Returns the samples that were longer."""
    assert dim.ragged is not None and dim.ragged.max_length is not None
    longest, uncut = dim.ragged.max_length, sizes[dim]
    too_long = [position for position, size in enumerate(uncut) if size and size > longest]
    if too_long:
        sizes[dim] = cut = list(uncut)
        for position in too_long:
            cut[position] = longest
    return too_long


def out_of_bounds(dim: Dim, sizes: Sequence[Any]) -> list[int]:
    """The samples that are too short or too long on a ragged dim."""
    assert dim.ragged is not None
    least, longest = dim.min_length, dim.ragged.longest
    if longest is None:
        longest = sys.maxsize
    if dim.outer is not None:
        return [
            position
            for position, lengths in enumerate(sizes)
            if lengths and not least <= min(lengths) <= max(lengths) <= longest
        ]
    return [
        position
        for position, size in enumerate(sizes)
        if size is not None and not least <= size <= longest
    ]


def fill_absent(dim: Dim, sizes: Sizes) -> None:
    """Give a ragged dim the size 0 in each sample where only absent fields have it."""
    if None not in sizes[dim]:
        return
    outers = repeat(None) if dim.outer is None else sizes[dim.outer]
    pairs = zip(sizes[dim], outers, strict=False)
    sizes[dim] = [empty_size(outer) if size is None else size for size, outer in pairs]
