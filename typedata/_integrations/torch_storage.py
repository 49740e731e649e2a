"""What `_memory` needs of torch's storages, and torch does not promise."""

import torch


def new_shared_storage(nbytes: int) -> torch.UntypedStorage:
    """Uninitialised shared memory. `share_memory_()` would first fill a private copy."""
    return torch.UntypedStorage._new_shared(nbytes)


def keep_with(storage: torch.UntypedStorage, owner: object) -> None:
    """Keep `owner`, whose memory `storage` uses, alive for as long as the storage is.

    torch holds it only until a queue or `share_memory_()` moves the storage to other memory, while
    an array from `numpy()` goes on pointing at the old. torch keeps a storage's attributes.
    """
    storage._typedata_owner = owner  # type: ignore[attr-defined]
