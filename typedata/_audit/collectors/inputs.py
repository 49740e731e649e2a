"""What raw values carry beside their numbers, and what of it conversion leaves behind."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple, Self

from typedata._audit.collector import CaseCollector, Chunk, Scan
from typedata._audit.collectors.losses import losses_of, may_lose
from typedata._audit.collectors.own_names import (
    Claim,
    claims_of,
    has_names,
    misnamed_axes,
    unlike_classes,
)
from typedata._audit.report.summary import Summary
from typedata._check.plan import CheckPlan
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field, Record
from typedata._schema.text import brief


class _FirstClaim(NamedTuple):
    """The first sample to give something a meaning."""

    position: int
    sample: Any
    meaning: object


class Inputs(CaseCollector):
    """Warns of what raw values lose in conversion, and of names that differ between samples.

    Most datasets give nothing of interest, so a chunk's first sample decides for all of it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.first_claims: defaultdict[tuple[str, Claim], list[_FirstClaim]] = defaultdict(list)
        self.given_by_name: set[str] = set()
        """The fields whose classes come as names, so that no order of the dataset's own matters."""

    def add(self, chunk: Chunk) -> None:
        root = chunk.plan.layout.root
        first = dict(_values(chunk.plan, root, chunk.raw[0]))
        self.given_by_name.update(field.name for field, value in first.items() if _is_text(value))
        if not any(may_lose(field, value) or has_names(value) for field, value in first.items()):
            return
        for raw, position, index in zip(chunk.raw, chunk.positions, chunk.indices, strict=True):
            for field, value in _values(chunk.plan, root, raw):
                for loss in chain(losses_of(field, value), misnamed_axes(field, value)):
                    self.cases[field.name, loss].append(position)
                for claim, meaning in claims_of(field, value):
                    self._note_claims((field.name, claim), [_FirstClaim(position, index, meaning)])

    def _note_claims(self, key: tuple[str, Claim], new: list[_FirstClaim]) -> None:
        """Note claims. The first two that disagree are enough, however many do."""
        first, *others = sorted([*self.first_claims[key], *new], key=lambda each: each.position)
        dissenting = [each for each in others if each.meaning != first.meaning]
        self.first_claims[key] = [first, *dissenting[:1]]

    def merge(self, other: Self) -> None:
        super().merge(other)
        for claim, first_claims in other.first_claims.items():
            self._note_claims(claim, first_claims)
        self.given_by_name |= other.given_by_name

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        for (name, loss), positions in sorted(self.cases.items()):
            yield scan.warning(name, loss.kind, loss.message, loss.hint, positions)
        disputes: dict[str, Problem] = {}
        for name, claim in sorted(self.first_claims):
            firsts = self.first_claims[name, claim]
            said = [f"{brief(each.meaning)} in sample {each.sample}" for each in firsts]
            if len(said) > 1:
                message = f"{claim.subject} {' and '.join(said)}"
                dispute = Problem(name, "names", message, claim.hint)
                disputes.setdefault(name, scan.about(dispute, [each.position for each in firsts]))
        yield from disputes.values()
        yield from unlike_classes(scan.source.given, scan.plan.layout, self.given_by_name)


def _values(plan: CheckPlan, record: Record, raw: object) -> Iterator[tuple[Field, object]]:
    values = plan.records[record].as_dict(raw)
    for field in record.fields:
        value = values.get(field.key)
        if field.record is not None and value is not None:
            yield from _values(plan, field.record, value)
        elif field.kind in ("tensor", "scalar"):
            yield field, value


def _is_text(value: object) -> bool:
    if isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, str)
