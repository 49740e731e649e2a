"""Things that have a length and indices but are no dataset, each refused with what to pass."""

from typing import Any

import numpy as np
from torch import Tensor

from typedata._schema.errors import TypedataError
from typedata._schema.libraries import is_instance
from typedata._schema.text import brief, printable

MOST_ARRAYS = 16


def refuse_mistaken(dataset: Any, *, has_transform: bool = False) -> None:
    """Raise for an open HDF5 file, and for `(X, y)` unless a transform makes samples of those."""
    if is_instance(dataset, "h5py", "Group"):
        raise TypedataError(
            printable(
                f"An HDF5 {type(dataset).__name__.lower()} is no dataset: it has the keys "
                f"{brief(list(dataset))}. If those are columns, pass {{key: file[key][:] for key "
                "in file}. If they do not fit in memory, or each is a sample, write a dataset "
                "that keeps the path, and opens the file on its first read."
            )
        )
    if not has_transform and _are_columns(dataset):
        raise TypedataError(
            f"This {type(dataset).__name__} holds {len(dataset)} whole columns, and arrays need "
            'names. Pass a dict of them, such as {"x": x, "y": y}. Of a data frame, pass '
            "frame.assign(y=y)."
        )


def _are_columns(parts: Any) -> bool:
    """Whether a few arrays of one length are columns. Frames that are alike may be samples."""
    if type(parts) not in (tuple, list) or not 1 < len(parts) <= MOST_ARRAYS:
        return False
    if not all(hasattr(type(part), "__array__") and getattr(part, "shape", ()) for part in parts):
        return False
    if len({part.shape[0] for part in parts}) > 1:
        return False
    are_bare = all(isinstance(part, np.ndarray | Tensor) for part in parts)
    return (are_bare and type(parts) is tuple) or len({len(part.shape) for part in parts}) > 1
