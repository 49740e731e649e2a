"""What most samples agree on, key by key, and which samples stand apart.

Throughout, values are keyed by the position of their sample in the dataset.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from typedata._audit.infer.observe import (
    EMPTY_LIST,
    UNKNOWN,
    Seen,
    SeenFile,
    SeenNumbers,
    SeenObject,
    SeenRecord,
)
from typedata._check.rules.padded_labels import IGNORED
from typedata._schema.spec.dtypes import kind_of

RARE = 0.02
"""The share of samples up to which what they do is a fault, and not part of the type."""
FEW_SAMPLES = 20
"""The fewest samples among which a single one can be called an outlier."""

LABELS = {"label", "labels", "class", "classes", "category", "categories", "tag", "tags"}
LEAST_MASK_SIDE, MOST_MASK_IDS = 8, 64
LEAST_CONTENT = 192
"""The fewest numbers that may be the content of a file which is named beside them."""

T = TypeVar("T")

Outliers = defaultdict[tuple[str, str], list[int]]
"""The positions of odd samples, by the field and by what sets them apart."""

_OF_TOOL_CALLS = {"content", "tool_calls", "tool_call_id", "name"}
_FRAMES = {"frames", "video", "clip"}
_NUMBERS = "numbers"
_RECORD = "a mapping"
_RECORDS = "a list of mappings"
_UNKNOWN = "an object"
_PYTHON_TYPES = {"int64": "int", "float32": "float"}


def is_rare(count: int, total: int) -> bool:
    is_alone = count == 1 and total >= FEW_SAMPLES
    return is_alone or count <= RARE * total


@dataclass
class Tolerance:
    """How many samples may be odd in one way, before that way becomes part of the schema."""

    is_strict: bool = False
    """Whether every minority is at fault. If not, only a rare one is."""
    takes_nulls: bool = False
    """Whether even one missing value makes a field optional, as a null in a table does."""
    has_given_way: bool = False
    """Whether a minority has been let pass, so that a strict schema would differ."""

    def is_fault(self, count: int, total: int) -> bool:
        if is_rare(count, total):
            return True
        return self.overrules(2 * count < total)

    def overrules(self, is_minority: bool) -> bool:
        """Whether to go by the majority, against samples that are too many to be rare."""
        self.has_given_way |= is_minority and not self.is_strict
        return is_minority and self.is_strict


def commonest(values: Iterable[T]) -> T:
    return Counter(values).most_common(1)[0][0]


@dataclass(eq=False)
class Draft:
    """A field as most samples have it."""

    path: tuple[str, ...]
    tolerance: Tolerance
    options: dict[str, Any] = field(default_factory=dict)
    fields: "list[Draft] | None" = None
    """The fields of a record, or `None` for any other field."""
    seen: dict[int, SeenNumbers] = field(default_factory=dict)
    """The values that have the usual rank and kind."""
    rank: int = 0
    depth: int = 0
    """The last of the axes, counted from 1, that vary inside a sample."""
    holds_arrays: bool = False
    """Whether it is a list of arrays or images, any of whose axes may vary from item to item."""
    is_unopened: bool = False
    """Whether it names files, most of which could not be opened."""
    axes: list[str] = field(default_factory=list)
    lengths: dict[int, int] = field(default_factory=dict)
    """The length in each sample of a list of records or of Python objects."""
    names: dict[int, frozenset[str] | None] = field(default_factory=dict)
    """The text in each value."""
    in_list: "Draft | None" = None
    """The list of records that this is a field of. Its first axis then counts the items."""

    @property
    def own_axes(self) -> list[str]:
        """The axes that the field's shape declares, without the one that counts a list's items."""
        return self.axes[self.in_list is not None :]

    def varies_inside(self, axis: int) -> bool:
        """Whether an axis may have several sizes in one sample."""
        return axis > 0 and (self.holds_arrays or axis <= self.depth)

    @property
    def words(self) -> set[str]:
        return set(words_of(self.path[-1]))

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def walk(self) -> "Iterator[Draft]":
        for each in self.fields or ():
            yield each
            yield from each.walk()


def words_of(key: str) -> list[str]:
    """The words of a key in lower case. `edgeIndex` and `edge_index` have the same."""
    separated = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key)
    return re.findall(r"[a-z]+", separated.lower())


def draft_record(
    parent: Draft,
    records: dict[int, SeenRecord],
    outliers: Outliers,
    in_list: Draft | None = None,
) -> list[Draft]:
    """A draft for each key that a fair share of `records` has."""
    path, tolerance, total = parent.path, parent.tolerance, len(records)
    are_tuples = commonest(record.positional for record in records.values())
    if are_tuples:
        records = _of_usual_length(".".join(path), records, outliers)
    by_key: dict[Any, dict[int, Seen | None]] = defaultdict(dict)
    for position, record in records.items():
        for key, value in record.values.items():
            by_key[key][position] = value
    if are_tuples:
        by_key = _with_names(by_key)

    drafts, has_content = [], any(map(_holds_content, by_key.values()))
    for key, values in by_key.items():
        field_path = (*path, str(key))
        # However few chats call a tool, those that do are no fault.
        may_lack = key in _OF_TOOL_CALLS and {"role", "tool_calls"} <= by_key.keys()
        if (is_rare(len(values), total) and not may_lack) or not isinstance(key, str):
            outliers[".".join(field_path), "a key that few samples have"] += values
            continue
        given = {position: value for position, value in values.items() if value is not None}
        draft = Draft(field_path, tolerance, in_list=in_list)
        _draft_field(draft, _with_files_settled(draft, given, has_content, outliers), outliers)
        drafts.append(draft)
        missing = [at for at, record in records.items() if at not in given or key in record.gaps]
        if missing and (tolerance.takes_nulls or may_lack or not is_rare(len(missing), total)):
            draft.options["optional"] = True
        if 0 < len(missing) < total / 2:
            outliers[draft.name, "missing or None"] += missing
    return drafts


def _with_files_settled(
    draft: Draft, values: dict[int, Seen], has_content: bool, outliers: Outliers
) -> dict[int, Seen]:
    """The values, with files decoded if most can be. Beside its content, a path is only a name."""
    files = _only(SeenFile, values)
    opened = {at: each.opened for at, each in files.items() if each.opened is not None}
    are_paths = any(each.is_path for each in files.values())
    voters = sum(value != EMPTY_LIST for value in values.values())
    if 2 * len(opened) <= voters or (are_paths and has_content):
        draft.is_unopened = are_paths and not has_content and 2 * len(files) > voters
        return values | {at: each.plain or UNKNOWN for at, each in files.items()}
    if unreadable := files.keys() - opened.keys():
        outliers[draft.name, "a file that cannot be opened"] += unreadable
    return {at: each for at, each in (values | opened).items() if at not in unreadable}


def _holds_content(values: dict[int, Seen | None]) -> bool:
    """Whether most of a key's values are images or signals already."""
    return 2 * sum(map(_is_content, values.values())) > len(values)


def _is_content(value: Seen | None) -> bool:
    if isinstance(value, SeenFile):
        return not value.is_path and value.opened is not None
    if not isinstance(value, SeenNumbers) or not value.shape:
        return False
    is_signal = "float" in value.dtype or value.dtype in ("uint8", "uint16", "int16")
    size = math.prod(
        size if isinstance(size, int) else max(size, default=0) for size in value.shape
    )
    return bool(value.image_mode or value.sample_rate or (is_signal and size >= LEAST_CONTENT))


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
    """A tuple's items, named for what they look like, since a tuple has no keys."""
    by_name: dict[str, dict[int, Seen | None]] = {}
    for place, values in by_place.items():
        name = commonest(_name_by_looks(value, place) for value in values.values())
        if name in by_name:
            name = f"{name}_{place}"
        by_name[name] = values
    return by_name


def _name_by_looks(value: Seen | None, place: int) -> str:
    match value:
        case SeenFile(plain=plain):
            return _name_by_looks(plain, place)
        case SeenRecord(length=int()):
            return "objects"
        case SeenNumbers(array_type="Mask"):
            return "mask"
        case SeenNumbers(shape=(1, _, _) | (_, _)) if (
            place and not value.depth and _has_few_ids(value)
        ):
            return "mask"
        case SeenNumbers(item_shapes=(first, *_)) if is_image_shape(first):
            return "views"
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


def _has_few_ids(plane: SeenNumbers) -> bool:
    highest = plane.high if plane.high_but_void is None else plane.high_but_void
    if kind_of(plane.dtype) != "integer" or min(plane.shape[-2:]) < LEAST_MASK_SIDE:
        return False
    return plane.image_mode == "P" or highest < MOST_MASK_IDS


def is_image_shape(shape: tuple[Any, ...]) -> bool:
    return len(shape) == 3 and (shape[0] in (1, 3, 4) or shape[2] in (1, 3))


def _form(value: Seen) -> str:
    """What sort of value this is, in words. For a Python object that is its type."""
    if isinstance(value, SeenNumbers):
        return _NUMBERS
    if isinstance(value, SeenRecord):
        return _RECORD if value.length is None else _RECORDS
    if value == UNKNOWN:
        return _UNKNOWN
    assert isinstance(value, SeenObject)  # files have been settled
    return value.type


def _only(seen_type: type[T], values: dict[int, Seen]) -> dict[int, T]:
    return {position: value for position, value in values.items() if isinstance(value, seen_type)}


def _draft_field(draft: Draft, values: dict[int, Seen], outliers: Outliers) -> None:
    filled = {position: value for position, value in values.items() if value != EMPTY_LIST}
    empty = dict.fromkeys(values.keys() - filled.keys(), 0)
    if values and not filled:
        draft.options["type"] = "list"
        return
    counts = Counter(map(_form, filled.values()))
    usual = max(counts, key=counts.__getitem__, default=None)
    forms = [form for form in counts if form == usual or not is_rare(counts[form], len(values))]
    if len(forms) > 1 and draft.tolerance.overrules(2 * max(counts.values()) > len(filled)):
        forms = [max(forms, key=counts.__getitem__)]
    for position, value in filled.items():
        if _form(value) not in forms:
            outliers[draft.name, f"another type ({_form(value)})"].append(position)

    if forms == [_NUMBERS]:
        # Empty lists come last, so that they lose any tie.
        draft.seen = _only(SeenNumbers, filled) | _only(SeenNumbers, values)
        _NumbersVote(draft, outliers).run()
    elif forms == [_RECORD]:
        _draft_nested(draft, _only(SeenRecord, filled), outliers, draft.in_list)
    elif forms == [_RECORDS]:
        lists = {at: each for at, each in _only(SeenRecord, filled).items() if each.length}
        _draft_nested(draft, lists, outliers, draft)
        if draft.fields:
            draft.lengths = {at: each.length or 0 for at, each in lists.items()} | empty
    elif forms and {_NUMBERS, _RECORD, _RECORDS, _UNKNOWN}.isdisjoint(forms):
        draft.options["type"] = " | ".join(forms)
        objects = _only(SeenObject, filled)
        draft.names = {at: each.names for at, each in objects.items()}
        lengths = {at: each.length for at, each in objects.items() if each.length}
        if lengths and len(forms) == 1:
            draft.lengths = lengths | empty
    else:
        draft.options["type"] = "Any"


def _draft_nested(
    draft: Draft, records: dict[int, SeenRecord], outliers: Outliers, in_list: Draft | None
) -> None:
    nested_outliers: Outliers = defaultdict(list)
    if fields := draft_record(draft, records, nested_outliers, in_list):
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
        self._settle_views()

    def _drop(self, position: int, reason: str) -> None:
        self._outliers[self._draft.name, reason].append(position)
        del self._seen[position]

    def _is_common(self, marks: Iterable[bool]) -> bool:
        return not is_rare(sum(marks), self._total)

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
        if self._draft.rank < 2:
            return
        values = self._seen.values()
        are_arrays = self._is_common(
            value.depth > 1 and bool(value.item_shapes) for value in values
        )
        if are_arrays and not self._is_common(value.has_uneven_items for value in values):
            self._draft.depth, self._draft.holds_arrays = 1, True
            return
        for depth in range(1, self._draft.rank):
            as_deep = sum(value.depth >= depth for value in self._seen.values())
            with_rows = sum(len(value.sizes_on(depth)) > 1 for value in self._seen.values())
            is_minority = not is_rare(as_deep, self._total) and 2 * as_deep < with_rows
            if not (is_rare(as_deep, self._total) or self._draft.tolerance.overrules(is_minority)):
                self._draft.depth = depth
        for position, value in list(self._seen.items()):
            if value.depth > self._draft.depth:
                self._drop(position, "rows of different lengths")

    def _settle_type(self) -> None:
        filled = {position: value for position, value in self._seen.items() if 0 not in value.shape}
        arrays = {position: value for position, value in self._seen.items() if not value.python}
        voters = filled or arrays or dict(self._seen)
        dtype = commonest(value.dtype for value in voters.values())
        fractions = sum(value.python and not value.whole for value in voters.values())
        is_fault = self._draft.tolerance.is_fault if self._draft.words & LABELS else is_rare
        if kind_of(dtype) != "float" and not is_fault(fractions, self._total):
            dtype = "float32"  # JSON writes 2.0 as 2
        for position, value in voters.items():
            converts = value.python and (value.whole or kind_of(dtype) == "float")
            if kind_of(value.dtype) != kind_of(dtype) and not converts and not value.image_mode:
                self._drop(position, f"{value.dtype}, not {dtype}")
        if dtype == "float32" and self._is_common(value.needs_float64 for value in voters.values()):
            dtype = "float64"
        if dtype == "int64" and self._is_common(
            (value.high or 0) >= 2**63 for value in voters.values()
        ):
            dtype = "uint64"  # hashes, as Python's numbers
        options = self._draft.options
        options["type"] = dtype
        if self._draft.rank == (self._draft.in_list is not None):
            is_python = commonest(value.python for value in self._seen.values())
            if is_python and dtype not in ("float64", "uint64"):
                options["type"] = _PYTHON_TYPES.get(dtype, dtype)
            else:
                options["shape"] = ""

    def _settle_options(self) -> None:
        options, values = self._draft.options, self._seen.values()
        filled = [value for value in values if not value.is_empty_list] or list(values)
        if mode := commonest(value.image_mode for value in filled):
            options["image_mode"] = mode
        if rate := commonest(value.sample_rate for value in filled):
            options["sample_rate"] = rate
        if array_type := commonest(value.array_type for value in values):
            options["array_type"] = array_type
        if box_format := commonest(value.box_format for value in values):
            options["boxes"] = box_format
        has_ignored = any(value.low == IGNORED and not value.negative for value in values)
        is_signed = self._is_common(value.negative for value in values)
        if has_ignored and not is_signed and options["type"].startswith("int"):
            options["ignore_index"] = IGNORED
        not_finite = [position for position, value in self._seen.items() if not value.finite]
        with_nulls = sum(value.has_nulls for value in values)
        if "float" in options["type"] and not self._draft.tolerance.is_fault(
            with_nulls, self._total
        ):
            options["missing"] = math.nan
        elif not is_rare(len(not_finite) - with_nulls, self._total):
            options["finite"] = False
        if 0 < len(not_finite) < self._total / 2:
            self._outliers[self._draft.name, "NaN or inf"] += not_finite

    def _settle_views(self) -> None:
        """Declare as views a list of arrays whose shapes are the same in every sample."""
        draft, values = self._draft, self._seen.values()
        usual = commonest(value.item_shapes for value in values)
        has_fixed_shapes = not self._is_common(value.item_shapes != usual for value in values)
        if not usual or draft.in_list or draft.options.keys() & {"sample_rate", "missing"}:
            return
        are_frames = len(set(usual)) == 1 and not _FRAMES.isdisjoint(draft.words)
        if (
            has_fixed_shapes
            and not (are_frames and "image_mode" in draft.options)
            and (is_image_shape(usual[0]) or len(set(usual)) > 1)
        ):
            sizes = [set(of_axis) for of_axis in zip(*usual, strict=True)]
            draft.axes = [str(*each) if len(each) == 1 else "_" for each in sizes]
            draft.options["views"] = True
            odd = [at for at, value in self._seen.items() if value.item_shapes != usual]
            for position in odd:
                self._drop(position, "other views")
