"""The declaration: frozen pydantic models that classes and files both compile to.

A model refuses options of the wrong type. Whether they have a meaning is checked in `combinations`
and in `_check.rules.declaration`.
"""

import re
import typing
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field

from typedata._schema.errors import DeclarationError
from typedata._schema.spec import dtypes
from typedata._schema.spec.pytypes import format_type, is_union, parse_type
from typedata._schema.spec.requirements import parse_requirement
from typedata._schema.spec.shapes import NAME, parse_shape
from typedata._schema.text import brief, suggest

COMPUTED = ("mask_of", "lengths_of", "positions_of", "offsets_of", "segments_of", "max_length_of")
RECORD = "record"
CODE_TYPE = "object"
"""The `type` of a field whose Python type no file can spell."""
_WANTED = {
    "classes": "a count from 1, or a list of names as text (quote a name such as '1')",
    "pad_to": "a size from 1, or a list of such sizes",
    "ignore": "a list of keys",
    "source": "a key, or a list of keys",
    "require": "a comparison such as 'tokens <= time//320', or a list of them",
    "shape": "axes such as '3 h w'",
}
NON_FINITE = {"NaN": float("nan"), "Infinity": float("inf"), "-Infinity": -float("inf")}


def as_list(value: object) -> list[Any]:
    """`value` as a list, where one item may stand for a list of one."""
    if isinstance(value, list | tuple):
        return list(value)
    return [value]


def starts_of_key(key: str) -> list[str]:
    """A dotted key and each start of it, the longest first: `a.b.c`, `a.b` and `a`."""
    steps = key.split(".")
    return [".".join(steps[:end]) for end in range(len(steps), 0, -1)]


def _plain(value: object) -> object:
    """A tensor or numpy value as Python's, so that a declaration can be written out."""
    if hasattr(value, "tolist") and not isinstance(value, type):
        return value.tolist()
    return value


def _as_tuple(value: object) -> object:
    if isinstance(value, list | range):
        return tuple(map(_plain, value))
    return value


def _as_texts(value: object) -> object:
    return tuple(as_list(value))


def _as_words(value: object) -> object:
    """A shape as words with single spaces. `3`, `["n", 4]` and `" n  4"` are shapes too."""
    parts = as_list(value)
    if all(type(part) in (str, int) for part in parts):
        words = " ".join(map(str, parts)).split()
        return " ".join(words)
    return value


def _as_number(value: object) -> object:
    """`value` with the text for NaN and inf read as numbers.

    JSON has no spelling for NaN and inf but text.
    """
    if isinstance(value, list):
        return [_as_number(item) for item in value]
    if isinstance(value, str):
        return NON_FINITE.get(value, value)
    return value


Size = Annotated[int, Field(ge=0, lt=2**63)]
Positive = Annotated[int, Field(ge=1, lt=2**63)]
Words = Annotated[str, BeforeValidator(_as_words)]
Number = Annotated[int | float, BeforeValidator(_as_number)]
ArrayTypeName = Literal["Image", "Video", "Mask", "BoundingBoxes", "KeyPoints", "MetaTensor"]
BoxFormat = Literal["xyxy", "xywh", "cxcywh", "xywhr", "cxcywhr", "xyxyxyxy"]


class _Model(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, strict=True, extra="forbid")

    INTERNAL: ClassVar[frozenset[str]] = frozenset()
    """Attributes that are not options: users never spell them."""

    @classmethod
    def option_names(cls) -> list[str]:
        return [name for name in cls.model_fields if name not in cls.INTERNAL]

    @classmethod
    def of(cls, options: Mapping[str, Any], **internal: object) -> Self:
        """Build one from a user's options, or raise a `DeclarationError`."""
        known = cls.option_names()
        for name in options:
            if name not in known:
                message = f"unknown option {name!r}. {suggest(name, known)}"
                raise DeclarationError(message, str(name))
        values = {name: _plain(value) for name, value in options.items()}
        try:
            return cls(**values, **internal)
        except pydantic.ValidationError as error:
            raise _in_our_words(error, options) from None

    def options(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        changed = {}
        for name, declared in type(self).model_fields.items():
            value = getattr(self, name)
            if name in self.INTERNAL or value is declared.default:
                continue
            # By type too, since 0 equals False.
            if type(value) is not type(declared.default) or value != declared.default:
                changed[name] = value
        return changed

    def merged(self, options: Mapping[str, Any]) -> Self:
        """A copy in which `options` override this one's."""
        internal = {name: getattr(self, name) for name in self.INTERNAL}
        return self.of({**self.options(), **options}, **internal)


def _in_our_words(error: pydantic.ValidationError, options: Mapping[str, Any]) -> DeclarationError:
    """The first option that pydantic refused, with what each member of its union would take."""
    complaints = error.errors()
    name = str(complaints[0]["loc"][0])
    alternatives = [
        re.sub(r"^Input should be |valid ", "", complaint["msg"])
        for complaint in complaints
        if complaint["loc"][0] == name
    ]
    wanted = " or ".join(dict.fromkeys(alternatives)).replace("a integer", "an integer")
    wanted = _WANTED.get(name, wanted)
    return DeclarationError(f"{name} must be {wanted}, got {brief(options.get(name))}", name)


class RaggedSpec(_Model):
    """How one dim that varies between samples is bounded and laid out."""

    min_length: Size | None = Field(None, description="The least size of a sample.")
    max_length: Size | None = Field(None, description="The greatest size of a sample.")
    truncate: Literal["right", "left"] | None = Field(
        None, description="Cut this end to max_length instead of raising."
    )
    padding_side: Literal["right", "left"] = Field("right", description="Where padding goes.")
    pad_to_multiple_of: Positive | None = Field(None, description="Round the padded size up.")
    pad_to: Annotated[Positive | tuple[Positive, ...] | None, BeforeValidator(_as_tuple)] = Field(
        None, description="One size, or ascending sizes of which the smallest that fits is taken."
    )
    per: str | None = Field(None, description="The outer dim along which the size varies too.")
    pack: bool | Literal["row"] = Field(
        False, description="Concatenate the samples. 'row' gives one row, or rows of pad_to."
    )
    lengths: bool = Field(True, description="False leaves out the <dim>_lengths key.")

    @property
    def sizes(self) -> tuple[int, ...]:
        """The sizes in `pad_to`."""
        if isinstance(self.pad_to, int):
            return (self.pad_to,)
        return self.pad_to or ()

    @property
    def longest(self) -> int | None:
        """The greatest size that a checked sample can have."""
        limits = [limit for limit in (self.max_length, *self.sizes[-1:]) if limit is not None]
        return min(limits, default=None)

    @property
    def pads(self) -> bool:
        """Whether a batch may hold padding on this dim."""
        return not self.pack or self.pad_to is not None or self.pad_to_multiple_of is not None

    @property
    def pads_some(self) -> bool:
        """Whether some sample may be padded: not if the bounds allow just the padded size."""
        only = self.min_length
        if self.pack or only is None or only != self.longest:
            return self.pads
        return self.padded(only) > only

    @property
    def moves_starts(self) -> bool:
        """Whether a sample may start past 0 in a batch, so that indices into it must be shifted."""
        return bool(self.pack) or self.padding_side == "left"

    @property
    def row_size(self) -> int | None:
        """The size of each row, if the dim is packed in several."""
        if self.pack == "row" and self.pad_to is not None:
            return self.sizes[-1]
        return None

    @property
    def longest_run(self) -> int | None:
        """What the samples of a batch may add up to, if they are packed in one run."""
        if self.pack is True and self.pad_to is not None:
            return self.sizes[-1]
        return None

    def padded(self, length: int) -> int:
        """The size of the dim in a batch whose longest sample, or packed run, has `length`."""
        if self.pad_to is not None:
            return min(size for size in self.sizes if size >= length)
        step = self.pad_to_multiple_of or 1
        return -(-length // step) * step

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        sizes = self.sizes
        ascending = self.pad_to != () and list(sizes) == sorted(set(sizes))
        require(ascending, "pad_to", "pad_to must be one size or ascending sizes")
        require(
            self.longest is None or (self.min_length or 0) <= self.longest,
            "min_length",
            f"min_length {self.min_length} is above the greatest length, {self.longest}",
        )
        if self.truncate:
            require(
                self.max_length is not None, "truncate", "truncate needs a max_length to cut to"
            )
            require(
                self.longest == self.max_length,
                "pad_to",
                f"samples are cut to {self.max_length}, which no size in pad_to holds",
            )
        require(
            not any(size % (self.pad_to_multiple_of or 1) for size in sizes),
            "pad_to",
            "pad_to has a size that is no multiple of pad_to_multiple_of",
        )
        if self.pack:
            message = "a packed dim has no padding before a sample, so padding_side has no meaning"
            require(self.padding_side == "right", "padding_side", message)
            message = "rows have one size, so with pack='row' pad_to is one size too"
            require(self.pack != "row" or len(sizes) <= 1, "pad_to", message)
            message = "a dim with per cannot be packed. Pack its outer dim instead"
            require(self.per is None, "pack", message)
        return self


class FieldSpec(_Model):
    """One field: a tensor, a Python value or a nested record."""

    INTERNAL = frozenset({"record", "annotation", "checks"})

    type: str = Field(description="A dtype, a dtype family or a Python type.")
    shape: Words | None = Field(None, description="Axes, such as '3 h w'.")
    views: bool = Field(False, description="A list of such tensors, each batched on its own.")
    array_type: ArrayTypeName | None = Field(
        None, description="The class of the tensor: one of torchvision's, or MONAI's."
    )
    optional: bool = Field(False, description="The value may be None or absent.")
    default: Any = Field(None, description="The value when the key is absent.")
    source: Annotated[str | tuple[str, ...] | None, BeforeValidator(_as_tuple)] = Field(
        None, description="The key to read, or the keys that make a vector."
    )
    pad: Annotated[bool | int | float | None, BeforeValidator(_as_number)] = Field(
        None, description="The fill value: by default ignore_index if set, else 0."
    )
    collate: Literal["pad", "list"] | None = Field(
        None, description="'list' gives a list of unpadded values; 'pad' pads inside such a record."
    )
    along: Words | None = Field(None, description="A list has an item for each place on this dim.")
    min: Number | None = Field(None, description="The least value, inclusive.")
    max: Number | None = Field(None, description="The greatest value, inclusive.")
    classes: Annotated[Positive | tuple[str, ...] | None, BeforeValidator(_as_tuple)] = Field(
        None, description="A count of classes, or their names."
    )
    unknown: str | None = Field(None, description="The class of any name that is not in classes.")
    ignore_index: int | None = Field(None, description="One more allowed value.")
    ignore_first: bool = Field(
        False, description="When packed, ignore_index replaces each sample's first element."
    )
    min_labels: Positive | None = Field(
        None, description="The fewest values other than ignore_index, after truncation."
    )
    none_if_empty: bool = Field(False, description="A batch without any element holds None.")
    finite: bool = Field(True, description="False lets NaN and inf through.")
    missing: Number | None = Field(None, description="The value that marks a gap, such as NaN.")
    cast: bool = Field(False, description="Allow conversion between kinds. Never scales.")
    image_mode: str | None = Field(
        None, description="The mode that an image, or an image file, is converted to."
    )
    sample_rate: Positive | None = Field(None, description="The rate of audio, or audio files.")
    resample: bool = Field(False, description="Convert audio of another rate instead of raising.")
    min_length: Size | None = Field(None, description="The fewest characters of a text.")
    max_length: Size | None = Field(None, description="The most characters of a text.")
    pattern: str | None = Field(None, description="A regular expression for the whole text.")
    boxes: BoxFormat | None = Field(None, description="The box format.")
    points: Literal["xy", "xyv"] | None = Field(None, description="The format of keypoints.")
    within: Words | None = Field(None, description="The image's height and width, such as 'h w'.")
    normalized: bool = Field(False, description="Boxes or points lie inside 0..1.")
    repair: bool = Field(False, description="Clip boxes, and drop those left without area.")
    index_into: Words | None = Field(
        None, description="The dim that the values index, or one for each of two rows."
    )
    mask_of: Words | None = Field(None, description="Computed: the mask of these dims.")
    lengths_of: Words | None = Field(None, description="Computed: the lengths on this dim.")
    positions_of: Words | None = Field(None, description="Computed: positions along this dim.")
    offsets_of: Words | None = Field(None, description="Computed: where each document starts.")
    segments_of: Words | None = Field(None, description="Computed: each element's sample.")
    max_length_of: Words | None = Field(None, description="Computed: the greatest length.")
    id: bool = Field(False, description="The value names the sample, in errors and exclude files.")
    doc: str | None = Field(None, description="A description.")

    record: Any = None
    """The sample class of a nested record. Its `SchemaSpec` is `spec_of(record)`."""
    annotation: Any = None
    """The Python type, where `type` is `CODE_TYPE`."""
    checks: tuple[Any, ...] = ()
    """The metadata of `Annotated`, such as beartype's `Is[...]`."""

    @property
    def kind(self) -> Literal["tensor", "scalar", "object", "record"]:
        if self.record is not None:
            return "record"
        if self.shape is not None:
            return "tensor"
        if self.type in dtypes.SCALARS:
            return "scalar"
        return "object"

    @property
    def dtypes(self) -> tuple[str, ...]:
        """The dtypes that a batch may hold this field in."""
        if self.kind == "scalar":
            return (dtypes.SCALARS[self.type],)
        if self.kind == "tensor":
            return dtypes.MEMBERS[self.type]
        return ()

    @property
    def python_type(self) -> Any:
        if self.type == CODE_TYPE:
            return self.annotation
        return parse_type(self.type)

    @property
    def computed(self) -> str | None:
        """Which of `COMPUTED` this field is, if any."""
        return next((name for name in COMPUTED if getattr(self, name) is not None), None)

    @property
    def source_keys(self) -> tuple[str, ...]:
        if isinstance(self.source, str):
            return (self.source,)
        return self.source or ()

    @property
    def source_heads(self) -> list[str]:
        """The keys that its `source` may read: `a.b` is a key itself, or lies in the record `a`."""
        return [start for key in self.source_keys for start in starts_of_key(key)]

    @property
    def decodes_files(self) -> bool:
        """Whether a sample may give a path or a file's bytes for it."""
        return self.image_mode is not None or self.sample_rate is not None

    @property
    def class_count(self) -> int | None:
        if isinstance(self.classes, tuple):
            return len(self.classes)
        return self.classes

    @property
    def fill(self) -> Any:
        """The value that padding holds."""
        if self.pad is not None:
            return self.pad
        return self.ignore_index or 0

    @property
    def written_fill(self) -> Any:
        """The value that padding is first written with. With `missing`, it begins as a gap."""
        return self.fill if self.missing is None else self.missing

    @property
    def takes_nan(self) -> bool:
        return not self.finite or self.missing != self.missing

    @property
    def limits_text(self) -> bool:
        return (self.min_length, self.max_length, self.pattern) != (None, None, None)

    @property
    def notation(self) -> str:
        """The type as a schema file writes it: `uint8[3 h w]`, `int`, `list[str]`."""
        if self.holds_items:
            return f"list[{self._item_notation}]"
        return self._item_notation

    @property
    def holds_items(self) -> bool:
        """Whether it is a list of records or of views. Its other options describe one item."""
        return self.views or (self.record is not None and self.along is not None)

    @property
    def _item_notation(self) -> str:
        if self.record is not None:
            return str(self.record.__name__)
        if self.type == CODE_TYPE:
            if isinstance(self.annotation, type):
                return self.annotation.__name__
            return str(self.annotation)
        if self.shape is None:
            return self.type
        return f"{self.type}[{self.shape}]"

    @pydantic.model_validator(mode="before")
    @classmethod
    def _expand_type(cls, options: object) -> object:
        """A type's text may stand for more options, as `float32[n] | None` does."""
        if not isinstance(options, dict):
            return options
        text = options.get("type")
        if text is None:
            raise DeclarationError("a field needs a type, or fields if it is a record")
        if not isinstance(text, str) or options.get("record") or options.get("annotation"):
            return options
        return _with_numeric_type(options, text) or {**options, **_python_type(text)}

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        is_tensor = self.type in dtypes.MEMBERS
        require(is_tensor or self.shape is None, "shape", f"a {self.type} has no shape")
        for name in ("shape", "along", "within", "index_into", *COMPUTED):
            try:
                parse_shape(getattr(self, name) or "")
            except DeclarationError as error:
                raise error.inside(name) from None
        return self


def _with_numeric_type(options: dict[str, Any], text: str) -> dict[str, Any] | None:
    """`options` with what `text` says, if that names a dtype or a family."""
    required = re.sub(r"\| *None *$", "", text)
    views = re.fullmatch(r"\s*list\s*\[(.*\])\s*\]\s*", required, re.IGNORECASE)
    item = views[1] if views else required
    name, bracket, shape = (part.strip() for part in item.partition("["))
    name = name.lower()
    if name not in dtypes.MEMBERS:
        return None
    options = {**options, "type": name, "default": _as_number(options.get("default"))}
    if required != text:
        options["optional"] = True
    if views:
        options["views"] = True
    if bracket:
        if options.get("shape") is not None:
            raise DeclarationError(f"the shape is given twice: {text!r} has one", "shape")
        if not shape.endswith("]"):
            raise DeclarationError(f"{text!r} must end with ']'", "type")
        options["shape"] = shape[:-1]
    elif options.get("shape") is None and name not in dtypes.SCALARS:
        options["shape"] = ""
    return options


def _python_type(text: str) -> dict[str, Any]:
    """The options that a Python type stands for: `str | None` is an optional `str`."""
    annotation = parse_type(text)
    members = (annotation,)
    if is_union(annotation):
        members = typing.get_args(annotation)
    texts = [format_type(member) for member in members if member is not type(None)]
    if not texts or None in texts:
        raise DeclarationError(f"{text!r} is no type for a field", "type")
    tidied = " | ".join(map(str, texts))
    parse_type(tidied)  # with its spaces, it may be past the limit on length
    if len(texts) < len(members):
        return {"type": tidied, "optional": True}
    return {"type": tidied}


class SchemaSpec(_Model):
    """One record: its fields in order, and the dims that it owns."""

    name: str
    fields: dict[str, FieldSpec] = {}
    ragged: dict[str, RaggedSpec] = {}
    extra: Literal["forbid", "ignore"] = "forbid"
    ignore: Annotated[tuple[str, ...], BeforeValidator(_as_tuple)] = ()
    """Keys that a sample may bring although they are no fields: those of dropped fields."""
    require: Annotated[tuple[str, ...], BeforeValidator(_as_texts)] = ()

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        for name in self.ragged:
            if not re.fullmatch(NAME, name) or name.startswith("_"):
                message = "ragged lists dim names, separated by spaces, such as 'h w'"
                raise DeclarationError(message, "ragged", name)
        for text in self.require:
            parse_requirement(text)
        return self


def require(holds: object, option: str, message: str) -> None:
    """Raise a `DeclarationError` about `option` unless `holds` is true."""
    if not holds:
        raise DeclarationError(message, option)


def spec_of(sample_type: type) -> SchemaSpec:
    """The declaration of a subclass of `Schema`."""
    spec: SchemaSpec = sample_type.__spec__  # type: ignore[attr-defined]
    return spec
