"""The work of one task: read a range of samples, check each, and sum up the good ones."""

import pickle
import time
from dataclasses import dataclass, field
from typing import Any

from typedata._arrays import flatten, numbers
from typedata._audit import probes
from typedata._audit.errorlog import Fault, faults_of
from typedata._audit.holdings import Holdings
from typedata._audit.pictures import Picture, is_image, picture_of
from typedata._audit.source import Ended, Indexed, Mark, Source
from typedata._audit.survey import Survey, Surveyor
from typedata._errors import Problem, SampleError
from typedata._mapping import Sample
from typedata._spec.models import CODE_TYPE
from typedata._validate.mismatch import Mismatch

WATCH_RATIO = 8
"""The 1st, 8th, 64th... good samples are watched for what the next read does to them."""
PICTURES = 12


@dataclass
class Findings:
    """What one task found."""

    survey: Survey
    samples: int = 0
    seconds: float = 0.0
    faults: list[Fault] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    pictures: list[tuple[int, Picture]] = field(default_factory=list)
    sizes: dict[tuple[str, Any], list[int]] = field(default_factory=dict)
    """The positions of the samples, by the size that they give each dim that is not ragged."""
    part: str = ""
    """Whose part this is, of a stream that splits itself."""
    ended: bool = False
    broke_off: bool = False
    interrupted: bool = False


class Scanner:
    """Lives in the caller, or as a copy in each worker."""

    def __init__(self, source: Source, schema: Any) -> None:
        self.source, self.schema = source, schema
        self.holdings = Holdings(source.given)
        self.pictures_left = PICTURES if any(map(is_image, self.checker.layout.fields)) else 0
        self.opaque = [
            (f.name, f.slot)
            for f in self.checker.layout.fields
            if f.kind == "object" and _is_opaque(f.spec.type)
        ]
        self.watched: probes.Snapshot | None = None
        self.good, self.next_watched = 0, 1

    @property
    def checker(self) -> Any:
        return self.schema.__compiled__.checker

    def nothing(self) -> Findings:
        return Findings(Survey(self.checker.layout))

    def scan(self, positions: range, mark: Mark | None = None) -> Findings:
        started, checker = time.perf_counter(), self.checker
        surveyor = Surveyor(checker.layout)
        found = Findings(surveyor.survey)
        try:
            for position in positions:
                # Held until the next read is done. Were it freed first, malloc would hand an
                # image's pages back each time, and fault them in again.
                raw = self.source.read(position, mark)
                self._take(found, surveyor, position, raw)
        except Ended as end:
            found.ended, found.broke_off = True, bool(end.args)
            for error in end.args:
                self._take(found, surveyor, error.index, error)
        except KeyboardInterrupt:
            found.interrupted = True
        surveyor.finish()
        for dim in checker.layout.dims.values():
            sizes = surveyor.column(dim.slot) if dim.must_agree else ()
            for position, size in zip(surveyor.positions, sizes, strict=False):
                if size is not None:
                    found.sizes.setdefault((dim.name, size), []).append(position)
        found.seconds = time.perf_counter() - started
        return found

    def _take(self, found: Findings, surveyor: Surveyor, position: int, raw: Any) -> None:
        if self.watched is not None:
            found.warnings += map(probes.overwritten, self.watched.changed())
            self.watched = None
        sample, row = raw, self._plain_row(raw)
        if row is None and (sample := self._validated(found, position, raw)) is not None:
            row = self.checker.scan(sample)
        if row is not None:
            surveyor.add(position, row)
            amended = sample._amended if isinstance(sample, Sample) else frozenset()
            if amended or self.opaque:
                self._note(found.survey, position, amended, row)
            self._watch(found, raw)
        found.samples += 1

    def _plain_row(self, raw: Any) -> list[Any] | None:
        """The row of a sample that is good as it is. As in a collate, no image is copied for it."""
        checker = self.checker
        scanned = None if checker.runs_user_code else checker.scan(raw)
        if scanned is None or (checker.screen is not None and not checker.screen(scanned)):
            return None
        row = list(scanned)
        for check in checker.checks:
            if check.deferred:
                try:
                    value = row[check.field.slot] = check.converter(row[check.field.slot])
                except Mismatch:
                    return None
                if check.has_rules and not check.holds(value, row):
                    return None
        return row

    def _validated(self, found: Findings, position: int, raw: Any) -> Any:
        """The checked sample, or `None` once its faults are on record."""
        origin = self.source.origin(position)
        if type(raw) is SampleError:
            found.faults += faults_of(position, origin, raw)
            return None
        try:
            return self.checker.validate(raw, origin)
        except SampleError as error:
            found.faults += faults_of(position, origin, error)
            caption = str(error)
        if self.pictures_left and (picture := picture_of(self.checker, raw, caption)):
            self.pictures_left -= 1
            found.pictures.append((position, picture))
        return None

    def _watch(self, found: Findings, raw: Any) -> None:
        self.good += 1
        if self.good == self.next_watched:
            self.next_watched *= WATCH_RATIO
            self.watched = probes.Snapshot(self.checker, raw)
            found.warnings += self.watched.narrowed()

    def _note(self, survey: Survey, position: int, amended: frozenset[str], row: Any) -> None:
        index = self.source.origin(position)[1]
        for what in amended:
            survey.note(what, None, index)
        for each in self.checker.layout.fields if "truncated" in amended else ():
            ignored, value = each.spec.ignore_index, row[each.slot]
            if each.kind == "tensor" and ignored is not None and value is not None:
                pieces = [numbers(piece) for piece in flatten(value, each.depth)]
                if any(p.size for p in pieces) and all((p == ignored).all() for p in pieces):
                    survey.note("no label", each.name, index)
        for name, slot in self.opaque:
            try:
                pickle.dumps(row[slot])
            except Exception:
                survey.note("unpicklable", name, index)

    def reread(self, positions: list[int]) -> Findings:
        assert isinstance(self.source, Indexed)
        found = self.nothing()
        found.warnings = probes.reread(self.source, self.checker, self.holdings, positions)
        return found


def _is_opaque(type_name: str) -> bool:
    """Whether a field of this Python type can hold anything, even a lock."""
    return type_name in (CODE_TYPE, "list", "tuple", "dict") or "Any" in type_name
