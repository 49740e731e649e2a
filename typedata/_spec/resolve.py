"""From a spec to a `Layout`: decide which dim each name means, and which keys a batch has."""

from typing import Any

from typedata._errors import DeclarationError, UnresolvedError
from typedata._spec import combinations
from typedata._spec.layout import Axis, Dim, Field, KeyPath, Layout, Record, declared_at
from typedata._spec.models import spec_of
from typedata._spec.shapes import AxisSpec, parse_shape, substitute
from typedata._text import suggest


def resolve(sample_type: Any) -> Layout:
    """Lay out a schema, or raise a `DeclarationError` that says what has no meaning."""
    root = _build_records(Record((), spec_of(sample_type), sample_type))
    layout = Layout(root, list(root.walk()), {})
    names = _Names(layout)
    for record in layout.records:
        names.link_outer_dims(record)
    for field in layout.fields:
        names.resolve_shape(field)
    combinations.check_dims(layout)
    for field in layout.fields:
        names.resolve_references(field)
    for field in layout.fields:
        combinations.check_field(field)
    _choose_lengths(layout)
    for record in reversed(layout.records):
        _choose_keys(record)
    for slot, each in enumerate([*layout.fields, *layout.dims.values()]):
        each.slot = slot  # type: ignore[attr-defined]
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
        if spec.record is not None:
            listed_at = record.listed_at or (field.path if field.listed else None)
            nested = Record(
                field.path,
                spec_of(spec.record),
                spec.record,
                record,
                field.may_be_absent,
                listed_at,
            )
            field.record = _build_records(nested)
    return record


def find_dim(dims: dict[str, Dim], record: Record, name: str) -> Dim | None:
    """The dim that `name` means inside `record`: its own, or else the nearest ancestor's."""
    for depth in range(len(record.path), -1, -1):
        if (dim := dims.get(".".join((*record.path[:depth], name)))) is not None:
            return dim
    return None


class _Names:
    def __init__(self, layout: Layout) -> None:
        self.dims = layout.dims
        self.dims.update((d.name, d) for record in layout.records for d in record.ragged.values())
        self.labels: dict[str, set[int]] = {}
        for field in layout.fields:
            for axis in parse_shape(field.spec.shape or ""):
                if axis.label and isinstance(axis.formula, int):
                    self.labels.setdefault(axis.label, set()).add(axis.formula)
        self.sized: set[Dim] = set()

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
        parsed = parse_shape(field.spec.shape or "")
        field.axes = tuple(self._axis(field, axis, place) for place, axis in enumerate(parsed))
        if len(field.spec.dtypes) > 1:
            field.dtype_dim = self._add(Dim(f"the dtype of {field.name}", "dtype", anonymous=True))
        used = [dim for axis in field.axes for dim in axis.dims]
        for dim in filter(None, [*used, field.dtype_dim]):
            dim.must_agree |= dim.ragged is None and field.lays_out(dim)
        if field.kind == "tensor":
            for dim in filter(None, [axis.dim for axis in field.axes]):
                self.sized.add(dim)
                dim.may_be_absent &= field.may_be_absent

    def _axis(self, field: Field, axis: AxisSpec, place: int) -> Axis:
        holds: Any = "sizes" if axis.variadic else "size"
        if axis.formula is None:
            name = f"{'the ... axes' if axis.variadic else f'axis {place}'} of {field.name}"
            return Axis(axis.text, self._add(Dim(name, holds, anonymous=True)))

        def dim_named(name: str) -> Dim | int:
            found = find_dim(self.dims, field.parent, name)
            if found is None and len(sizes := self.labels.get(name, set())) == 1:
                return next(iter(sizes))  # after mel=80, mel is 80
            if found is None and "." in name:
                message = f"{name!r} is no record's ragged dim. {suggest(name, self.dims)}"
                raise UnresolvedError(message, *declared_at(field.path, "shape"))
            return found or self._add(Dim(name, holds))

        return Axis(axis.text, substitute(axis.formula, dim_named))

    def _add(self, dim: Dim) -> Dim:
        self.dims[dim.name] = dim
        return dim

    def resolve_references(self, field: Field) -> None:
        field.within = self._reference(field, "within")
        field.index_into = next(iter(self._reference(field, "index_into")), None)
        if option := field.spec.computed:
            for axis in self._reference(field, option):
                if axis.dim is None or axis.ragged is None:
                    message = f"{option} needs a ragged dim, and {axis.text!r} is not in ragged"
                    raise UnresolvedError(message, *declared_at(field.path, option))
                field.of += (axis.dim,)

    def _reference(self, field: Field, option: str) -> tuple[Axis, ...]:
        where = declared_at(field.path, option)

        def size_named(name: str) -> Dim | int:
            if (dim := find_dim(self.dims, field.parent, name)) in self.sized:
                return dim
            if len(sizes := self.labels.get(name, set())) == 1:
                return next(iter(sizes))
            known = [dim.name for dim in self.dims.values() if not dim.anonymous]
            message = f"{option} names {name!r}, which is no field's dim. {suggest(name, known)}"
            raise UnresolvedError(message, *where)

        parsed = parse_shape(getattr(field.spec, option) or "")
        if any(not isinstance(axis.formula, str | int) or axis.variadic for axis in parsed):
            raise DeclarationError(f"{option} takes plain dim names", *where)
        return tuple(Axis(axis.text, substitute(axis.formula, size_named)) for axis in parsed)


def _choose_lengths(layout: Layout) -> None:
    givers = [field for field in layout.fields if field.spec.lengths_of or field.spec.mask_of]
    givers.sort(key=lambda field: (field.spec.lengths_of is None, len(field.of)))
    for field in givers:
        nested = [dim for dim in field.of if dim.outer]
        for dim in nested[-1:] or field.of:
            # A record's batch must be enough for its own dims, apart from its parent.
            inside = field.path[: len(dim.owner)] == dim.owner
            # A mask with an empty axis says nothing about its other axes.
            others = set(field.of) - {dim, *dim.outers}
            if (
                not dim.lengths_field
                and inside
                and all(_comes_with(layout, dim, o) for o in others)
            ):
                dim.lengths_field = field
                for other in others:
                    other.min_length = max(other.min_length, 1)
    for record in layout.records:
        for name, dim in record.ragged.items():
            if dim.ragged and dim.ragged.lengths and not dim.lengths_field and not record.listed:
                dim.lengths_key = (*record.path, f"{name}_lengths")


def _comes_with(layout: Layout, dim: Dim, other: Dim) -> bool:
    """Whether a sample that gives `dim` a size is sure to give `other` one."""
    optional = [field.path for field in layout.fields if field.spec.optional]

    def conditions(sized: Dim) -> list[set[KeyPath]]:
        return [
            {path for path in optional if field.path[: len(path)] == path}
            for field in layout.fields
            if field.kind == "tensor" and any(axis.dim is sized for axis in field.axes)
        ]

    return all(any(due <= met for due in conditions(other)) for met in conditions(dim))


def _choose_keys(record: Record) -> None:
    generated = [field.presence_key for field in record.fields if field.presence_key]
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
