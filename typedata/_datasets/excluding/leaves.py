"""The innermost datasets of a composed one, and which of their rows its indices lead to."""

import operator
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset

from typedata._check.convert import containers
from typedata._check.convert.many import Item, as_mapping
from typedata._check.convert.mismatch import Mismatch
from typedata._check.convert.records import reach
from typedata._check.ids import as_id, id_in
from typedata._collate.columns.rows import as_array
from typedata._datasets import tables
from typedata._datasets.composites import parts_of
from typedata._datasets.sources.excluding import Exclusion
from typedata._datasets.sources.source import is_typed, name_of
from typedata._datasets.tables.table import FileRows, Table
from typedata._datasets.wrapped_table import WrappedTable
from typedata._datasets.wrappers import Wrapped
from typedata._schema.errors import TypedataError
from typedata._schema.spec.models import starts_of_key


class Leaf:
    """A dataset that gives samples itself, inside the dataset that an exclude file is for."""

    def __init__(self, part: str, dataset: Any, around: Sequence[Any]) -> None:
        """`around` are the wrappers, subsets and concatenations that hold it, innermost first."""
        self.part, self.dataset, self.around = part, dataset, around
        self.wrappers = [each for each in around if isinstance(each, Wrapped)]
        own = around[0] if around and isinstance(around[0], Wrapped) else None
        self._opened = own._current() if isinstance(own, WrappedTable) else None
        self.length = len(dataset) if own is None else own._whole_length()
        self.name = name_of(dataset if own is None else own)

    @cached_property
    def table(self) -> Table | FileRows | None:
        """The dataset's rows as they are stored, if it is a table."""
        if self._opened is not None:
            return self._opened.stored
        if tables.gives_rows(self.dataset) or tables.is_frame(self.dataset):
            return tables.table_of(self.dataset)
        return None

    @property
    def is_list(self) -> bool:
        return type(self.dataset) in (list, tuple)

    @property
    def runs_code(self) -> bool:
        """Whether `stages` runs code of the user's."""
        return not self.is_list or any(each.transform is not None for each in self.wrappers)

    def stages(self, row: int) -> Iterator[object]:
        """A row's raw sample, and then what each transform around it makes of that."""
        raw = self.dataset._lasting_reader()(row) if is_typed(self.dataset) else self.dataset[row]
        yield raw
        for wrapper in self.wrappers:
            if wrapper.transform is not None:
                raw = wrapper.transform(raw)
                yield raw


def leaves_in(
    dataset: Any, place: tuple[int, ...] = (), around: tuple[Any, ...] = ()
) -> list[Leaf]:
    if type(dataset) is ConcatDataset:
        parts = enumerate(dataset.datasets)
        inside = (dataset, *around)
        return [leaf for at, part in parts for leaf in leaves_in(part, (*place, at), inside)]
    if type(dataset) is Subset or isinstance(dataset, Wrapped):
        return leaves_in(dataset.dataset, place, (dataset, *around))
    return [Leaf(".".join(map(str, place)), dataset, around)]


def exclusions_in(dataset: Any) -> Iterator[tuple[Exclusion, Any]]:
    """The exclusions that typed datasets in this one have, each with its dataset."""
    if isinstance(dataset, Wrapped):
        if dataset._typedata_exclusion is not None:
            yield dataset._typedata_exclusion, dataset
        yield from exclusions_in(dataset.dataset)
    for part in parts_of(dataset):
        yield from exclusions_in(part)


def traced(dataset: Any, indices: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each of `leaves_in(dataset)`: which of `indices` lead to it, and to which of its rows."""
    if type(dataset) is ConcatDataset:
        found, start = [], 0
        for part, end in zip(dataset.datasets, dataset.cumulative_sizes, strict=True):
            own = np.flatnonzero((indices >= start) & (indices < end))
            found += [(own[which], rows) for which, rows in traced(part, indices[own] - start)]
            start = end
        return found
    if type(dataset) is Subset:
        return traced(dataset.dataset, _indices_of(dataset)[indices])
    if not isinstance(dataset, Wrapped):
        return [(np.arange(len(indices)), indices)]
    if dataset._typedata_exclusion is not None:
        indices = dataset._typedata_exclusion.kept[indices]
    return traced(dataset.dataset, indices)


def _indices_of(subset: Subset[Any]) -> np.ndarray:
    given: Any = subset.indices
    try:
        indices = as_array(given if type(given) is range else list(map(operator.index, given)))
    except (TypeError, OverflowError):
        raise TypedataError(
            "An exclude file names samples by their index, and this dataset is read by other keys."
        ) from None
    if len(indices) and indices.min() < 0:
        return np.where(indices < 0, indices + len(subset.dataset), indices)  # type: ignore[arg-type]
    return indices


def id_under(raw: object, keys: Sequence[str]) -> str | int | None:
    """The id that `keys` lead to in a record."""
    value = as_mapping(raw)
    for key in keys:
        try:
            entries = containers.entries_of(value, starts_of_key(key))
        except Mismatch:
            return None
        if entries is None and containers.is_ordered(value):
            names, values = containers.names_in_order(value), containers.values_in_order(value)
            entries = dict(zip(names, values, strict=False))
        value = reach(entries or {}, key)
    return as_id(value)


def ids_in(raw: object, keys: Sequence[str], schemas: Sequence[Any]) -> set[str | int]:
    """The id of a raw sample, under `keys` or by one of `schemas`. An item may have several."""
    named = [id_in(schema.__compiled__.checker.plan, raw) for schema in schemas]
    ids = {id_under(raw, keys), *(each.value for each in named if each)} - {None}
    if type(raw) is Item or (not ids and isinstance(raw, list | tuple)):
        ids = {each for member in raw for each in ids_in(member, keys, schemas)}
        # Without a schema, nothing says which of a tuple's values is the id.
        ids = ids or set(map(as_id, raw))
    return {each for each in ids if each is not None}
