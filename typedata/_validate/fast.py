"""The fast check: straight-line code, generated once for each schema. It only says yes or no.

`scan` checks structure and gives the row. `screen` checks the values that a collate cannot check
for a whole batch. `check` does all of it for one sample, and builds that.

In the generated code, `v3` is the value of the field in slot 3, and `d7` the size in slot 7.
"""

import hashlib
import linecache
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from typedata._arrays import TORCH
from typedata._mapping import FieldMapping, new_sample
from typedata._spec import dtypes
from typedata._spec.layout import Dim, Field, Layout, Record
from typedata._spec.shapes import Formula
from typedata._validate.convert import bound_dtype
from typedata._validate.fields import FieldCheck, RecordCheck

_FUNCTION = """\
def {name}({argument}):
    try:
{body}
    except Exception:
        return None
"""
_RECORD = "if type({v}) is not dict: {v} = {record}.as_dict({v})"
_NO_EXTRA = "if len({v}) != {required} and not {record}.known.issuperset({v}): return None"
_TENSOR = """\
if (type({v}) is not Tensor or {v}.dtype is not {dtype} or {v}.requires_grad
        or not {v}.is_cpu or {v}.layout is not strided):
    {v} = {check}.convert({v})"""
# A collate finds out by itself that a tensor is sparse or on a device, so `check` checks that.
_DEFERRED_TENSOR = """\
if type({v}) is not Tensor or {v}.dtype is not {dtype} or {v}.requires_grad:
    {v} = {check}.convert({v})"""
_SETTLE = "if type({v}) is not Tensor: {v} = {check}.as_tensors({v}, {depth})"
_ON_CPU = "elif not {v}.is_cpu or {v}.layout is not strided: return None"
_FLAT_LIST = """\
if type({v}) is list and (not {v} or type({v}[0]) in {types}):
    {size} = len({v})
else:
{otherwise}"""
_SCALAR = "if type({v}) is not {type} or not {low} <= {v} <= {high}: {v} = {check}.convert({v})"
_CONVERT = "{v} = {check}.convert({v})"
_BIND_IF_UNKNOWN = """\
if {d} is None: {d} = {size}
elif {size} is not None and {d} != {size}: return None"""
_SAMPLE = """\
sample = new(factory)
set_state(sample, {{"_values": {values}, "_checked": True}})
return sample"""


class FastCheck(NamedTuple):
    scan: Callable[[Any], Any]
    screen: Callable[[Any], Any] | None
    check: Callable[[Any], Any]


def generate(
    layout: Layout, checks: list[FieldCheck], records: dict[Record, RecordCheck]
) -> FastCheck:
    writer = _Writer(layout, checks, records)
    scan, finish = writer.scan(), writer.finish()
    row = [f"row = {writer.row}", *writer.brought]
    needs_row = writer.brought or any(check.has_rules for check in checks)
    bodies = {
        "scan": [*scan, *row, "return row"],
        "screen": writer.screen(),
        "check": [*scan, *(row if needs_row else ()), *finish],
    }
    source = "\n".join(
        _FUNCTION.format(
            name=name, argument="row" if name == "screen" else "raw", body=_indent(body, 2)
        )
        for name, body in bodies.items()
        if body
    )
    filename = f"<typedata check {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), writer.scope)
    return FastCheck(writer.scope["scan"], writer.scope.get("screen"), writer.scope["check"])


def _indent(lines: list[str], levels: int = 1) -> str:
    return textwrap.indent("\n".join(lines), "    " * levels)


def _when(condition: str, lines: list[str]) -> list[str]:
    return [f"if {condition}:", _indent(lines)] if lines else []


def _if_present(field: Field, lines: list[str]) -> list[str]:
    return _when(f"v{field.slot} is not None", lines) if field.may_be_absent else lines


def _source_of(formula: Formula) -> str:
    if isinstance(formula, tuple):
        return f"({_source_of(formula[1])} {formula[0]} {_source_of(formula[2])})"
    return f"d{formula.slot}" if isinstance(formula, Dim) else str(formula)


class _Writer:
    """Users' text enters the source only through `repr`. All else is passed in `scope`."""

    def __init__(
        self, layout: Layout, checks: list[FieldCheck], records: dict[Record, RecordCheck]
    ) -> None:
        self.layout, self.checks, self.records = layout, checks, records
        self.scope: dict[str, Any] = {
            **TORCH,
            **{f"check{check.field.slot}": check for check in checks},
            "bool": bool,
            "bool_": torch.bool,
            "Tensor": torch.Tensor,
            "strided": torch.strided,
            "bound_dtype": bound_dtype,
            "new": object.__new__,
            "set_state": vars(FieldMapping)["__dict__"].__set__,
            "new_sample": new_sample,
            "factory": layout.root.factory,
            "__name__": __name__,
        }
        slots = [f"v{f.slot}" for f in layout.fields] + [f"d{d.slot}" for d in layout.dims.values()]
        self.row = f"({''.join(f'{slot}, ' for slot in slots)})"
        self.surely_bound: set[Dim] = set()
        self.maybe_bound: dict[Dim, None] = {}
        self.once_all_are_bound: list[str] = []
        self.brought: list[str] = []

    def _share(self, prefix: str, value: Any) -> str:
        name = f"{prefix}_{len(self.scope)}"
        self.scope[name] = value
        return name

    def scan(self) -> list[str]:
        body = self._record(self.layout.root, "raw")
        unknown = [f"d{dim.slot} = None" for dim in self.maybe_bound]
        unknown += [f"v{f.slot} = None" for f in self.layout.fields if f.parent.may_be_absent]
        bounds = [line for dim in self.layout.ragged for line in self._bounds(dim)]
        return [*unknown, *body, *self.once_all_are_bound, *bounds]

    def _record(self, record: Record, v: str) -> list[str]:
        check = self.records[record]
        names = {"v": v, "record": self._share("record", check), "required": len(check.required)}
        lines = [_RECORD.format(**names)]
        if check.forbids_extra:
            lines.append(_NO_EXTRA.format(**names))
        for field in record.fields:
            value, key = f"v{field.slot}", repr(field.key)
            if field.spec.default is not None:
                lines.append(
                    f"{value} = {v}[{key}] if {key} in {v} else check{field.slot}.default()"
                )
            elif field.spec.optional or field.kind == "computed":
                lines.append(f"{value} = {v}.get({key})")
            else:
                lines.append(f"{value} = {v}[{key}]")
            checks = self._field(field)
            lines += _when(f"{value} is not None", checks) if field.spec.optional else checks
        return lines

    def _field(self, field: Field) -> list[str]:
        v, check = f"v{field.slot}", f"check{field.slot}"
        if field.record is not None:
            return self._record(field.record, v)
        if field.kind == "computed":
            self.brought.append(f"if {v} is not None: {check}.check_brought({v}, row)")
            return []
        if field.kind == "tensor":
            return self._tensor(field)
        if field.kind == "object":
            return [_CONVERT.format(v=v, check=check)]
        rule, (least, greatest) = (
            self.checks[field.slot].rule,
            dtypes.range_of(field.spec.dtypes[0]),
        )
        low, high = (
            self._share("low", max(rule.low, least)),
            self._share("high", min(rule.high, greatest)),
        )
        return [_SCALAR.format(v=v, check=check, type=field.spec.type, low=low, high=high)]

    def _tensor(self, field: Field) -> list[str]:
        v, check, dtype = f"v{field.slot}", f"check{field.slot}", field.spec.type
        sizes, comparisons = [], []
        for place, axis in enumerate(field.axes):
            size, fresh = f"s{field.slot}_{place}", self._binds_first(field, axis.dim)
            if fresh and axis.dim is not None and not axis.variadic:
                size = f"d{axis.dim.slot}"
            elif axis.dim is not None:
                sized = f"tuple({size})" if axis.variadic else size
                comparisons += self._bind(field, axis.dim, sized, fresh)
            else:
                known = f"{size} is not None and " if field.depth else ""
                test = [f"if {known}{size} != {_source_of(axis.formula)}: return None"]
                if axis.dims:
                    self.once_all_are_bound += _if_present(field, test)
                else:
                    comparisons += test
            sizes.append(f"*{size}" if axis.variadic else size)
        if field.dtype_dim is not None:
            comparisons.append(f"d{field.dtype_dim.slot} = bound_dtype({v}, {field.depth})")
            self.maybe_bound[field.dtype_dim] = None

        if field.depth or dtype not in TORCH or dtype in dtypes.COMPLEX:
            lines = [_CONVERT.format(v=v, check=check)]
        else:
            template = _DEFERRED_TENSOR if self.checks[field.slot].deferred else _TENSOR
            lines = [template.format(v=v, check=check, dtype="bool_" if dtype == "bool" else dtype)]
        shape = f"{check}.converter.nested_shape({v})" if field.depth else f"{v}.shape"
        lines.append(f"[{', '.join(sizes)}] = {shape}")
        if self.checks[field.slot].deferred and len(sizes) == 1 and not field.axes[0].variadic:
            types = self._share("numbers", (int, float, bool))
            lines = [_FLAT_LIST.format(v=v, types=types, size=sizes[0], otherwise=_indent(lines))]
        return lines + comparisons

    def _binds_first(self, field: Field, dim: Dim | None) -> bool:
        """Whether this axis is sure to be the first that gives `dim` a size."""
        if dim is None or dim in self.surely_bound or dim in self.maybe_bound:
            return False
        if field.may_be_absent or (field.depth and dim.ragged is None):
            self.maybe_bound[dim] = None
            return False
        self.surely_bound.add(dim)
        return True

    def _bind(self, field: Field, dim: Dim, size: str, fresh: bool) -> list[str]:
        if fresh:
            return [f"d{dim.slot} = {size}"]
        if dim in self.surely_bound and not field.depth:  # empty lists leave sizes unknown
            return [f"if {size} != d{dim.slot}: return None"]
        return [_BIND_IF_UNKNOWN.format(d=f"d{dim.slot}", size=size)]

    def _bounds(self, dim: Dim) -> list[str]:
        d, longest = f"d{dim.slot}", dim.ragged.longest if dim.ragged else None
        lines = []
        if dim.min_length or longest is not None:
            test = f"{dim.min_length} <= {{}}" + ("" if longest is None else f" <= {longest}")
            within = f"all({test.format('n')} for n in {d})" if dim.outer else test.format(d)
            lines.append(f"if not {within}: return None")
        if dim not in self.maybe_bound:
            return lines
        nothing = "0"
        if dim.outer is not None:
            outer = f"d{dim.outer.slot}"
            nothing = f"(0,) * {f'sum({outer})' if dim.outer.outer else outer}"
        return [*_when(f"{d} is not None", lines), f"if {d} is None: {d} = {nothing}"]

    def _rules(self, check: FieldCheck) -> list[str]:
        slot = check.field.slot
        return [f"if not check{slot}.holds(v{slot}, row): return None"] if check.has_rules else []

    def screen(self) -> list[str]:
        eager = [check for check in self.checks if not check.deferred]
        lines = [line for check in eager for line in _if_present(check.field, self._rules(check))]
        return [f"{self.row} = row", *lines, "return True"] if lines else []

    def finish(self) -> list[str]:
        lines: list[str] = []
        for check in reversed(self.checks):  # a record's fields before the record
            field, steps = check.field, []
            v, name = f"v{field.slot}", f"check{field.slot}"
            if field.kind == "tensor":
                steps.append(_SETTLE.format(v=v, check=name, depth=field.depth))
                steps += [_ON_CPU.format(v=v)] * check.deferred
            elif field.record is not None:
                factory = self._share("factory", field.record.factory)
                steps.append(
                    f"{v} = new_sample({factory}, {self._values(field.record)}, checked=True)"
                )
            steps += self._rules(check)
            if check.user_check is not None:
                steps.append(f"{name}.user_check({v})")
            lines += _if_present(field, steps)
        return [*lines, _SAMPLE.format(values=self._values(self.layout.root))]

    def _values(self, record: Record) -> str:
        return f"{{{', '.join(f'{f.key!r}: v{f.slot}' for f in self.records[record].given)}}}"
