"""From what a dataset gives for one key to samples, and back to what its user sees."""

from collections.abc import Callable, Mapping
from typing import Any

from typedata._check.convert.many import Item, as_mapping, member_id
from typedata._check.convert.tuples import as_tuple
from typedata._collate.columns.rows import Rows, SampleIds
from typedata._schema.errors import SampleId
from typedata._schema.sample import id_of


def checked_item(
    validate: Callable[[object, SampleId], Any], item: Item, item_id: SampleId, output: str
) -> Item:
    samples = (validate(raw, member_id(item_id, number)) for number, raw in enumerate(item))
    if output == "tuple":
        return Item(map(as_tuple, samples))
    return Item(samples)


def flattened(rows: Rows) -> tuple[Rows, list[int]]:
    """A row for each sample, and for each of these the position of its item."""
    samples: list[object] = []
    ids, trusted, owners = [], [], []
    trusted_items = set(rows.trusted)
    for position, (raw, item_id) in enumerate(zip(rows.samples, rows.ids, strict=True)):
        is_trusted = position in trusted_items
        members = [(raw, item_id)]
        if type(raw) is Item or (is_trusted and _is_rebuilt_item(raw)):
            members = [(each, member_id(item_id, number)) for number, each in enumerate(raw)]
        for sample, sample_id in members:
            if is_trusted:
                trusted.append(len(samples))
                sample_id = id_of(sample) or sample_id
            samples.append(as_mapping(sample))
            ids.append(sample_id)
            owners.append(position)
    return Rows(samples, SampleIds.of(ids), trusted), owners


def _is_rebuilt_item(raw: object) -> bool:
    """Whether a value is a plain list of samples.

    A user's wrapper that transforms each sample of an item returns a plain list.
    """
    return type(raw) is list and bool(raw) and isinstance(raw[0], Mapping | tuple)
