"""Texts that differ in case or spacing, and long ones that share nearly all their words."""

import zlib
from collections.abc import Iterator

import numpy as np

from typedata._audit.collectors.similar.content import RICH_TEXT
from typedata._audit.collectors.similar.pairs import (
    Sides,
    Similarity,
    Sketches,
    by_blocks,
    distinct_pairs,
    neighbours,
    sequences_of,
)
from typedata._audit.collectors.similar.roles import is_named_label, is_named_text, is_plain_numbers
from typedata._check.arrays import starts_of
from typedata._check.rules.rule import kinds_of
from typedata._collate.columns.column import Column
from typedata._schema.spec.layout import Field

PROSE = 0.25
"""The least share of a field's values that have several words, if their case is to mean nothing.

In a code, such as a molecule's SMILES, it means something.
"""
LEAST_WORDS = 16
"""The fewest words of a long text."""
BINS, BAND = 64, 4
"""A sketch keeps the least hash in each of `BINS`. Texts that agree in a `BAND` are compared."""
SHARED = 0.6
"""The least share of their runs of three words that two texts have in common.

That allows for about one changed word in twelve.
"""
FEWEST_RUNS = 12
"""The fewest bins by which a pair is judged."""
BOILERPLATE, FEWEST_BOILERPLATE = 0.05, 16
"""A run of words is a template's, and does not count, in more texts than both of these."""
FEWEST_TOKENS = 100
"""The fewest classes of a field of token ids. With fewer, they are tags."""
COMPARED_PAIRS = 1 << 14

_EMPTY = np.uint16(0xFFFF)
_TEXTS = ("str", "list[str]")
_END = "\0"
_SPACES = b" \t\n\r\v\f"
_SCRAMBLED = np.random.default_rng(0).permutation(256).astype(np.uint8).tobytes()
_ODD = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


class SameText(Similarity):
    """A sketch is a hash of the text in lower case without spaces, its length, and its spaces."""

    seen = "the same text apart from case or spacing"
    searched = 65_536
    hint = "Normalise the text, and then drop the repeats."

    def applies_to(self, field: Field) -> bool:
        return _holds_text(field)

    def sketch(self, column: Column, rows: np.ndarray) -> Sketches:
        folded = _folded(column, rows)
        compact = folded.translate(None, _SPACES)
        found = np.empty((len(rows), 4), np.uint32)
        # CRC-32 is linear, so the second hash is of bytes that were exchanged.
        for place, joined_texts in enumerate([compact, compact.translate(_SCRAMBLED)]):
            texts = joined_texts.split(_SCRAMBLED[:1] if place else b"\0")
            found[:, place] = np.fromiter(map(zlib.crc32, texts), np.uint32, len(rows))
        found[:, 2] = _lengths(compact)
        found[:, 3] = _lengths(folded) - found[:, 2]
        has_text = found[:, 2] > 0
        return Sketches(rows[has_text], found[has_text])

    def pairs(self, sketches: np.ndarray, sides: Sides | None) -> np.ndarray:
        if not _is_prose(sketches):
            return distinct_pairs([])
        keys = sketches[:, 0].astype(np.uint64) << np.uint64(32) | sketches[:, 1]
        return neighbours(keys, np.arange(len(keys)), sides)

    def is_distinctive(self, sketches: np.ndarray) -> np.ndarray:
        return self.are_long(sketches) & _is_prose(sketches)

    def are_long(self, sketches: np.ndarray) -> np.ndarray:
        return sketches[:, 2] >= RICH_TEXT


def _is_prose(sketches: np.ndarray) -> bool:
    return bool((sketches[:, 3] > 0).mean() >= PROSE)


class SharedWords(Similarity):
    """A sketch is a MinHash of a text's runs of three words, by one permutation."""

    seen = "nearly the same words"
    searched = 65_536
    hint = "Keep one of each, or keep them in one split."

    def applies_to(self, field: Field) -> bool:
        return _holds_text(field) or _holds_tokens(field)

    def sketch(self, column: Column, rows: np.ndarray) -> Sketches:
        if _holds_text(column.field):
            words, lengths = _words(_folded(column, rows))
        else:
            words, lengths = sequences_of(column, rows)
        is_long = lengths >= LEAST_WORDS
        if not is_long.all():
            words, lengths = words[is_long.repeat(lengths)], lengths[is_long]
        return Sketches(rows[is_long], by_blocks(_least_hashes, words.astype(np.uint64), lengths))

    def pairs(self, sketches: np.ndarray, sides: Sides | None) -> np.ndarray:
        sketches = _without_boilerplate(sketches)
        candidates = distinct_pairs(_candidates(sketches, sides))
        slices = np.array_split(candidates, len(candidates) // COMPARED_PAIRS + 1)
        return distinct_pairs(pairs[_agree(*sketches[pairs.T])] for pairs in slices)

    def is_distinctive(self, sketches: np.ndarray) -> np.ndarray:
        return (sketches != _EMPTY).sum(1) >= FEWEST_RUNS


def _holds_text(field: Field) -> bool:
    return field.spec.type in _TEXTS and not (field.spec.id or is_named_label(field))


def _holds_tokens(field: Field) -> bool:
    if not is_plain_numbers(field) or len(field.axes) != 1 or is_named_label(field):
        return False
    # Integers of one length may as well be an image's pixels, or a row's counts.
    is_sequence = field.is_ragged or bool(field.spec.classes) or is_named_text(field)
    is_vocabulary = (field.spec.class_count or FEWEST_TOKENS) >= FEWEST_TOKENS
    is_sound = field.spec.type == "int16"
    return kinds_of(field.spec) == {"integer"} and is_sequence and is_vocabulary and not is_sound


def _folded(column: Column, rows: np.ndarray) -> bytes:
    """Some texts in lower case and with plain spaces, parted by a zero byte."""
    texts = list(column.values)
    if len(rows) < len(texts):
        texts = list(map(texts.__getitem__, rows.tolist()))
    if column.field.spec.type != "str":
        texts = list(map(" ".join, texts))
    if not all(map(str.isascii, texts)):
        texts = [text if text.isascii() else _folded_unicode(text) for text in texts]
    whole = _END.join(texts)
    if whole.count(_END) >= len(texts):
        whole = _END.join(text.replace(_END, " ") for text in texts)
    return whole.encode("utf-8", "surrogatepass").lower()


def _folded_unicode(text: str) -> str:
    """Going through upper case first makes the Turkish dotless i equal to its own capital."""
    return " ".join(text.upper().casefold().split())


def _lengths(texts: bytes) -> np.ndarray:
    ends = np.flatnonzero(np.frombuffer(texts, np.uint8) == 0)
    return np.diff(ends, prepend=-1, append=len(texts)) - 1


def _words(texts: bytes) -> tuple[np.ndarray, np.ndarray]:
    """A number for each word, from its first eight bytes and its length; and each text's count."""
    padded = np.frombuffer(b"\0" + texts + bytes(8), np.uint8)
    in_word = padded > ord(" ")
    edges = np.flatnonzero(in_word[1:] != in_word[:-1]) + 1
    starts, sizes = edges[::2], edges[1::2] - edges[::2]
    eights = np.ndarray(len(padded) - 7, "<u8", padded, strides=1)
    words = (eights[starts] & _FIRST_BYTES[np.minimum(sizes, 8)]) + sizes.astype(np.uint64)
    return words, np.diff(starts.searchsorted(np.flatnonzero(padded[:-7] == 0)))


def _least_hashes(words: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    found = np.full(len(lengths) * BINS, _EMPTY)
    if not len(lengths):
        return found.reshape(0, BINS)
    runs = words[:-2] * _ODD[0] + words[1:-1] * _ODD[1] + words[2:] * _ODD[2]
    runs ^= runs >> np.uint64(29)
    runs *= _ODD[1]
    hashes = (runs >> np.uint64(32)).astype(np.uint16)
    repeats = words[1:] == words[:-1]  # as in padding
    hashes[repeats[1:] | repeats[:-1]] = _EMPTY
    starts = starts_of(lengths)
    hashes[starts[1:] - 1] = hashes[starts[1:] - 2] = _EMPTY  # these runs span two texts
    bins = (np.arange(len(lengths)) * BINS).repeat(lengths)[:-2]
    bins += (runs >> np.uint64(64 - BINS.bit_length() + 1)).view(np.int64)
    np.minimum.at(found, bins, hashes)
    return found.reshape(-1, BINS)


def _without_boilerplate(sketches: np.ndarray) -> np.ndarray:
    most = max(BOILERPLATE * len(sketches), FEWEST_BOILERPLATE)
    by_bin = sketches.T.copy()
    for hashes in by_bin:
        counts = np.bincount(hashes)
        if (counts[:_EMPTY] > most).any():
            hashes[counts[hashes] > most] = _EMPTY
    return np.ascontiguousarray(by_bin.T)


def _candidates(sketches: np.ndarray, sides: Sides | None) -> Iterator[np.ndarray]:
    bands = sketches.view(np.uint64).T
    for number, keys in enumerate(bands):
        rows = np.flatnonzero(keys != np.iinfo(np.uint64).max)
        # Among many that share this band, those that share the next one too become neighbours.
        yield neighbours(keys[rows], rows, sides, bands[number - 1][rows])


def _agree(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    filled = np.count_nonzero(np.minimum(ours, theirs) != _EMPTY, axis=1)
    differing = np.count_nonzero(ours != theirs, axis=1)
    return (filled >= FEWEST_RUNS) & (filled - differing >= SHARED * filled)
