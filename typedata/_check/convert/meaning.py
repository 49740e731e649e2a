"""What a source's numbers mean, held against a schema.

A saved dataset, a `ClassLabel` and a typed dataset each know the names of their classes, or the
format of their boxes. `translation_of` compares that with the schema that they are read by. Ids
are then mapped by name, boxes are converted, and any other difference is refused.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np
from torch import Tensor

from typedata._check.arrays import as_tensor, numbers
from typedata._check.convert.many import as_mapping
from typedata._check.convert.records import Incomplete, SavedRecord, split_key
from typedata._schema.errors import Problem, TypedataError
from typedata._schema.spec.layout import KeyPath
from typedata._schema.spec.models import FieldSpec, spec_of
from typedata._schema.tensor_classes.subclasses import plain
from typedata._schema.text import brief, printable

Convert = Callable[[np.ndarray], np.ndarray]
"""A function from a source's numbers to the schema's, on any leading axes.

It may raise `Untranslatable`.
"""

_UPRIGHT_BOXES = {"xyxy", "xywh", "cxcywh"}
_FIX = "Declare what the data has, or convert the values in a transform that returns a dict."


@dataclass(frozen=True)
class Meaning:
    """What a source knows of a column. A record has only `fields`."""

    classes: tuple[str, ...] | None = None
    coordinates: str | None = None
    """The format of boxes or points."""
    normalized: bool = False
    source: tuple[str, ...] = ()
    """The keys that the column's values have been read from already."""
    fields: tuple[tuple[str, "Meaning"], ...] = ()

    @classmethod
    def of_field(cls, spec: FieldSpec) -> "Meaning":
        names = spec.classes if isinstance(spec.classes, tuple) else None
        fields = () if spec.record is None else cls.of_schema(spec.record).fields
        return cls(names, spec.boxes or spec.points, spec.normalized, spec.source_keys, fields)

    @classmethod
    def of_schema(cls, schema: type) -> "Meaning":
        fields = spec_of(schema).fields.items()
        return cls(fields=tuple((key, cls.of_field(spec)) for key, spec in fields))

    @classmethod
    def of_classes(cls, classes: tuple[str, ...] | Mapping[str, Any] | None) -> "Meaning":
        """The meaning of a column with these class names, or of a record with a dict of them."""
        if isinstance(classes, Mapping):
            return cls(fields=tuple((key, cls.of_classes(classes[key])) for key in sorted(classes)))
        return cls(classes)

    def path_of(self, key: str) -> KeyPath:
        """The path of the column that a key reads, which may be dotted. Empty if there is none."""
        columns = dict(self.fields)
        head, rest = split_key(key, columns)
        if head is None:
            return ()
        inner = columns[head].path_of(rest) if rest else ()
        return (head, *inner) if inner or not rest else ()

    def at(self, path: KeyPath) -> "Meaning":
        """The meaning of the column that these keys lead to."""
        meaning = self
        for key in path:
            for step in meaning.path_of(key) or [key]:
                meaning = dict(meaning.fields).get(step, NO_MEANING)
        return meaning

    def classes_at(self, path: KeyPath) -> tuple[str, ...] | None:
        return self.at(path).classes


NO_MEANING = Meaning()


class Untranslatable(ValueError):
    """A value that means nothing in the schema. The argument describes it."""


@dataclass
class Translation:
    """How a source's column, or its record, becomes what the schema means."""

    difference: str = ""
    convert: Convert | None = None
    """The conversion, if there is one. With a `difference` and none, the column is refused."""
    fields: dict[str, "Translation"] = field(default_factory=dict)
    sources_read: frozenset[str] = frozenset()
    """The fields of a record that are read under their own name, although their source is there."""

    def __bool__(self) -> bool:
        return bool(self.difference or self.fields or self.sources_read)

    def columns(self, path: KeyPath = ()) -> Iterator[tuple[KeyPath, "Translation"]]:
        """The columns that differ, at any depth."""
        if self.difference:
            yield path, self
        for key, inner in self.fields.items():
            yield from inner.columns((*path, key))

    def problem(self, path: KeyPath) -> Problem:
        return Problem(".".join(path), "meaning", f"it {self.difference}", _FIX)

    def refusal(self, path: KeyPath, owner: str) -> TypedataError:
        return TypedataError(printable(f"{owner}: {'.'.join(path)} {self.difference}. {_FIX}"))

    def require_possible(self, owner: str) -> None:
        for path, column in self.columns():
            if column.convert is None:
                raise column.refusal(path, owner)

    def __call__(self, value: Any) -> Any:
        """Translate a sample's value. One of another form is left for the check to name."""
        if self.convert is None:
            return self._of_records(value)
        try:
            return _converted(self.convert, value)
        except Untranslatable as error:
            return Incomplete(str(error), "Add it to the classes, or leave the sample out.")

    def _of_records(self, value: Any) -> Any:
        value = as_mapping(value)
        if isinstance(value, list):
            return list(map(self, value))
        if not isinstance(value, Mapping):
            return value
        record = SavedRecord(value, self.sources_read) if self.sources_read else dict(value)
        for key in self.fields.keys() & record.keys():
            record[key] = self.fields[key](record[key])
        return record


def _converted(convert: Convert, value: Any) -> Any:
    if isinstance(value, Tensor):
        return as_tensor(convert(numbers(plain(value))))
    if isinstance(value, list) and not set(map(type, value)) <= {int, float}:
        return [_converted(convert, item) for item in value]
    array = np.asarray(value)
    if array.dtype.kind == "O" and array.ndim:
        return _converted(convert, array.tolist())
    if array.dtype.kind not in "iuf" or not array.size:
        return value
    if isinstance(value, np.ndarray | np.generic):
        return convert(array)[()]
    return convert(array).tolist()


def translation_of(given: Meaning, schema: type) -> Translation:
    """The translation from a source to a schema. It is false if both mean the same."""
    columns, sources_read = dict(given.fields), set()
    fields: dict[KeyPath, Translation] = {}
    for key, spec in spec_of(schema).fields.items():
        paths = [given.path_of(source) for source in spec.source_keys]
        if paths and all(paths) and key in columns and columns[key].source == spec.source_keys:
            sources_read.add(key)
        if not paths or not all(paths) or key in sources_read:
            paths = [(key,)] * (key in columns)
        for path in paths:
            if spec.record is None:
                own = _of_column(given.at(path), spec)
            else:
                own = translation_of(given.at(path), spec.record)
            if fields.setdefault(path, own).difference != own.difference:
                fields[path] = Translation("is read by two fields that mean different things")
    whole = Translation(sources_read=frozenset(sources_read))
    for path in sorted(filter(fields.get, fields), key=len):
        around = whole
        for step in path[:-1]:
            around = around.fields.setdefault(step, Translation())
        around.fields[path[-1]] = fields[path]
    return whole


def _require_same_meaning(own: type, schema: type) -> None:
    """Raise unless checked samples of the class `own` mean what a batch of `schema` does.

    They are not mapped: a stock loader takes each batch's schema from its first sample.
    """
    for path, column in translation_of(Meaning.of_schema(own), schema).columns():
        raise column.refusal(path, f"A {own.__name__} cannot go into a batch of {schema.__name__}")


require_same_meaning: Callable[[type, type], None] = lru_cache(256)(_require_same_meaning)


def _of_column(given: Meaning, spec: FieldSpec) -> Translation:
    due = Meaning.of_field(spec)
    if given.classes and due.classes:
        return _of_classes(given.classes, due.classes, spec.unknown)
    if not (given.coordinates and due.coordinates):
        return Translation()
    if given.normalized != due.normalized:
        has, wanted = (f"normalized={each.normalized}" for each in (given, due))
        return Translation(f"has {has}, and the schema has {wanted}")
    if given.coordinates == due.coordinates:
        return Translation()
    difference = f"is {given.coordinates}, and the schema has {due.coordinates}"
    if {given.coordinates, due.coordinates} <= _UPRIGHT_BOXES:
        return Translation(difference, partial(_boxes, given.coordinates, due.coordinates))
    return Translation(difference)


def _of_classes(names: tuple[str, ...], due: tuple[str, ...], unknown: str | None) -> Translation:
    ids = _ids_among(names, due)
    shared = len(ids) - ids.count(None)
    are_numbers = names == tuple(map(str, range(len(names))))  # as a ClassLabel without names has
    if not shared and (len(names) == len(due) or are_numbers):
        return Translation()  # a renaming
    difference = f"has the classes {brief(list(names))}, and the schema has {brief(list(due))}"
    if unknown is not None and shared:
        ids = [due.index(unknown) if each is None else each for each in ids]
    elif shared < min(len(names), len(due)):
        return Translation(difference)
    if ids == list(range(len(ids))):
        return Translation()
    table = np.array([-1 if each is None else each for each in ids])
    return Translation(difference, partial(_class_ids, table, names))


def _ids_among(names: Sequence[str], due: Sequence[str]) -> list[int | None]:
    """The id in `due` of each name. Where none is the very same, one in another case counts."""
    exact = {name: number for number, name in enumerate(due)}
    loose = {name.casefold(): exact[name] for name in sorted(exact.keys() - names)}
    return [exact.get(name, loose.get(name.casefold())) for name in names]


def _class_ids(table: np.ndarray, names: Sequence[str], ids: np.ndarray) -> np.ndarray:
    """Map ids through `table`. A number that is no class of the source, such as -100, stays."""
    is_class = (ids >= 0) & (ids < len(table)) & (ids == np.trunc(ids))
    own = np.where(is_class, ids, 0).astype(np.intp)
    mapped = table.take(own)
    if (lacking := is_class & (mapped < 0)).any():
        raise Untranslatable(f"the class {names[own[lacking][0]]!r}, which the schema lacks")
    dtype = np.promote_types(ids.dtype, np.min_scalar_type(table.max()))
    return np.where(is_class, mapped.astype(dtype), ids)


def _boxes(given: str, due: str, boxes: np.ndarray) -> np.ndarray:
    if boxes.shape[-1:] != (4,):
        return boxes
    first, size = np.split(boxes.astype(np.float64), 2, axis=-1)
    if given == "xyxy":
        size = size - first
    corner = first - size / 2 if given == "cxcywh" else first
    halves = {"xyxy": (corner, corner + size), "xywh": (corner, size)}
    converted = np.concatenate(halves.get(due, (corner + size / 2, size)), axis=-1)
    with np.errstate(all="ignore"):
        as_given = converted.astype(boxes.dtype)
    if boxes.dtype.kind == "f" or np.array_equal(as_given, converted):
        return as_given
    return converted  # the centre of whole numbers may be a half
