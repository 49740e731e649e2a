"""Items that hold several samples, which `many=True` asks for."""

from collections.abc import Iterable, Sequence
from typing import Any

from torch.utils.data import default_collate

from typedata._check.convert.mismatch import describe
from typedata._check.convert.tuples import TupleSample
from typedata._schema.errors import Problem, SampleId, sample_error
from typedata._schema.torch_registries import register_collate, register_list


class Item(list[Any]):
    """The samples that one index gives. All of them go into the batch."""


def as_item(raw: object) -> Item:
    """`raw` as an `Item`. Raises a `SampleError` that the reader has yet to name."""
    if type(raw) is Item:
        return raw
    if not isinstance(raw, list | tuple) or hasattr(raw, "_fields"):
        hint = "With many=True, an item is a list. Return [sample] where there is only one."
    elif not raw:
        hint = "Filter such items out, or give the loader on_error='skip'."
    else:
        return Item(raw)
    problem = Problem(None, "item", f"expected a list of samples, got {describe(raw)}", hint)
    raise sample_error(None, "is no list of samples", [problem])


def member_id(item: SampleId, number: int) -> SampleId:
    """The name of one sample of an item, such as `Scans[3][1]`."""
    return SampleId(item.dataset, item.index, f"[{number}]{item.remark}")


def samples_in(given: Iterable[Any]) -> list[Any]:
    """What typed datasets gave, with each item's samples in its place, and no checked tuples."""
    samples = list(given)
    kinds = set(map(type, samples))
    if Item in kinds:
        return samples_in(each for item in samples for each in _members(item))
    for kind in kinds:
        if TupleSample in kind.__mro__:
            return list(map(as_mapping, samples))
    return samples


def as_mapping(sample: object) -> object:
    if isinstance(sample, TupleSample):
        return sample._sample
    return sample


def _members(item: object) -> list[Any]:
    if type(item) is Item:
        return item
    return [item]


def _collate(items: Sequence[Any]) -> object:
    return default_collate([sample for item in items for sample in _members(item)])


register_collate(Item, _collate)
register_list(Item)
