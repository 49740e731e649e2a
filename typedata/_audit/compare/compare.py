"""`compare`: what two splits share, and how they differ."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from typedata._audit.choice import Inferred, declared_schema, inferred_schema
from typedata._audit.collectors.duplicates import SEARCHED_SAMPLES
from typedata._audit.collectors.near_duplicates import KIND
from typedata._audit.compare.blind_spots import unlike_ids, unlike_precisions, unlike_types
from typedata._audit.compare.comparison import Comparison, Leak
from typedata._audit.compare.leaks import leaks_between, unlike_labels
from typedata._audit.compare.shifts import counted_gaps, gaps, one_sided_classes, shifts
from typedata._audit.compare.splits import Split, SplitScanner, one_sided_fields
from typedata._audit.exclude import ExcludeWriter
from typedata._audit.reader import reader_of
from typedata._audit.report.warning import DataWarning
from typedata._check.rules.rule import kinds_of
from typedata._schema.errors import Problem, TypedataError
from typedata._schema.text import FIRST_INDICES, counted, listed
from typedata._workers import ranks

_NEAR = "Scores on B may be too good. Take them out of one split."
_OVERLAPPING = "Scores on B may be too good. Split by time, with a gap of one window."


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

    Samples are compared by their checked values, however those are stored. Read both splits without
    random augmentation. If that or anything else may hide a copy, a warning says so, and the result
    is not `ok`.

    Args:
        a: The first split, such as the training set: anything that `check` takes.
        b: The second split.
        schema: A class or a schema file. By default it is the own one of `a`, else that of `b`, and
            else one that is inferred from both.
        key: The name of a field, or several, of which no value may be in both splits.
        on: The name of a field, or several. Two samples count as the same if these fields are
            equal. By default, they count as the same if they share an image or a recording, or if
            they are equal in every field that both splits have, apart from the id.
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
    keys = [key] if isinstance(key, str) else list(key)
    names = None if on is None else [on] if isinstance(on, str) else list(on)
    scanner = SplitScanner(sources, inferred, keys, names, workers, place, progress)
    found = _comparison(*scanner.splits(chosen), inferred, has_on=on is not None)
    return replace(found, _writer=ExcludeWriter(sources[1], chosen))


def _comparison(a: Split, b: Split, inferred: Inferred | None, *, has_on: bool) -> Comparison:
    layout, criteria = a.totals.layout, a.criteria
    fields = {field.name: field for field in layout.all_fields}
    floats = {name for name, f in fields.items() if f.spec.dtypes and "float" in kinds_of(f.spec)}
    precisions = unlike_precisions(a.distributions, b.distributions, floats)
    leaks, guessed_ids = leaks_between(a, b, precisions.keys())
    # A key and an id are meant to differ.
    apart = {*criteria.keys, *guessed_ids, *(name for name in fields if fields[name].spec.id)}
    found = [*gaps(a.distributions, b.distributions), *counted_gaps(a.categories, b.categories)]
    found = [gap for gap in found if gap.subject.name not in apart]
    blind_spots = [
        *unlike_types(a.identities, b.identities),
        *filter(None, precisions.values()),
        *unlike_ids(a.totals.source.dataset, b.totals.source.dataset, layout),
    ]
    warnings = [*a.warnings(), *b.warnings(), *one_sided_fields(a, b, has_on=has_on)]
    warnings += [each for each in blind_spots if each.field in {*criteria.same, *criteria.keys}]
    warnings += unlike_labels(a, b, precisions.keys())
    warnings += _near_duplicates(a, b, leaks)
    warnings += one_sided_classes(a.categories, b.categories, fields, apart)
    warnings += shifts(found, fields)
    on_schema = []
    if inferred is not None:
        warnings, on_schema = list(map(inferred.marked_warning, warnings)), inferred.notes()
    return Comparison(
        a=a.totals.source.name,
        b=b.totals.source.name,
        schema=layout.name,
        samples=(a.totals.samples, b.totals.samples),
        leaks=leaks,
        warnings=list(map(DataWarning.of, warnings)),
        interrupted=a.totals.interrupted or b.totals.interrupted,
        unchecked=list(dict.fromkeys([*_unchecked(a, b, apart), *a.unchecked, *b.unchecked])),
        _gaps=found,
        _on_schema=on_schema,
    )


def _near_duplicates(a: Split, b: Split, leaks: list[Leak]) -> Iterator[Problem]:
    leaked = np.array([at for leak in leaks if leak.field is None for at in leak.b], np.int64)
    names = [field.name for field in a.totals.plan.fields]
    for name, similarity, pairs in a.near.shared_with(b.near, names, leaked):
        first = [f"B[{theirs}] ~ A[{ours}]" for ours, theirs in pairs[:FIRST_INDICES].tolist()]
        which = f"{len(pairs):,} of B's {counted(b.totals.samples, 'sample')}"
        message = f"{similarity.seen}, in {which} ({listed(first, len(pairs))})"
        hint = _NEAR if similarity.hint_if_most is None else _OVERLAPPING
        yield DataWarning(name, KIND, message, hint, pairs[:, 1].tolist(), pairs[:, 1].tolist())


def _unchecked(a: Split, b: Split, apart: set[str]) -> Iterator[str]:
    fields = [f for f in a.totals.layout.all_fields if f.kind in ("tensor", "scalar", "object")]
    for split, other in [(a, b), (b, a)]:
        if names := [f.name for f in fields if f.name in split.lacking() - other.lacking()]:
            yield f"{', '.join(names)}, which {split.letter} lacks"
    same = ", ".join(field.name for field in fields if field.name in a.criteria.same)
    yield f"copies that differ in {same}, other than near duplicates"
    if max(a.totals.samples, b.totals.samples) > SEARCHED_SAMPLES and a.near.sketched:
        yield f"near duplicates beyond the first {SEARCHED_SAMPLES:,} samples of a split"
    too_many = (a.categories.too_many | b.categories.too_many) - apart
    if objects := [f.name for f in fields if f.kind == "object" and f.name in too_many]:
        yield f"shifts in {', '.join(objects)}, whose values are no categories"
    if vectors := [f.name for f in fields if f.kind == "tensor" and f.axes]:
        yield f"shifts in only a part of {', '.join(vectors)}, such as one column"
