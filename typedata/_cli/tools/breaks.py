"""Whom a change of one type or one option breaks."""

import math

from typedata._schema.spec import dtypes
from typedata._schema.spec.models import FieldSpec, RaggedSpec

Broken = frozenset[str]

DATA: Broken = frozenset({"data"})
"""A break for data: a sample that was valid may be refused, or read differently."""
CONSUMERS: Broken = frozenset({"consumers"})
"""A break for code that takes a batch: it may get other keys, shapes, dtypes or meanings."""
BOTH = DATA | CONSUMERS
NOBODY: Broken = frozenset()


def only_if(condition: bool, broken: Broken) -> Broken:
    return broken if condition else NOBODY


def is_required(field: FieldSpec) -> bool:
    return not field.optional and not field.computed and field.default is None


def by_dtypes(old: tuple[str, ...], new: tuple[str, ...]) -> Broken:
    if old == new:
        return NOBODY
    holds_all = all(any(_holds(wide, narrow) for wide in new) for narrow in old)
    return CONSUMERS | only_if(not holds_all, DATA)


def _holds(wide: str, narrow: str) -> bool:
    low, high = dtypes.range_of(wide)
    least, greatest = dtypes.range_of(narrow)
    return dtypes.kind_of(wide) == dtypes.kind_of(narrow) and low <= least and greatest <= high


def by_python_type(old: FieldSpec, new: FieldSpec) -> Broken:
    """Whom a change of Python type breaks.

    Only a `Literal` that gains values is known to take all that it took.
    """
    if not old.type.startswith("Literal[") or not new.type.startswith("Literal["):
        return BOTH
    lost = set(old.python_type.__args__) - set(new.python_type.__args__)
    return only_if(bool(lost), BOTH)


def by_field_option(option: str, old: FieldSpec, new: FieldSpec) -> Broken:
    was = getattr(old, option)
    now = getattr(new, option)
    match option:
        case "doc" | "id":
            return NOBODY
        case "pad":
            return only_if(old.fill != new.fill, CONSUMERS)
        case "ignore_index" if was is None:
            return only_if(old.fill != new.fill, CONSUMERS)
        case "collate" | "ignore_first" | "none_if_empty":
            return CONSUMERS
        case "missing" if was is None:  # the batch holds pad where it held that value
            return CONSUMERS
        case "min_labels" | "min_length":
            return only_if((now or 0) > (was or 0), DATA)
        case "along" if old.kind == "object" and was is None:
            return DATA
        case "source" | "pattern":
            return DATA
        case "unknown" if was is None:
            return NOBODY
        case "unknown" if now is None:
            return DATA
        case "cast" | "repair" | "resample":
            return only_if(not now, DATA)
        case "within" | "boxes" | "points" | "min" | "max" | "max_length" | "pattern" if (
            now is None
        ):
            return NOBODY
        case "within" | "boxes" | "points" | "min" | "max" | "max_length" if was is None:
            return DATA
        case "image_mode" | "sample_rate" if was is None:
            return NOBODY
        case "min":
            return only_if(now > was, DATA)
        case "max" | "max_length":
            return only_if(now < was, DATA)
        case "finite" if now:
            return DATA
        case "finite":
            return CONSUMERS
        case "optional":  # the presence key comes or goes
            return CONSUMERS | only_if(is_required(new), DATA)
        case "default" if is_required(old):
            return NOBODY
        case "default" if is_required(new):
            return DATA
        case "default":
            return CONSUMERS
        case "classes":
            return _by_classes(old, new)
    return BOTH


def _by_classes(old: FieldSpec, new: FieldSpec) -> Broken:
    if not isinstance(old.classes, tuple):
        has_fewer = (new.class_count or math.inf) < (old.class_count or math.inf)
        return only_if(has_fewer, DATA)
    if not isinstance(new.classes, tuple):  # samples may give the old names
        return DATA
    new_ids = {name: number for number, name in enumerate(new.classes)}
    if any(new_ids.get(name, number) != number for number, name in enumerate(old.classes)):
        return BOTH
    return only_if(any(name not in new_ids for name in old.classes), DATA)


def by_dim_option(option: str, old: RaggedSpec, new: RaggedSpec) -> Broken:
    is_shorter = new.longest is not None and (old.longest is None or new.longest < old.longest)
    refuses_more = is_shorter and not new.truncate
    match option:
        case "min_length":
            return only_if((new.min_length or 0) > (old.min_length or 0), DATA)
        case "max_length" if refuses_more:
            return DATA
        case "max_length":  # more is cut
            return only_if(is_shorter, CONSUMERS)
        case "pad_to":
            return CONSUMERS | only_if(refuses_more, DATA)
        case "truncate" if old.truncate is None:
            return NOBODY
        case "truncate" if new.truncate is None:
            return DATA
        case "lengths":
            return only_if(not new.lengths, CONSUMERS)
        case "truncate" | "padding_side" | "pack" | "pad_to_multiple_of":
            return CONSUMERS
    return BOTH
