"""A schema with its names resolved: what every layer above plans from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from typedata._schema.errors import DeclarationError
from typedata._schema.spec.models import FieldSpec, RaggedSpec, SchemaSpec
from typedata._schema.spec.requirements import Requirement
from typedata._schema.spec.shapes import Formula, leaves

KeyPath = tuple[str, ...]
Holds = Literal["size", "sizes", "dtype"]


@dataclass(eq=False, repr=False)
class Dim:
    """Something that has one value throughout a sample.

    Mostly that is a size. The sizes behind `...` and the dtype within a family are bound, and
    compared across a batch, in just the same way.
    """

    name: str
    holds: Holds = "size"
    anonymous: bool = False
    ragged: RaggedSpec | None = None
    owner: KeyPath = ()
    outer: "Dim | None" = None
    """With `per`, the dim along which this one varies. Its size is then a tuple of sizes."""
    min_length: int = 0
    must_agree: bool = False
    """Whether the samples of a batch are stacked on this dim."""
    may_be_absent: bool = True
    """Whether a sample can lack every field that gives this dim its size."""
    lengths_key: KeyPath | None = None
    """The generated `<dim>_lengths` key, if there is one."""
    lengths_field: "Field | None" = None
    """The computed field that gives the lengths, in place of a generated key."""
    slot: int = -1
    """The dim's number among the layout's fields and dims."""

    def __repr__(self) -> str:
        return self.name

    @property
    def packed(self) -> bool:
        return self.ragged is not None and bool(self.ragged.pack)

    @property
    def packed_to_size(self) -> bool:
        """Whether the dim is packed, and then padded."""
        return self.ragged is not None and bool(self.ragged.pack) and self.ragged.pads

    @property
    def outers(self) -> "tuple[Dim, ...]":
        """The dims around this one, outermost first."""
        if self.outer is None:
            return ()
        return (*self.outer.outers, self.outer)


@dataclass(eq=False)
class Axis:
    """An axis whose formula has `Dim`s in place of names."""

    text: str
    formula: Formula
    size: int | None = field(init=False)
    """The size, if it is a number."""
    dim: Dim | None = field(init=False)
    """The dim, if the axis is no more than a name."""
    dims: tuple[Dim, ...] = field(init=False)
    ragged: RaggedSpec | None = field(init=False)
    """The layout of the axis, if its size varies."""
    variadic: bool = field(init=False)

    def __post_init__(self) -> None:
        self.size = self.formula if isinstance(self.formula, int) else None
        self.dim = self.formula if isinstance(self.formula, Dim) else None
        self.dims = tuple(leaves(self.formula))
        self.ragged = next((dim.ragged for dim in self.dims if dim.ragged is not None), None)
        self.variadic = self.dim is not None and self.dim.holds == "sizes"

    @property
    def cuts_left(self) -> bool:
        """Whether truncation takes off the start of the axis, and not its end."""
        return self.ragged is not None and self.ragged.truncate == "left"


@dataclass(eq=False, repr=False)
class Field:
    """A declared field, at its place among the records."""

    path: KeyPath
    spec: FieldSpec
    parent: "Record"
    record: "Record | None" = None
    items: "Layout | None" = None
    """For a list of records or of views, the layout of one item."""
    axes: tuple[Axis, ...] = ()
    """The declared axes. A list with `along`, or of views, has the one that counts its items."""
    dtype_dim: Dim | None = None
    view_sizes: Dim | None = None
    """The sizes of the `_` axes at each position of a list of views."""
    within: tuple[Axis, ...] = ()
    index_into: tuple[Axis, ...] = ()
    """The one dim that the field's values index, or one for each of its two rows."""
    of: tuple[Dim, ...] = ()
    """The dims that a computed field describes."""
    derived: tuple[Axis, ...] = ()
    """The axes that it describes, if one of them is a formula over those dims."""
    slot: int = -1

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def key(self) -> str:
        return self.path[-1]

    @cached_property
    def name(self) -> str:
        return ".".join(self.path)

    @cached_property
    def kind(self) -> str:
        """The field's kind: "tensor", "scalar", "object", "record", "items" or "computed"."""
        if self.items is not None:
            return "items"
        return "computed" if self.spec.computed else self.spec.kind

    @cached_property
    def view(self) -> "Field | None":
        """For a list of views, the field that describes one."""
        if self.items is None or not self.spec.views:
            return None
        return self.items.fields[0]

    @cached_property
    def listed(self) -> bool:
        """Whether a batch holds a list of B values and no tensor."""
        return self.parent.listed or self.spec.collate == "list" or self.kind == "object"

    @cached_property
    def may_be_absent(self) -> bool:
        return self.spec.optional or self.parent.may_be_absent

    @cached_property
    def may_be_none(self) -> bool:
        """Whether `None` stands for the field's absence from a sample."""
        return self.spec.optional or self.kind == "computed"

    @cached_property
    def variadic_place(self) -> int | None:
        """The position of the axis that is `...` or `*name`, if there is one."""
        return next((place for place, axis in enumerate(self.axes) if axis.variadic), None)

    @cached_property
    def stacks_sources_last(self) -> bool:
        """Whether the keys of its `source` go on the last axis, as two do in the shape `t 2`."""
        count = len(self.spec.source_keys)
        return bool(self.axes) and self.axes[0].size != count == self.axes[-1].size

    @cached_property
    def formulas(self) -> tuple[Formula, ...]:
        return tuple(axis.formula for axis in self.axes)

    @cached_property
    def depth(self) -> int:
        """The levels of Python lists around a sample's tensors: one for each outer dim."""
        return max((len(axis.dim.outers) for axis in self.axes if axis.dim), default=0)

    @cached_property
    def holds_rows(self) -> bool:
        """Whether the tensors in its lists vary on their first axis only, and so can be joined."""
        return self.depth > 0 and not any(axis.ragged for axis in self.axes[self.depth + 1 :])

    @cached_property
    def is_ragged(self) -> bool:
        return any(axis.ragged for axis in self.axes)

    @cached_property
    def packed(self) -> bool:
        """Whether a batch holds the samples' values end to end, with no axis that counts them."""
        return not self.listed and any(dim.packed for axis in self.axes for dim in axis.dims)

    @cached_property
    def padded(self) -> bool:
        """Whether a batch may fill part of its tensor with `pad`."""
        dims = [dim for axis in self.axes for dim in axis.dims]
        in_list = self.parent.in_list
        # A packed dim that only absent fields have is empty, and leaves nothing to fill.
        vanishes = any(dim.packed and dim.may_be_absent for dim in dims)
        if self.may_be_absent and (self.axes or in_list) and not (self.listed or vanishes):
            return True
        while in_list is not None:
            dims += in_list.axes[0].dims
            in_list = in_list.parent.in_list
        return any(dim.ragged and dim.ragged.pads_some and self.lays_out(dim) for dim in dims)

    @cached_property
    def per_batch(self) -> bool:
        """Whether the field describes the batch as a whole, and has no part for each sample."""
        return self.spec.computed in ("offsets_of", "max_length_of")

    @cached_property
    def presence_key(self) -> str | None:
        return f"{self.key}_present" if self.spec.optional and not self.parent.listed else None

    @cached_property
    def observed_key(self) -> str | None:
        return None if self.spec.missing is None else f"{self.key}_observed"

    def lays_out(self, dim: Dim) -> bool:
        """Whether a batch pads, packs or stacks this field on `dim`."""
        if not self.listed:
            return True
        inside = self.parent.listed_at
        return (
            self.spec.collate == "pad"
            and inside is not None
            and dim.ragged is not None
            and dim.owner[: len(inside)] != inside
        )


@dataclass(eq=False, repr=False)
class Record:
    """The schema, or a record nested in it."""

    path: KeyPath
    spec: SchemaSpec
    factory: Any
    """The class of its samples. `None` for the record that stands around one view."""
    parent: "Record | None" = None
    """The record around this one. `None` for the schema, and for an item of a list."""
    in_list: Field | None = None
    """The innermost list whose item this record is, or is in."""
    lists: tuple[Axis, ...] = ()
    """In a spread layout, the axes that the lists around it have given its fields."""
    may_be_absent: bool = False
    listed_at: KeyPath | None = None
    """The outermost record with `collate="list"` that this one is, or is in."""
    fields: list[Field] = field(default_factory=list)
    ragged: dict[str, Dim] = field(default_factory=dict)
    requirements: list[Requirement] = field(default_factory=list)
    keys: tuple[str, ...] = ()
    """The keys of its batch, in order."""

    @cached_property
    def listed(self) -> bool:
        return self.listed_at is not None

    @cached_property
    def file_fields(self) -> list[Field]:
        """The fields that decode files, and the records and lists that have such a field."""
        inner = {each: each.items.root if each.items else each.record for each in self.fields}
        return [
            each
            for each, record in inner.items()
            if (each.spec.decodes_files if record is None else record.file_fields)
        ]

    @property
    def lineage(self) -> "list[Record]":
        """The records from the schema down to this one."""
        if self.parent is None:
            return [self]
        return [*self.parent.lineage, self]

    @property
    def outermost(self) -> "Record":
        """The schema's own record, from inside a list too."""
        if self.in_list is None:
            return self.lineage[0]
        return self.in_list.parent.outermost

    def contains(self, dim: Dim) -> bool:
        """Whether `dim` belongs to this record, or to one inside it."""
        return dim.owner[: len(self.path)] == self.path

    def walk(self) -> Iterator[Field]:
        """Every field at any depth, with each record before the fields inside it."""
        for each in self.fields:
            yield each
            if each.record is not None:
                yield from each.record.walk()

    def batch_axis_key(self) -> str | None:
        """The first key that holds, or begins with, a tensor with a batch axis."""
        for each in self.fields:
            if each.listed or each.packed or each.per_batch:
                continue
            if each.spec.views or each.spec.none_if_empty:
                continue
            inner = each.items.root if each.items else each.record
            if inner is None or inner.batch_axis_key() is not None:
                return each.key
        generated = [each.presence_key for each in self.fields]
        generated += [
            dim.lengths_key[-1]
            for dim in self.ragged.values()
            if dim.lengths_key and not any(outer.packed for outer in dim.outers)
        ]
        return next(filter(None, generated), None)


@dataclass(eq=False, repr=False)
class Layout:
    """The fields and dims of a schema, or of one item of a list in it.

    A list is one field, whatever it holds.
    """

    root: Record
    fields: list[Field]
    dims: dict[str, Dim]
    shared: list[Dim] = field(default_factory=list)
    """The dims of an item that take their size from the sample around it."""
    batched: "Layout" = field(init=False)
    """This layout as its batches have it, with each list of records as one. See `lists.spread`."""

    @property
    def name(self) -> str:
        return self.root.spec.name

    @cached_property
    def ragged(self) -> list[Dim]:
        """The dims that vary, each after its outer dim."""
        found = [dim for dim in self.dims.values() if dim.ragged is not None]
        found = [dim for dim in found if dim not in self.shared]
        return sorted(found, key=lambda dim: len(dim.outers))

    @cached_property
    def id_field(self) -> Field | None:
        """The field with `id=True`, if there is one. It may be in a record, but in no list."""
        return next((each for each in self.fields if each.spec.id), None)

    @cached_property
    def records(self) -> list[Record]:
        return [self.root, *(each.record for each in self.fields if each.record is not None)]

    @cached_property
    def requirements(self) -> list[Requirement]:
        return [each for record in self.records for each in record.requirements]

    @cached_property
    def scopes(self) -> "list[Layout]":
        """This layout, and the layouts of the items of its lists at any depth, outer ones first."""
        return [self, *(scope for each in self.fields if each.items for scope in each.items.scopes)]

    @cached_property
    def all_fields(self) -> list[Field]:
        return [each for scope in self.scopes for each in scope.fields]

    @cached_property
    def all_records(self) -> list[Record]:
        return [record for scope in self.scopes for record in scope.records]


def sample_axis(axes: Sequence[Axis], place: int) -> int:
    """Which axis of a sample's tensor a declared axis is. Behind `...` it counts from the end."""
    if any(axis.variadic for axis in axes[:place]):
        return place - len(axes)
    return place


def declared_at(path: KeyPath, *rest: str) -> KeyPath:
    """A field's path, as the keys of a schema file."""
    return (*(step for name in path for step in ("fields", name)), *rest)


def require_of(holds: object, field: Field, option: str, message: str) -> None:
    """Raise a `DeclarationError` about that option of `field` unless `holds` is true."""
    if not holds:
        raise DeclarationError(message, *declared_at(field.path, option))


def empty_size(outer_size: int | tuple[int, ...] | None) -> int | tuple[int, ...]:
    """The size of a dim that no field gives: 0, or with `per` a 0 for each outer element."""
    if outer_size is None:
        return 0
    if isinstance(outer_size, tuple):
        outer_size = sum(outer_size)
    return (0,) * outer_size
