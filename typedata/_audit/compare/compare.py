"""`compare`: what two splits share, and how they differ."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, cast

from typedata._audit.choice import Inferred, declared_schema, inferred_schema
from typedata._audit.collector import Collector
from typedata._audit.collectors.distributions import Distributions
from typedata._audit.collectors.identities import Criteria, Identities, shared
from typedata._audit.collectors.rereading import Overwritten
from typedata._audit.collectors.whole_scan import IncompleteScan
from typedata._audit.compare.blind_spots import (
    RandomFields,
    one_sided_fields,
    unlike_ids,
    unlike_precisions,
    unlike_types,
)
from typedata._audit.compare.comparison import HIDING, Comparison, Leak
from typedata._audit.compare.shifts import gaps, one_sided_classes, shifts
from typedata._audit.reader import reader_of
from typedata._audit.report.summary import Summary
from typedata._audit.report.warning import DataWarning
from typedata._audit.scan import scan
from typedata._audit.scanner import Scanner
from typedata._audit.totals import Totals
from typedata._schema.errors import Problem, TypedataError
from typedata._schema.spec.layout import Field, Layout
from typedata._schema.text import FIRST_INDICES, counted, listed, suggest
from typedata._workers import ranks


def compare(
    a: object,
    b: object,
    *,
    schema: type | str | os.PathLike[str] | None = None,
    key: str | Iterable[str] = (),
    on: str | Iterable[str] | None = None,
    workers: int = 0,
    distributed: bool = False,
    progress: Callable[[int, int], object] | None = None,
) -> Comparison:
    """Find the samples that two splits share, and the ways in which the splits differ.

    ```python
    result = compare(train, test, key="patient", on="image")
    assert result.ok, result
    ```

    Samples are compared by their checked values, so read both splits without random augmentation.
    If that or anything else may hide a copy, a warning says so, and the result is not `ok`.

    Args:
        a: The first split, such as the training set: anything that `check` takes.
        b: The second split.
        schema: A class or a schema file. By default it is the own one of `a`, else that of `b`, and
            else one that is inferred from both.
        key: The name of a field, or several, of which no value may be in both splits.
        on: The name of a field, or several. Samples are the same if these are. Default: all.
        workers: Read in so many processes.
        distributed: Share the work among the ranks of `torch.distributed`. All must call this, and
            each gets the whole result.
        progress: Called now and then with the counts of samples and of bad ones so far. They
            start again from 0 once a schema has been inferred.

    Returns:
        A result with `ok`, `leaks`, `warnings` and `unchecked`. Each leak has `field`, which is
        `None` for a whole sample, and `a` and `b`: lists of the indices that have it in each split.
    """
    if workers < 0:
        raise TypedataError("workers is at least 0.")
    sources = [reader_of(a), reader_of(b)]
    place = ranks.place() if distributed else ranks.ALONE
    chosen, inferred = declared_schema(schema, sources), None
    if chosen is None:
        inferred = inferred_schema(sources, workers, place, progress)
        chosen = inferred.schema
    criteria = _criteria(chosen.__compiled__.layout, key, on)
    splits: list[_Split] = []

    def advance(samples: int, bad: int) -> None:
        if progress is not None:
            done = [split.totals for split in splits]
            progress(samples + sum(t.samples for t in done), bad + sum(t.bad for t in done))

    for letter, source in zip("AB", sources, strict=True):
        scanner = Scanner(source, chosen, partial(_collectors, letter, criteria), inferred)
        if any(split.totals.interrupted for split in splits):
            totals = Totals(scanner, None)
        else:
            usable = source.usable_workers(workers, one_count=True)
            totals = scan(scanner, source.size, usable, place, advance)
            _require_good_sample(letter, totals)
        identities, distributions = cast(Any, totals.collectors[:2])
        summary = Summary(batch_size=1)
        hiding = [each for each in totals.warnings(summary) if each.kind in HIDING]
        splits.append(_Split(letter, totals, identities, distributions, hiding, summary.unchecked))
    return _comparison(splits[0], splits[1], criteria, inferred)


class _Split(NamedTuple):
    """What the scan of split A or B found."""

    letter: str
    totals: Totals
    identities: Identities
    distributions: Distributions
    hiding: list[DataWarning]
    """The scan's warnings of what may hide a copy."""
    unchecked: list[str]

    def warnings(self) -> Iterator[Problem]:
        """The warnings about what was not compared in this split, or not as it seems."""
        if bad := len(self.totals.errors):
            message = f"{self.letter} has {counted(bad, 'bad sample')}, which no leak includes"
            yield Problem(None, "bad samples", message, f"The first:\n{self.totals.errors[0]}")
        yield from self.hiding


def _comparison(a: _Split, b: _Split, criteria: Criteria, inferred: Inferred | None) -> Comparison:
    layout = a.totals.layout
    fields = {field.name: field for field in layout.all_fields}
    # A key is meant to differ.
    found = [
        g for g in gaps(a.distributions, b.distributions) if g.subject.name not in criteria.keys
    ]
    alone = one_sided_classes(a.distributions, b.distributions, fields)
    warnings = [*a.warnings(), *b.warnings(), *_blind_spots(a, b, criteria)]
    warnings += _unlike_labels(a, b, criteria)
    warnings += [each for each in alone if each.field not in criteria.keys]
    warnings += shifts(found, fields)
    on_schema = []
    if inferred is not None:
        warnings, on_schema = list(map(inferred.marked_warning, warnings)), inferred.notes()
    return Comparison(
        a=a.totals.source.name,
        b=b.totals.source.name,
        schema=layout.name,
        samples=(a.totals.samples, b.totals.samples),
        leaks=[leak for key in (None, *criteria.keys) for leak in _leaks(a, b, key)],
        warnings=list(map(DataWarning.of, warnings)),
        interrupted=a.totals.interrupted or b.totals.interrupted,
        unchecked=_unchecked(a, b, criteria),
        _gaps=found,
        _on_schema=on_schema,
    )


def _unchecked(a: _Split, b: _Split, criteria: Criteria) -> list[str]:
    fields = [f for f in a.totals.layout.all_fields if f.kind in ("tensor", "scalar", "object")]
    same = ", ".join(field.name for field in fields if field.name in criteria.same)
    unchecked = [f"copies that differ at all in {same}"]
    if objects := [f.name for f in fields if f.kind == "object" and f.name not in criteria.keys]:
        unchecked.append(f"shifts in {', '.join(objects)}, since only numbers and classes count")
    if vectors := [f.name for f in fields if f.kind == "tensor" and f.axes]:
        unchecked.append(f"shifts in only a part of {', '.join(vectors)}, such as one column")
    return list(dict.fromkeys([*unchecked, *a.unchecked, *b.unchecked]))


def _criteria(layout: Layout, key: str | Iterable[str], on: str | Iterable[str] | None) -> Criteria:
    fields = [field for field in layout.all_fields if field.kind != "computed"]
    single = [f for f in layout.fields if f.kind in ("scalar", "object", "tensor")]
    keys = tuple(field.name for field in _named("key", key, single))
    named = fields if on is None else _named("on", on, fields)
    if not named:
        raise TypedataError("on names no field. Leave it out to compare all.")
    same = _with_relatives(named, fields)
    classes = [field for field in fields if field.spec.classes and field.name not in same]
    return Criteria(same, _with_relatives(classes, fields), keys)


def _named(option: str, names: str | Iterable[str], fields: list[Field]) -> list[Field]:
    by_name = {field.name: field for field in fields}
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    for name in names:
        if name not in by_name:
            raise TypedataError(f"{option} cannot be {name!r}. {suggest(name, by_name)}")
    return [by_name[name] for name in names]


def _with_relatives(named: list[Field], fields: list[Field]) -> frozenset[str]:
    """The names of `named`, of the fields inside them, and of the records around them."""
    paths = {field.path for field in named}
    outer = {path[:length] for path in paths for length in range(len(path))}

    def is_related(field: Field) -> bool:
        around = (field.path[: length + 1] for length in range(len(field.path)))
        return field.path in outer or not paths.isdisjoint(around)

    return frozenset(field.name for field in fields if is_related(field))


def _collectors(letter: str, criteria: Criteria) -> list[Collector]:
    random_fields = RandomFields(letter, {*criteria.same, *criteria.keys})
    return [Identities(criteria), Distributions(), Overwritten(), IncompleteScan(), random_fields]


def _require_good_sample(letter: str, totals: Totals) -> None:
    if totals.samples > totals.bad or totals.interrupted:
        return
    reason = f"The first:\n{totals.errors[0]}" if totals.bad else "It is empty."
    raise TypedataError(f"{letter} ({totals.source.name}) has no good sample to compare. {reason}")


def _leaks(a: _Split, b: _Split, key: str | None) -> list[Leak]:
    leaks = [
        Leak(key, a.identities.positions(in_a), b.identities.positions(in_b))
        for in_a, in_b in shared(a.identities, b.identities, key)
    ]
    return sorted(leaks, key=lambda leak: (leak.a, leak.b))


def _blind_spots(a: _Split, b: _Split, criteria: Criteria) -> list[Problem]:
    found = [
        *one_sided_fields(a.identities, b.identities),
        *unlike_types(a.identities, b.identities),
        *unlike_precisions(a.distributions, b.distributions),
        *unlike_ids(a.totals.source.dataset, b.totals.source.dataset, a.totals.layout),
    ]
    return [each for each in found if each.field in {*criteria.same, *criteria.keys}]


def _unlike_labels(a: _Split, b: _Split, criteria: Criteria) -> Iterator[Problem]:
    if not criteria.classes:
        return
    ours, theirs = a.identities, b.identities
    unlike = [
        Leak(None, ours.positions(in_a), theirs.positions(in_b))
        for in_a, in_b in shared(ours, theirs, None)
        if len(ours.classes(in_a) | theirs.classes(in_b)) > 1
    ]
    if unlike:
        first = sorted(unlike, key=lambda leak: leak.a)[:FIRST_INDICES]
        which = listed([f"({leak})" for leak in first], len(unlike))
        name = min(criteria.classes) if len(criteria.classes) == 1 else None
        message = f"the classes differ between the copies of {counted(len(unlike), 'sample')}"
        yield Problem(name, "labels differ", f"{message}: {which}", "One of each is mislabelled.")
