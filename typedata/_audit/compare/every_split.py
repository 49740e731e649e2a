"""Checking every split of a path, and comparing the others with the training split."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field

from typedata._audit.compare.comparison import Comparison
from typedata._audit.reader import Reader
from typedata._audit.report.outcome import Outcome
from typedata._audit.report.page import Finding
from typedata._audit.report.report import Report
from typedata._audit.report.summary import TextTable
from typedata._audit.report.warning import DataWarning
from typedata._datasets.tables.paths import name_for, split_in
from typedata._schema.errors import TypedataError
from typedata._schema.text import brief, counted, first_few

MOST_CLASSES = 25_000
"""More are taken for a vocabulary, of which any split lacks a part."""
_UNION = "trainval"
"""Pascal VOC's name for `train` and `val` together."""


@dataclass(repr=False)
class EverySplit(Outcome):
    """The report of each split, and its comparison with the training split."""

    target: str
    training: str | None
    reports: dict[str, Report] = field(default_factory=dict)
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    unchecked: list[str] = field(default_factory=list)
    interrupted: bool = False
    has_failed_to_compare: bool = False

    def __post_init__(self) -> None:
        self.warnings = []

    @property
    def ok(self) -> bool:
        return all(part.ok for _, part in self._parts()) and not self.has_failed_to_compare

    def _parts(self) -> list[tuple[str, Outcome]]:
        compared = [(f"{self.training} and {name}", c) for name, c in self.comparisons.items()]
        return [*self.reports.items(), *compared]

    def _subject(self) -> str:
        return f"{self.target}, {counted(len(self.reports), 'split')}"

    def _result(self) -> str:
        results = [f"{title}: {part._result()}" for title, part in self._parts()]
        if self.has_failed_to_compare:
            results.append("some splits could not be compared")
        return "; ".join(results)

    def _findings(self) -> list[Finding]:
        return []  # the parts show their own

    def _errors(self) -> list[Finding]:
        return []

    def _preface(self) -> list[str]:
        return []

    def _tables(self) -> list[TextTable]:
        return []

    def _json_lines(self) -> Iterator[str]:
        names = ("ok", "interrupted", "training", "unchecked")
        yield json.dumps({name: getattr(self, name) for name in names}).removesuffix("}")
        groups: dict[str, Mapping[str, Outcome]]
        groups = {"splits": self.reports, "comparisons": self.comparisons}
        for key, parts in groups.items():
            yield f", {json.dumps(key)}: {{"
            for number, (name, part) in enumerate(parts.items()):
                yield f"{', ' * (number > 0)}{json.dumps(name)}:"
                yield from part._json_lines()
            yield "}"
        yield "}"


def check_splits(
    target: str,
    readers: Mapping[str, Reader],
    checked: Callable[[Reader], Report],
    compared: Callable[[str, str], Comparison] | None,
) -> EverySplit:
    """Check each split, and compare each by its name. Without `compared`, none is compared."""
    names = [name for name in readers if name != _UNION or not {"train", "val"} <= set(readers)]
    training = _training_split(names)
    found = EverySplit(target, training)
    if len(names) < len(readers):
        found.unchecked.append(f"{_UNION}, which is taken to be train and val together")
    for name in sorted(names, key=lambda name: name != training):
        if not found.interrupted:
            found.reports[name] = checked(readers[name])
            found.interrupted = found.reports[name].interrupted
    if compared is not None and not found.interrupted:
        _warn_of_lacking_classes(found.reports.values())
    if compared is None:
        found.unchecked.append("leaks between the splits, of which only a part was read")
    elif training is None:
        found.unchecked.append("leaks between the splits, since no single one is for training")
    else:
        for name in names:
            if name == training or found.interrupted:
                continue
            if split_in(name) == "train":
                found.unchecked.append(f"leaks into {name}, which is for training too")
            else:
                _compare(found, name, compared, training)
    found.warnings = [warning for _, part in found._parts() for warning in part.warnings]
    return found


def _warn_of_lacking_classes(reports: Collection[Report]) -> None:
    """Add to each report the classes that only other splits have, however rare they are."""
    seen = [_seen_classes(report) for report in reports]
    for report, own in zip(reports, seen, strict=True):
        for name, classes in own.items():
            anywhere = {each for other in seen for each in other.get(name, ())}
            if lacking := list(map(brief, sorted(anywhere - classes))):
                message = f"no good sample has {first_few(lacking)}, which other splits have"
                hint = "A class that a split lacks is never learnt, or never scored."
                report.warnings.append(DataWarning(name, "lacking class", message, hint))


def _seen_classes(report: Report) -> dict[str, set[str]]:
    """The classes that each field holds. A field without any, as in a test split, is left out."""
    return {
        name: set(figures["classes"])
        for name, figures in report._summary.fields.items()
        if figures.get("classes")
        and len(figures["classes"]) + figures["unused_classes"] <= MOST_CLASSES
    }


def _compare(
    found: EverySplit, name: str, compared: Callable[[str, str], Comparison], training: str
) -> None:
    try:
        found.comparisons[name] = compared(training, name)
        found.interrupted = found.comparisons[name].interrupted
    except TypedataError as error:  # the reports are still worth showing
        found.unchecked.append(f"leaks into {name}. {' '.join(str(error).split())}")
        found.has_failed_to_compare = True


def _training_split(names: Collection[str]) -> str | None:
    if "train" in names:
        return "train"
    return name_for("train", names) or (_UNION if _UNION in names else None)
