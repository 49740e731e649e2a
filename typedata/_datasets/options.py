"""The options of a typed dataset, as `typed` and the class keywords give them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from typedata._schema.errors import TypedataError
from typedata._schema.text import brief


@dataclass(frozen=True)
class DatasetOptions:
    """The options of a typed dataset.

    They are kept in one private attribute, since a dataset's own `name` or `output` is none of
    ours.
    """

    output: str = "sample"
    many: bool = False
    name: str | None = None
    root: Any = None
    """The folder from which paths in samples are sought. It is kept as an absolute path."""

    def __post_init__(self) -> None:
        if self.root is not None:
            object.__setattr__(self, "root", _absolute(self.root))
        if self.output not in ("sample", "tuple"):
            raise TypedataError(
                f"A dataset's output must be 'sample' or 'tuple', not {brief(self.output)}. "
                "The other forms of a batch are the loader's output."
            )
        if self.many not in (False, True):
            raise TypedataError(f"many must be False or True, not {brief(self.many)}.")
        if self.name is not None and not (isinstance(self.name, str) and self.name):
            raise TypedataError(f"name must be a string that is not empty, not {brief(self.name)}.")


def _absolute(root: object) -> str:
    if not isinstance(root, str | os.PathLike):
        raise TypedataError(f"root must be the path of a folder, not {brief(root)}.")
    return os.path.abspath(os.path.expanduser(root))


DEFAULTS = DatasetOptions()


def options_of(dataset: object) -> DatasetOptions:
    return getattr(dataset, "_typedata_options", DEFAULTS)


def joint_options(parts: Sequence[object]) -> DatasetOptions | None:
    """The options of datasets that one loader reads. `None` if each item is one plain sample."""
    many = any(options_of(part).many for part in parts)
    options = DatasetOptions(options_of(parts[0]).output, many)
    if options == DEFAULTS:
        return None
    return options
