"""Any dataset as something that reads keys, and says which sample each is."""

from functools import partial
from typing import Any

from torch.utils.data import ConcatDataset, Subset

from typedata._sources.composed import ConcatSource, PartNames, SubsetSource, positional_names
from typedata._sources.indexed import CheckedSource, PlainSource, TypedSource
from typedata._sources.source import IndexedSource
from typedata._sources.table import TableSource


def source_of(dataset: Any, schema: type | None = None) -> IndexedSource:
    """The source of a map-style dataset.

    A typed dataset gives its samples raw, for the caller to check by `schema`. One that has
    another schema checks them by that first.
    """
    return _source_of(dataset, schema, positional_names(dataset))


def _source_of(dataset: Any, schema: type | None, names: PartNames) -> IndexedSource:
    if type(dataset) is Subset:
        return SubsetSource(dataset, partial(_source_of, schema=schema, names=names))
    if type(dataset) is ConcatDataset:
        return ConcatSource(dataset, partial(_source_of, schema=schema, names=names))
    name, _ = names.get(id(dataset), (None, None))
    if not hasattr(type(dataset), "_raw_reader"):
        return PlainSource(dataset, name)
    if schema in (None, dataset.schema):
        return typed_source(dataset, name)
    return CheckedSource(dataset, name)


def typed_source(dataset: Any, name: str | None = None) -> TypedSource:
    if hasattr(type(dataset), "_columns"):
        return TableSource(dataset, name)
    return TypedSource(dataset, name)
