"""`compare`: what two splits share, and how they differ."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from typedata._audit.choice import Inferred, declared_schema, inferred_schema
from typedata._audit.collector import Collector
from typedata._audit.collectors.distributions import Distributions
from typedata._audit.collectors.identities import Criteria, Identities, shared
from typedata._audit.comparison import Comparison, Leak
from typedata._audit.scan import scan
from typedata._audit.scanner import Scanner
from typedata._audit.shifts import gaps, one_sided_classes, shifts
from typedata._audit.totals import Progress, Totals
from typedata._errors import Problem, TypedataError
from typedata._loader import ranks
from typedata._mapping import Sample
from typedata._reader import IndexedReader, Reader, reader_of
from typedata._spec.layout import Field, Layout
from typedata._text import FIRST_INDICES, counted, listed, suggest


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

    Args:
        a: The first split, such as the training set: anything that `check` takes.
        b: The second.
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
        A result with `ok`, `leaks` and `warnings`. Each leak has `field`, which is `None` for a
        whole sample, and `a` and `b`: lists of the indices that have it in each split.
    """
    if workers < 0:
        raise TypedataError("workers is at least 0.")
    sources = [reader_of(a), reader_of(b)]
    place = ranks.place() if distributed else ranks.ALONE
    chosen, inferred = declared_schema(schema, sources), None
    if chosen is None:
        inferred = inferred_schema(sources, workers, place, progress)
        chosen = inferred.schema
    layout: Layout = chosen.__compiled__.layout
    criteria = _criteria(layout, key, on)
    read = partial(_read, chosen, criteria, inferred, workers, place)
    first = read(sources[0], "A", progress)
    second = read(sources[1], "B", progress and partial(_after, first.totals, progress), first)

    fields = {field.name: field for field in layout.all_fields}
    samples = first.totals.samples, second.totals.samples
    differences = gaps(first.distributions, second.distributions)
    differences = [gap for gap in differences if gap.subject.name not in criteria.keys]
    warnings = [*first.warnings(), *second.warnings(), *_unlike_labels(first, second, criteria)]
    alone = one_sided_classes(first.distributions, second.distributions, fields)
    warnings += [each for each in alone if each.field not in criteria.keys]
    warnings += shifts(differences, fields)
    on_schema = []
    if inferred is not None:
        warnings, on_schema = list(map(inferred.marked_warning, warnings)), inferred.notes()
    leaks = [leak for name in (None, *criteria.keys) for leak in _leaks(first, second, name)]
    names = sources[0].name, sources[1].name, layout.name
    interrupted = first.totals.interrupted or second.totals.interrupted
    return Comparison(*names, samples, leaks, warnings, interrupted, differences, on_schema)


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
    """Their names, with those of the fields inside them, and of the records around them."""
    paths = {field.path for field in named}
    outer = {path[:length] for path in paths for length in range(len(path))}

    def is_related(field: Field) -> bool:
        around = (field.path[: length + 1] for length in range(len(field.path)))
        return field.path in outer or not paths.isdisjoint(around)

    return frozenset(field.name for field in fields if is_related(field))


class _Split(NamedTuple):
    letter: str
    totals: Totals
    identities: Identities
    distributions: Distributions

    def warnings(self) -> Iterator[Problem]:
        """Of what was not compared, or not as it seems."""
        if bad := len(self.totals.errors):
            message = f"{self.letter} has {counted(bad, 'bad sample')}, which no leak includes"
            yield Problem(None, "bad samples", message, f"The first:\n{self.totals.errors[0]}")
        yield from (each for each in self.totals.warnings.values() if each.kind == "incomplete")


def _collectors(criteria: Criteria) -> list[Collector]:
    return [Identities(criteria), Distributions()]


def _read(
    schema: type[Sample],
    criteria: Criteria,
    inferred: Inferred | None,
    workers: int,
    place: ranks.Share,
    source: Reader,
    letter: str,
    progress: Progress | None,
    earlier: _Split | None = None,
) -> _Split:
    if not isinstance(source, IndexedReader) and source.dataset.splits_workers:
        workers = min(workers, 1)  # or each worker would count its own positions from 0
    extent = 0 if earlier and earlier.totals.interrupted else source.size
    scanner = Scanner(source, schema, partial(_collectors, criteria), inferred)
    totals = scan(scanner, extent, workers, place, progress)
    if totals.samples == totals.bad and (extent or not source.size) and not totals.interrupted:
        reason = f"The first:\n{totals.errors[0]}" if totals.bad else "It is empty."
        raise TypedataError(f"{letter} ({source.name}) has no good sample to compare. {reason}")
    identities, distributions = totals.collectors
    assert isinstance(identities, Identities) and isinstance(distributions, Distributions)
    return _Split(letter, totals, identities, distributions)


def _after(earlier: Totals, progress: Progress, samples: int, bad: int) -> None:
    progress(earlier.samples + samples, earlier.bad + bad)


def _leaks(a: _Split, b: _Split, key: str | None) -> list[Leak]:
    leaks = [
        Leak(key, a.identities.positions(in_a), b.identities.positions(in_b))
        for in_a, in_b in shared(a.identities, b.identities, key)
    ]
    return sorted(leaks, key=lambda leak: (leak.a, leak.b))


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
