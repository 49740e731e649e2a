"""Text that is blank, garbled, a placeholder, far too long, or a typo of a common name."""

import re
import zlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, filterfalse
from typing import NamedTuple, Self

import numpy as np

from typedata._audit.collector import CaseCollector, Chunk, LedgerCollector, Positions, Scan
from typedata._audit.collectors.column_values import blocks_of, located_columns, runs_of
from typedata._audit.collectors.odd.lengths import odd_lengths
from typedata._audit.collectors.odd.misspellings import misspellings_in
from typedata._audit.collectors.odd.outliers import LARGE_SHARE, far_rarer
from typedata._audit.collectors.odd.scalars import RARE_CLASS, rare_classes
from typedata._audit.infer.consensus import LABELS, is_rare, words_of
from typedata._audit.report.summary import Summary
from typedata._collate.columns.column import Column
from typedata._collate.columns.rows import as_array
from typedata._collate.columns.table_values import ColumnSlice
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field
from typedata._schema.text import brief, first_few

MOST_CATEGORIES, MOST_TAGS, LONGEST_CATEGORY = 1000, 64, 64
"""Text is a category if it has few distinct values, and fewer still if it comes in lists."""
LEAST_REPEATS = 3
"""How often a category's names come, on average."""
LEAST_EXCESS = 100
"""The characters by which a text's length must differ from all others."""
PLACEHOLDERS = frozenset({"n/a", "N/A", "#N/A", "<NA>", "nan", "NaN", "null", "NULL", "undefined"})
MAYBE_NAMES = frozenset({"None", "NA"})
"""Placeholders that may also be categories, as a severity or a country. A few of them are not."""
SHORT = 12
"""The median length up to which texts are values and no sentences, so that "?" is a placeholder."""

# The replacement character, and the starts of UTF-8 that was read as Windows-1252.
_GARBLED = re.compile("\ufffd|[\xc2\xc3][\x80-\xbf]|\xe2\u20ac")
_GARBLED_STARTS = ("\ufffd", "\xc2", "\xc3", "\xe2\u20ac")
_ANSWERS = {"yes", "no", "y", "n", "true", "false", "0", "1"}
_HINTS = {
    "blank": "Did a read or a filter fail? Exclude them, or give None where there is no text.",
    "sentinel": "It would count as a value. Give None, and declare the field optional.",
    "garbled": "The file was probably read in another encoding than its own. Try encoding='utf-8'.",
}


class Texts(NamedTuple):
    """The text of a column, with the items of lists end to end."""

    names: Sequence[str]
    codes: np.ndarray | None
    """Each text's place in `names`. `None` if `names` has them all, in order."""
    positions: Positions

    def per_text(self, per_name: np.ndarray) -> np.ndarray:
        return per_name if self.codes is None else per_name[self.codes]


def _texts_of(column: Column, positions: Positions, chunk: Chunk) -> Texts | None:
    spec, values = column.field.spec, column.values
    if isinstance(spec.classes, tuple) and chunk.inferred is not None:
        sizes = np.concatenate([own for _, own in runs_of(column)])
        ids = np.concatenate([block.ravel() for block in blocks_of(column)])
        is_named = ids >= 0  # and not ignore_index
        return Texts(spec.classes, ids[is_named], as_array(positions).repeat(sizes)[is_named])
    if spec.type == "list[str]":
        owners = as_array(positions).repeat(list(map(len, values)))
        return Texts(list(chain.from_iterable(values)), None, owners)
    if spec.type != "str":
        return None
    if type(values) is not ColumnSlice:
        return Texts(values, None, positions)
    head = values[:MOST_TAGS].tolist()
    if 2 * len(set(head)) <= len(head) and (found := values.column.names(values.rows)):
        return Texts(found.names, np.asarray(found.codes.read()), positions)
    return Texts(values.tolist(), None, positions)


class OddTexts(LedgerCollector[tuple[str, str]], CaseCollector):
    """Notes the length of each text and, while a field has few distinct names, which it is."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.free_text: set[str] = set()
        """The fields that have too many names, or too long ones, to be categories."""

    def add(self, chunk: Chunk) -> None:
        for column, positions in located_columns(chunk):
            texts = _texts_of(column, positions, chunk) if len(positions) else None
            if texts is None or not len(texts.names):
                continue
            field = column.field
            lengths = np.fromiter(map(len, texts.names), np.float32, len(texts.names))
            if field.spec.type == "str":
                self.ledger.add((field.name, "length"), positions, texts.per_text(lengths))
            for kind, marked in _faulty(field, texts.names, lengths):
                found = as_array(texts.positions)[texts.per_text(marked)]
                self.cases[field.name, kind].extend(found.tolist())
            if lengths.max() > LONGEST_CATEGORY:
                self.free_text.add(field.name)
            if field.name not in self.free_text:
                self._add_names(field.name, texts)

    def _add_names(self, name: str, texts: Texts) -> None:
        names, codes = texts.names, texts.codes
        if codes is None:
            places = {each: place for place, each in enumerate(dict.fromkeys(names))}
            names, codes = list(places), np.fromiter(map(places.__getitem__, names), np.intp)
        if len(names) > MOST_CATEGORIES:
            self.free_text.add(name)
            return
        counts = np.bincount(codes, minlength=len(names)).tolist()
        for text, count in zip(names, counts, strict=True):
            if count:
                self.counts[name][text] += count
        self._drop_if_free(name)
        if name not in self.free_text:
            self.ledger.add((name, "name"), texts.positions, _checksums(names)[codes])

    def _drop_if_free(self, name: str) -> None:
        if len(self.counts[name]) > MOST_CATEGORIES:
            self.free_text.add(name)
            del self.counts[name]

    def merge(self, other: Self) -> None:
        LedgerCollector.merge(self, other)
        CaseCollector.merge(self, other)
        self.free_text |= other.free_text
        for name, counts in other.counts.items():
            self.counts[name] += counts
            self._drop_if_free(name)

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        for field in scan.plan.all_fields:
            self._settle_placeholders(scan, field)
            for kind, seen in _SEEN.items():
                positions = self.cases.get((field.name, kind), ())
                if positions and (kind == "garbled" or 2 * len(set(positions)) < scan.samples):
                    yield scan.warning(field.name, kind, seen, _HINTS[kind], positions)
            if self._is_category(field):
                yield from self._odd_names(scan, field)
            elif (key := (field.name, "length")) in self.ledger:
                entries = self.ledger[key]
                yield from odd_lengths(scan, field.name, "its length", entries, LEAST_EXCESS)

    def _settle_placeholders(self, scan: Scan, field: Field) -> None:
        """Count as placeholders the texts that are none in some fields, if they are here."""
        name, is_category = field.name, self._is_category(field)
        maybe, unknown = (self.cases.get((name, kind), array("q")) for kind in ("maybe", "?"))
        if not is_category or len(maybe) <= LARGE_SHARE * scan.samples:
            self.cases[name, "sentinel"] += maybe
        if unknown and (is_category or np.median(self.ledger[name, "length"].values) <= SHORT):
            self.cases[name, "sentinel"] += unknown

    def _is_category(self, field: Field) -> bool:
        counts = self.counts.get(field.name)
        if not counts or field.name in self.free_text:
            return False
        is_list = field.spec.type == "list[str]" and LABELS.isdisjoint(words_of(field.key))
        most = MOST_TAGS if is_list else MOST_CATEGORIES
        return len(counts) <= min(most, counts.total() / LEAST_REPEATS)

    def _odd_names(self, scan: Scan, field: Field) -> Iterator[Problem]:
        counts = self.counts[field.name]

        def positions_of(names: Sequence[str]) -> np.ndarray:
            entries = self.ledger[field.name, "name"]
            return entries.positions()[np.isin(entries.values, _checksums(names))]

        if typos := misspellings_in(counts):
            pairs = [f"{brief(typo)} for {brief(meant)}" for typo, meant in sorted(typos.items())]
            hint = "Each spelling would be a class of its own. Correct them to the common one."
            seen = f"it has {first_few(pairs)}"
            yield scan.warning(field.name, "misspelt", seen, hint, positions_of(list(typos)))
        names, numbers = np.array(list(counts), object), np.array(list(counts.values()))
        is_class = field.spec.classes is not None or not LABELS.isdisjoint(words_of(field.key))
        if is_class and not field.axes and (are_rare := far_rarer(numbers)).any():
            rare = sorted(names[are_rare])
            seen = rare_classes(list(map(brief, rare)), int(numbers[~are_rare].min()))
            yield scan.warning(field.name, "rare class", seen, RARE_CLASS, positions_of(rare))
        [(usual, count)] = counts.most_common(1)
        others = sorted(counts.keys() - {usual, *typos})
        is_label = is_class or usual.lower() in _ANSWERS
        is_exception = others and is_rare(counts.total() - count, counts.total())
        if is_exception and field.spec.type == "str" and not is_label:
            seen = (
                f"it is {brief(usual)} in most samples, but {first_few(list(map(brief, others)))}"
            )
            hint = "Did they come from another source?"
            yield scan.warning(field.name, "nearly constant", seen, hint, positions_of(others))


_SEEN = {
    "blank": "the text is empty, or only white space",
    "sentinel": 'the text is a mark for a missing value, such as "n/a" or "nan"',
    "garbled": "the text has characters that a wrong encoding leaves behind",
}


def _faulty(
    field: Field, names: Sequence[str], lengths: np.ndarray
) -> Iterator[tuple[str, np.ndarray]]:
    """Each kind of fault that some of the names have, with a mark for those."""
    foreign = "".join(filterfalse(str.isascii, names))
    if any(start in foreign for start in _GARBLED_STARTS):  # far faster than the search
        is_garbled = [not name.isascii() and bool(_GARBLED.search(name)) for name in names]
        yield "garbled", np.array(is_garbled)
    if field.spec.type == "list[str]" or field.axes:  # a space or a "?" is a token like any other
        if not lengths.all():
            yield "blank", lengths == 0
        return
    if not lengths.all() or any(map(str.isspace, names)):
        yield "blank", np.array([not name.strip() for name in names])
    short = np.flatnonzero(lengths <= max(map(len, PLACEHOLDERS))).tolist()
    found = set(map(names.__getitem__, short))
    for kind, marks in [("sentinel", PLACEHOLDERS), ("maybe", MAYBE_NAMES), ("?", {"?"})]:
        if not found.isdisjoint(marks):
            yield kind, np.array([name in marks for name in names])


def _checksums(names: Sequence[str]) -> np.ndarray:
    return np.array([zlib.crc32(name.encode(errors="surrogatepass")) for name in names], np.uint32)
