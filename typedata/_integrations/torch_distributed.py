"""A process group's timeout and its key-value store, which torch gives no public names."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import torch.distributed as dist


def first_offer(key: str, value: str) -> str:
    """Offer `value` for `key`, and return what the earliest rank offered. It waits for no rank."""
    return _store().compare_set(key, "", value).decode()


def all_offered(keys: Iterable[str]) -> bool:
    """Whether some rank has made an offer for each key by now."""
    return _store().check(list(keys))


def _store() -> Any:
    return dist.distributed_c10d._get_default_store()


def timeout_of(group: Any) -> timedelta:
    backends = map(group._get_backend, group._device_types)
    timeouts = [each.options._timeout for each in backends if hasattr(each, "options")]
    return max(timeouts, default=dist.default_pg_timeout)


def gloo_group_like(group: Any) -> Any:
    """A new gloo group with the ranks and the timeout of `group`. Only those ranks call this."""
    timeout = timeout_of(group)
    if group is dist.group.WORLD:
        return dist.new_group(backend="gloo", timeout=timeout)
    # `new_group` would need every rank, or else that all members have made as many groups.
    store = dist.PrefixStore(f"typedata/{group.group_name}", _store())  # type: ignore[attr-defined]
    return dist.ProcessGroupGloo(store, group.rank(), group.size(), timeout)
