"""Batches of items that hold several samples. An item is good or bad as a whole."""

from collections.abc import Callable
from itertools import groupby
from operator import itemgetter
from typing import Any

from typedata._collate.collator import Collated
from typedata._columns.rows import Rows
from typedata._convert.items import Item
from typedata._sources.items import flattened
from typedata._validate.screening import BadSample


def collate_items(rows: Rows, collate: Callable[[Rows], Collated], *, regroup: bool) -> Collated:
    """Bad items are listed by their position, each with the error of its first bad sample.

    With `regroup`, `collate` gives a list of samples, and the result has them as items again.
    """
    samples, owners = flattened(rows)
    bad: dict[int, BadSample] = {}
    while True:
        collated = collate(samples)
        for position, error in collated.bad:
            bad.setdefault(owners[position], BadSample(owners[position], error))
        kept = [position for position, owner in enumerate(owners) if owner not in bad]
        owners = [owners[position] for position in kept]
        if len(kept) == collated.tally.samples:
            break
        samples = samples.select(kept)
    batch = collated.batch
    if regroup:
        batch = _grouped(batch, owners)
    return Collated(batch, collated.tally, list(bad.values()))


def _grouped(samples: list[Any], owners: list[int]) -> list[Item]:
    groups = groupby(zip(owners, samples, strict=True), key=itemgetter(0))
    return [Item(sample for _, sample in group) for _, group in groups]
