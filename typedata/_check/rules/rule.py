"""`Rule`, the base class of every rule on values, and the types that its methods use."""

import abc
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from typedata._check.arrays import NAMES, flatten, numbers
from typedata._check.convert.mismatch import Mismatch
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Axis, Dim, Field, Layout
from typedata._schema.spec.models import FieldSpec, require

DimSizes = Mapping[Dim, int | np.ndarray]
"""Each dim's size: a number for one sample, or an array that broadcasts to joined values."""
Piece = tuple[np.ndarray, str]
"""An array of a sample's value, and its dtype's name. With `per`, a value has several."""


@runtime_checkable
class JoinedValues(Protocol):
    """Many samples' values in one array: stacked, or with `lengths` end to end on `axis`."""

    dtype: str
    axis: int
    lengths: Sequence[int] | None
    positions: Sequence[int]

    def numbers(self) -> np.ndarray: ...
    def owners(self, marked: np.ndarray) -> list[int]:
        """The positions of the samples that have a marked element."""


@dataclass
class Example:
    """A random value in the making. A rule narrows its bounds, or draws the values itself."""

    rng: np.random.Generator
    shape: list[int]
    sizes: DimSizes
    low: float = -math.inf
    high: float = math.inf
    values: np.ndarray | None = None
    gap: float | None = None
    """The value that some of the drawn numbers give way to."""


class Limits(NamedTuple):
    """The bounds that each number must keep by itself."""

    low: float = -math.inf
    high: float = math.inf
    allows_nan: bool = True
    ignored: int | None = None
    """A number that passes although it lies outside."""
    forbidden: int | None = None
    """An integer that fails although it lies inside."""


class Repair(NamedTuple):
    """The values that a rule has repaired, and which of their rows stay."""

    values: np.ndarray
    kept: list[int]
    """The rows that stay, in this field and in all others on its first dim."""
    valid_as: str = ""
    """Another format, in which the values would have needed no repair."""


class Outline(NamedTuple):
    """A shape to draw on the sample's image, in its pixels."""

    corners: tuple[float, ...]
    """The x and y of two opposite corners, which are one for a point, or of all four."""
    bad: bool


class Rule(abc.ABC):
    """One kind of value. It judges one sample's array, or many samples' arrays joined.

    `values` are always numpy's. `dtype` names what they stand for, since bfloat16 comes as float32.
    """

    axes: tuple[Axis, ...] = ()
    """The axes whose sizes the rule needs, such as those of the image that boxes lie in."""

    def __init__(self, field: Field) -> None:
        self.field, self.spec = field, field.spec

    @cached_property
    def dims(self) -> list[Dim]:
        """The keys that `sizes` must have."""
        return [axis.dim for axis in self.axes if axis.dim is not None]

    @classmethod
    @abc.abstractmethod
    def options_for(cls, spec: FieldSpec) -> tuple[str, ...]:
        """The options of this rule that have a meaning for a field of this type."""

    @classmethod
    @abc.abstractmethod
    def check_options(cls, spec: FieldSpec) -> None:
        """Raise a `DeclarationError` if its options cannot be met."""

    @classmethod
    @abc.abstractmethod
    def applies_to(cls, spec: FieldSpec) -> bool:
        """Whether the field declares this kind."""

    @classmethod
    def applies_in_layout(cls, field: Field) -> bool:
        """Whether such a field needs the rule, given how its batch is laid out."""
        return True

    def check_layout(self, layout: Layout) -> None:
        """Raise a `DeclarationError` if the dims that it refers to cannot serve."""
        return

    @abc.abstractmethod
    def faults(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> np.ndarray:
        """True where a value is bad, with as many axes as `values`."""

    def holds(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> bool:
        """Whether there is no fault. This runs for every batch, so a rule may know a faster way."""
        return not np.count_nonzero(self.faults(values, dtype, sizes))

    def excuses(self, values: np.ndarray) -> np.ndarray:
        """True where a value shows that the faults in its sample's field are none after all."""
        return np.zeros(values.shape, bool)

    def judged_pieces(self, pieces: list[Piece]) -> list[Piece]:
        """The arrays of one sample that the rule judges, each by itself."""
        return pieces

    def holds_in_sample(self, pieces: list[Piece], sizes: DimSizes) -> bool:
        for values, dtype in self.judged_pieces(pieces):
            if not self.holds(values, dtype, sizes) and not self.excuses(values).any():
                return False
        return True

    def breaking(self, joined: JoinedValues, sizes: DimSizes) -> list[int]:
        """The positions of the samples that break the rule, among many."""
        values = joined.numbers()
        if self.holds(values, joined.dtype, sizes):
            return []
        faulty = joined.owners(self.faults(values, joined.dtype, sizes))
        if (excuses := self.excuses(values)).any():
            return sorted(set(faulty).difference(joined.owners(excuses)))
        return faulty

    def limits(self, dtype: str) -> Limits | None:
        """The whole rule as limits, if it is no more. Then the kernel checks it during the copy."""
        return None

    @abc.abstractmethod
    def explain(
        self, values: np.ndarray, dtype: str, sizes: DimSizes, where: str
    ) -> list[Mismatch]:
        """What is wrong in one sample. `where` ends each message, as in " in item 2"."""

    def truncation_hint(self, uncut: list[Piece]) -> str | None:
        """The hint for a sample that was truncated, if that may be why it breaks the rule."""
        return None

    def repair(self, values: np.ndarray, dtype: str, sizes: DimSizes) -> Repair | None:
        """Mended values, if the field asks for that and has faults."""
        return None

    @abc.abstractmethod
    def shape_example(self, example: Example) -> None:
        """Make a random value valid."""

    def warnings(self, low: float, high: float) -> list[Mismatch]:
        """Warnings for a dataset whose every value is valid, and lies between these two."""
        return []

    def outlines(self, values: np.ndarray, height: int, width: int) -> list[Outline]:
        """What to draw on an image of this size."""
        return []


def pieces_of(value: object, depth: int) -> list[Piece]:
    """The arrays of a converted tensor field, which lie `depth` lists deep."""
    return [(numbers(piece), NAMES[piece.dtype]) for piece in flatten(value, depth)]


def kinds_of(spec: FieldSpec) -> set[str]:
    return set(map(dtypes.kind_of, spec.dtypes))


def size_of(axis: Axis, sizes: DimSizes) -> int | np.ndarray:
    if axis.dim is None:
        return axis.size or 0
    return sizes[axis.dim]


def require_to_fit(spec: FieldSpec, option: str, given: float, greatest: float) -> None:
    """Raise unless a dtype holds `greatest`, the value that `option=given` puts into a batch."""
    require(
        any(dtypes.fits(greatest, dtype) for dtype in spec.dtypes),
        option,
        f"{option}={given} does not fit {spec.type}. Choose another value or a wider dtype",
    )


def require_fixed_start(axis: Axis, option: str) -> None:
    """Raise unless `axis` has one size and a start that is not cut, as values along it need."""
    if axis.dim is None or axis.ragged is None:
        return
    require(not axis.dim.outer, option, f"{axis.text} has no one size: it has per")
    require(
        axis.ragged.truncate != "left",
        option,
        f"truncate='left' moves the start of {axis.text}, and these values would not follow",
    )
