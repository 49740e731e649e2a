"""The slow check: finds every problem of a sample and words it. It also truncates and repairs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from typedata._arrays import as_tensor
from typedata._errors import Problem, brief, nearest, suggest
from typedata._mapping import new_sample
from typedata._spec.layout import Axis, Dim, Field, Layout, Record
from typedata._spec.shapes import evaluate
from typedata._validate import amend, hints
from typedata._validate.fields import FieldCheck, RecordCheck
from typedata._validate.mismatch import Mismatch, describe

LISTED_KEYS = 20


class Inspection:
    """One look at one raw sample. Afterwards there are `problems`, or else a `sample`."""

    def __init__(
        self, layout: Layout, checks: list[FieldCheck], records: dict[Record, RecordCheck], raw: Any
    ) -> None:
        self.layout, self.checks, self.records = layout, checks, records
        self.row: list[Any] = [None] * (len(layout.fields) + len(layout.dims))
        self.given: dict[Field, Any] = {}
        self.sources: dict[Dim, Field] = {}
        self.failed: set[Field] = set()
        self.problems: list[Problem] = []
        self.amended: set[str] = set()
        self.sample: Any = None

        self._gather(layout.root, raw)
        self._bind()
        for field in self._sound("computed"):
            if not self.failed:
                with self._checking(field):
                    checks[field.slot].check_brought(self.row[field.slot], self.row)
        if not self.failed:
            self._amend()
        self._check_lengths()
        self._check_values()
        order = {field.name: field.slot for field in layout.fields}
        self.problems.sort(key=lambda problem: order.get(problem.field or "", len(order)))
        if not self.problems:
            self.sample = self._build(layout.root)

    @contextmanager
    def _checking(self, field: Field) -> Iterator[None]:
        try:
            yield
        except Mismatch as mismatch:
            self._fail(field, mismatch)

    def _fail(self, field: Field, mismatch: Mismatch) -> None:
        self.problems.append(mismatch.of(field.name))
        self.failed.add(field)

    def _sound(self, *kinds: str) -> list[Field]:
        """The fields that are present and have no problem so far."""
        return [
            field
            for field in self.layout.fields
            if field.kind in kinds and field in self.given and field not in self.failed
        ]

    def _gather(self, record: Record, raw: Any) -> None:
        reader = self.records[record]
        try:
            values = reader.as_dict(raw)
        except Mismatch as mismatch:
            self.problems.append(mismatch.of(".".join(record.path) or None))
            self.failed.update(record.walk())
            return
        unknown = [key for key in values if key not in reader.known]
        for field in record.fields:
            check = self.checks[field.slot]
            if field.key in reader.required and field.key not in values:
                near = nearest(field.key, unknown)
                hint = f"The sample has the keys {brief(list(values))}."
                hint = hint if near is None else f"The sample has {near!r}: a misspelling?"
                self._fail(
                    field,
                    Mismatch("missing", f"expected {field.spec.notation}, got no such key", hint),
                )
                continue
            value = values[field.key] if field.key in values else check.default()
            if value is None and (field.spec.optional or field.kind == "computed"):
                continue
            self.given[field] = self.row[field.slot] = value
            if field.record is not None:
                self._gather(field.record, value)
            elif field.kind != "computed":
                self._convert(field, value)
        for key in unknown[:LISTED_KEYS] if reader.forbids_extra else ():
            hint = f"{suggest(key, record.spec.fields)} To let such keys pass, say extra='ignore'."
            name = ".".join((*record.path, str(key)))
            self.problems.append(
                Problem(name, "unknown", f"{record.spec.name} has no such field", hint)
            )

    def _convert(self, field: Field, value: Any) -> None:
        check = self.checks[field.slot]
        try:
            value = check.convert(value)
            if field.kind == "tensor":
                value = check.as_tensors(value, field.depth)
            self.row[field.slot] = value
        except Mismatch as mismatch:
            if field.spec.optional and hints.marks_missing(value):
                mismatch.args = (*mismatch.args[:2], hints.MISSING)
            if mismatch.args[0] in ("dtype", "conversion") and field.kind == "tensor":
                with self._checking(field):  # the shape may tell more, as for FloatTensor(n)
                    if hasattr(value, "shape") and not field.depth:
                        self._match(field, tuple(value.shape), bind=False)
            self._fail(field, mismatch)

    def _bind(self) -> None:
        """Find the size of every dim, afresh."""
        self.sources.clear()
        for dim in self.layout.dims.values():
            self.row[dim.slot] = None
        # An empty list takes its shape from the others, and arithmetic needs its dims: both wait.
        fields = self._sound("tensor")
        shapes: dict[Field, tuple[Any, ...]] = {}
        for field in sorted(fields, key=lambda f: len(f.axes) if self._is_bare_empty(f) else 0):
            with self._checking(field):
                if self._is_bare_empty(field):
                    self._shape_empty(field)
                value, converter = self.row[field.slot], self.checks[field.slot].converter
                shape = converter.nested_shape(value) if field.depth else tuple(value.shape)
                self._match(field, shape, bind=True)
                shapes[field] = shape
        for field, shape in shapes.items():
            with self._checking(field):
                self._match(field, shape, bind=False)
                for dim in {dim for axis in field.axes if not axis.dim for dim in axis.dims}:
                    if dim not in self.sources and not self.failed:
                        raise Mismatch("shape", f"its shape needs {dim}, but no field gives that")
        for dim in self.layout.ragged:
            if dim not in self.sources:
                outer = self.row[dim.outer.slot] if dim.outer else None
                count = sum(outer) if isinstance(outer, tuple) else outer
                self.row[dim.slot] = 0 if count is None else (0,) * count

    def _is_bare_empty(self, field: Field) -> bool:
        fixed_rank = sum(not axis.variadic for axis in field.axes)
        return not field.depth and fixed_rank > 1 and self.row[field.slot].shape == (0,)

    def _shape_empty(self, field: Field) -> None:
        due = [self._due(axis) for axis in field.axes if not axis.variadic]
        unknown = {
            axis.text for axis in field.axes if self._due(axis) is None and not axis.variadic
        }
        if len(unknown) > 1:
            names = ", ".join(sorted(unknown))
            raise Mismatch(
                "shape",
                f"expected {field.spec.notation}, got an empty list, and no field gives {names}",
                "Return an empty tensor of the full shape, such as torch.zeros(0, 4).",
            )
        if unknown or 0 in due:
            self.row[field.slot] = self.row[field.slot].reshape([size or 0 for size in due])

    def _due(self, axis: Axis) -> Any:
        if any(dim not in self.sources for dim in axis.dims):
            return None
        try:
            return evaluate(axis.formula, lambda dim: self.row[dim.slot])
        except ZeroDivisionError:
            return -1

    def _match(self, field: Field, shape: tuple[Any, ...], *, bind: bool) -> None:
        axes, sizes = field.axes, list(shape)
        for place, axis in enumerate(axes):
            if axis.variadic and len(shape) >= len(axes) - 1:
                span = slice(place, place + len(shape) - len(axes) + 1)
                sizes[span] = [shape[span]]
        fits = len(sizes) == len(axes)
        bound: dict[Dim, Any] = {}
        for axis, size in zip(axes, sizes, strict=False):
            due = self._due(axis)
            if due is None and axis.dim is not None and size is not None:
                due = bound.setdefault(axis.dim, size)
            fits = fits and (due is None or size is None or due == size)
        if not fits:
            raise self._shape_mismatch(field, shape)
        for dim, size in bound.items() if bind else ():
            self.row[dim.slot], self.sources[dim] = size, field

    def _shape_mismatch(self, field: Field, shape: tuple[Any, ...]) -> Mismatch:
        given, value = self.given[field], self.row[field.slot]
        dims = dict.fromkeys(dim for axis in field.axes for dim in axis.dims)
        known = [
            f"{dim} = {brief(self.row[dim.slot])}, from {self.sources[dim].name}"
            for dim in dims
            if self.sources.get(dim, field) is not field
        ]
        if field.depth:
            got, hint = f"lists with the sizes {brief(list(shape))}", ""
        else:
            got = describe(given if hasattr(given, "shape") else value)
            due = [self._due(axis) for axis in field.axes if not axis.variadic]
            hint = hints.for_shape(field, given, shape, due)
        context = f" ({'; '.join(known)})" if known else ""
        return Mismatch("shape", f"expected {field.spec.notation}, got {got}{context}", hint)

    def _amend(self) -> None:
        for field in self._sound("tensor"):
            check, value = self.checks[field.slot], self.row[field.slot]
            if check.boxes is None or not field.spec.repair or check.rule.explain(value):
                continue
            if not check.boxes.holds(value, check.image_size(self.row)):
                clipped, kept = check.boxes.repair(value, check.image_size(self.row))
                self.row[field.slot] = as_tensor(clipped).to(value.dtype)
                amend.keep_rows(self._sound("tensor"), self.row, field.axes[0].dim, kept)
                self.amended.add("repaired")
                self._bind()
        if amend.truncate(self._sound("tensor"), self.row):
            self.amended.add("truncated")
            self._bind()
            self._amend()  # a cut image may leave boxes to repair

    def _check_lengths(self) -> None:
        for dim, field in self.sources.items():
            if dim.ragged is None:
                continue
            ragged, size = dim.ragged, self.row[dim.slot]
            sizes = size if dim.outer else (size,)
            if (least := min(sizes, default=dim.min_length)) < dim.min_length:
                message = f"expected {dim} of at least {dim.min_length}, got {least}"
                hint = "Filter such samples out, or lower min_length."
                if least >= (ragged.min_length or 0):
                    hint = "An empty mask loses the other lengths. Add computed(lengths_of=...)."
                self.problems.append(Problem(field.name, "length", message, hint))
            if ragged.longest is None or max(sizes, default=0) <= ragged.longest:
                continue
            if ragged.truncate is None:  # else it is uncut only because of another problem
                option = "max_length" if ragged.longest == ragged.max_length else "pad_to"
                message = f"expected {dim} of at most {ragged.longest} ({option}), got {max(sizes)}"
                hint = f"Raise {option}, or declare max_length with truncate='right' or 'left'."
                self.problems.append(Problem(field.name, "length", message, hint))

    def _check_values(self) -> None:
        for field in self._sound("tensor", "scalar"):
            check = self.checks[field.slot]
            needs = [dim for axis in (*field.within, field.index_into) if axis for dim in axis.dims]
            # An unknown size or a pending repair that another problem causes is no new one.
            waits = field.spec.repair or any(dim not in self.sources for dim in needs)
            if check.has_rules:
                for mismatch in check.explain(self.row[field.slot], self.row):
                    if mismatch.args[0] == "index" and "truncated" in self.amended:
                        mismatch.args = (*mismatch.args[:2], hints.CUT_OFF)
                    if not (waits and self.failed and mismatch.args[0] != "finite"):
                        self.problems.append(mismatch.of(field.name))
        named = {problem.field for problem in self.problems}
        for field in self._sound("tensor", "scalar", "object"):
            if field.name not in named:
                self._run_user_check(field, self.row[field.slot])

    def _run_user_check(self, field: Field, value: Any) -> None:
        if (user_check := self.checks[field.slot].user_check) is not None:
            with self._checking(field):
                user_check(value)

    def _build(self, record: Record) -> Any:
        values = {}
        for field in self.records[record].given:
            values[field.key] = self.row[field.slot]
            if field.record is not None and field in self.given:
                values[field.key] = self._build(field.record)
                self._run_user_check(field, values[field.key])
        return new_sample(record.factory, values, checked=True)
