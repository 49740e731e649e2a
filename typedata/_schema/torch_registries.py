"""Registering with torch's pytrees and `default_collate`, whose tables have no public name."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch.utils import _pytree
from torch.utils.data._utils.collate import default_collate_fn_map


def register_mapping(cls: type[Any], rebuild: Callable[..., object] = operator.call) -> None:
    """Make a mapping class a pytree node. It is rebuilt as `rebuild(cls, dict)`."""

    def flatten(mapping: Mapping[str, object]) -> tuple[list[object], list[str]]:
        return [mapping[key] for key in mapping], list(mapping)

    def flatten_with_keys(mapping: Mapping[str, object]) -> tuple[list[Any], list[str]]:
        return [(_pytree.MappingKey(key), mapping[key]) for key in mapping], list(mapping)

    def unflatten(values: Iterable[object], keys: list[str]) -> object:
        return rebuild(cls, dict(zip(keys, values, strict=True)))

    _pytree.register_pytree_node(cls, flatten, unflatten, flatten_with_keys_fn=flatten_with_keys)


@dataclass(frozen=True)
class _Original:
    """The record that was flattened. Two with the same keys have the same structure."""

    keys: tuple[str, ...]
    record: object = field(compare=False, repr=False)


def register_record(
    cls: type[Any],
    values_of: Callable[[Any], Mapping[str, object]],
    rebuild: Callable[[Any, dict[str, Any]], object],
) -> None:
    """Make a class a pytree node that is rebuilt from the original and its new values."""

    def flatten(record: object) -> tuple[list[object], _Original]:
        values = values_of(record)
        return list(values.values()), _Original(tuple(values), record)

    def flatten_with_keys(record: object) -> tuple[list[Any], _Original]:
        values, original = flatten(record)
        key_type: Any = _pytree.GetAttrKey if isinstance(record, tuple) else _pytree.MappingKey
        return list(zip(map(key_type, original.keys), values, strict=True)), original

    def unflatten(values: Iterable[object], original: _Original) -> object:
        return rebuild(original.record, dict(zip(original.keys, values, strict=True)))

    _pytree.register_pytree_node(cls, flatten, unflatten, flatten_with_keys_fn=flatten_with_keys)


def register_list(cls: type[Any]) -> None:
    """Make a subclass of `list` a pytree node, as `list` itself is."""
    node = _pytree.SUPPORTED_NODES[list]
    _pytree.register_pytree_node(
        cls,
        node.flatten_fn,
        lambda values, _: cls(values),
        flatten_with_keys_fn=node.flatten_with_keys_fn,
    )


def leaves_of(tree: object, is_leaf: Callable[[Any], bool] | None = None) -> list[Any]:
    return _pytree.tree_leaves(tree, is_leaf)


def register_collate(sample_type: type, collate: Callable[[Sequence[Any]], object]) -> None:
    """Have a stock `DataLoader` batch instances of `sample_type` and of its subclasses."""

    def entry(samples: Sequence[Any], *, collate_fn_map: object = None) -> object:
        return collate(samples)

    default_collate_fn_map[sample_type] = entry
