"""What most samples agree on, key by key, and which samples stand apart.

Throughout, values are keyed by the position of their sample in the dataset.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from typedata._infer.observe import EMPTY_LIST, UNKNOWN, Seen, SeenNumbers, SeenObject, SeenRecord
from typedata._spec.dtypes import kind_of

RARE = 0.02
"""What no more than this share of samples does is a fault, and what more do is part of the type."""
FEW_SAMPLES = 20
"""Among fewer, not even a single sample can be called an outlier."""

T = TypeVar("T")

Outliers = defaultdict[tuple[str, str], list[int]]
"""Positions, by the field and by what sets them apart."""

_NUMBERS = "numbers"
_RECORD = "a mapping"
_UNKNOWN = "an object"
_PYTHON_TYPES = {"int64": "int", "float32": "float"}


def is_rare(count: int, total: int) -> bool:
    is_alone = count == 1 and total >= FEW_SAMPLES
    return is_alone or count <= RARE * total


def commonest(values: Iterable[T]) -> T:
    return Counter(values).most_common(1)[0][0]


@dataclass(eq=False)
class Draft:
    """A field as most samples have it."""

    path: tuple[str, ...]
    options: dict[str, Any] = field(default_factory=dict)
    fields: "list[Draft] | None" = None
    """Those of a record."""
    seen: dict[int, SeenNumbers] = field(default_factory=dict)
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


def draft_record(
    path: tuple[str, ...], records: dict[int, SeenRecord], outliers: Outliers
) -> list[Draft]:
    """A draft for each key that a fair share of `records` has."""
    total = len(records)
    are_tuples = commonest(record.positional for record in records.values())
    if are_tuples:
        records = _of_usual_length(".".join(path), records, outliers)
    by_key: dict[Any, dict[int, Seen | None]] = defaultdict(dict)
    for position, record in records.items():
        for key, value in record.values.items():
            by_key[key][position] = value
    if are_tuples:
        by_key = _with_names(by_key)

    drafts = []
    for key, values in by_key.items():
        field_path = (*path, str(key))
        if is_rare(len(values), total) or not isinstance(key, str):
            outliers[".".join(field_path), "a key that few samples have"] += values
            continue
        given = {position: value for position, value in values.items() if value is not None}
        draft = _draft_field(field_path, given, outliers)
        drafts.append(draft)
        missing = [position for position in records if position not in given]
        if not is_rare(len(missing), total):
            draft.options["optional"] = True
        elif missing:
            outliers[draft.name, "missing or None"] += missing
    return drafts


def _of_usual_length(
    name: str, records: dict[int, SeenRecord], outliers: Outliers
) -> dict[int, SeenRecord]:
    usual = commonest(len(record.values) for record in records.values())
    kept = {}
    for position, record in records.items():
        if not record.positional:
            continue
        if len(record.values) == usual:
            kept[position] = record
        else:
            outliers[name, f"a tuple of {len(record.values)}, not {usual}"].append(position)
    return kept


def _with_names(by_place: dict[int, dict[int, Seen | None]]) -> dict[str, dict[int, Seen | None]]:
    """A tuple has no keys, so its items are named for what they look like."""
    by_name: dict[str, dict[int, Seen | None]] = {}
    for place, values in by_place.items():
        name = commonest(_name_by_looks(value, place) for value in values.values())
        if name in by_name:
            name = f"{name}_{place}"
        by_name[name] = values
    return by_name


def _name_by_looks(value: Seen | None, place: int) -> str:
    match value:
        case SeenNumbers(shape=shape) if is_image_shape(shape):
            return "image"
        case SeenNumbers(shape=(_, 4), is_xyxy=True):
            return "boxes"
        case SeenNumbers(shape=()) if place and kind_of(value.dtype) == "integer":
            return "label"
        case SeenNumbers(shape=(_,)) if place and kind_of(value.dtype) == "integer":
            return "labels"
        case SeenObject(type="str"):
            return "text"
        case SeenObject(type="Path"):
            return "path"
    return "target" if place else "input"


def is_image_shape(shape: tuple[Any, ...]) -> bool:
    return len(shape) == 3 and (shape[0] in (1, 3, 4) or shape[2] in (1, 3))


def _form(value: Seen) -> str:
    """What sort of value this is, in words. For a Python object that is its type."""
    if isinstance(value, SeenNumbers):
        return _NUMBERS
    if isinstance(value, SeenRecord):
        return _RECORD
    if value == UNKNOWN:
        return _UNKNOWN
    return value.type


def _only(seen_type: type[T], values: dict[int, Seen]) -> dict[int, T]:
    return {position: value for position, value in values.items() if isinstance(value, seen_type)}


def _draft_field(path: tuple[str, ...], values: dict[int, Seen], outliers: Outliers) -> Draft:
    draft = Draft(path)
    filled = {position: value for position, value in values.items() if value is not EMPTY_LIST}
    if values and not filled:
        draft.options["type"] = "list"
        return draft
    counts = Counter(map(_form, filled.values()))
    usual = max(counts, key=counts.__getitem__, default=None)
    forms = [form for form in counts if form == usual or not is_rare(counts[form], len(values))]
    for position, value in filled.items():
        if _form(value) not in forms:
            outliers[draft.name, f"another type ({_form(value)})"].append(position)

    if forms == [_NUMBERS]:
        # Empty lists come last, so that they lose any tie.
        draft.seen = _only(SeenNumbers, filled) | _only(SeenNumbers, values)
        _NumbersVote(draft, outliers).run()
    elif forms == [_RECORD]:
        _draft_nested(draft, _only(SeenRecord, filled), outliers)
    elif forms and {_NUMBERS, _RECORD, _UNKNOWN}.isdisjoint(forms):
        draft.options["type"] = " | ".join(forms)
    else:
        draft.options["type"] = "Any"
    return draft


def _draft_nested(draft: Draft, records: dict[int, SeenRecord], outliers: Outliers) -> None:
    nested_outliers: Outliers = defaultdict(list)
    if fields := draft_record(draft.path, records, nested_outliers):
        draft.fields = fields
        outliers.update(nested_outliers)
    else:  # its keys are data, such as ids
        draft.options["type"] = "Any"


class _NumbersVote:
    """Settles a numeric draft's rank, dtype and options. Values that lose leave `draft.seen`."""

    def __init__(self, draft: Draft, outliers: Outliers) -> None:
        self._draft = draft
        self._seen = draft.seen
        self._total = len(draft.seen)
        self._outliers = outliers

    def run(self) -> None:
        self._settle_rank()
        self._settle_depth()
        self._settle_type()
        self._settle_options()

    def _drop(self, position: int, reason: str) -> None:
        self._outliers[self._draft.name, reason].append(position)
        del self._seen[position]

    def _settle_rank(self) -> None:
        ranks = [len(value.shape) for value in self._seen.values() if not value.is_empty_list]
        if ranks:
            usual = commonest(ranks)
        else:
            usual = max(len(value.shape) for value in self._seen.values())
        self._draft.rank = usual
        for position, value in list(self._seen.items()):
            rank = len(value.shape)
            if rank > usual or (rank < usual and not value.is_empty_list):
                self._drop(position, f"rank {rank}, not {usual}")

    def _settle_depth(self) -> None:
        for depth in range(1, self._draft.rank):
            as_deep = sum(value.depth >= depth for value in self._seen.values())
            if not is_rare(as_deep, self._total):
                self._draft.depth = depth
        for position, value in list(self._seen.items()):
            if value.depth > self._draft.depth:
                self._drop(position, "rows of different lengths")

    def _settle_type(self) -> None:
        filled = {position: value for position, value in self._seen.items() if 0 not in value.shape}
        voters = filled or dict(self._seen)
        dtype = commonest(value.dtype for value in voters.values())
        fractions = sum(value.python and not value.whole for value in voters.values())
        if kind_of(dtype) != "float" and not is_rare(fractions, self._total):
            dtype = "float32"  # JSON writes 2.0 as 2
        for position, value in voters.items():
            converts = value.python and (value.whole or kind_of(dtype) == "float")
            if kind_of(value.dtype) != kind_of(dtype) and not converts and not value.image_mode:
                self._drop(position, f"{value.dtype}, not {dtype}")
        options = self._draft.options
        options["type"] = dtype
        if self._draft.rank == 0:
            if commonest(value.python for value in self._seen.values()):
                options["type"] = _PYTHON_TYPES.get(dtype, dtype)
            else:
                options["shape"] = ""

    def _settle_options(self) -> None:
        if mode := commonest(value.image_mode for value in self._seen.values()):
            self._draft.options["image_mode"] = mode
        not_finite = [position for position, value in self._seen.items() if not value.finite]
        if not is_rare(len(not_finite), self._total):
            self._draft.options["finite"] = False
        elif not_finite:
            self._outliers[self._draft.name, "NaN or inf"] += not_finite
