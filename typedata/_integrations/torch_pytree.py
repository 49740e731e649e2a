"""torch's pytrees, which have no public name yet."""

from collections.abc import Iterable, Mapping
from typing import Any

from torch.utils import _pytree


def register_mapping(cls: type[Any]) -> None:
    """Make a mapping class a node. It is rebuilt as `cls(dict)`, which must check nothing."""

    def flatten(mapping: Mapping[str, object]) -> tuple[list[object], list[str]]:
        return [mapping[key] for key in mapping], list(mapping)

    def flatten_with_keys(mapping: Mapping[str, object]) -> tuple[list[Any], list[str]]:
        return [(_pytree.MappingKey(key), mapping[key]) for key in mapping], list(mapping)

    def unflatten(values: Iterable[object], keys: list[str]) -> object:
        return cls(dict(zip(keys, values, strict=True)))

    _pytree.register_pytree_node(cls, flatten, unflatten, flatten_with_keys_fn=flatten_with_keys)


def leaves_of(tree: object) -> list[Any]:
    return _pytree.tree_leaves(tree)
