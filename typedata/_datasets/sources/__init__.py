"""Any dataset as something that reads keys, and says which sample each is.

- `source` has the interface, and `source_of` here picks the class for a map-style dataset.
- `indexed`, `table` and `stream` read a dataset, a table and a stream.
- `composed` reads through a `Subset` or a `ConcatDataset`. `agreement` refuses parts that mean
  different things, as by the names that `class_names` finds.
- `excluding` reads what an exclude file leaves of a dataset.
- `many` flattens items that are lists of samples.
- `buffers` copies the samples of a dataset that reuses its buffers.
"""

from functools import partial
from typing import Any

from torch.utils.data import ConcatDataset, Subset

from typedata._datasets.sources.composed import (
    ConcatSource,
    PartNames,
    SubsetSource,
    positional_names,
)
from typedata._datasets.sources.indexed import PlainSource
from typedata._datasets.sources.source import IndexedSource, MakesSource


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
    if issubclass(type(dataset), MakesSource):
        return dataset._make_source(name, schema)
    return PlainSource(dataset, name)
