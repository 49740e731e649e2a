"""What most samples agree on, key by key, and which samples stand apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from typedata._infer.observe import EMPTY_LIST, Numbers, Object
from typedata._spec.dtypes import kind_of

RARE = 0.02
"""What no more than this share of samples does is a fault, and what more do is part of the type."""
FEW_SAMPLES = 20
"""Among fewer, not even a single sample can be called an outlier."""

Column = dict[int, Any]
"""What was seen under one key, by the sample's position."""
Outliers = defaultdict[tuple[str, str], list[int]]
"""Positions, by the field and by what sets them apart."""

_WORDS = {"Numbers": "numbers", "Keys": "a mapping", "Any": "an object"}


def is_rare(count: int, total: int) -> bool:
    return count <= max(RARE * total, total >= FEW_SAMPLES)


def commonest(values: Iterable[Any]) -> Any:
    return Counter(values).most_common(1)[0][0]


@dataclass(eq=False)
class Draft:
    """A field as most samples have it."""

    path: tuple[str, ...]
    options: dict[str, Any] = field(default_factory=dict)
    fields: "list[Draft] | None" = None
    """Those of a record."""
    seen: dict[int, Numbers] = field(default_factory=dict)
    """The values that have the usual rank and kind."""
    rank: int = 0
    depth: int = 0
    """The axes from 1 to this one vary inside a sample."""
    axes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def walk(self) -> "Iterator[Draft]":
        for each in self.fields or ():
            yield each
            yield from each.walk()


def draft_record(path: tuple[str, ...], column: Column, outliers: Outliers) -> list[Draft]:
    """`column` holds `Keys`."""
    total, name = len(column), ".".join(path)
    if commonest(keys.positional for keys in column.values()):
        length = commonest(len(keys.values) for keys in column.values())
        for position, keys in column.items():
            if keys.positional and len(keys.values) != length:
                outliers[name, f"a tuple of {len(keys.values)}, not {length}"].append(position)
        column = {p: k for p, k in column.items() if k.positional and len(k.values) == length}
    columns: dict[Any, Column] = defaultdict(dict)
    for position, keys in column.items():
        for key, value in keys.values.items():
            columns[key][position] = value
    names = _tuple_names(columns) if commonest(k.positional for k in column.values()) else {}
    drafts = []
    for key, values in columns.items():
        here = (*path, names.get(key, str(key)))
        if is_rare(len(values), total) or not isinstance(names.get(key, key), str):
            outliers[".".join(here), "a key that few samples have"] += values
            continue
        given = {position: value for position, value in values.items() if value is not None}
        drafts.append(draft := _draft(here, given, outliers))
        if not is_rare(len(column) - len(given), total):
            draft.options["optional"] = True
        elif len(given) < len(column):
            outliers[draft.name, "missing or None"] += [p for p in column if p not in given]
    return drafts


def _tuple_names(columns: dict[Any, Column]) -> dict[Any, str]:
    """A tuple has no keys, so its items are named for what they look like."""
    names: dict[Any, str] = {}
    for place, column in columns.items():
        name = commonest(_likeness(value, place) for value in column.values())
        names[place] = f"{name}_{place}" if name in names.values() else name
    return names


def _likeness(value: Any, place: int) -> str:
    if isinstance(value, Numbers):
        if is_image_shape(value.shape):
            return "image"
        if len(value.shape) == 2 and value.shape[1] == 4 and value.corners:
            return "boxes"
        if place and kind_of(value.dtype) == "integer" and len(value.shape) < 2:
            return "labels" if value.shape else "label"
    if isinstance(value, Object) and value.type in ("str", "Path"):
        return "text" if value.type == "str" else "path"
    return "target" if place else "input"


def is_image_shape(shape: tuple[Any, ...]) -> bool:
    return len(shape) == 3 and (shape[0] in (1, 3, 4) or shape[2] in (1, 3))


def _form(value: Any) -> str:
    return value.type if isinstance(value, Object) else type(value).__name__


def _draft(path: tuple[str, ...], column: Column, outliers: Outliers) -> Draft:
    draft = Draft(path)
    filled = {position: value for position, value in column.items() if value is not EMPTY_LIST}
    if not filled:
        draft.options["type"] = "list" if column else "Any"
        return draft
    counts = Counter(map(_form, filled.values()))
    usual = counts.most_common(1)[0][0]
    forms = [form for form in counts if form == usual or not is_rare(counts[form], len(column))]
    for position, value in filled.items():
        if _form(value) not in forms:
            outliers[draft.name, f"another type ({_WORDS.get(_form(value), _form(value))})"].append(
                position
            )
    kept = {position: value for position, value in filled.items() if _form(value) in forms}
    if forms == ["Numbers"]:
        _draft_numbers(draft, kept | {p: v for p, v in column.items() if p not in filled}, outliers)
    elif forms == ["Keys"]:
        own: Outliers = defaultdict(list)
        draft.fields = draft_record(path, kept, own) or None
        if draft.fields:
            outliers.update(own)
        else:  # its keys are data, such as ids
            draft.options["type"] = "Any"
    elif all(isinstance(value, Object) and value.type != "Any" for value in kept.values()):
        draft.options["type"] = " | ".join(forms)
    else:
        draft.options["type"] = "Any"
    return draft


def _draft_numbers(draft: Draft, column: dict[int, Numbers], outliers: Outliers) -> None:
    total = len(column)

    def drop(reason: str, positions: list[int]) -> None:
        for position in positions:
            outliers[draft.name, reason].append(position)
            del column[position]

    ranks = [len(value.shape) for value in column.values() if not value.is_open]
    draft.rank = commonest(ranks) if ranks else max(len(v.shape) for v in column.values())
    for position, value in list(column.items()):
        if (rank := len(value.shape)) > draft.rank or (rank < draft.rank and not value.is_open):
            drop(f"rank {rank}, not {draft.rank}", [position])
    for depth in range(1, draft.rank):
        if not is_rare(sum(value.depth >= depth for value in column.values()), total):
            draft.depth = depth
    drop("rows of different lengths", [p for p, v in column.items() if v.depth > draft.depth])

    filled = {p: v for p, v in column.items() if 0 not in v.shape} or column
    dtype = commonest(value.dtype for value in filled.values())
    fractions = sum(value.python and not value.whole for value in filled.values())
    if kind_of(dtype) != "float" and not is_rare(fractions, total):
        dtype = "float32"  # JSON writes 2.0 as 2
    for position, value in list(filled.items()):
        takes = value.python and (value.whole or kind_of(dtype) == "float")
        if kind_of(value.dtype) != kind_of(dtype) and not takes and not value.image_mode:
            drop(f"{value.dtype}, not {dtype}", [position])
    draft.options["type"] = dtype
    if draft.rank == 0 and commonest(value.python for value in column.values()):
        draft.options["type"] = {"int64": "int", "float32": "float"}.get(dtype, dtype)
    elif draft.rank == 0:
        draft.options["shape"] = ""
    if mode := commonest(value.image_mode for value in column.values()):
        draft.options["image_mode"] = mode
    not_finite = [position for position, value in column.items() if not value.finite]
    if not is_rare(len(not_finite), total):
        draft.options["finite"] = False
    elif not_finite:
        outliers[draft.name, "NaN or inf"] += not_finite
    draft.seen = column
