"""Any dataset as something that reads keys, and says which sample each is."""

from functools import partial
from typing import Any

from torch.utils.data import ConcatDataset, Subset

from typedata._sources.composed import ConcatSource, SubsetSource
from typedata._sources.indexed import PlainSource, TypedSource
from typedata._sources.source import IndexedSource


def source_of(dataset: Any, schema: type | None = None) -> IndexedSource:
    """The source of a map-style dataset.

    A typed dataset gives its samples raw, for the caller to check by `schema`. One that has
    another schema checks them by that first.
    """
    if type(dataset) is Subset:
        return SubsetSource(dataset, partial(source_of, schema=schema))
    if type(dataset) is ConcatDataset:
        return ConcatSource(dataset, partial(source_of, schema=schema))
    is_typed = hasattr(type(dataset), "_raw_reader")
    if is_typed and schema in (None, dataset.schema):
        return TypedSource(dataset)
    return PlainSource(dataset)
