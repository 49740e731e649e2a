"""Masks of 0 and 255 that a lossy format has blurred."""

from collections.abc import Iterator

import numpy as np

from typedata._audit.collector import CaseCollector, Chunk, Scan
from typedata._audit.collectors.column_values import located_columns, pieces_of
from typedata._audit.infer.consensus import LABELS, words_of
from typedata._audit.infer.coordinates import MASKS
from typedata._audit.report.summary import Summary
from typedata._schema.errors import Problem
from typedata._schema.spec.layout import Field

RINGING = 32
"""How far from 0 and from 255 most of JPEG's errors stay."""
RINGING_SHARE = 0.7
"""The least share of the values between 0 and 255 that lie so near. A soft edge has a quarter."""
LEAST_SHADES = 3
"""The fewest distinct values near each end. Class ids beside a void of 255 have none up there."""

_NAMES = {*MASKS, *LABELS, "seg", "gt", "target", "annotation"}
_SEEN = "a mask of 0 and 255 has many values just beside those, as JPEG leaves them"
_HINT = "Each would be a class. Threshold it, as with mask > 127, and save masks as PNG."


class JpegMasks(CaseCollector):
    """Warns of masks with the ringing of JPEG."""

    def add(self, chunk: Chunk) -> None:
        for column, positions in located_columns(chunk):
            if _may_be_mask(column.field):
                for position, [mask] in zip(positions, pieces_of(column), strict=True):
                    if mask.size and _rings(mask):
                        self.cases[column.field.name].append(position)

    def finish(self, scan: Scan, summary: Summary) -> Iterator[Problem]:
        for name, positions in sorted(self.cases.items()):
            yield scan.warning(name, "blurred mask", _SEEN, _HINT, positions)


def _may_be_mask(field: Field) -> bool:
    spec = field.spec
    if field.kind != "tensor" or field.depth or len(field.axes) < 2 or spec.type == "bool":
        return False
    is_named = spec.array_type == "Mask" or not _NAMES.isdisjoint(words_of(field.key))
    return is_named and "complex" not in spec.type


def _rings(mask: np.ndarray) -> bool:
    scale = 255 if mask.dtype.kind == "f" and mask.max() == 1 else 1
    if mask.max() != 255 // scale or mask.min() != 0:
        return False
    between = mask[(mask > 0) & (mask < 255 // scale)] * scale
    dark, light = between[between < RINGING], between[between > 255 - RINGING]
    if 2 * len(between) > mask.size or len(dark) + len(light) < RINGING_SHARE * len(between):
        return False
    return min(len(np.unique(dark)), len(np.unique(light))) >= LEAST_SHADES
