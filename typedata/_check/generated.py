"""The fast check of one sample: straight-line code, generated once for each schema.

It returns `None` to leave a sample to the diagnosis. In the generated code, `v3` is the value of
the field in slot 3, and `d7` the size of the dim in slot 7.
"""

import hashlib
import linecache
import math
import sys
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from typedata._check.arrays import TORCH
from typedata._check.convert.converter import chosen_dtype
from typedata._check.convert.files import is_file
from typedata._check.convert.records import default_of
from typedata._check.plan import CheckPlan
from typedata._check.rules.rule import Limits
from typedata._schema.sample import new_sample, set_state
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Axis, Dim, Field, Record, empty_size
from typedata._schema.spec.requirements import Requirement
from typedata._schema.spec.shapes import Formula

_FUNCTION = """\
def generated({parameters}):
    try:
{body}
    except Exception:
        return None
"""
_SAMPLE = """\
sample = new(factory)
set_state(sample, {{"_values": {values}, "_checked": True}})
return sample"""
_LIST_LENGTH = """\
if type({v}) is list and (not {v} or type({v}[0]) in (int, float, bool)):
    {v} = Sized((len({v}),))
else:
{conversion}"""
_FROM_HEADER = """\
if is_file({v}):
    {v} = Sized({check}.converter.decoder.shape_of({v}))
else:
{conversion}"""
_RECORD = "if type({v}) is not dict: {v} = {reader}.as_dict({v})"
_SOURCED_RECORD = "{v} = {reader}.as_dict({v})"
_NO_EXTRA = "if len({v}) != {required} and not {reader}.known.issuperset({v}): return None"
_DEFAULT = "{v} = {record}[{key}] if {key} in {record} else default_of({check}.field)"
_CONVERT = "{v} = {check}.convert({v})"
_TENSOR = """\
if (type({v}) is not Tensor or {v}.dtype is not {dtype} or {v}.requires_grad
        or not {v}.is_cpu or {v}.layout is not strided):
    {v} = {check}.convert({v})"""
_SCALAR = """\
if type({v}) is not {type} or not {low} <= {v} <= {high}:
    {v} = {check}.convert({v})
    if not {low} <= {v} <= {high} and not {check}.holds({v}, {check}.any_sizes): return None"""
_RULES = "if not {check}.holds({v}, {sizes}): return None"
_CANVAS = "if type({v}) is not Tensor: {check}.wrapper.check_canvas({v}, {sizes})"
_ARRAY_TYPE = """\
{check}.wrapper.check_canvas({v}, {sizes})
{v} = {check}.wrapper.wrap({v}, {sizes})"""
_ITEMS = """\
shared, items = [{sizes}], []
for row in {v}:
    if (item := {check_item}(row, shared)) is None: return None
    items.append(item)
{v}, [{sizes}] = items, shared"""
_BIND_IF_UNKNOWN = """\
if {d} is None: {d} = {size}
elif {size} is not None and {d} != {size}: return None"""


class Sized(NamedTuple):
    """Stands for a list of numbers, or a file, that is measured and not read."""

    shape: tuple[int, ...]


def generate_check(plan: CheckPlan) -> Callable[[object], Any]:
    """A function from a raw sample to the checked one."""
    writer = _CheckSource(plan)
    sample = _SAMPLE.format(values=writer.values(plan.layout.root))
    return writer.compile([*writer.structure(), *writer.rules(), sample])


def _generate_item_check(plan: CheckPlan) -> Callable[..., Any]:
    """The check of one item of a list.

    It is as for a sample, but takes a list of the shared sizes, and adds those that it gives.
    """
    writer, root = _CheckSource(plan), plan.layout.root
    sizes = ", ".join(map(_source_of, plan.layout.shared))
    result = _SAMPLE.format(values=writer.values(root))
    if root.factory is None:
        result = f"return v{root.fields[0].slot}"
    # A size that a rule needs may yet come from another item, which only the diagnosis would see.
    needed = {dim for check in plan.fields.values() for dim in check.dims}
    unknown = [
        f"if d{dim.slot} is None: return None" for dim in plan.layout.shared if dim in needed
    ]
    structure = [f"[{sizes}] = outer", *writer.structure(), *unknown]
    return writer.compile([*structure, *writer.rules(), f"outer[:] = [{sizes}]", result], "outer")


def generate_measure(plan: CheckPlan) -> Callable[[object], Any]:
    """A function from a raw sample to its size on each ragged dim. It reads no tensor's values."""
    writer = _MeasureSource(plan)
    sizes = ", ".join(map(_source_of, plan.layout.ragged))
    return writer.compile([*writer.structure(), f"return [{sizes}]"])


def _indent(lines: list[str], levels: int = 1) -> str:
    return textwrap.indent("\n".join(lines), "    " * levels)


def _unless_none(name: str, lines: list[str]) -> list[str]:
    if not lines:
        return []
    return [f"if {name} is not None:", _indent(lines)]


def _if_present(field: Field, lines: list[str]) -> list[str]:
    if field.may_be_absent:
        return _unless_none(f"v{field.slot}", lines)
    return lines


def _source_of(formula: Formula) -> str:
    if isinstance(formula, tuple):
        return f"({_source_of(formula[1])} {formula[0]} {_source_of(formula[2])})"
    if isinstance(formula, Dim):
        return f"d{formula.slot}"
    if isinstance(formula, Field):
        return f"v{formula.slot}" if formula.kind == "scalar" else f"len(v{formula.slot} or ())"
    return str(formula)


class _CheckSource:
    """Writes the source of a check.

    Users' text enters the source only through `repr`. All else is passed in `scope`.
    """

    def __init__(self, plan: CheckPlan) -> None:
        self.plan, self.layout = plan, plan.layout
        self.scope: dict[str, Any] = {
            **{f"check{field.slot}": check for field, check in plan.fields.items()},
            "Tensor": torch.Tensor,
            "strided": torch.strided,
            "empty_size": empty_size,
            "Sized": Sized,
            "is_file": is_file,
            "default_of": default_of,
            "chosen_dtype": chosen_dtype,
            "new": object.__new__,
            "set_state": set_state,
            "new_sample": new_sample,
            "factory": self.layout.root.factory,
            "__name__": __name__,
        }
        self.surely_bound: set[Dim] = set()
        self.maybe_bound: dict[Dim, None] = dict.fromkeys(self.layout.shared)
        self.once_all_are_bound: list[str] = []

    def compile(self, body: list[str], *parameters: str) -> Callable[..., Any]:
        source = _FUNCTION.format(parameters=", ".join(["raw", *parameters]), body=_indent(body, 2))
        filename = f"<typedata check {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
        linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
        exec(compile(source, filename, "exec"), self.scope)
        return self.scope["generated"]

    def _share(self, prefix: str, value: object) -> str:
        name = f"{prefix}_{len(self.scope)}"
        self.scope[name] = value
        return name

    def structure(self) -> list[str]:
        """The lines that check keys, types, shapes and sizes, and what is checked as cheaply."""
        body = self._record(self.layout.root, "raw")
        for field, plan in self.plan.items.items():
            body += _if_present(field, [self._items(field, plan)])
        unknown = [f"d{d.slot} = None" for d in self.maybe_bound if d not in self.layout.shared]
        unknown += [f"v{f.slot} = None" for f in self.layout.fields if f.parent.may_be_absent]
        bounds = [line for dim in self.layout.ragged for line in self._bounds(dim)]
        return [*unknown, *body, *self.once_all_are_bound, *bounds, *self._provided()]

    def _items(self, field: Field, plan: CheckPlan) -> str:
        shared = plan.layout.shared
        self.maybe_bound |= {dim: None for dim in shared if dim not in self.surely_bound}
        return _ITEMS.format(
            v=f"v{field.slot}",
            sizes=", ".join(map(_source_of, shared)),
            check_item=self._share("check_item", _generate_item_check(plan)),
        )

    def _record(self, record: Record, v: str) -> list[str]:
        reader = self.plan.records[record]
        name = self._share("reader", reader)
        template = _SOURCED_RECORD if reader.sourced else _RECORD
        lines = [template.format(v=v, reader=name)]
        if reader.forbids_extra:
            lines.append(_NO_EXTRA.format(v=v, reader=name, required=len(reader.required)))
        for field in record.fields:
            value, key = f"v{field.slot}", repr(field.key)
            if field.spec.default is not None:
                lines.append(
                    _DEFAULT.format(v=value, record=v, key=key, check=f"check{field.slot}")
                )
            elif field.may_be_none:
                lines.append(f"{value} = {v}.get({key})")
            else:
                lines.append(f"{value} = {v}[{key}]")
            if field.spec.optional:
                lines += _unless_none(value, self._field(field))
            else:
                lines += self._field(field)
        return lines

    def _field(self, field: Field) -> list[str]:
        if field.record is not None:
            return self._record(field.record, f"v{field.slot}")
        if field.kind == "tensor":
            return [self._conversion(field), *self._shape(field)]
        if field.kind in ("object", "items"):
            v = f"v{field.slot}"
            lines = [_CONVERT.format(v=v, check=f"check{field.slot}")]
            for dim in filter(None, [axis.dim for axis in field.axes]):
                lines += self._bind(field, dim, f"len({v})")
            return lines
        if field.kind == "scalar":
            return [self._scalar(field)]
        return []

    def _conversion(self, field: Field) -> str:
        v, check, dtype = f"v{field.slot}", f"check{field.slot}", field.spec.type
        if field.depth or dtype not in TORCH or dtype in dtypes.COMPLEX:
            return _CONVERT.format(v=v, check=check)
        return _TENSOR.format(v=v, check=check, dtype=self._share(dtype, TORCH[dtype]))

    def _shape(self, field: Field) -> list[str]:
        """The lines that unpack the shape, and then compare or bind each size."""
        v, targets, lines = f"v{field.slot}", [], []
        for place, axis in enumerate(field.axes):
            size = f"s{field.slot}_{place}"
            if axis.dim is None:
                lines += self._compare(field, axis, size)
            elif axis.variadic:
                lines += self._bind(field, axis.dim, f"tuple({size})")
                size = f"*{size}"
            elif self._binds_first(field, axis.dim):
                size = f"d{axis.dim.slot}"
            else:
                lines += self._bind(field, axis.dim, size)
            targets.append(size)
        shape = f"{v}.shape"
        if field.depth:
            shape = f"check{field.slot}.converter.nested_shape({v})"
        if field.dtype_dim is not None and field.dtype_dim in self.layout.shared:
            lines += self._bind(field, field.dtype_dim, f"chosen_dtype({v}, {field.depth})")
        return [f"[{', '.join(targets)}] = {shape}", *lines]

    def _compare(self, field: Field, axis: Axis, size: str) -> list[str]:
        differs = f"{size} != {_source_of(axis.formula)}"
        if field.depth:  # empty lists leave sizes unknown
            differs = f"{size} is not None and {differs}"
        lines = [f"if {differs}: return None"]
        if not axis.dims:
            return lines
        self.once_all_are_bound += _if_present(field, lines)
        return []

    def _binds_first(self, field: Field, dim: Dim) -> bool:
        """Whether this axis is sure to be the first that gives `dim` a size."""
        if dim in self.surely_bound or dim in self.maybe_bound:
            return False
        if field.may_be_absent or (field.depth and dim.ragged is None):
            self.maybe_bound[dim] = None
            return False
        self.surely_bound.add(dim)
        return True

    def _bind(self, field: Field, dim: Dim, size: str) -> list[str]:
        if self._binds_first(field, dim):
            return [f"d{dim.slot} = {size}"]
        if dim in self.surely_bound and not field.depth:
            return [f"if {size} != d{dim.slot}: return None"]
        return [_BIND_IF_UNKNOWN.format(d=f"d{dim.slot}", size=size)]

    def _bounds(self, dim: Dim) -> list[str]:
        assert dim.ragged is not None
        d, lines = f"d{dim.slot}", []
        if dim.min_length or dim.ragged.longest is not None:
            longest = sys.maxsize if dim.ragged.longest is None else dim.ragged.longest
            within = f"{dim.min_length} <= {d} <= {longest}"
            if dim.outer is not None:
                within = f"all({dim.min_length} <= n <= {longest} for n in {d})"
            lines.append(f"if not {within}: return None")
        if dim not in self.maybe_bound:
            return lines
        empty = f"empty_size({dim.outer and _source_of(dim.outer)})"
        return [*_unless_none(d, lines), f"if {d} is None: {d} = {empty}"]

    def _provided(self) -> list[str]:
        lines = []
        for field, provided in self.plan.provided.items():
            v, sizes = f"v{field.slot}", ", ".join(map(_source_of, field.of))
            lines += _unless_none(v, [f"{self._share('provided', provided)}.check({v}, [{sizes}])"])
        return lines

    def rules(self) -> list[str]:
        """The lines for rules and users' checks. A record's fields come before the record."""
        lines = list(map(self._requirement, self.layout.requirements))
        for field, check in reversed(self.plan.fields.items()):
            v, name, steps = f"v{field.slot}", f"check{field.slot}", []
            if field.record is not None:
                factory = self._share("factory", field.record.factory)
                values = self.values(field.record)
                steps.append(f"{v} = new_sample({factory}, {values}, checked=True)")
            if check.rules and (field.kind == "tensor" or check.dims):
                steps.append(_RULES.format(v=v, check=name, sizes=self._sizes(check.dims)))
            if field.kind == "tensor" and (field.spec.array_type or field.within):
                template = _ARRAY_TYPE if field.spec.array_type else _CANVAS
                steps.append(template.format(v=v, check=name, sizes=self._sizes(check.dims)))
            if check.user_check is not None:
                steps.append(f"{name}.user_check({v})")
            lines += _if_present(field, steps)
        return lines

    def _requirement(self, requirement: Requirement) -> str:
        """The line for one of `require`. A sample that lacks a number is left to the diagnosis."""
        left, right = map(_source_of, requirement.sides)
        return f"if not {left} {requirement.sign} {right}: return None"

    def _sizes(self, dims: list[Dim]) -> str:
        entries = [f"{self._share('dim', dim)}: d{dim.slot} or 0" for dim in dims]
        return f"{{{', '.join(entries)}}}"

    def _scalar(self, field: Field) -> str:
        """The lines for a number. One of the declared type inside every bound needs no call."""
        dtype = field.spec.dtypes[0]
        low, high = dtypes.range_of(dtype)
        for rule in self.plan.fields[field].rules:
            limits = rule.limits(dtype) or Limits(low=math.inf, high=-math.inf)
            low, high = max(low, limits.low), min(high, limits.high)
            if limits.forbidden is not None:
                low = max(low, limits.forbidden + 1)
        return _SCALAR.format(
            v=f"v{field.slot}",
            check=f"check{field.slot}",
            type=field.spec.type,
            low=self._share("low", low),
            high=self._share("high", high),
        )

    def values(self, record: Record) -> str:
        given = self.plan.records[record].given
        return f"{{{', '.join(f'{field.key!r}: v{field.slot}' for field in given)}}}"


class _MeasureSource(_CheckSource):
    """Writes the source of `measure`, which converts no token list, and decodes no file.

    Which bad samples have a size must never change: the lengths' checksum is in checkpoints.
    """

    def _conversion(self, field: Field) -> str:
        conversion, spec = super()._conversion(field), field.spec
        if spec.decodes_files and not field.depth and field.dtype_dim not in self.layout.shared:
            v, check = f"v{field.slot}", f"check{field.slot}"
            return _FROM_HEADER.format(v=v, check=check, conversion=_indent([conversion]))
        is_vector = len(field.axes) == 1 and field.variadic_place is None
        is_plain = spec.type in TORCH and spec.type != "bfloat16" and spec.boxes is None
        if is_vector and is_plain and not (field.may_be_absent or field.listed):
            return _LIST_LENGTH.format(v=f"v{field.slot}", conversion=_indent([conversion]))
        return conversion
