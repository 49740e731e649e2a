"""What changed between two schemas."""

from collections.abc import Iterator
from typing import NamedTuple

from typedata._check.rules import has_rule
from typedata._check.rules.padded_labels import PaddedLabels
from typedata._cli.tools import breaks
from typedata._cli.tools.breaks import BOTH, CONSUMERS, DATA, NOBODY, Broken, only_if
from typedata._schema.schema import Schema
from typedata._schema.spec.layout import Axis, Dim, Field, KeyPath, Layout, Record
from typedata._schema.spec.models import FieldSpec, RaggedSpec
from typedata._schema.spec.shapes import Formula, substitute
from typedata._schema.text import brief


class Change(NamedTuple):
    """One difference between two schemas, and whom it breaks."""

    subject: str
    text: str
    breaks: Broken


def diff(old: type[Schema], new: type[Schema]) -> list[Change]:
    """The changes from one schema to another."""
    old_layout = old.__compiled__.layout.batched
    new_layout = new.__compiled__.layout.batched
    return list(_SchemaDiff(old_layout, new_layout).record(old_layout.root, new_layout.root))


class _SchemaDiff:
    """Compares two layouts, record by record."""

    def __init__(self, old: Layout, new: Layout) -> None:
        shared = {field.path for field in old.fields} & {field.path for field in new.fields}
        fields = [field for field in (*old.fields, *new.fields) if field.path in shared]
        # A renamed dim is known again by the first axis that has it, among the fields of both.
        self._first_axis: dict[Dim, tuple[KeyPath, int]] = {}
        for field in sorted(fields, key=lambda field: field.name):
            for place, axis in enumerate(field.axes):
                if axis.dim is not None:
                    self._first_axis.setdefault(axis.dim, (field.path, place))

    def _meaning(self, axes: tuple[Axis, ...]) -> list[Formula]:
        """The axes' formulas, in a form that renaming a dim does not change unless it is ragged.

        A ragged dim's name is a key of the batch. Any other name only ties axes together.
        """

        def meaning(dim: Dim) -> str:
            if dim.ragged:
                return dim.name
            return repr((dim.holds, self._first_axis.get(dim, dim.name)))

        return [substitute(axis.formula, meaning) for axis in axes]

    def record(self, old: Record, new: Record) -> Iterator[Change]:
        subject = ".".join(new.path) or "schema"
        forbids_extra = new.spec.extra == "forbid"
        if old.spec.name != new.spec.name:
            yield Change(subject, f"name: {old.spec.name} -> {new.spec.name}", NOBODY)
        if old.spec.extra != new.spec.extra:
            text = f"extra: {old.spec.extra} -> {new.spec.extra}"
            yield Change(subject, text, only_if(forbids_extra, DATA))
        for key in sorted({*old.spec.ignore} - {*new.spec.ignore, *new.spec.fields}):
            yield Change(subject, f"{key} is no longer ignored", only_if(forbids_extra, DATA))
        for key in sorted({*new.spec.ignore} - {*old.spec.ignore, *old.spec.fields}):
            yield Change(subject, f"{key} is now ignored", NOBODY)
        for text in old.spec.require:
            if text not in new.spec.require:
                yield Change(subject, f"no longer requires {text}", NOBODY)
        for text in new.spec.require:
            if text not in old.spec.require:
                yield Change(subject, f"now requires {text}", DATA)

        before = {field.key: field for field in old.fields}
        after = {field.key: field for field in new.fields}
        for key, field in before.items():
            if key in after:
                yield from self._field(field, after[key])
            else:
                is_refused = forbids_extra and key not in new.spec.ignore
                yield Change(field.name, "removed", CONSUMERS | only_if(is_refused, DATA))
        for key, field in after.items():
            if key not in before:
                yield _added(field)
        kept = [key for key in before if key in after]
        if kept != list(after)[: len(kept)]:
            yield Change(subject, "fields changed places, which matters to tuples", BOTH)
        yield from _dim_changes(old, new)

    def _field(self, old: Field, new: Field) -> Iterator[Change]:
        if old.record is not None and new.record is not None:
            yield from self.record(old.record, new.record)
        elif old.spec.notation != new.spec.notation:
            text = f"{old.spec.notation} -> {new.spec.notation}"
            yield Change(new.name, text, self._broken_by_type(old, new))
        for option, text in _changed_options(old.spec, new.spec):
            if option == "within" and self._meaning(old.within) == self._meaning(new.within):
                yield Change(new.name, text, NOBODY)
            elif option not in ("type", "shape", "views"):
                broken = breaks.by_field_option(option, old.spec, new.spec)
                refuses_more = option == "pad" and has_rule(new, PaddedLabels)
                yield Change(new.name, text, broken | only_if(refuses_more, DATA))

    def _broken_by_type(self, old: Field, new: Field) -> Broken:
        if old.spec.views != new.spec.views:
            return BOTH
        if not old.spec.dtypes:
            return breaks.by_python_type(old.spec, new.spec)
        if old.spec.kind != new.spec.kind:
            # As int and int64[] are.
            batched_alike = old.spec.dtypes == new.spec.dtypes and not old.axes and not new.axes
            return only_if(not batched_alike, BOTH)
        if self._meaning(old.axes) != self._meaning(new.axes):
            return BOTH
        return breaks.by_dtypes(old.spec.dtypes, new.spec.dtypes)


def _added(field: Field) -> Change:
    if breaks.is_required(field.spec):
        return Change(field.name, f"added, as required {field.spec.notation}", DATA)
    return Change(field.name, f"added, as {field.spec.notation}", NOBODY)


def _dim_changes(old: Record, new: Record) -> Iterator[Change]:
    for name, before in old.ragged.items():
        subject = f"dim {before.name}"
        after = new.ragged.get(name)
        if after is None:
            yield Change(subject, "no longer ragged", BOTH)
            continue
        old_spec = old.spec.ragged[name]
        new_spec = new.spec.ragged[name]
        for option, text in _changed_options(old_spec, new_spec):
            yield Change(subject, text, breaks.by_dim_option(option, old_spec, new_spec))
        if before.lengths_key and after.lengths_field:
            text = f"{after.lengths_field.name} replaces the key {before.lengths_key[-1]}"
            is_renamed = after.lengths_field.path != before.lengths_key
            yield Change(subject, text, only_if(is_renamed, CONSUMERS))
    old_axes = {axis.text for field in old.walk() for axis in field.axes}
    for name, dim in new.ragged.items():
        if name not in old.ragged:
            yield Change(f"dim {dim.name}", "now ragged", only_if(name in old_axes, CONSUMERS))


def _changed_options(
    old: FieldSpec | RaggedSpec, new: FieldSpec | RaggedSpec
) -> Iterator[tuple[str, str]]:
    """Each option that differs, and the change in words."""
    for option in old.option_names():
        was = getattr(old, option)
        now = getattr(new, option)
        if was != now and repr(was) != repr(now):  # NaN equals nothing
            yield option, f"{option}: {_spelled(was)} -> {_spelled(now)}"


def _spelled(value: object) -> str:
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        value = list(value)
    return brief(value).strip("'")
