"""Resolving a spec into a `Layout`: which dim each name means, and which keys a batch has."""

from collections import defaultdict

from typedata._schema.errors import DeclarationError, UnresolvedError
from typedata._schema.spec import combinations, lists
from typedata._schema.spec.layout import (
    Axis,
    Dim,
    Field,
    Holds,
    KeyPath,
    Layout,
    Record,
    declared_at,
)
from typedata._schema.spec.lists import spread
from typedata._schema.spec.models import SchemaSpec, spec_of
from typedata._schema.spec.requirements import LENGTH, Requirement, parse_requirement
from typedata._schema.spec.shapes import AxisSpec, parse_shape, substitute
from typedata._schema.text import suggest


def resolve(sample_type: type) -> Layout:
    """Lay out a schema, or raise a `DeclarationError` that says what has no meaning."""
    root = _build_records(Record((), spec_of(sample_type), sample_type))
    layout = Layout(root, list(root.walk()), {})
    names = _DimNames(layout)
    for record in layout.all_records:
        names.link_outer_dims(record)
    lists.check_item_dims(layout)
    for field in layout.all_fields:
        names.resolve_shape(field)
    combinations.check_dims(layout)
    combinations.check_ids(layout)
    for field in layout.all_fields:
        names.resolve_references(field)
    for record in layout.all_records:
        record.requirements = [names.requirement(record, text) for text in record.spec.require]
    for field in layout.all_fields:
        lists.check_item_field(field)
        combinations.check_field(field)
    _choose_lengths(layout)
    for record in reversed(layout.all_records):
        _choose_keys(record)
    for slot, each in enumerate([*layout.all_fields, *layout.dims.values()]):
        each.slot = slot  # type: ignore[attr-defined]
    lists.assign_item_dims(layout)
    layout.batched = spread(layout)
    return layout


def _build_records(record: Record) -> Record:
    for name, ragged in record.spec.ragged.items():
        record.ragged[name] = Dim(
            ".".join((*record.path, name)),
            ragged=ragged,
            owner=record.path,
            min_length=ragged.min_length or 0,
        )
    for name, spec in record.spec.fields.items():
        field = Field((*record.path, name), spec, record)
        record.fields.append(field)
        listed_at = record.listed_at
        if listed_at is None and spec.collate == "list":
            listed_at = field.path
        if spec.holds_items:
            item = _build_item(field, listed_at)
            field.items = Layout(item, list(item.walk()), {})
        elif spec.record is not None:
            nested = Record(
                field.path,
                spec_of(spec.record),
                spec.record,
                parent=record,
                in_list=record.in_list,
                may_be_absent=field.may_be_absent,
                listed_at=listed_at,
            )
            field.record = _build_records(nested)
    return record


def _build_item(field: Field, listed_at: KeyPath | None) -> Record:
    """The record that each item of a list is. One view is a record with that one field."""
    spec = field.spec
    if spec.record is not None:
        return _build_records(
            Record(
                field.path, spec_of(spec.record), spec.record, in_list=field, listed_at=listed_at
            )
        )
    of_list = {"views": False, "optional": False, "default": None, "source": None, "checks": ()}
    view = spec.model_copy(update=of_list)
    around = SchemaSpec(name=field.name, fields={field.key: view})
    record = Record(field.path, around, None, in_list=field, listed_at=listed_at)
    record.fields.append(Field(field.path, view, record))
    return record


def find_dim(dims: dict[str, Dim], record: Record, name: str) -> Dim | None:
    """The dim that `name` means inside `record`: its own, or else the nearest ancestor's."""
    for depth in range(len(record.path), -1, -1):
        if (dim := dims.get(".".join((*record.path[:depth], name)))) is not None:
            return dim
    return None


class _DimNames:
    """Turns the names in shapes and options into the layout's dims, adding those that are new."""

    def __init__(self, layout: Layout) -> None:
        self.dims = layout.dims
        for record in layout.all_records:
            for dim in record.ragged.values():
                self._add(dim)
        self.labelled_sizes: dict[str, set[int]] = defaultdict(set)
        for field in layout.all_fields:
            for axis in parse_shape(field.spec.shape or ""):
                if axis.label and isinstance(axis.formula, int):
                    self.labelled_sizes[axis.label].add(axis.formula)
        self.sized: set[Dim] = set()
        """The dims that are a whole axis of some tensor, which gives them their size."""

    def _fixed_size(self, name: str) -> int | None:
        """The size that a label stands for.

        After `mel=80`, `mel` is 80, unless another field says `mel=64`.
        """
        sizes = self.labelled_sizes.get(name, ())
        if len(sizes) != 1:
            return None
        return next(iter(sizes))

    def link_outer_dims(self, record: Record) -> None:
        for name, dim in record.ragged.items():
            if dim.ragged is None or dim.ragged.per is None:
                continue
            where = declared_at(record.path, "ragged", name, "per")
            outer = find_dim(self.dims, record, dim.ragged.per)
            if outer is None:
                hint = suggest(dim.ragged.per, self.dims)
                message = f"per={dim.ragged.per!r} must be in ragged too, even if its size is fixed"
                raise UnresolvedError(f"{message}. {hint}", *where)
            if outer is dim or dim in outer.outers:
                raise DeclarationError("per leads back to this dim", *where)
            dim.outer = outer

    def resolve_shape(self, field: Field) -> None:
        if field.spec.views:
            self._resolve_views(field)
        elif field.spec.along is not None:
            field.axes = (self._along(field, field.spec.along),)
        else:
            parsed = parse_shape(field.spec.shape or "")
            field.axes = tuple(self._axis(field, axis, place) for place, axis in enumerate(parsed))
            if len(field.spec.dtypes) > 1:
                field.dtype_dim = self._anonymous(field, f"the dtype of {field.name}", "dtype")
        used = [dim for axis in field.axes for dim in axis.dims]
        for dim in filter(None, [*used, field.dtype_dim, field.view_sizes]):
            if dim.ragged is None and field.lays_out(dim) and not field.per_batch:
                dim.must_agree = True
        if field.kind != "computed":
            for dim in filter(None, [axis.dim for axis in field.axes]):
                self.sized.add(dim)
                # A list may be empty, and then its items give no size.
                in_list = field.parent.in_list
                is_shared = in_list is not None and dim.owner[: len(in_list.path)] != in_list.path
                if not field.may_be_absent and not is_shared:
                    dim.may_be_absent = False

    def _resolve_views(self, field: Field) -> None:
        field.axes = (Axis("_", self._anonymous(field, f"the length of {field.name}", "size")),)
        has_free_axes = any(axis.formula is None for axis in parse_shape(field.spec.shape or ""))
        if has_free_axes and not field.listed:
            field.view_sizes = self._anonymous(field, f"the sizes of {field.name}", "sizes")

    def _along(self, field: Field, text: str) -> Axis:
        where = declared_at(field.path, "along")
        parsed = parse_shape(text)
        if len(parsed) != 1 or parsed[0].variadic or not isinstance(parsed[0].formula, str):
            raise DeclarationError("along names one dim", *where)
        axis = self._axis(field, parsed[0], 0)
        if axis.dim is None:
            raise DeclarationError(f"along names a dim, and {text} is a fixed size", *where)
        if axis.dim.outer is not None:
            raise DeclarationError(f"a list has one length, and {text} has per", *where)
        return axis

    def _anonymous(self, field: Field, description: str, holds: Holds) -> Dim:
        """Add a dim that has no name. It may differ between items that are not stacked together."""
        is_view = field.parent.factory is None
        owner: KeyPath = ()
        if field.parent.in_list and (field.listed or (is_view and holds != "dtype")):
            owner = field.parent.path
        return self._add(Dim(description, holds, anonymous=True, owner=owner))

    def _axis(self, field: Field, axis: AxisSpec, place: int) -> Axis:
        holds: Holds = "size"
        description = f"axis {place} of {field.name}"
        if axis.variadic:
            holds = "sizes"
            description = f"the ... axes of {field.name}"
        if axis.formula is None:
            return Axis(axis.text, self._anonymous(field, description, holds))

        def dim_named(name: str) -> Dim | int:
            if (dim := find_dim(self.dims, field.parent, name)) is not None:
                return dim
            if (size := self._fixed_size(name)) is not None:
                return size
            if "." in name:
                message = f"{name!r} is no record's ragged dim. {suggest(name, self.dims)}"
                raise UnresolvedError(message, *declared_at(field.path, "shape"))
            return self._add(Dim(name, holds))

        return Axis(axis.text, substitute(axis.formula, dim_named))

    def _add(self, dim: Dim) -> Dim:
        self.dims[dim.name] = dim
        return dim

    def resolve_references(self, field: Field) -> None:
        if field.items is not None:  # its options are those of one item
            return
        field.within = self._reference(field, "within")
        field.index_into = self._reference(field, "index_into")
        if option := field.spec.computed:
            axes = self._reference(field, option)
            for axis in axes:
                if axis.ragged is None:
                    message = f"{option} needs a ragged dim, and {axis.text!r} is not in ragged"
                    raise UnresolvedError(message, *declared_at(field.path, option))
                field.of += axis.dims
            if not all(axis.dim for axis in axes):
                field.derived = axes

    def requirement(self, record: Record, text: str) -> Requirement:
        """One of a record's `require`, with dims and fields in place of its names."""
        where = declared_at(record.path, "require")
        fields = {".".join(each.path[len(record.path) :]): each for each in record.walk()}
        numbers = {
            name: f for name, f in fields.items() if f.kind == "scalar" and f.spec.type == "int"
        }
        lengths = {LENGTH + name: f for name, f in fields.items() if _has_length(f)}

        def term_named(name: str) -> Dim | Field | int:
            dim = find_dim(self.dims, record, name)
            if dim in self.sized and name in numbers:
                raise DeclarationError(f"in require, {name} is both a dim and a field", *where)
            if dim in self.sized and (dim.outer or dim.holds != "size"):
                raise DeclarationError(f"require needs one size, and {name} has several", *where)
            found = dim if dim in self.sized else (numbers | lengths).get(name)
            if found is not None:
                return found
            if (size := self._fixed_size(name)) is not None:
                return size
            known = [*(each.name for each in self.sized if not each.anonymous), *numbers]
            message = f"require names {name!r}, which is no dim and no int field. "
            if name.startswith(LENGTH):
                message = f"in require, {name.removeprefix(LENGTH)!r} is no text and no list. "
            raise UnresolvedError(message + suggest(name, sorted(known)), *where)

        parsed = parse_requirement(text)
        left, right = (substitute(side, term_named) for side in parsed.sides)
        resolved = parsed._replace(left=left, right=right)
        if not resolved.terms:
            raise DeclarationError(f"require={text!r} names only sizes that are fixed", *where)
        return resolved

    def _reference(self, field: Field, option: str) -> tuple[Axis, ...]:
        where = declared_at(field.path, option)

        def size_named(name: str) -> Dim | int:
            if (dim := find_dim(self.dims, field.parent, name)) in self.sized:
                return dim
            if (size := self._fixed_size(name)) is not None:
                return size
            known = [dim.name for dim in self.dims.values() if not dim.anonymous]
            message = f"{option} names {name!r}, which is no field's dim. {suggest(name, known)}"
            raise UnresolvedError(message, *where)

        parsed = parse_shape(getattr(field.spec, option) or "")
        allowed = (str, int, tuple) if option in ("mask_of", "lengths_of") else (str, int)
        if any(not isinstance(axis.formula, allowed) or axis.variadic for axis in parsed):
            raise DeclarationError(f"{option} takes plain dim names", *where)
        return tuple(Axis(axis.text, substitute(axis.formula, size_named)) for axis in parsed)


def _has_length(field: Field) -> bool:
    """Whether a field is a text or a list."""
    return field.kind == "items" or field.spec.type.partition("[")[0] in ("str", "list")


def _choose_lengths(layout: Layout) -> None:
    """Give each ragged dim's lengths a home: a computed field, or else a key of their own."""
    presence = _Presence(layout)
    candidates = [f for f in layout.all_fields if f.spec.lengths_of or f.spec.mask_of]
    # A formula need not tell its dims, and a mask of several with per hides an empty piece's.
    candidates = [f for f in candidates if not f.derived and (f.holds_rows or not f.depth)]
    # Lengths before masks, and simple masks before those of several dims.
    candidates.sort(key=lambda field: (field.spec.lengths_of is None, len(field.of)))
    for field in candidates:
        nested = [dim for dim in field.of if dim.outer]
        for dim in nested[-1:] or field.of:
            # A record's batch must be enough for its own dims, apart from its parent.
            in_owner = field.path[: len(dim.owner)] == dim.owner
            if dim.lengths_field or not in_owner:
                continue
            if dim.packed and field.spec.mask_of:  # it does not show where a sample ends
                continue
            # A mask with an empty axis says nothing about its other axes.
            others = set(field.of) - {dim, *dim.outers}
            if all(presence.implies(dim, other) for other in others):
                dim.lengths_field = field
                for other in others:
                    other.min_length = max(other.min_length, 1)
    for record in layout.all_records:
        for name, dim in record.ragged.items():
            if dim.ragged and dim.ragged.lengths and not dim.lengths_field and not record.listed:
                dim.lengths_key = (*record.path, f"{name}_lengths")


class _Presence:
    """The conditions under which a sample gives each dim a size."""

    def __init__(self, layout: Layout) -> None:
        optional = {field.path for field in layout.all_fields if field.spec.optional or field.items}
        # For each dim, the optional fields and records of which any one gives it a size, if it is
        # there. The empty path is the sample itself, which always is.
        self._sized_by: dict[Dim | None, set[KeyPath]] = defaultdict(set)
        for field in layout.all_fields:
            if field.kind != "computed":
                conditions = [path for path in _prefixes(field.path) if path in optional]
                innermost = max(conditions, key=len, default=())
                for axis in field.axes:
                    self._sized_by[axis.dim].add(innermost)

    def implies(self, dim: Dim, other: Dim) -> bool:
        """Whether a sample that gives `dim` a size is sure to give `other` one."""
        enough = self._sized_by[other]
        return all(not enough.isdisjoint(_prefixes(path)) for path in self._sized_by[dim])


def _prefixes(path: KeyPath) -> list[KeyPath]:
    """`path`, and the paths of the records around it."""
    return [path[:depth] for depth in range(len(path) + 1)]


def _choose_keys(record: Record) -> None:
    generated = [field.presence_key for field in record.fields if field.presence_key]
    generated += [field.observed_key for field in record.fields if field.observed_key]
    generated += [dim.lengths_key[-1] for dim in record.ragged.values() if dim.lengths_key]
    for key in generated:
        if key in record.spec.fields:
            raise DeclarationError(
                "this name clashes with a key that the collate makes. Rename the field, or "
                "declare it with computed(lengths_of=...) if it holds the lengths",
                *declared_at((*record.path, key)),
            )
    first = record.batch_axis_key()
    keys = [*record.spec.fields, *generated]
    record.keys = tuple(sorted(keys, key=lambda key: key != first))
