"""torchvision's `v2` transforms move boxes and points only if they have its own classes."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from weakref import WeakSet

from torch import Tensor

_WARNED: WeakSet[type] = WeakSet()


class _Change(NamedTuple):
    schema: type
    key: str
    before: Tensor
    after: object

    @property
    def array_type(self) -> str | None:
        """The class that a transform would know this field by, if it holds coordinates."""
        spec = self.schema.__spec__.fields[self.key]  # type: ignore[attr-defined]
        if spec.boxes:
            return "BoundingBoxes"
        if spec.points:
            return "KeyPoints"
        return None


def warn_of_unmoved(before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    """Once for each schema, where a sample was rebuilt with a new image and its old boxes."""
    if type(before) in _WARNED:
        return
    changes = list(_changes(before, after))
    images = [each for each in changes if each.before.ndim >= 2 and not each.array_type]
    if all(image.after is image.before for image in images):
        return
    for each in changes:
        if each.array_type and each.after is each.before and type(each.before) is Tensor:
            _WARNED.update({type(before), each.schema})
            warnings.warn(
                f"A transform gave a {type(before).__name__} a new image, and left {each.key} as "
                "it was. torchvision moves no coordinates that are plain tensors, so after a flip, "
                f"crop or resize they are wrong. Declare {each.key} as "
                f"Float32[{each.array_type}, ...] with collate='list'.",
                stacklevel=2,
            )
            return


def _changes(before: Any, after: Mapping[str, Any]) -> Iterator[_Change]:
    """Of each tensor field, in nested records too."""
    for key in type(before).__spec__.fields:
        old, new = before.get(key), after.get(key)
        if isinstance(old, Tensor):
            yield _Change(type(before), key, old, new)
        elif hasattr(type(old), "__spec__") and isinstance(new, Mapping):
            yield from _changes(old, new)
