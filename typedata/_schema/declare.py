"""`field`, `computed` and `Ragged`: the options that an annotation cannot carry."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack

from typedata._errors import DeclarationError
from typedata._frames import caller
from typedata._spec.models import RaggedSpec
from typedata._spec.options import COMPUTED


class FieldOptions(TypedDict, total=False):
    default: Any
    pad: float
    collate: Literal["pad", "list"]
    min: float
    max: float
    classes: int | Sequence[str]
    ignore_index: int
    ignore_first: bool
    finite: bool
    cast: bool
    image_mode: str
    boxes: Literal["xyxy", "xywh", "cxcywh"]
    within: str
    normalized: bool
    repair: bool
    index_into: str
    doc: str


class RaggedOptions(TypedDict, total=False):
    min_length: int | None
    max_length: int | None
    truncate: Literal["right", "left"] | None
    padding_side: Literal["right", "left"]
    pad_to_multiple_of: int | None
    pad_to: int | Sequence[int] | None
    per: str | None
    pack: bool | Literal["row"]
    lengths: bool


@dataclass(frozen=True)
class Declared:
    options: dict[str, Any]


def field(**options: Unpack[FieldOptions]) -> Any:
    """Options for one field: how it is filled, and which values it may hold.

    ```python
    boxes: Float32[Tensor, "n 4"] = field(boxes="xyxy", within="h w")
    labels: Int64[Tensor, "n"] = field(classes=20, ignore_index=-100)
    ```
    """
    return Declared(dict(options))


def computed(
    *,
    mask_of: str | None = None,
    lengths_of: str | None = None,
    positions_of: str | None = None,
    doc: str | None = None,
) -> Any:
    """A field that the collate makes, in the annotated dtype. A sample may leave it out.

    ```python
    attention_mask: Int64[Tensor, "seq"] = computed(mask_of="seq")
    ```
    """
    given = dict(zip(COMPUTED, (mask_of, lengths_of, positions_of), strict=True))
    if sum(value is not None for value in given.values()) != 1:
        raise DeclarationError(f"computed takes exactly one of {', '.join(COMPUTED)}").at(caller())
    return Declared({**given, "doc": doc})


class Ragged:
    """Dims that vary between samples, with their bounds and their layout in a batch.

    ```python
    class Chat(Schema, ragged=Ragged("seq", max_length=2048, truncate="left")): ...
    ```
    """

    __module__ = "typedata"

    def __init__(self, names: str, **options: Unpack[RaggedOptions]) -> None:
        self._names, self._options = names, options
        try:
            self._spec = RaggedSpec.of(options)
        except DeclarationError as error:
            raise error.inside("ragged", names).at(caller()) from None

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"Ragged({self._names!r}{options})"


def ragged_specs(ragged: Any) -> dict[str, RaggedSpec]:
    """Read `ragged=`: a string of names, a `Ragged`, or a list of these."""
    specs: dict[str, RaggedSpec] = {}
    for entry in ragged if isinstance(ragged, list | tuple) else [ragged]:
        names = entry._names if isinstance(entry, Ragged) else entry
        if not isinstance(names, str):
            raise DeclarationError(
                f"ragged takes names such as 'h w' and Ragged objects: {entry!r}"
            )
        for name in names.split():
            if name in specs:
                raise DeclarationError("ragged lists this dim twice", "ragged", name)
            specs[name] = entry._spec if isinstance(entry, Ragged) else RaggedSpec.of({})
    return specs
