"""Arrays that hold sentinels or outliers, are flat, or have another scale than all others."""

from collections.abc import Iterator

import numpy as np

from typedata._audit.collectors.odd.judge import LOOK, Judge, hint_for, spread
from typedata._audit.collectors.odd.outliers import (
    LEAST_VALUES,
    apart,
    far_smaller,
)
from typedata._audit.collectors.odd.sentinels import sentinels_in
from typedata._audit.infer.consensus import LABELS
from typedata._audit.infer.coordinates import MASKS
from typedata._audit.infer.dims import AUDIO
from typedata._audit.report.numbers import span
from typedata._audit.report.pictures import is_image
from typedata._schema.errors import Problem

OTHER_SCALE = 4
"""The factor between an odd peak and all others."""
LEAST_PIXELS = 10
"""The greatest coordinate from which boxes are surely in pixels."""
LEAST_FLAT = 16
"""The fewest elements that are called flat if they are equal."""

_FLAT = "A file that failed to decode, silence or a stuck sensor? Mend or exclude them."


class Arrays(Judge):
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
                    found[value] = found.get(value, False) | spread(marked, among)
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
            stuck = spread(np.asarray((low == high) & (low != np.median(low))), among)
            stuck &= self.may_be_flat[:, channel]
            if where and stuck.any() and 2 * (low == high).sum() < len(low):
                yield self.warning("flat", f"it does not change{where}", _FLAT, stuck), stuck

    def _scales(self) -> Iterator[tuple[Problem, np.ndarray]]:
        if not self.is_signal:
            return
        peaks = np.fmax.reduce(np.maximum(self.high, -self.low), 1)[self.left]
        odd = far_smaller(peaks, OTHER_SCALE)
        if self.field.spec.boxes and np.median(peaks) > LEAST_PIXELS:
            odd |= peaks <= 1  # normalised, among pixels
        if not odd.any():
            odd = far_smaller(np.where(peaks > 0, 1 / peaks, 0), OTHER_SCALE)
        if odd.any():
            seen = (
                f"all other samples peak at {span(peaks[~odd])}, but it peaks at {span(peaks[odd])}"
            )
            marked = spread(np.asarray(odd), self.left)
            yield self.warning("scale", seen, hint_for(peaks[odd], peaks[~odd]), marked), marked

    def _outliers(self) -> Iterator[tuple[Problem, np.ndarray]]:
        for where, among, low, high in self._channels():
            if (odd := apart(low, high)).any() and not odd.all():
                least, greatest = low[~odd].min(), high[~odd].max()
                beyond = np.concatenate([low[low < least], high[high > greatest]])
                if len(beyond):
                    usual = span(np.array([least, greatest]))
                    seen = f"all other values{where} are {usual}, but it has {span(beyond)}"
                    marked = spread(odd, among)
                    yield self.warning("outliers", seen, LOOK, marked), marked
