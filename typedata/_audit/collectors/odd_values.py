"""Samples whose numbers are unlike those of the others: sentinels, outliers, scales, flat ones."""

import math
from collections.abc import Iterator

import numpy as np

from typedata._audit.collector import Chunk, LedgerCollector, Scan
from typedata._audit.collectors.column_values import holds_numbers, located_columns, stacked
from typedata._audit.collectors.extremes import counted, extremes_of
from typedata._audit.collectors.sentinels import sentinels_in
from typedata._audit.infer.consensus import LABELS, is_rare, words_of
from typedata._audit.infer.coordinates import MASKS
from typedata._audit.infer.dims import AUDIO
from typedata._audit.ledger import Entries
from typedata._audit.outliers import LARGE_SHARE, LEAST_VALUES, apart, drawn, far_rarer, far_smaller
from typedata._audit.report.numbers import number, span
from typedata._audit.report.pictures import is_image
from typedata._audit.report.summary import Summary
from typedata._check.rules.rule import kinds_of
from typedata._collate.columns.rows import as_array
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field
from typedata._schema.text import first_few

SMALLER_SCALAR, SMALLER_ARRAY = 10, 4
"""How many times smaller than all others a number, or an array's peak, must be to be odd."""
LEAST_FLAT = 16
"""The fewest elements that are called flat if they are equal."""

_NAMES = {
    *("id", "uid", "idx", "identifier", "key", "hash", "seed"),
    *("code", "zip", "zipcode", "status", "port"),
}
"""The last words of keys whose numbers are names, and have no order."""
_SETTINGS = {"sr", "samplerate", "fps", "hz", "sampling"}
_FACTORS = {
    255: "one of the two is 0..255, and the other 0..1",
    32768: "one of the two is 16-bit PCM, and the other -1..1",
    1000: "they may be in another unit, such as grams for kilograms",
}
_LOOK = "Look at them: a typing error, another unit or a broken sensor? Mend or exclude them."
_MISSING = (
    "A model would take it for a measurement. Give None and declare the field optional, give NaN "
    "with finite=False, or declare it as ignore_index."
)
_FLAT = "A file that failed to decode, silence or a stuck sensor? Mend or exclude them."
_CONSTANT = "Did they come from another source? If it is a sample rate, resample them."
RARE_CLASS = "If it is no class, mend them. If it is one, declare the classes in a schema."


class OddValues(LedgerCollector[str]):
    """Notes each scalar, and each array's least and greatest number in each channel."""

    def add(self, chunk: Chunk) -> None:
        for column, positions in located_columns(chunk):
            field = column.field
            if not len(positions) or not _is_measured(field, chunk):
                continue
            if not field.axes and (values := stacked(column)) is not None:
                self.ledger.add(field.name, positions, _compact(counted(values, field)))
                continue
            numbers, bounds, sizes = extremes_of(column)
            if not field.axes:
                self.ledger.add(field.name, positions, bounds[:, 0, 0])
                continue
            may_be_flat = np.broadcast_to((sizes >= LEAST_FLAT)[:, None], bounds[:, 0].shape)
            notes = np.concatenate([bounds, may_be_flat[:, None]], 1)
            self.ledger.add(field.name, as_array(positions)[numbers], notes)

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        for field in scan.plan.all_fields:
            if field.name in self.ledger:
                judge = _Arrays if field.axes else _Scalars
                with np.errstate(all="ignore"):
                    yield from list(judge(scan, field, self.ledger[field.name]).warnings())


def _is_measured(field: Field, chunk: Chunk) -> bool:
    if not holds_numbers(field) or not kinds_of(field.spec) <= {"integer", "float"}:
        return False
    # Declared classes are known to be right, and the ids of names have no order.
    is_guessed = chunk.inferred is not None and isinstance(field.spec.classes, int)
    return field.spec.index_into is None and (field.spec.classes is None or is_guessed)


def _compact(values: np.ndarray) -> np.ndarray:
    """A copy of the values, as float32 if that holds them all."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if (narrow == values).all() else values.astype(np.float64)


class _Judge:
    """Judges one field. A value that one warning has named is left out of the next."""

    def __init__(self, scan: Scan, field: Field, entries: Entries) -> None:
        self.scan, self.field, self.entries = scan, field, entries
        self.words = words_of(field.key)

    def warning(self, kind: str, seen: str, hint: str, marked: np.ndarray) -> Problem:
        return self.scan.warning(self.field.name, kind, seen, hint, self.entries.positions(marked))

    def sentinel(self, found: list[float], marked: np.ndarray, where: str = "") -> Problem:
        seen = f"{' and '.join(map(number, found))}{where} looks like a mark for a missing value"
        return self.warning("sentinel", seen, _MISSING, marked)


def _spread(marked: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Marks for all values, from marks for those that `among` has chosen."""
    spread = np.zeros(len(among), bool)
    spread[among] = marked
    return spread


def _hint_for(odd: np.ndarray, rest: np.ndarray) -> str:
    """The hint for odd sizes, which names their factor if that is a well-known one."""
    ratio = np.median(odd) / np.median(rest)
    if not 0 < ratio < math.inf:
        return _LOOK
    factor = min(_FACTORS, key=lambda each: abs(abs(math.log(ratio)) - math.log(each)))
    restored = odd / factor if ratio > 1 else odd * factor
    if np.mean((rest.min() / 2 <= restored) & (restored <= rest.max() * 1.01)) < 0.9:
        return _LOOK
    action = "Divided" if ratio > 1 else "Multiplied"
    return f"{action} by {factor}, they would be like the others: {_FACTORS[factor]}."


class _Scalars(_Judge):
    """Judges a field that holds one number."""

    def warnings(self) -> Iterator[Problem]:
        values = self.entries.values
        left = ~np.isnan(values)
        counted = values if left.all() else values[left]
        if len(counted) < LEAST_VALUES or counted.min() == counted.max():
            return
        if found := sentinels_in(counted, are_scalars=True):
            marked = np.isin(values, found)
            yield self.sentinel(found, marked)
            left &= ~marked
            counted = values[left]
        if self.field.spec.id or _NAMES.intersection(self.words[-1:]):
            return
        if (odd := self._exceptions(counted)) is not None:
            seen = f"it is {number(counted[~odd][0])} in most samples, but {span(counted[odd])}"
            yield self.warning("nearly constant", seen, _CONSTANT, _spread(odd, left))
        elif (odd := apart(counted, counted) | far_smaller(counted, SMALLER_SCALAR, 2)).any():
            seen = f"all other values are {span(counted[~odd])}, but it is {span(counted[odd])}"
            hint = _hint_for(abs(counted[odd]), abs(counted[~odd]))
            yield self.warning("outliers", seen, hint, _spread(odd, left))
        elif self.field.spec.type.startswith("int") and self._holds_classes():
            yield from self._rare_classes(counted, left)

    def _holds_classes(self) -> bool:
        return self.field.spec.classes is not None or not LABELS.isdisjoint(self.words)

    def _exceptions(self, values: np.ndarray) -> np.ndarray | None:
        """Marks the few values of a field that is otherwise constant."""
        usual = np.median(drawn(values))
        if usual in (0, 1) or self._holds_classes():  # a flag, or a count
            return None
        if np.mean(drawn(values) == usual) < 0.25:
            return None
        odd = values != usual
        count, words = int(odd.sum()), set(self.words)
        is_setting = words & _SETTINGS or {"sample", "rate"} <= words or self.words == ["rate"]
        is_few = is_rare(count, len(values)) or count <= round(LARGE_SHARE * len(values))
        return odd if count and (is_few or (is_setting and 2 * count < len(values))) else None

    def _rare_classes(self, ids: np.ndarray, among: np.ndarray) -> Iterator[Problem]:
        found, counts = np.unique(ids, return_counts=True)
        if (are_rare := far_rarer(counts)).any():
            seen = rare_classes(list(map(number, found[are_rare])), int(counts[~are_rare].min()))
            marked = _spread(np.isin(ids, found[are_rare]), among)
            yield self.warning("rare class", seen, RARE_CLASS, marked)


def rare_classes(names: list[str], others: int) -> str:
    return f"every other class has {others:,} samples or more, but it is {first_few(names)}"


class _Arrays(_Judge):
    """Judges a field that holds arrays, by the least and the greatest number of each."""

    def warnings(self) -> Iterator[Problem]:
        notes = self.entries.values.astype(np.float64)
        self.low, self.high, self.may_be_flat = notes[:, 0], notes[:, 1], notes[:, 2] > 0
        self.left = ~np.isnan(self.low).all(1)
        """The values that have numbers, and that no warning has named."""
        spec = self.field.spec
        self.are_ids = bool(spec.classes or spec.array_type == "Mask") or not (
            MASKS | LABELS
        ).isdisjoint(self.words)
        self.is_signal = not self.are_ids and (
            "float" in spec.type or is_image(self.field) or not AUDIO.isdisjoint(self.words)
        )
        if self.left.sum() < LEAST_VALUES:
            return
        for find in (self._sentinels, self._flat, self._scales, self._outliers):
            for problem, marked in find():
                self.left &= ~marked
                yield problem

    def _channels(self) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
        """For each channel: its name, the values that count in it, and their bounds."""
        count = self.low.shape[1]
        for channel in range(count):
            among = self.left & ~np.isnan(self.low[:, channel])
            if among.sum() >= LEAST_VALUES:
                where = f" in channel {channel}" if count > 1 else ""
                yield where, among, self.low[among, channel], self.high[among, channel]

    def _sentinels(self) -> Iterator[tuple[Problem, np.ndarray]]:
        found: dict[float, np.ndarray] = {}
        for _, among, low, high in self._channels():
            for value in sentinels_in(np.concatenate([low, high]), are_scalars=False):
                marked = (low == value) | (high == value)
                # The last token of a vocabulary, or the -1 that marks a root, is in most samples.
                is_ordinary = value == -1 or (value > 0 and "float" not in self.field.spec.type)
                if not is_ordinary or 2 * marked.sum() < len(marked):
                    found[value] = found.get(value, False) | _spread(marked, among)
        for value, marked in sorted(found.items()):
            yield self.sentinel([value], marked), marked

    def _flat(self) -> Iterator[tuple[Problem, np.ndarray]]:
        ranges = np.fmax.reduce(self.high - self.low, 1)
        if self.are_ids or not (self.is_signal or np.median(ranges[self.left]) >= LEAST_FLAT):
            return
        is_flat = (self.low == self.high) & self.may_be_flat
        whole = self.left & is_flat.all(1)
        if self.low.shape[1] >= LEAST_FLAT:  # a vector, whose channels are single numbers
            whole |= self.left & (self.low.min(1) == self.high.max(1))
        if 0 < whole.sum() < self.left.sum() / 2:
            yield (
                self.warning("flat", f"it is {span(self.low[whole])} throughout", _FLAT, whole),
                whole,
            )
        for channel, (where, among, low, high) in enumerate(self._channels()):
            # Rain is mostly 0, so a window in which it stays 0 is ordinary.
            stuck = _spread(np.logical_and(low == high, low != np.median(low)), among)
            stuck &= self.may_be_flat[:, channel]
            if where and stuck.any() and 2 * (low == high).sum() < len(low):
                yield self.warning("flat", f"it does not change{where}", _FLAT, stuck), stuck

    def _scales(self) -> Iterator[tuple[Problem, np.ndarray]]:
        if not self.is_signal:
            return
        peaks = np.fmax.reduce(np.maximum(self.high, -self.low), 1)[self.left]
        odd = far_smaller(peaks, SMALLER_ARRAY)
        if self.field.spec.boxes and np.median(peaks) > SMALLER_SCALAR:
            odd |= peaks <= 1  # normalised, among pixels
        if not odd.any():
            odd = far_smaller(np.where(peaks > 0, 1 / peaks, 0), SMALLER_ARRAY)
        if odd.any():
            seen = (
                f"all other samples peak at {span(peaks[~odd])}, but it peaks at {span(peaks[odd])}"
            )
            marked = _spread(odd, self.left)
            yield self.warning("scale", seen, _hint_for(peaks[odd], peaks[~odd]), marked), marked

    def _outliers(self) -> Iterator[tuple[Problem, np.ndarray]]:
        for where, among, low, high in self._channels():
            if (odd := apart(low, high)).any() and not odd.all():
                least, greatest = low[~odd].min(), high[~odd].max()
                beyond = np.concatenate([low[low < least], high[high > greatest]])
                if len(beyond):
                    usual = span(np.array([least, greatest]))
                    seen = f"all other values{where} are {usual}, but it has {span(beyond)}"
                    marked = _spread(odd, among)
                    yield self.warning("outliers", seen, _LOOK, marked), marked
