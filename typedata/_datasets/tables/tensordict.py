"""tensordict's `TensorDict`."""

from typing import Any

from torch import Tensor

from typedata._schema.libraries import imported


def is_table(value: Any) -> bool:
    """Whether a value is a `TensorDict` with a batch axis, of only tensors and others like it."""
    if type(value) is not imported("tensordict._td", "TensorDict"):
        return False
    entries = list(value.values())
    holds_tensors = all(isinstance(entry, Tensor) or is_table(entry) for entry in entries)
    return bool(entries) and value.batch_dims > 0 and holds_tensors
