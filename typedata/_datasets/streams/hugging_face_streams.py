"""Hugging Face's `IterableDataset`, whose stages say what its epoch and its state do."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import PurePath
from typing import Any

from typedata._datasets import hugging_face

_EXACT_STAGES = {
    "ExamplesIterable",
    "ArrowExamplesIterable",
    "RebatchedArrowExamplesIterable",
    "SelectColumnsIterable",
    "StepExamplesIterable",
    "FormattedExamplesIterable",
    "MappedExamplesIterable",
    "FilteredExamplesIterable",
    "SkipExamplesIterable",
    "TakeExamplesIterable",
    "RepeatExamplesIterable",
    "VerticallyConcatenatedMultiSourcesExamplesIterable",
    "HorizontallyConcatenatedMultiSourcesExamplesIterable",
    "CyclingMultiSourcesExamplesIterable",
    "RandomlyCyclingMultiSourcesExamplesIterable",
}
"""The stages that resume where their state was taken. A shuffle buffer's lacks its samples."""


def _stages(stage: Any) -> Iterator[Any]:
    yield stage
    inner = [stage.ex_iterable] if hasattr(stage, "ex_iterable") else []
    for each in getattr(stage, "ex_iterables", inner):
        yield from _stages(each)


def has_exact_state(stream: Any) -> bool:
    return all(map(_is_exact, _stages(stream._ex_iterable)))


def _is_exact(stage: Any) -> bool:
    formatting = getattr(stage, "formatting", None)
    maps_tables = getattr(stage, "batched", False) and formatting and formatting.is_table
    return type(stage).__name__ in _EXACT_STAGES and not maps_tables


def is_random(stream: Any) -> bool:
    """Whether a stream shuffles.

    Any epoch above 0 reorders the shards, so only a stream that shuffles is told its epoch.
    """
    return any(hasattr(stage, "generator") for stage in _stages(stream._ex_iterable))


def splitting(stream: Any) -> dict[str, bool]:
    """Whether a stream splits itself among workers and ranks, by the name of our option."""
    by_node = stream._distributed is not None and stream._distributed.world_size > 1
    return {"splits_workers": True, "splits_ranks": by_node}


def shards_of(stream: Any) -> list[Any]:
    """The names of a stream's files. A shard that is a dataset gives its length and first row."""
    arguments = (getattr(stage, "kwargs", {}) for stage in _stages(stream._ex_iterable))
    values = chain.from_iterable(each.values() for each in arguments)
    shards = chain.from_iterable(value for value in values if isinstance(value, list))
    return [_outline(shard) for shard in shards if _names_data(shard)]


def _names_data(shard: object) -> bool:
    return isinstance(shard, str | int | PurePath) or hugging_face.is_dataset(shard)


def _outline(shard: Any) -> object:
    if not hugging_face.is_dataset(shard):
        return shard
    table, rows = hugging_face.arrow_of(shard)
    first = rows[0] if rows is not None and len(rows) else 0
    return len(shard), *table.slice(first, 1).to_pylist()


def iterate(stream: Any, epoch: int, state: dict[str, Any] | None) -> Iterator[Any]:
    """One iteration in `epoch`, from `state` if there is one. The stream keeps neither.

    It reads both as it begins. Its own `load_state_dict` would stay in force for every later
    iteration, and its `set_epoch` would reach the workers of other loaders.
    """
    own = stream._epoch, stream._starting_state_dict
    stream._epoch = epoch
    if state is not None:
        stream._epoch, stream._starting_state_dict = state["epoch"], state
    try:
        items = iter(stream)
        return chain(list(islice(items, 1)), items)
    finally:
        stream._epoch, stream._starting_state_dict = own
