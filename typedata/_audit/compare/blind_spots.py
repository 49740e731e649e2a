"""Whatever keeps a copied sample in one split from being equal to its original in the other."""

import operator
from collections.abc import Iterator, Sequence, Set
from itertools import compress

import numpy as np

from typedata._audit.collector import Rereader
from typedata._audit.collectors.distributions import Distributions
from typedata._audit.collectors.identities import Identities
from typedata._audit.fingerprints import LARGEST_ROUNDED, Fingerprints
from typedata._audit.held_objects import HeldObjects
from typedata._audit.reader import Reader
from typedata._collate.columns.rows import Rows, SampleIds
from typedata._collate.screening import Screen
from typedata._datasets.sources.class_names import classes_as_read
from typedata._datasets.sources.many import flattened
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field, Layout

READ_TWICE = 24
"""How many samples of each split are read twice more. A flip at even odds all but surely shows."""
_HIDES = "which can hide every leak"
_LAST_BITS = 0xFF
"""The last bits of a float32. They are 0 in round numbers like 2.5, which any precision holds."""
_BEYOND_HALF, _LAST_HALF_BITS = 0x1FFF, 0x7E000
"""The bits of a float32 that float16 lacks, and the last that float16 or bfloat16 has."""


class RandomFields(Rereader):
    """The compared fields in which a sample differs from itself when it is read twice."""

    looks_for = "random augmentation, which hides copies"

    def __init__(self, letter: str, names: frozenset[str]) -> None:
        super().__init__()
        self.letter, self.names = letter, names

    def reread(
        self, source: Reader, screen: Screen, held: HeldObjects, positions: Sequence[int]
    ) -> int:
        plan, names = screen.plan, self.names
        fields = [field for field in plan.fields if field.name in names]

        def read(position: int) -> list[bytes] | None:
            rows = Rows([source.read(position)], SampleIds.of([source.origin(position)]))
            screening = screen.check(flattened(rows)[0])
            if screening.bad:
                return None
            prints = Fingerprints(screening.columns, plan, {})
            return [prints.of(field, names).tobytes() for field in fields]

        differing: set[Field] = set()
        for position in positions[:READ_TWICE]:
            if (first := read(position)) and (second := read(position)):
                differing.update(compress(fields, map(operator.ne, first, second)))
        message = f"it differs each time that a sample of {self.letter} is read, {_HIDES}"
        hint = "Read the split without random augmentation, or compare by other fields."
        for field in filter(differing.__contains__, fields):
            self.note(0, Problem(field.name, "random", message, hint))
        return min(len(positions), READ_TWICE)


def unlike_types(a: Identities, b: Identities) -> Iterator[Problem]:
    for name, ours in a.types.items():
        theirs = b.types[name]
        if ours and theirs and ours.isdisjoint(theirs):
            yield _types_differ(name, " or ".join(sorted(ours)), " or ".join(sorted(theirs)))


def unlike_precisions(
    a: Distributions, b: Distributions, floats: Set[str]
) -> dict[str, Problem | None]:
    """The fields that the splits hold in other precisions, with a warning if that hides copies.

    A float32 copy is found, unless its numbers are so large that neighbours have become equal.
    """
    found: dict[str, Problem | None] = {}
    for subject in sorted(a.draws.keys() & b.draws.keys()):
        if subject.name not in floats:
            continue
        values = [each.draws[subject][0].values for each in (a, b)]
        ours, theirs = map(_precision, values)
        if ours and theirs and ours != theirs:
            is_lost = "half" in ours + theirs or (np.abs(values[0]) >= LARGEST_ROUNDED).any()
            found[subject.name] = _types_differ(subject.name, ours, theirs) if is_lost else None
    return found


def in_one_precision(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both arrays as float32, if one holds float32 values and the other float64.

    Otherwise a value that is common in both would lie apart from its rounded copy.
    """
    if {_precision(a), _precision(b)} != {"float32", "float64"}:
        return a, b
    with np.errstate(over="ignore"):
        return a.astype(np.float32), b.astype(np.float32)


def _precision(values: np.ndarray) -> str | None:
    """The float dtype that the values need, or `None` if they are too round to tell."""
    fractions = values[(values % 1 > 0) | (np.abs(values) >= LARGEST_ROUNDED)]
    with np.errstate(over="ignore"):
        narrowed = fractions.astype(np.float32)
    if (narrowed != fractions).any():
        return "float64"
    bits = narrowed.view(np.uint32)
    if (bits & _LAST_BITS).any():
        return "float32"
    if (bits & _LAST_HALF_BITS).any() and not (bits & _BEYOND_HALF).any():
        return "half precision"
    return None


def _types_differ(name: str, in_a: str, in_b: str) -> Problem:
    message = f"it holds {in_a} in A and {in_b} in B, {_HIDES}"
    hint = "Convert one of them, or compare by other fields."
    return Problem(name, "types differ", message, hint)


def unlike_ids(a: object, b: object, layout: Layout) -> Iterator[Problem]:
    """The fields in which the two splits give one class id different names."""
    in_a, in_b = classes_as_read(a, layout), classes_as_read(b, layout)
    for field in sorted(in_a.keys() & in_b.keys()):
        for number, (ours, theirs) in enumerate(zip(in_a[field], in_b[field], strict=False)):
            if ours != theirs:
                message = f"class {number} is {ours!r} in A and {theirs!r} in B, {_HIDES}"
                yield Problem(field, "ids differ", message, "Give both one list of class names.")
                break
