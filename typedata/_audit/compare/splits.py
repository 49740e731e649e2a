"""Scanning two splits by the fields that both have."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, cast

from typedata._audit.choice import Inferred
from typedata._audit.collector import Collector
from typedata._audit.collectors.categories import Categories
from typedata._audit.collectors.distributions import Distributions
from typedata._audit.collectors.duplicates import SEARCHED_SAMPLES, Duplicates
from typedata._audit.collectors.identities import Criteria, Identities
from typedata._audit.collectors.near_duplicates import NearDuplicates
from typedata._audit.collectors.rereading import Overwritten
from typedata._audit.collectors.whole_scan import IncompleteScan
from typedata._audit.compare.blind_spots import RandomFields
from typedata._audit.compare.comparison import HIDING
from typedata._audit.compare.criteria import criteria_of, without
from typedata._audit.infer.infer import DEFAULT_LIMIT
from typedata._audit.reader import Reader
from typedata._audit.report.summary import Summary
from typedata._audit.report.warning import DataWarning
from typedata._audit.scan import scan
from typedata._audit.scanner import Scanner
from typedata._audit.totals import Progress, Totals
from typedata._schema.errors import DeclarationError, Problem, TypedataError
from typedata._schema.sample import Sample
from typedata._schema.text import FIRST_INDICES, counted, listed
from typedata._workers.ranks import Share

_SHORT_PASS = DataWarning(
    None,
    "incomplete",
    "a stream gave fewer samples than it did when the schema was inferred",
    "If it goes on where it left off, its first samples were not compared. Name a schema.",
)


class Split(NamedTuple):
    """What the scan of split A or B found."""

    letter: str
    totals: Totals
    criteria: Criteria
    identities: Identities
    distributions: Distributions
    categories: Categories
    near: NearDuplicates
    duplicates: Duplicates
    """This collector sees the samples only where an id has to be guessed."""
    hiding: list[DataWarning]
    """The scan's warnings of what may hide a copy."""
    unchecked: list[str]

    def lacking(self) -> frozenset[str]:
        """The names of the fields that none of its good samples has."""
        if self.totals.samples == self.totals.bad:
            return frozenset()
        names = (field.name for field in self.totals.plan.fields if field.kind != "computed")
        return frozenset(name for name in names if not self.identities.present[name])

    def warnings(self) -> Iterator[Problem]:
        """The warnings about what was not compared in this split, or not as it seems."""
        if bad := len(self.totals.errors):
            positions = sorted(set(self.identities.bad))
            which = f"{counted(bad, 'bad sample')} ({listed(positions[:FIRST_INDICES], bad)})"
            how = "of which only the keys" if self.criteria.keys else "of which no values"
            message = f"{self.letter} has {which}, {how} were compared"
            hint, held = f"The first:\n{self.totals.errors[0]}", positions * (self.letter == "B")
            yield DataWarning(None, "bad samples", message, hint, held, held)
        yield from self.hiding


@dataclass
class SplitScanner:
    """Scans B and then A, so that A's fingerprints can leave out the labels that B lacks."""

    sources: Sequence[Reader]
    inferred: Inferred | None
    keys: list[str]
    on: list[str] | None
    workers: int
    place: Share
    progress: Progress | None
    done: list[Totals] = field(default_factory=list)
    """The scans that `progress` counts as ended."""
    begun: set[str] = field(default_factory=set)
    interrupted: bool = False

    def splits(self, schema: type[Sample]) -> tuple[Split, Split]:
        a, b = self._both(schema)
        if (looser := self._with_optional_fields(schema, a, b)) is not None:
            a, b = self._both(looser)
        for split in (a, b):
            _require_good_sample(split)
        surveyed = sum(min(split.totals.samples, DEFAULT_LIMIT) for split in (a, b))
        is_short = self.inferred is not None and surveyed < self.inferred.samples
        if is_short and not (a.totals.interrupted or b.totals.interrupted):
            b.hiding.append(_SHORT_PASS)
        return a, b

    def _both(self, schema: type[Sample]) -> tuple[Split, Split]:
        self.done = []
        criteria = criteria_of(schema.__compiled__.layout, self.keys, self.on)
        b = self._scanned("B", schema, criteria)
        if self.on is not None:
            return self._scanned("A", schema, criteria), b
        a = self._scanned("A", schema, without(criteria, b.lacking()))
        if a.lacking() & a.criteria.same and not self.interrupted and self.sources[1].can_restart:
            self.done = [a.totals]
            a = a._replace(criteria=without(a.criteria, a.lacking()))
            b = self._scanned("B", schema, a.criteria)
        return a, b

    def _scanned(self, letter: str, schema: type[Sample], criteria: Criteria) -> Split:
        source = self.sources["AB".index(letter)]
        if letter in self.begun:
            source, many = source.restarted(), source.many
            source.many = many
        self.begun.add(letter)
        guesses_ids = self.inferred is not None and self.on is None
        collectors = partial(_collectors, letter, criteria, guesses_ids)
        scanner = Scanner(source, schema, collectors, self.inferred)
        if self.interrupted:
            totals = Totals(scanner, None)
        else:
            usable = source.usable_workers(self.workers, one_count=True)
            totals = scan(scanner, source.size, usable, self.place, self._advance)
        self.done.append(totals)
        self.interrupted |= totals.interrupted
        totals.interrupted = self.interrupted
        identities, distributions, categories, near, duplicates, *others = cast(
            Any, totals.collectors
        )
        # The first five are finished together with those of the other split.
        totals.collectors, summary = others, Summary(batch_size=1)
        hiding = [each for each in totals.warnings(summary) if each.kind in HIDING]
        found = identities, distributions, categories, near, duplicates
        return Split(letter, totals, criteria, *found, hiding, summary.unchecked)

    def _advance(self, samples: int, bad: int) -> None:
        if self.progress is not None:
            done = self.done
            self.progress(samples + sum(t.samples for t in done), bad + sum(t.bad for t in done))

    def _with_optional_fields(self, schema: Any, *splits: Split) -> type[Sample] | None:
        """The schema with those fields optional that all of one split lacks, if there are any."""
        missing: set[str] = set()
        for split in splits:
            if split.totals.bad == split.totals.samples:
                problems = (each for error in split.totals.errors for each in error.problems)
                counts = Counter(each.field for each in problems if each.kind == "missing")
                missing |= {name for name in counts if name and counts[name] == split.totals.bad}
        missing &= schema.__spec__.fields.keys()
        can_read_again = all(source.can_restart for source in self.sources)
        if not 0 < len(missing) < len(schema.__spec__.fields) or not can_read_again:
            return None
        try:
            return schema.replace(fields={name: {"optional": True} for name in sorted(missing)})
        except DeclarationError:
            return None


def _collectors(letter: str, criteria: Criteria, guesses_ids: bool) -> list[Collector]:
    return [
        Identities(criteria),
        Distributions(),
        Categories(keeps_samples=letter == "B"),
        NearDuplicates(criteria.same, SEARCHED_SAMPLES),
        Duplicates(criteria.same if guesses_ids else frozenset(), rounded=True),
        Overwritten(),
        IncompleteScan(),
        RandomFields(letter, criteria.same | set(criteria.keys)),
    ]


def _require_good_sample(split: Split) -> None:
    """Raise if there is nothing to compare in a split, not even a bad sample's key."""
    totals = split.totals
    has_key = any(prints.rounded.any() for prints in split.identities.keys.values())
    if totals.samples > totals.bad or totals.interrupted or has_key:
        return
    reason = f"The first:\n{totals.errors[0]}" if totals.bad else "It is empty."
    name = f"{split.letter} ({totals.source.name})"
    raise TypedataError(f"{name} has no good sample to compare. {reason}")


def one_sided_fields(a: Split, b: Split, *, has_on: bool) -> Iterator[Problem]:
    """Warnings for the fields that had to be compared, and that only one split has."""
    hint = "Name fields that both splits have, with --on or on=."
    for having, lacking in [(a, b), (b, a)]:
        due = {*having.criteria.keys, *having.criteria.same}
        for name in sorted((lacking.lacking() - having.lacking()) & due):
            message = f"{having.letter} has this field and {lacking.letter} has not"
            yield Problem(name, "field in one split", f"{message}, which can hide every leak", hint)
    compared = (a.criteria.same & b.criteria.same) - a.lacking() - b.lacking()
    if not (compared or has_on):
        yield Problem(None, "field in one split", "the splits have no field in common", hint)
