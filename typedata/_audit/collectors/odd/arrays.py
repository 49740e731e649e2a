"""Arrays that hold sentinels or outliers, are flat, or have another scale than all others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from typedata._audit.collector import Scan
from typedata._audit.collectors.odd.judge import FULL_SCALES, LOOK, Bounds, Judge, hint_for
from typedata._audit.collectors.odd.outliers import LEAST_VALUES, apart, drawn, far_smaller
from typedata._audit.collectors.odd.sentinels import sentinels_in
from typedata._audit.infer.consensus import LABELS
from typedata._audit.infer.coordinates import MASKS
from typedata._audit.infer.dims import AUDIO
from typedata._audit.report.numbers import span
from typedata._batch.display.frames import is_image
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field

OTHER_SCALE = 4
"""The factor between an odd peak and all others."""
LEAST_PIXELS = 10
"""The greatest coordinate from which boxes are surely in pixels."""
LEAST_RANGE = 16
"""The usual range of an array of integers, from which one value throughout is odd."""

_FLAT = "A file that failed to decode, silence or a stuck sensor? Mend or exclude them."


class Arrays(Judge):
    """Judges a field that holds arrays, by the least and the greatest number of each."""

    def __init__(self, scan: Scan, field: Field) -> None:
        super().__init__(scan, field)
        spec, words = field.spec, set(self.words)
        self.are_floats = "float" in spec.type
        self.are_ids = bool(spec.classes or spec.array_type == "Mask" or words & (MASKS | LABELS))
        is_measured = self.are_floats or is_image(field) or bool(words & AUDIO)
        self.is_signal = is_measured and not self.are_ids

    def warnings(self, whole: Bounds, channels: list[Bounds]) -> Iterator[Problem]:
        yield from self._sentinels([whole, *channels])
        for find, each in [
            (self._flat, [whole]),
            (self._stuck, channels),
            (self._scale, [whole]),
            (self._outliers, [*channels, whole]),
        ]:
            for bounds in self._usable(each):
                yield from find(bounds)

    def _usable(self, all_bounds: Iterable[Bounds]) -> Iterator[Bounds]:
        return (each for each in map(self.left, all_bounds) if len(each.low) >= LEAST_VALUES)

    def _sentinels(self, all_bounds: list[Bounds]) -> Iterator[Problem]:
        found = defaultdict(list)
        for low, high, positions, *_ in self._usable(all_bounds):
            both = low if low is high else np.concatenate([low, high])
            for value in sentinels_in(both, are_scalars=False):
                marked = (low == value) | (high == value)
                # The last token of a vocabulary, or the -1 that marks a root, is in most samples.
                may_be_ordinary = value == -1 or (value > 0 and not self.are_floats)
                if not may_be_ordinary or 2 * marked.sum() < len(marked):
                    found[value].append(positions()[marked])
        for value in sorted(found):
            yield self.sentinel([value], np.concatenate(found[value]))

    def _flat(self, bounds: Bounds) -> Iterator[Problem]:
        low, high, positions, is_long, _ = bounds
        # Lists of lists are rather letters than tokens, and a line of dashes is ordinary text.
        are_tokens = not self.field.depth and np.median(drawn(high - low)) >= LEAST_RANGE
        if self.are_ids or not (self.is_signal or are_tokens):
            return
        if 0 < (is_flat := (low == high) & is_long).sum() < len(low) / 2:
            seen = f"it is {span(low[is_flat])} throughout"
            yield self.warning("flat", seen, _FLAT, positions()[is_flat])

    def _stuck(self, channel: Bounds) -> Iterator[Problem]:
        low, high, positions, is_long, where = channel
        if is_long is None or not 0 < (low == high).sum() < len(low) / 2:
            return
        # Rain is mostly 0, so a window in which it stays 0 is ordinary.
        if (is_stuck := (low == high) & is_long & (low != np.median(low))).any():
            yield self.warning("flat", f"it does not change{where}", _FLAT, positions()[is_stuck])

    def _scale(self, bounds: Bounds) -> Iterator[Problem]:
        if not self.is_signal:
            return
        peaks = np.maximum(bounds.high, -bounds.low)
        odd = far_smaller(peaks, OTHER_SCALE)
        if self.field.spec.boxes and np.median(peaks) > LEAST_PIXELS:
            odd |= peaks <= 1  # normalised, among pixels
        if not odd.any():
            odd = far_smaller(np.where(peaks > 0, 1 / peaks, 0), OTHER_SCALE)
        if odd.any():
            usual, theirs = peaks[~odd], peaks[odd]
            seen = f"all other samples peak at {span(usual)}, but it peaks at {span(theirs)}"
            is_unit = min(usual.max(), theirs.max()) <= 1
            hint = hint_for(theirs, usual, FULL_SCALES if is_unit else {})
            yield self.warning("scale", seen, hint, bounds.positions()[odd])

    def _outliers(self, bounds: Bounds) -> Iterator[Problem]:
        low, high, positions, _, where = bounds
        if not (odd := apart(low, high)).any() or odd.all():
            return
        least, greatest = low[~odd].min(), high[~odd].max()
        if len(beyond := np.concatenate([low[low < least], high[high > greatest]])):
            usual = span(np.array([least, greatest]))
            seen = f"all other values{where} are {usual}, but it has {span(beyond)}"
            yield self.warning("outliers", seen, LOOK, positions()[odd])
