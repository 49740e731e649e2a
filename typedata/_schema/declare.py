"""`field`, `computed` and `Ragged`: the options that an annotation cannot carry."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack

from typedata._schema.call_stack import caller
from typedata._schema.errors import DeclarationError
from typedata._schema.spec.models import COMPUTED, BoxFormat, FieldSpec, RaggedSpec, as_list


class FieldOptions(TypedDict, total=False):
    """The options that `field` takes."""

    default: Any
    source: str | Sequence[str] | None
    pad: float | None
    collate: Literal["pad", "list"] | None
    along: str | None
    min: float | None
    max: float | None
    classes: int | Sequence[str] | None
    unknown: str | None
    ignore_index: int | None
    ignore_first: bool
    min_labels: int | None
    none_if_empty: bool
    finite: bool
    missing: float | None
    cast: bool
    image_mode: str | None
    sample_rate: int | None
    resample: bool
    min_length: int | None
    max_length: int | None
    pattern: str | None
    boxes: BoxFormat | None
    points: Literal["xy", "xyv"] | None
    within: str | None
    normalized: bool
    repair: bool
    index_into: str | None
    id: bool
    doc: str | None


class RaggedOptions(TypedDict, total=False):
    """The options that `Ragged` takes."""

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
    """What `field` and `computed` leave in a class body: the options that were given."""

    options: dict[str, Any]


def field(**options: Unpack[FieldOptions]) -> Any:
    """Options for one field: how it is filled, and which values it may hold.

    ```python
    class Scene(Schema, ragged="h w n"):
        image: UInt8[Tensor, "3 h w"] = field(image_mode="RGB")
        boxes: Float32[Tensor, "n 4"] = field(boxes="xyxy", within="h w")
        labels: Int64[Tensor, "n"] = field(classes=20, ignore_index=-100)
    ```

    An option that has no meaning for its field is a `SchemaError` when the class is made.

    Args:
        default: The value when a sample lacks the key. `weight: float = 1.0` is short for it.
        source: Read the field from this key, or stack these keys in this order. They go on the
            first axis, unless only the last has their count as its size, as in `"t 2"`. The
            field's own name is read only where the source is absent. `"a.b"` reaches into a record.
        pad: What padding and absent values hold. It is `ignore_index` if that is set, else 0.
            With neither, a sample whose only negative value is -100 is refused.
        collate: `"list"` gives a list of unpadded values in place of one tensor. Inside a record
            that is listed, `"pad"` pads this field on the parent's ragged dims.
        along: The dim that counts the items of a list, such as `list[str]` or a list of records.
            The list's length is checked, and it is truncated and repaired with the dim.
        min: The least value, inclusive.
        max: The greatest value, inclusive.
        classes: A count, or a list of names. With names, samples may give a name for an id.
        unknown: The class that any name outside `classes` becomes, such as `"other"`.
            `loader.stats` and `check` count those names.
        ignore_index: One more allowed value, such as -100 or 255.
        ignore_first: When the field is packed, write `ignore_index` over each sample's first
            element, so that no loss crosses from one document to the next.
        min_labels: The fewest values other than `ignore_index` that a sample may have, after
            truncation. The one that `ignore_first` overwrites does not count.
        none_if_empty: The batch holds `None` where no sample has an element of this field, as a
            batch of plain text has no `pixel_values`.
        finite: `False` lets NaN and inf through.
        missing: The value that marks a gap, such as NaN or -9999. No other rule applies to it, and
            `None` stands for it. The batch holds `pad` there, and gains the key `<field>_observed`.
        cast: Convert arrays from integer to float, and whole floats to integer. It never scales.
        image_mode: Convert an image to this mode, such as `"RGB"`, channels first and unscaled. A
            sample gives a PIL image, a path or a file's bytes, or lists of these for leading axes.
        sample_rate: The field is audio at this rate, shaped `time` or `channels time`. A sample
            gives floats, a path, a file's bytes or `{array, sampling_rate}`. Files give -1..1.
        resample: Convert audio of another rate to `sample_rate`. Without this, it is an error.
        min_length: The fewest characters that a `str` may have.
        max_length: The most characters that a `str` may have.
        pattern: A regular expression that the whole `str` must match. Matching takes linear time,
            so there are no look-arounds or backreferences.
        boxes: The last axis holds boxes in this format: `"xyxy"`, `"xywh"` or `"cxcywh"`. Each
            needs a positive width and height. Rotated boxes are `"xywhr"`, `"cxcywhr"` or
            `"xyxyxyxy"`, with `r` in degrees anticlockwise, as in torchvision.
        points: The last axis holds points, as `"xy"` or `"xyv"`. `v` is 0, 1 or 2, and a point
            whose `v` is 0 may lie anywhere.
        within: The dims of the image that the boxes or points lie in, height first: `"h w"`. Of a
            rotated box, only the centre must.
        normalized: The boxes or points lie inside 0..1.
        repair: Clip boxes to the image, and drop those without area from every field on their dim.
            Rotated boxes are dropped, and never clipped.
        index_into: The values index this dim. They are shifted when it is packed or left-padded,
            unless the field stays a list. Several packed rows count as one flat row.
            `"users items"` names a dim for each row of a `2 edges` field.
        id: This `str`, `int` or `Path` names the sample in errors, reports and exclude files.
            `check` warns of a sample whose id came before. A schema has at most one id, which
            cannot be in a list, or have a `default` or `classes`.
        doc: A description, which schema files keep and `typedata show` prints.
    """
    return Declared(dict(options))


def computed(
    *,
    mask_of: str | None = None,
    lengths_of: str | None = None,
    positions_of: str | None = None,
    offsets_of: str | None = None,
    segments_of: str | None = None,
    max_length_of: str | None = None,
    doc: str | None = None,
) -> Any:
    """A field that the collate makes, in the annotated dtype. A sample may leave it out.

    ```python
    class Chat(Schema, ragged="seq"):
        input_ids: Int64[Tensor, "seq"]
        attention_mask: Int64[Tensor, "seq"] = computed(mask_of="seq")
        length: int = computed(lengths_of="seq")
    ```

    Give exactly one argument besides `doc`.

    Args:
        mask_of: One or more ragged dims, such as `"h w"`. The field is 1 on data and 0 on padding.
            Each may be a formula, such as `"time//320"`.
        lengths_of: A ragged dim. The field holds each sample's size, in place of `<dim>_lengths`.
            For a formula, such as `"time//320"`, it holds that formula's value.
        positions_of: A ragged dim. The field counts from 0 within each sample, also when packed.
        offsets_of: A ragged dim. The field holds where each sample starts when they are laid end to
            end, and then the total: FlashAttention's `cu_seqlens`. Annotate it with the shape `_`.
        segments_of: A packed dim. The field holds each element's sample, and -1 on padding.
        max_length_of: A ragged dim. The field is the greatest length, as one `int` for the batch.
            Here and in `offsets_of`, a packed dim's padding counts as a sample of its own.
        doc: A description, which schema files keep.
    """
    dims = mask_of, lengths_of, positions_of, offsets_of, segments_of, max_length_of
    given = dict(zip(COMPUTED, dims, strict=True))
    if sum(value is not None for value in given.values()) != 1:
        raise DeclarationError(f"computed takes exactly one of {', '.join(COMPUTED)}").at(caller())
    return Declared({**given, "doc": doc})


class Ragged:
    """Dims that vary between samples, with their bounds and their layout in a batch.

    ```python
    class Chat(Schema, ragged=Ragged("seq", max_length=2048, truncate="left")):
        input_ids: Int64[Tensor, "seq"]
    ```

    Every field on such a dim is cut, padded or packed alike.

    Args:
        names: One or more dims, separated by spaces: `"h w"`.
        min_length: The least size of a sample.
        max_length: The greatest size of a sample.
        truncate: `"right"` or `"left"`: cut that end to `max_length`, instead of raising.
        padding_side: `"right"` or `"left"`: where padding goes.
        pad_to_multiple_of: Round the padded size up to a multiple of this.
        pad_to: One padded size, or ascending sizes, of which the smallest that holds the batch is
            taken. A longer sample is an error.
        per: An outer ragged dim along which the size varies inside a sample too, as letters do
            from word to word, or `"h w"` from image to image. A sample holds a list of tensors.
        pack: Concatenate the samples along this dim, instead of padding them. `True` gives no
            batch axis, and `"row"` gives one of size 1. `pad_to` or `pad_to_multiple_of` pads the
            tail. `"row"` with `pad_to` gives as many rows of that size as the samples need.
        lengths: `False` leaves the key `<dim>_lengths` out of the batch.
    """

    __module__ = "typedata"

    def __init__(self, names: str, **options: Unpack[RaggedOptions]) -> None:
        self._names = names
        self._options = options
        try:
            self._spec = RaggedSpec.of(options)
        except DeclarationError as error:
            raise error.inside("ragged", names).at(caller()) from None

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"Ragged({self._names!r}{options})"


def _spell_out_options(
    function: Callable[..., object], options: type, model: type[FieldSpec | RaggedSpec]
) -> None:
    """Have `help()` show each option with its type and default, as editors do for `Unpack`.

    They are taken as `**options` since an option that is left out must be told from one that is
    given its default: only the second overrides a base class.
    """
    signature = inspect.signature(function)
    *parameters, _ = signature.parameters.values()
    for name, annotation in options.__annotations__.items():
        default = model.model_fields[name].default
        kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(name, kind, default=default, annotation=annotation))
    function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]


_spell_out_options(field, FieldOptions, FieldSpec)
_spell_out_options(Ragged.__init__, RaggedOptions, RaggedSpec)


def ragged_specs(ragged: object) -> dict[str, RaggedSpec]:
    """Read `ragged=`: a string of names, a `Ragged`, or a list of these."""
    specs: dict[str, RaggedSpec] = {}
    for entry in as_list(ragged):
        if isinstance(entry, Ragged):
            names, spec = entry._names, entry._spec
        else:
            names, spec = entry, RaggedSpec.of({})
        if not isinstance(names, str):
            message = f"ragged takes names such as 'h w' and Ragged objects: {entry!r}"
            raise DeclarationError(message)
        for name in names.split():
            if name in specs:
                raise DeclarationError("ragged lists this dim twice", "ragged", name)
            specs[name] = spec
    return specs
