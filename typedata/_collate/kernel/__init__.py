"""The optional C extension, which checks, casts, copies and pads one field in one pass.

`kernel.h` explains it. `fields` says what it is told, and `columns` makes it part of the collate.
Without it, the same batches and errors come from numpy and torch.
"""

import importlib.util
import os

IS_BUILT = importlib.util.find_spec(f"{__name__}._native") is not None
IN_USE = IS_BUILT and not os.environ.get("TYPEDATA_NO_KERNEL")


def describe() -> str:
    """Whether the kernel is in use, for `typedata --version`."""
    if IN_USE:
        return "with the C kernel"
    if IS_BUILT:
        return "without the C kernel, since TYPEDATA_NO_KERNEL is set"
    return "without the C kernel: install it again with a C compiler, for faster batches"
