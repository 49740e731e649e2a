"""What truncation and repair did."""

from collections.abc import Iterator

from typedata._audit.collector import CaseCollector, Chunk
from typedata._audit.summary import Summary
from typedata._errors import Problem
from typedata._validate.fields import FieldCheck
from typedata._validate.plan import CheckPlan


class Amended(CaseCollector):
    """How many samples were changed."""

    def add(self, chunk: Chunk) -> None:
        for index, amendments in zip(chunk.indices, chunk.amendments, strict=False):
            for amendment in {"truncated", "repaired"} & amendments:
                self.cases[amendment].add(index)

    def finish(self, plan: CheckPlan, summary: Summary) -> list[Problem]:
        summary.amended = {what: self.cases[what].count for what in ("truncated", "repaired")}
        return []


class LabelsCutOff(CaseCollector):
    """Samples in which truncation left nothing but `ignore_index`."""

    def add(self, chunk: Chunk) -> None:
        if not any("truncated" in amendments for amendments in chunk.amendments):
            return
        for field, check in chunk.plan.fields.items():
            if field.kind != "tensor" or field.spec.ignore_index is None:
                continue
            column = chunk.columns.by_field[field]
            for position, value in zip(column.positions, column.values, strict=True):
                if "truncated" in chunk.amendments[position] and _is_all_ignored(check, value):
                    self.cases[field.name].add(chunk.indices[position])

    def finish(self, plan: CheckPlan, summary: Summary) -> Iterator[Problem]:
        hint = "A batch of these has a NaN loss. Raise max_length, cut the other end, or filter."
        for field in plan.fields:
            ignored = field.spec.ignore_index
            if cases := self.cases.get(field.name):
                yield Problem(
                    field.name,
                    "no label",
                    f"no label is left after truncation, only {ignored}, in {cases}",
                    hint,
                )


def _is_all_ignored(check: FieldCheck, value: object) -> bool:
    arrays = [array for array, _ in check.pieces(check.convert(value)) if array.size]
    return bool(arrays) and all((array == check.spec.ignore_index).all() for array in arrays)
