"""The process group's key-value store, which torch gives no public name."""

import torch.distributed as dist


def first_offer(key: str, value: str) -> str:
    """Offer `value` for `key`, and return what the earliest rank offered. It waits for no rank."""
    store = dist.distributed_c10d._get_default_store()
    return store.compare_set(key, "", value).decode()
