"""What changed between two schemas, and whom each change breaks."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from typedata._spec import dtypes
from typedata._spec.layout import Axis, Dim, Field, Layout, Record
from typedata._spec.shapes import substitute
from typedata._text import brief

DATA = frozenset({"data"})
"""A sample that was valid may be refused, or read differently."""
CONSUMERS = frozenset({"consumers"})
"""Code that takes a batch may get other keys, shapes, dtypes or meanings."""
BOTH = DATA | CONSUMERS
NOBODY = frozenset[str]()

_LAYOUT = {"pad", "collate", "ignore_first", "padding_side", "pack", "pad_to_multiple_of"}
_TOLERANCES = {"cast", "repair"}
_DEMANDS = {"within", "boxes"}


class Change(NamedTuple):
    subject: str
    text: str
    breaks: frozenset[str]


def diff(old: Any, new: Any) -> list[Change]:
    """The changes from one `Schema` class to another."""
    layouts = old.__compiled__.layout, new.__compiled__.layout
    return list(_Comparison(*layouts).record(layouts[0].root, layouts[1].root))


class _Comparison:
    def __init__(self, old: Layout, new: Layout) -> None:
        shared = {f.path for f in old.fields} & {f.path for f in new.fields}
        self.first_use: dict[Dim, Any] = {}
        for field in (f for layout in (old, new) for f in sorted(layout.fields, key=repr)):
            for place, axis in enumerate(field.axes if field.path in shared else ()):
                if axis.dim is not None:
                    self.first_use.setdefault(axis.dim, (field.path, place))

    def _meaning(self, axes: tuple[Axis, ...]) -> list[Any]:
        """A ragged dim's name is a key of the batch. Any other name only ties axes together."""

        def meaning(dim: Dim) -> Any:
            return dim.name if dim.ragged else repr((dim.holds, self.first_use.get(dim, dim.name)))

        return [substitute(axis.formula, meaning) for axis in axes]

    def record(self, old: Record, new: Record) -> Iterator[Change]:
        subject = ".".join(new.path) or "schema"
        if old.spec.name != new.spec.name:
            yield Change(subject, f"name: {old.spec.name} -> {new.spec.name}", NOBODY)
        forbids = new.spec.extra == "forbid"
        if old.spec.extra != new.spec.extra:
            text = f"extra: {old.spec.extra} -> {new.spec.extra}"
            yield Change(subject, text, DATA if forbids else NOBODY)
        for key in sorted({*old.spec.ignore} - {*new.spec.ignore, *new.spec.fields}):
            yield Change(subject, f"{key} is no longer ignored", DATA if forbids else NOBODY)
        for key in sorted({*new.spec.ignore} - {*old.spec.ignore, *old.spec.fields}):
            yield Change(subject, f"{key} is now ignored", NOBODY)

        before, after = ({field.key: field for field in each.fields} for each in (old, new))
        for key, field in before.items():
            if key in after:
                yield from self._field(field, after[key])
            else:
                refused = forbids and key not in new.spec.ignore
                yield Change(field.name, "removed", BOTH if refused else CONSUMERS)
        for key, field in after.items():
            if key not in before:
                required = _is_required(field)
                text = f"added, as {'required ' * required}{field.spec.notation}"
                yield Change(field.name, text, DATA if required else NOBODY)
        kept = [key for key in before if key in after]
        if kept != list(after)[: len(kept)]:
            yield Change(subject, "fields changed places, which matters to tuples", BOTH)
        yield from _dims(old, new)

    def _field(self, old: Field, new: Field) -> Iterator[Change]:
        if old.record is not None and new.record is not None:
            yield from self.record(old.record, new.record)
        elif old.spec.notation != new.spec.notation:
            text = f"{old.spec.notation} -> {new.spec.notation}"
            yield Change(new.name, text, self._type_breaks(old, new))
        for option, was, now in _changed(old.spec, new.spec):
            if option == "within" and self._meaning(old.within) == self._meaning(new.within):
                yield Change(new.name, _words(option, was, now), NOBODY)
            elif option not in ("type", "shape"):
                breaks = _field_breaks(option, was, now, old, new)
                yield Change(new.name, _words(option, was, now), breaks)

    def _type_breaks(self, old: Field, new: Field) -> frozenset[str]:
        if old.spec.kind != new.spec.kind or not old.spec.dtypes:
            batched_alike = old.spec.dtypes and old.spec.dtypes == new.spec.dtypes
            if batched_alike and not old.axes and not new.axes:  # int and int64[]
                return NOBODY
            return NOBODY if _widens_literal(old, new) else BOTH
        if self._meaning(old.axes) != self._meaning(new.axes):
            return BOTH
        was, now = old.spec.dtypes, new.spec.dtypes
        if was == now:
            return NOBODY
        holds_all = all(any(_holds(wide, narrow) for wide in now) for narrow in was)
        return CONSUMERS if holds_all else BOTH


def _is_required(field: Field) -> bool:
    return not (field.spec.optional or field.spec.computed or field.spec.default is not None)


def _holds(wide: str, narrow: str) -> bool:
    (low, high), (least, greatest) = dtypes.range_of(wide), dtypes.range_of(narrow)
    return dtypes.kind_of(wide) == dtypes.kind_of(narrow) and low <= least and greatest <= high


def _widens_literal(old: Field, new: Field) -> bool:
    if not (old.spec.type.startswith("Literal[") and new.spec.type.startswith("Literal[")):
        return False
    return set(old.spec.python_type.__args__) <= set(new.spec.python_type.__args__)


def _changed(old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    for option in old.option_names():
        was, now = getattr(old, option), getattr(new, option)
        if was != now and repr(was) != repr(now):  # NaN equals nothing
            yield option, was, now


def _words(option: str, was: Any, now: Any) -> str:
    def spelled(value: Any) -> str:
        if value is None or isinstance(value, bool):
            return str(value).lower()
        return brief(list(value) if isinstance(value, tuple) else value).strip("'")

    return f"{option}: {spelled(was)} -> {spelled(now)}"


def _field_breaks(option: str, was: Any, now: Any, old: Field, new: Field) -> frozenset[str]:
    if option == "doc" or (option == "pad" and old.spec.fill == new.spec.fill):
        return NOBODY
    if option in _LAYOUT:
        return CONSUMERS
    if option in _TOLERANCES:
        return NOBODY if now else DATA
    if option in _DEMANDS:
        return NOBODY if now is None else DATA if was is None else BOTH
    if option in ("min", "max"):
        tighter = now is not None and (was is None or (now > was) == (option == "min"))
        return DATA if tighter else NOBODY
    if option == "finite":
        return DATA if now else CONSUMERS
    if option == "optional":  # the presence key comes or goes
        return BOTH if _is_required(new) else CONSUMERS
    if option == "default":
        return NOBODY if _is_required(old) else DATA if _is_required(new) else CONSUMERS
    if option == "classes":
        return _class_breaks(old, new)
    if option == "ignore_index" and was is None:
        return NOBODY if old.spec.fill == new.spec.fill else CONSUMERS
    return BOTH


def _class_breaks(old: Field, new: Field) -> frozenset[str]:
    was, now = old.spec.classes, new.spec.classes
    if isinstance(was, tuple):  # samples may give these names
        names = now if isinstance(now, tuple) else ()
        lost = DATA if set(was) - set(names) else NOBODY
        moved = any(name in names and names.index(name) != id for id, name in enumerate(was))
        return lost | (BOTH if moved else NOBODY)
    fewer = (new.spec.class_count or math.inf) < (old.spec.class_count or math.inf)
    return DATA if fewer else NOBODY


def _dims(old: Record, new: Record) -> Iterator[Change]:
    for name, dim in old.ragged.items():
        if name not in new.ragged:
            yield Change(f"dim {dim.name}", "no longer ragged", BOTH)
            continue
        subject, after = f"dim {dim.name}", new.ragged[name]
        for option, was, now in _changed(dim.ragged, after.ragged):
            yield Change(
                subject, _words(option, was, now), _dim_breaks(option, was, now, dim, after)
            )
        if dim.lengths_key and after.lengths_field:
            text = f"{after.lengths_field.name} replaces the key {dim.lengths_key[-1]}"
            same_key = after.lengths_field.path == dim.lengths_key
            yield Change(subject, text, NOBODY if same_key else CONSUMERS)
    for name, dim in new.ragged.items():
        if name not in old.ragged:
            pads_old = any(name in (f.spec.shape or "").split() for f in old.walk())
            yield Change(f"dim {dim.name}", "now ragged", CONSUMERS if pads_old else NOBODY)


def _dim_breaks(option: str, was: Any, now: Any, old: Dim, new: Dim) -> frozenset[str]:
    assert old.ragged is not None and new.ragged is not None
    limits = [math.inf if d.longest is None else d.longest for d in (old.ragged, new.ragged)]
    refuses_more = limits[1] < limits[0] and not new.ragged.truncate
    if option == "min_length":
        return DATA if (now or 0) > (was or 0) else NOBODY
    if option == "max_length":
        cuts_more = limits[1] < limits[0] and new.ragged.truncate
        return DATA if refuses_more else CONSUMERS if cuts_more else NOBODY
    if option == "pad_to":
        return BOTH if refuses_more else CONSUMERS
    if option == "truncate":
        return NOBODY if was is None else DATA if now is None else CONSUMERS
    if option == "lengths":
        return NOBODY if now else CONSUMERS
    return CONSUMERS if option in _LAYOUT else BOTH
