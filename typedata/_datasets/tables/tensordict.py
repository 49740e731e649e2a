"""tensordict's `TensorDict`."""

from typing import Any

from torch import Tensor

from typedata._schema.libraries import imported


def is_table(value: Any) -> bool:
    """One with a batch axis, and no entries but tensors and such as itself."""
    if type(value) is not imported("tensordict._td", "TensorDict"):
        return False
    entries = list(value.values())
    holds_tensors = all(isinstance(entry, Tensor) or is_table(entry) for entry in entries)
    return bool(entries) and value.batch_dims > 0 and holds_tensors
