"""PyG's `HeteroData`, whose `keys()` are not what it is indexed by, and which grows on a lookup."""

from typing import Any

from typedata._schema.libraries import is_instance


def is_hetero_data(value: object) -> bool:
    return is_instance(value, "torch_geometric.data.hetero_data", "HeteroData")


def stores_of(graph: Any) -> dict[str, Any]:
    """A graph's attributes, and a record for each type of node and edge, as `user__buys__item`."""
    stores = graph.to_dict()
    entries = dict(stores.pop("_global_store", {}))
    for key, store in stores.items():
        entries["__".join(key) if isinstance(key, tuple) else key] = store
    return entries
