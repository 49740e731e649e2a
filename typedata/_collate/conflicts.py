"""Samples that are good alone, but do not fit the others in their batch."""

import statistics
from collections import Counter
from collections.abc import Callable

from typedata._collate.columns.sizes import Sizes, longest_pieces
from typedata._collate.screening import Conflict, Screening
from typedata._schema.errors import Problem, SampleId
from typedata._schema.spec.layout import Dim, Field, Layout

OUTLIER_RATIO = 8.0
"""A sample this many times as long as the median one is to blame if memory runs out."""

OtherSamples = Callable[[], Sizes]
"""Gives the sizes of some more samples from the dataset, which decide where a batch is split."""


def odd_ones(dim: Dim, screening: Screening, others: OtherSamples | None) -> list[Conflict]:
    """The samples that differ from most on a dim that is not ragged."""
    sizes = screening.columns.sizes[dim]
    if sizes.count(sizes[0]) == len(sizes):
        return []
    votes = Counter(size for size in sizes if size is not None)
    most = max(votes.values())
    tied = [size for size, count in votes.items() if count == most]
    usual = tied[0]
    if len(tied) > 1 and others is not None:
        usual = max(tied, key=others()[dim].count)
    layout, like = screening.screen.checker.layout, screening.id_of(sizes.index(usual))
    problems = {size: disagreement(layout, dim, size, usual, like) for size in votes}
    return [
        Conflict(position, problems[size])
        for position, size in enumerate(sizes)
        if size is not None and size != usual
    ]


def disagreement(
    layout: Layout, dim: Dim, got: object, usual: object, like: SampleId | None = None
) -> Problem:
    field = _first_field_on(dim, layout)
    if dim.holds == "dtype":
        hint = "Declare one exact dtype, and samples are converted to it."
    elif field.spec.views and dim in (field.axes[0].dim, field.view_sizes):
        hint = (
            "Each position is batched on its own, so samples have as many views, in one order. "
            "For lists that differ, declare collate='list', or a ragged axis."
        )
    elif dim.anonymous or dim.holds == "sizes":
        hint = "If these sizes may vary, give each axis a name and list it in ragged=."
    else:
        hint = (
            f'If {dim} may vary, declare it: class {layout.name}(Schema, ragged="{dim}"), '
            f"or ragged: [{dim}] in a file. It is then padded."
        )
    wanted = f"{dim} = {_spelled(usual)}"
    if like is not None:
        wanted += f" as in {like}"
    message = f"expected {wanted}, got {_spelled(got)}"
    return Problem(field.name, "ragged", message, hint)


def _spelled(size: object) -> object:
    return list(map(_spelled, size)) if isinstance(size, tuple) else size


def _first_field_on(dim: Dim, layout: Layout) -> Field:
    return next(
        field
        for field in layout.all_fields
        if dim in (field.dtype_dim, field.view_sizes) or any(axis.dim is dim for axis in field.axes)
    )


def past_the_end(dim: Dim, layout: Layout, sizes: Sizes) -> list[Conflict]:
    """The samples for which the one run of a dim with `pack=True` and `pad_to` has no room."""
    assert dim.ragged is not None and dim.ragged.longest_run is not None
    size, total = dim.ragged.longest_run, sum(sizes[dim])
    if total <= size:
        return []
    message = f"expected {dim} to add up to at most {size} (pad_to) in a batch, got {total}"
    hint = f"Give the loader max_tokens={size}, or raise pad_to. pack='row' gives several rows."
    problem = Problem(_first_field_on(dim, layout).name, "length", message, hint)
    found, room = [], size
    for position, length in enumerate(sizes[dim]):
        if length > room:
            found.append(Conflict(position, problem))
        else:
            room -= length
    return found


def too_long_for_memory(layout: Layout, sizes: Sizes, error: Exception) -> list[Conflict]:
    """The sample that a batch which could not be allocated is padded to, if it is an outlier."""
    worst, found = OUTLIER_RATIO, []
    for dim in layout.ragged:
        lengths = longest_pieces(dim, sizes)
        longest, usual = max(lengths), statistics.median_low(lengths)
        if dim.packed or longest <= worst * max(usual, 1):
            continue
        message = (
            f"expected {dim} of about {usual} like the others, got {longest}, and padding "
            f"{len(lengths)} samples to that takes more memory than there is ({error})"
        )
        hint = f"Declare Ragged({dim.name!r}, max_length=...), with truncate= to keep such samples."
        problem = Problem(_first_field_on(dim, layout).name, "length", message, hint)
        worst, found = longest / max(usual, 1), [Conflict(lengths.index(longest), problem)]
    return found
