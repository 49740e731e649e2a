"""The steps of a diagnosis in their order, and the checks that follow truncation and repair."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from typedata._check.convert import hints
from typedata._check.convert.mismatch import Mismatch
from typedata._check.diagnosis.adjusting import adjust
from typedata._check.diagnosis.binding import bind
from typedata._check.diagnosis.reading import read
from typedata._check.diagnosis.state import DiagnosisState, in_order
from typedata._check.plan import CheckPlan
from typedata._check.rules import requirements
from typedata._schema.sample import new_sample
from typedata._schema.spec.layout import Dim, Field, Record


class Diagnosis(DiagnosisState):
    """One look at one raw sample. Afterwards there are `problems`, or else a `sample`."""

    def __init__(self, plan: CheckPlan, raw: object) -> None:
        super().__init__(plan)
        read(self, self.layout.root, raw)
        bind(self)
        for each in self.with_items():
            _check_provided(each)
            _check_canvases(each)
        if not self.all_failed:
            adjust(self)
        in_sample = _numbers_by_field(self)
        for each in self.with_items():
            _check_lengths(each)
            _check_requirements(each)
            _check_rules(each, in_sample)
            _wrap(each)
            _run_user_checks(each)
        self.sample: Any = None
        if not self.problems:
            self.sample = _build(self, self.layout.root)
        self.problems = in_order(self.problems, self.layout)


def _check_provided(state: DiagnosisState) -> None:
    for field in state.usable("computed"):
        if state.all_failed:
            return
        with state.checking(field):
            sizes = [state.sizes[dim] for dim in field.of]
            state.plan.provided[field].check(state.values[field], sizes)


def _check_canvases(state: DiagnosisState) -> None:
    for field in state.usable("tensor"):
        wrapper = state.plan.fields[field].wrapper
        # An unknown size that another problem causes is no new one.
        if field.within and (wrapper.canvas(state.sizes) or not state.all_failed):
            with state.checking(field):
                wrapper.check_canvas(state.values[field], state.sizes)


def _wrap(state: DiagnosisState) -> None:
    for field in state.usable("tensor"):
        if field.spec.array_type or field.within:
            state.values[field] = state.plan.fields[field].wrapper.wrap(
                state.values[field], state.sizes
            )


def _check_lengths(state: DiagnosisState) -> None:
    for dim, field in state.sized_by.items():
        if dim.ragged is None or dim in state.layout.shared:
            continue
        lengths = state.sizes[dim] if dim.outer else (state.sizes[dim],)
        for mismatch in _length_mismatches(dim, lengths):
            state.report(field, mismatch)


def _check_requirements(state: DiagnosisState) -> None:
    if state.all_failed:  # which leaves sizes unknown, or uncut
        return
    for requirement in state.layout.requirements:
        numbers = {term: _number_of(state, term) for term in requirement.terms}
        if not requirements.holds(requirement, numbers):
            first = requirement.terms[0]
            blamed = state.sized_by[first] if isinstance(first, Dim) else first
            state.report(blamed, requirements.mismatch(requirement, numbers))


def _number_of(state: DiagnosisState, term: Dim | Field) -> int | None:
    if isinstance(term, Field):
        return requirements.number_of(term, state.values.get(term))
    return state.sizes[term] if term in state.sized_by else None


def _numbers_by_field(state: DiagnosisState) -> dict[Field, list[Any]]:
    """Each numeric field's value, or inside a list of records its value in each item."""
    values = defaultdict(list)
    for each in state.with_items():
        for field in each.usable("tensor", "scalar"):
            values[field].append(each.values[field])
    return values


def _check_rules(state: DiagnosisState, in_sample: dict[Field, list[Any]]) -> None:
    for field in state.usable("tensor", "scalar"):
        check = state.plan.fields[field]
        # An unknown size or a pending repair that another problem causes is no new one.
        waits = field.spec.repair or any(dim not in state.sized_by for dim in check.dims)
        sizes = state.sizes_for(check)
        uncut = state.given[field] if "truncated" in state.adjusted else None
        for mismatch in check.explain(state.values[field], sizes, in_sample[field], uncut):
            if field.kind == "scalar" and state.marks_missing(field):
                mismatch.hint = hints.MISSING
            if mismatch.kind == "finite" or not (waits and state.all_failed):
                state.report(field, mismatch)


def _run_user_checks(state: DiagnosisState) -> None:
    for field in state.usable("tensor", "scalar", "object"):
        if field.spec.checks and field not in state.reported:
            _run_user_check(state, field, state.values[field])


def _run_user_check(state: DiagnosisState, field: Field, value: object) -> None:
    if (user_check := state.plan.fields[field].user_check) is not None:
        with state.checking(field):
            user_check(value)


def _build(state: DiagnosisState, record: Record) -> Any:
    values = {}
    for field in state.plan.records[record].given:
        value = state.values.get(field)
        if field.kind in ("record", "items") and field in state.given:
            if field.record is not None:
                value = _build(state, field.record)
            else:
                value = [_build(item, item.layout.root) for item in state.values[field]]
            _run_user_check(state, field, value)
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
