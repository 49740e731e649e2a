"""What the kernel is told about a field."""

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from typedata._check.arrays import NUMPY, element, rounded_to
from typedata._check.convert.converter import Converter
from typedata._check.rules.rule import Limits, Rule
from typedata._collate.kernel import native
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Axis, Field

ANY_SIZE = -1
DTYPES = tuple(name for name in dtypes.EXACT if name not in dtypes.COMPLEX)
ARRAY_TYPES: tuple[type, ...] = (
    np.ndarray,
    np.memmap,
    *dict.fromkeys(NUMPY[name].type for name in ("int64", "float32", "float64", *DTYPES)),
)
"""The classes whose buffers hold just their numbers. They are searched in this order."""


class KernelAxis(NamedTuple):
    size: int = ANY_SIZE
    max_length: int = sys.maxsize
    cuts_left: bool = False
    pads_left: bool = False
    is_packed: bool = False


class KernelBounds(NamedTuple):
    """`Limits`, with each number as its bits in the batch's dtype."""

    low: int
    high: int
    ignored: int
    forbidden: int
    has_forbidden: bool
    allows_nan: bool


def suits_kernel(field: Field, rules: Sequence[Rule]) -> bool:
    """Whether the field becomes one plain tensor, and nothing but its rules reads its values."""
    spec = field.spec
    if field.kind not in ("tensor", "scalar") or field.listed or field.depth:
        return False
    if any(rule.limits(spec.dtypes[0]) is None for rule in rules):
        return False
    needs_values = spec.array_type or spec.within or spec.none_if_empty
    holds_pad = all(dtypes.fits(spec.written_fill, name) for name in spec.dtypes)
    return holds_pad and not needs_values and spec.unknown is None


def make_kernel(converter: Converter, rules: Sequence[Rule], dtype: str, rank: int) -> Any:
    """A `Kernel` for samples of this dtype and rank. `None` if it could not judge them."""
    field, is_family = converter.field, len(converter.dtypes) > 1
    axes = kernel_axes(field, rank)
    limits = _common_limits(rules, dtype) if dtype in DTYPES else None
    if limits is None or len(axes) != rank or rank > native.MAX_RANK:
        return None
    # Within a family each value keeps its dtype, and Python's numbers choose the first of a kind.
    is_default = list(converter.dtype_by_kind.values()) == [dtype]
    return native.Kernel(
        dtype=dtype,
        axes=axes,
        pad=element(field.spec.written_fill, dtype).tobytes(),
        bounds=_bounds(limits, dtype),
        array_dtypes=(dtype,) if is_family else castable(field, as_python=False),
        takes_numbers=is_default,
        takes_empty=not is_family,
        class_ids={name: n for name, n in converter.class_ids.items() if type(name) is str},
        tensor_type=Tensor,
        array_types=ARRAY_TYPES,
    )


def castable(field: Field, *, as_python: bool) -> tuple[str, ...]:
    """The dtypes that the kernel may cast to the field's one dtype.

    Arrays convert within their kind, and Python's numbers to any dtype that holds them. Whether a
    float is a whole number is left to Python.
    """
    kind = dtypes.kind_of(field.spec.dtypes[0])
    if not (as_python or field.spec.cast or field.kind == "scalar"):
        return tuple(name for name in DTYPES if dtypes.kind_of(name) == kind)
    return tuple(name for name in DTYPES if kind == "float" or name not in dtypes.FLOATS)


def kernel_axes(field: Field, rank: int) -> tuple[KernelAxis, ...]:
    """`...` stands for as many axes as the others leave of `rank`."""
    axes: list[KernelAxis] = []
    for axis in field.axes:
        if axis.variadic:
            axes += [KernelAxis()] * (rank - len(field.axes) + 1)
        else:
            axes.append(_kernel_axis(axis))
    return tuple(axes)


def _kernel_axis(axis: Axis) -> KernelAxis:
    ragged = axis.ragged
    if ragged is None:
        return KernelAxis() if axis.size is None else KernelAxis(axis.size)
    laid_out = KernelAxis(pads_left=ragged.padding_side == "left", is_packed=bool(ragged.pack))
    if axis.dim is None or not ragged.truncate or ragged.max_length is None:
        return laid_out
    return laid_out._replace(max_length=ragged.max_length, cuts_left=axis.cuts_left)


def _common_limits(rules: Sequence[Rule], dtype: str) -> Limits | None:
    common = Limits()
    for rule in rules:
        own = rule.limits(dtype)
        if own is None:
            return None
        common = Limits(
            low=max(common.low, own.low),
            high=min(common.high, own.high),
            allows_nan=common.allows_nan and own.allows_nan,
            ignored=common.ignored if own.ignored is None else own.ignored,
            forbidden=common.forbidden if own.forbidden is None else own.forbidden,
        )
    if common == Limits() or dtype in dtypes.FLOATS:
        return common if common.low <= common.high else None
    least, greatest = dtypes.range_of(dtype)
    low, high = math.ceil(max(common.low, least)), math.floor(min(common.high, greatest))
    return common._replace(low=low, high=high) if low <= high else None


def _bounds(limits: Limits, dtype: str) -> KernelBounds | None:
    if limits == Limits():
        return None
    ignored = limits.low
    if limits.ignored is not None and _holds_exactly(dtype, limits.ignored):
        ignored = limits.ignored
    numbers = limits.low, limits.high, ignored, limits.forbidden or 0
    low, high, ignored, forbidden = (
        int.from_bytes(element(number, dtype).tobytes(), sys.byteorder) for number in numbers
    )
    has_forbidden = limits.forbidden is not None
    return KernelBounds(low, high, ignored, forbidden, has_forbidden, limits.allows_nan)


def _holds_exactly(dtype: str, number: int) -> bool:
    if not dtypes.fits(number, dtype):
        return False
    return rounded_to(number, dtype).item() == number
