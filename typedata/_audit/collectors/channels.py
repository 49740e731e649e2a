"""The mean and the standard deviation of each channel of the images, as `Normalize` takes them."""

import math
from typing import Self

import numpy as np

from typedata._audit.collector import Chunk, Collector, Scan
from typedata._audit.collectors.column_values import pieces_of, stacked
from typedata._audit.report.summary import Summary
from typedata._batch.display.frames import channels_last, is_image
from typedata._schema.errors import Problem

PIXELS = 4096
"""About the most pixels that are read of an image. A larger one is read on a grid."""
DIGITS = 4


class ChannelStatistics(Collector):
    """Collects the mean and the standard deviation of each image channel."""

    def __init__(self) -> None:
        self.sums: dict[str, np.ndarray] = {}
        """For each channel: the pixels' count, their sum, and the sum of their squares."""

    def add(self, chunk: Chunk) -> None:
        for field in filter(is_image, chunk.plan.fields):
            column = chunk.columns.by_field[field]
            blocks = [stacked(column)]
            if blocks[0] is None:
                blocks = [image[None] for [image] in pieces_of(column)]
            for images in blocks:
                if images is not None and images.ndim == 4 and images.size:
                    self._add(field.name, _sums(channels_last(field, images)))

    def _add(self, name: str, sums: np.ndarray) -> None:
        known = self.sums.get(name, np.zeros_like(sums))
        if known.shape == sums.shape:
            self.sums[name] = known + sums

    def merge(self, other: Self) -> None:
        for name, sums in other.sums.items():
            self._add(name, sums)

    def finish(self, scan: Scan, summary: Summary) -> list[Problem]:
        for name, (count, total, squares) in self.sums.items():
            if np.isfinite(squares).all():
                mean = total / count
                deviation = np.sqrt(np.maximum(squares / count - mean**2, 0))
                summary.fields[name] |= {"mean": _rounded(mean), "std": _rounded(deviation)}
        return []


def _sums(images: np.ndarray) -> np.ndarray:
    count, height, width, channels = images.shape
    step = math.isqrt(height * width // PIXELS) | 1  # odd, or it would follow JPEG's blocks
    grid = images[:, step // 2 % height :: step, step // 2 % width :: step]
    planes = np.ascontiguousarray(np.moveaxis(grid, -1, 0), np.float64).reshape(channels, -1)
    with np.errstate(all="ignore"):
        squares = np.einsum("cp,cp->c", planes, planes) / planes.shape[1]
        return np.stack([np.ones(channels), planes.mean(1), squares]) * (count * height * width)


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.{DIGITS}g}") for value in values.tolist()]
