"""The optional C extension, which checks, casts, copies and pads one field in one pass.

`kernel.h` explains it. `fields` says what it is told, and `columns` makes it part of the collate.
Without it, the same batches and errors come from numpy and torch.
"""

import importlib
import os
from typing import Any

from torch import Tensor

try:
    native: Any = importlib.import_module(f"{__name__}._native")
except ImportError:
    native = None


def _why_unused() -> str | None:
    if native is None:
        return "install typedata again with a C compiler, for faster batches"
    if not native.can_read(Tensor):
        return "it cannot read the tensors of this torch"
    if os.environ.get("TYPEDATA_NO_KERNEL"):
        return "TYPEDATA_NO_KERNEL is set"
    return None


IN_USE = _why_unused() is None


def describe() -> str:
    """Whether the kernel is in use, for `typedata --version`."""
    return "with the C kernel" if IN_USE else f"without the C kernel: {_why_unused()}"
