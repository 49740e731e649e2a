"""The judge of one sample: it finds and words every problem. It also truncates and repairs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from typedata._arrays import as_tensor
from typedata._columns.sizes import empty_size
from typedata._convert import hints
from typedata._convert.converter import chosen_dtype
from typedata._convert.mismatch import Mismatch, describe, unreadable
from typedata._convert.near_types import stands_for_none
from typedata._convert.records import default_of
from typedata._convert.shape_hints import for_shape
from typedata._convert.sources import Incomplete
from typedata._errors import Problem
from typedata._integrations.torch_subclasses import with_class_of
from typedata._mapping import new_sample
from typedata._rules.rule import DimSizes
from typedata._spec.layout import Axis, Dim, Field, KeyPath, Record
from typedata._spec.shapes import evaluate, split_variadic
from typedata._text import brief, nearest, suggest
from typedata._validate import amend
from typedata._validate.fields import FieldCheck
from typedata._validate.plan import CheckPlan
from typedata._validate.problems import in_order

LISTED_KEYS = 20
"""Unknown keys are named, and compared with missing ones, up to this many."""


class Diagnosis:
    """One look at one raw sample. Afterwards there are `problems`, or else a `sample`."""

    def __init__(
        self, plan: CheckPlan, raw: object, outer: "Diagnosis | None" = None, name: str = ""
    ) -> None:
        """An item of a list is only read here. The `outer` diagnosis leads it through the rest."""
        self.plan, self.layout, self.outer, self.name = plan, plan.layout, outer, name
        self.given: dict[Field, Any] = {}
        """The raw values that are present."""
        self.values: dict[Field, Any] = {}
        """The same, converted and amended as far as that went. Items are their diagnoses."""
        self.sizes: dict[Dim, Any] = {}
        self.sized_by: dict[Dim, Field] = {}
        self.failed: set[Field] = set()
        self.shapes: dict[Field, tuple[Any, ...]] = {}
        self.is_dropped = False
        """Whether `repair` takes this item out of its list."""
        self.sample: Any = None
        self.cause: BaseException | None = None
        """The first exception that a lazy value raised."""
        # A sample and its items have these in common.
        self.all_failed: set[Field] = outer.all_failed if outer else set()
        self.problems: list[Problem] = outer.problems if outer else []
        self.amended: set[str] = outer.amended if outer else set()

        self._read(self.layout.root, raw)
        if outer is None:
            self._judge()

    def _judge(self) -> None:
        self._bind()
        for each in self._with_items():
            each._check_brought()
            each._check_canvases()
        if not self.all_failed:
            self._amend()
        for each in reversed(self._with_items()):
            each._check_lengths()
            each._check_rules()
            each._wrap()
            each._run_user_checks()
        if not self.problems:
            self.sample = self._build(self.layout.root)
        self.problems = in_order(self.problems, self.layout)

    def _with_items(self) -> list["Diagnosis"]:
        """Itself, and then the items that are still in its lists, at any depth."""
        items = [item for field in self.sound("items") for item in self.values[field]]
        return [self, *(each for item in items for each in item._with_items())]

    def _name_of(self, path: KeyPath) -> str:
        """Such as `objects[2].bbox`."""
        steps = path[len(self.layout.root.path) :]
        return ".".join((self.name, *steps) if self.outer else steps)

    @contextmanager
    def _checking(self, field: Field) -> Iterator[None]:
        try:
            yield
        except Mismatch as mismatch:
            self._fail(field, mismatch)

    def _fail(self, field: Field, mismatch: Mismatch) -> None:
        self._report(field, mismatch)
        self.failed.add(field)
        self.all_failed.add(field)
        self._note_cause(mismatch)

    def _note_cause(self, mismatch: Mismatch) -> None:
        self.cause = self.cause or mismatch.__cause__
        if self.outer is not None:
            self.outer._note_cause(mismatch)

    def _report(self, field: Field, mismatch: Mismatch) -> None:
        self.problems.append(mismatch.of(self._name_of(field.path)))

    def sound(self, *kinds: str) -> list[Field]:
        """The fields of these kinds that are present, converted, and of the right shape."""
        return [field for field in self.given if field.kind in kinds and field not in self.failed]

    def _read(self, record: Record, raw: object) -> None:
        reader = self.plan.records[record]
        try:
            values = reader.as_dict(raw)
        except Mismatch as mismatch:
            self.problems.append(mismatch.of(self._name_of(record.path) or None))
            self.failed.update(record.walk())
            self._note_cause(mismatch)
            self.all_failed.update(record.walk())
            return
        unknown = [key for key in values if key not in reader.known]
        missing = [f for f in record.fields if f.key in reader.required and f.key not in values]
        self._name_missing(missing, list(values), unknown)
        for field in record.fields:
            if field in self.failed:
                continue
            value = values[field.key] if field.key in values else default_of(field)
            if value is None and field.may_be_none:
                continue
            self.given[field] = self.values[field] = value
            if field.record is not None:
                self._read(field.record, value)
            elif field.kind != "computed":
                self._convert(field, value)
            if field.items is not None and field in self.given and field not in self.failed:
                self._read_items(field)
        if reader.forbids_extra:
            self._name_unknown(record, unknown[:LISTED_KEYS])

    def _read_items(self, field: Field) -> None:
        plan, name = self.plan.items[field], self._name_of(field.path)
        rows = enumerate(self.values[field])
        self.values[field] = [Diagnosis(plan, row, self, f"{name}[{at}]") for at, row in rows]

    def _name_missing(self, missing: list[Field], keys: list[Any], unknown: list[Any]) -> None:
        usual_hint = f"The sample has the keys {brief(keys)}." if missing else ""
        for number, field in enumerate(missing):
            key, got, hint = field.key, "no such key", usual_hint
            if field.spec.source is not None:
                key = field.spec.source_keys[0]
                got = f"no key {key!r}"
            if number < LISTED_KEYS and (near := nearest(key, unknown)) is not None:
                hint = f"The sample has {near!r}: a misspelling?"
            message = f"expected {field.spec.notation}, got {got}"
            self._fail(field, Mismatch("missing", message, hint))

    def _name_unknown(self, record: Record, keys: list[Any]) -> None:
        for key in keys:
            name = self._name_of((*record.path, str(key)))
            message = f"{record.spec.name} has no such field"
            hint = f"{suggest(key, record.spec.fields)} To let such keys pass, say extra='ignore'."
            self.problems.append(Problem(name, "unknown", message, hint))

    def _convert(self, field: Field, value: Any) -> None:
        if isinstance(value, Incomplete):
            message = f"expected {field.spec.notation}, got {value.got}"
            self._fail(field, Mismatch("missing", message, value.hint))
            return
        try:
            self.values[field] = self.plan.fields[field].convert(value)
        except Mismatch as mismatch:
            if stands_for_none(field, value):
                del self.given[field], self.values[field]
                return
            if self._marks_missing(field):
                mismatch.hint = hints.MISSING
            is_array = field.kind == "tensor" and not field.depth
            if is_array and mismatch.kind in ("dtype", "conversion") and hasattr(value, "shape"):
                with self._checking(field):  # the shape may tell more, as for FloatTensor(n)
                    self._match(field, tuple(value.shape))
            self._fail(field, mismatch)
        except Exception as error:
            self._fail(field, unreadable(value, error))

    def _marks_missing(self, field: Field) -> bool:
        return field.spec.optional and hints.marks_missing(self.given[field])

    def _bind(self) -> None:
        """Find the size of every dim, afresh."""
        self._bind_sizes()
        for each in self._with_items():
            each._take_shared_sizes()  # a later item may have given one
            for field, shape in each.shapes.items():
                with each._checking(field):
                    each._match(field, shape)
                    each._require_formula_dims(field)
            for dim in each.layout.ragged:
                if dim not in each.sizes:
                    each.sizes[dim] = empty_size(each.sizes[dim.outer] if dim.outer else None)

    def _bind_sizes(self) -> None:
        self.sizes, self.sized_by, self.shapes = {}, {}, {}
        self._take_shared_sizes()
        # An empty list takes its shape from the others, and arithmetic needs its dims: both wait.
        tensors = self.sound("tensor")
        waiting = sorted(filter(self._is_empty_list, tensors), key=lambda field: len(field.axes))
        for field in tensors:
            if field not in waiting:
                self._bind_tensor(field)
        for field in self.sound("object", "items"):
            self._bind_list(field)
        for field in waiting:
            self._bind_tensor(field)

    def _take_shared_sizes(self) -> None:
        for dim in self.layout.shared:
            assert self.outer is not None
            if dim in self.outer.sizes:
                self.sizes[dim] = self.outer.sizes[dim]
            if dim in self.outer.sized_by:
                self.sized_by[dim] = self.outer.sized_by[dim]

    def _bind_tensor(self, field: Field) -> None:
        with self._checking(field):
            shape = self._shape_of(field)
            for dim, size in self._match(field, shape).items():
                self.sizes[dim], self.sized_by[dim] = size, field
            self.shapes[field] = shape
            if field.dtype_dim in self.layout.shared:
                self._bind_dtype(field)

    def _bind_dtype(self, field: Field) -> None:
        """Within a family, the items of one list choose one dtype."""
        dim, dtype = field.dtype_dim, chosen_dtype(self.values[field], field.depth)
        if dim is None or dtype is None:
            return
        self.sized_by.setdefault(dim, field)
        if (due := self.sizes.setdefault(dim, dtype)) != dtype:
            message = f"expected {due} as in the items before, got {dtype}"
            raise Mismatch("dtype", message, "Declare one exact dtype.")

    def _bind_list(self, field: Field) -> None:
        if not field.axes or (dim := field.axes[0].dim) is None:
            return
        self.sized_by.setdefault(dim, field)
        length = len(self.values[field])
        if (due := self.sizes.setdefault(dim, length)) != length:
            wanted = f"a list of {due} ({dim}, from {self.sized_by[dim].name})"
            hint = f"It has an item for each place on {dim}. Filter or cut these fields together."
            self._fail(field, Mismatch("shape", f"expected {wanted}, got one of {length}", hint))
        elif field.items is not None:
            for item in self.values[field]:
                item._bind_sizes()
                for shared in field.items.shared:
                    if shared in item.sized_by and shared not in self.sized_by:
                        self.sizes[shared], self.sized_by[shared] = item.sizes[shared], field

    def _shape_of(self, field: Field) -> tuple[Any, ...]:
        if field.depth:
            return self.plan.fields[field].converter.nested_shape(self.values[field])
        if self._is_empty_list(field):
            self._shape_empty_list(field)
        return tuple(self.values[field].shape)

    def _require_formula_dims(self, field: Field) -> None:
        for dim in [dim for axis in field.axes if not axis.dim for dim in axis.dims]:
            if dim not in self.sized_by and not self.all_failed:
                raise Mismatch("shape", f"its shape needs {dim}, but no field gives that")

    def _is_empty_list(self, field: Field) -> bool:
        least_rank = sum(not axis.variadic for axis in field.axes)
        return not field.depth and least_rank > 1 and self.values[field].shape == (0,)

    def _shape_empty_list(self, field: Field) -> None:
        axes = [axis for axis in field.axes if not axis.variadic]
        due = list(map(self._due, axes))
        unknown = {axis.text for axis in axes if self._due(axis) is None}
        if len(unknown) > 1:
            names = ", ".join(sorted(unknown))
            raise Mismatch(
                "shape",
                f"expected {field.spec.notation}, got an empty list, and no field gives {names}",
                "Return an empty tensor of the full shape, such as torch.zeros(0, 4).",
            )
        if unknown or 0 in due:
            value = self.values[field]
            self.values[field] = with_class_of(value, value.reshape([size or 0 for size in due]))

    def _due(self, axis: Axis) -> Any:
        """The size that other fields give `axis`, or `None`."""
        if any(dim not in self.sized_by for dim in axis.dims):
            return None
        try:
            return evaluate(axis.formula, self.sizes.__getitem__)
        except ZeroDivisionError:
            return -1

    def _match(self, field: Field, shape: tuple[Any, ...]) -> dict[Dim, Any]:
        """The sizes that `shape` gives to dims that have none yet. Raises a `Mismatch`."""
        sizes = split_variadic(shape, field.variadic_place, len(field.axes))
        if len(sizes) != len(field.axes):
            raise self._shape_mismatch(field, shape)
        fresh: dict[Dim, Any] = {}
        for axis, size in zip(field.axes, sizes, strict=True):
            if size is None:
                continue
            due = self._due(axis)
            if due is None and axis.dim is not None:
                due = fresh.setdefault(axis.dim, size)
            if due is not None and due != size:
                raise self._shape_mismatch(field, shape)
        return fresh

    def _shape_mismatch(self, field: Field, shape: tuple[Any, ...]) -> Mismatch:
        given = self.given[field]
        if field.depth:
            got, hint = f"lists with the sizes {brief(list(shape))}", ""
        else:
            got = describe(given if hasattr(given, "shape") else self.values[field])
            due = [self._due(axis) for axis in field.axes if not axis.variadic]
            hint = for_shape(field, given, shape, due)
        known = [
            f"{dim} = {brief(self.sizes[dim])}, from {self.sized_by[dim].name}"
            for dim in dict.fromkeys(dim for axis in field.axes for dim in axis.dims)
            if self.sized_by.get(dim, field) is not field
        ]
        if known:
            got += f" ({'; '.join(known)})"
        return Mismatch("shape", f"expected {field.spec.notation}, got {got}", hint)

    def _check_brought(self) -> None:
        for field in self.sound("computed"):
            if self.all_failed:
                return
            with self._checking(field):
                sizes = [self.sizes[dim] for dim in field.of]
                self.plan.brought[field].check(self.values[field], sizes)

    def _check_canvases(self) -> None:
        for field in self.sound("tensor"):
            wrapper = self.plan.fields[field].wrapper
            # An unknown size that another problem causes is no new one.
            if field.within and (wrapper.canvas(self.sizes) or not self.all_failed):
                with self._checking(field):
                    wrapper.check_canvas(self.values[field], self.sizes)

    def _wrap(self) -> None:
        for field in self.sound("tensor"):
            if field.spec.array_type or field.within:
                self.values[field] = self.plan.fields[field].wrapper.wrap(
                    self.values[field], self.sizes
                )

    def _sizes_for(self, check: FieldCheck) -> DimSizes:
        """A dim that only absent fields have counts as 0."""
        return {dim: self.sizes.get(dim) or 0 for dim in check.dims}

    def _amend(self) -> None:
        self._repair_all()
        cut = [
            amend.truncate(each._on_dims(), each.values, each.sizes) for each in self._with_items()
        ]
        if any(cut):
            self.amended.add("truncated")
            self._bind()
            self._amend()  # a cut image may leave boxes to repair

    def _on_dims(self) -> list[Field]:
        return self.sound("tensor", "object", "items")

    def _repair_all(self) -> None:
        for field in self.sound("tensor"):
            if field.spec.repair:
                self._repair(field)
        for field in self.sound("items"):
            for item in self.values[field]:
                item._repair_all()
            kept = [number for number, item in enumerate(self.values[field]) if not item.is_dropped]
            if len(kept) < len(self.values[field]):
                self._keep_rows(field.axes[0].dim, kept)

    def _repair(self, field: Field) -> None:
        """A rule may mend a value that keeps the rules before it."""
        check, value = self.plan.fields[field], self.values[field]
        sizes = self._sizes_for(check)
        [(array, dtype)] = check.pieces(value)
        for rule in check.rules:
            if rule.holds(array, dtype, sizes):
                continue
            if (repair := rule.repair(np.atleast_2d(array), dtype, sizes)) is not None:
                mended = as_tensor(repair.values.reshape(array.shape)).to(value.dtype)
                self.values[field] = with_class_of(value, mended)
                self.amended.add("repaired")
                if array.ndim == 1:
                    self.is_dropped |= not repair.kept
                else:
                    self._keep_rows(field.axes[0].dim, repair.kept)
            return

    def _keep_rows(self, dim: Dim | None, kept: list[int]) -> None:
        for each in self._with_items():
            amend.keep_rows(each._on_dims(), each.values, dim, kept)
        self._bind()

    def _check_lengths(self) -> None:
        for dim, field in self.sized_by.items():
            if dim.ragged is None or dim in self.layout.shared:
                continue
            lengths = self.sizes[dim] if dim.outer else (self.sizes[dim],)
            for mismatch in _length_mismatches(dim, lengths):
                self._report(field, mismatch)

    def _check_rules(self) -> None:
        for field in self.sound("tensor", "scalar"):
            check = self.plan.fields[field]
            # An unknown size or a pending repair that another problem causes is no new one.
            waits = field.spec.repair or any(dim not in self.sized_by for dim in check.dims)
            for mismatch in check.explain(self.values[field], self._sizes_for(check)):
                if mismatch.kind == "index" and "truncated" in self.amended:
                    mismatch.hint = hints.CUT_OFF
                if field.kind == "scalar" and self._marks_missing(field):
                    mismatch.hint = hints.MISSING
                if mismatch.kind == "finite" or not (waits and self.all_failed):
                    self._report(field, mismatch)

    def _run_user_checks(self) -> None:
        named = {problem.field for problem in self.problems}
        for field in self.sound("tensor", "scalar", "object"):
            if self._name_of(field.path) not in named:
                self._run_user_check(field, self.values[field])

    def _run_user_check(self, field: Field, value: object) -> None:
        if (user_check := self.plan.fields[field].user_check) is not None:
            with self._checking(field):
                user_check(value)

    def _build(self, record: Record) -> Any:
        values = {}
        for field in self.plan.records[record].given:
            value = self.values.get(field)
            if field.kind in ("record", "items") and field in self.given:
                if field.record is not None:
                    value = self._build(field.record)
                else:
                    value = [item._build(item.layout.root) for item in self.values[field]]
                self._run_user_check(field, value)
            values[field.key] = value
        if record.factory is None:  # one view
            return value
        return new_sample(record.factory, values, checked=True)


def _length_mismatches(dim: Dim, lengths: tuple[int, ...]) -> Iterator[Mismatch]:
    ragged = dim.ragged
    if ragged is None or not lengths:
        return
    least, greatest = min(lengths), max(lengths)
    if least < dim.min_length:
        hint = "Filter such samples out, or lower min_length."
        if least >= (ragged.min_length or 0):
            hint = "An empty mask loses the other lengths. Add computed(lengths_of=...)."
        yield Mismatch("length", f"expected {dim} of at least {dim.min_length}, got {least}", hint)
    # A dim that truncates is uncut only because of another problem.
    if ragged.longest is not None and greatest > ragged.longest and not ragged.truncate:
        option = "max_length" if ragged.longest == ragged.max_length else "pad_to"
        message = f"expected {dim} of at most {ragged.longest} ({option}), got {greatest}"
        hint = f"Raise {option}, or declare max_length with truncate='right' or 'left'."
        yield Mismatch("length", message, hint)
