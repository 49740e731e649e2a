"""Images that were resized or recompressed.

A sketch is an image's coarse pattern of light and dark: its lowest cosine frequencies, which do not
depend on its size, its dtype or its colours. Two images are alike if their patterns are close, and
far closer than either is to its other neighbours. That second test keeps apart the digits, or the
scans on one background, that all look alike.
"""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from typedata._audit.collectors.column_values import pieces_of, stacked
from typedata._audit.collectors.similar.pairs import Sides, Similarity, Sketches, distinct_pairs
from typedata._audit.collectors.similar.roles import LEAST_SIDE, may_be_image
from typedata._audit.infer.consensus import words_of
from typedata._batch.display.frames import channels_last
from typedata._collate.columns.column import Column
from typedata._schema.spec.layout import Field

FREQUENCIES = 8
"""The cosines on each axis. A sketch takes two bytes for each pair of them."""
BANDS = 48
"""The fewest bands that the rows of a large image are summed into, before the cosines are taken."""
LEAST_CONTRAST = 0.002
"""The pattern's share of an image's brightness, below which the image is flat."""
FARTHEST, FARTHEST_IF_LARGE, SMALL_SIDE = 0.2, 0.06, 48
"""The greatest distance between two patterns that are alike. Each has the length 1.

Beyond `SMALL_SIDE` pixels it shrinks, since a larger image's noise averages out.
"""
BLURRED = 2.5
"""How many times too far apart a pair may lie before blur is allowed for."""
SUREST = 0.005
"""Patterns are alike, whatever else lies near, within this share of their distance from the mean.

So a picture may have more than `NEIGHBOUR` copies, unless they are most of the dataset.
"""
NEIGHBOUR, CLOSER = 8, 0.22
"""A pair lies within `CLOSER` times the distance from either to its `NEIGHBOUR`-th nearest."""
LEAF, TREES = 128, 4
"""The search splits the images at random into sets of up to `LEAF`, and does so `TREES` times."""
ONE_LEAF = 1024
"""The most images among which all pairs are tried."""

_SPECTRA = {"spec", "spectrogram", "mel", "mfcc", "stft", "fbank"}
"""The keys of spectrograms, whose coarse pattern is much the same for two takes of one word."""
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SCALE = np.iinfo(np.int16).max


class Images(Similarity):
    seen = "the same picture, resized or recompressed"
    searched = 262_144
    hint = "Keep one of each, or keep them in one split."

    def applies_to(self, field: Field) -> bool:
        return may_be_image(field) and _SPECTRA.isdisjoint(words_of(field.key))

    def sketch(self, column: Column, rows: np.ndarray) -> Sketches:
        if (images := stacked(column)) is not None:
            found = _patterns(column.field, images if len(rows) == len(images) else images[rows])
        else:
            pieces = pieces_of(column)
            found = np.concatenate([_patterns(column.field, pieces[row][0][None]) for row in rows])
        has_pattern = found.any(1)
        return Sketches(rows[has_pattern], found[has_pattern])

    def pairs(self, sketches: np.ndarray, sides: Sides | None) -> np.ndarray:
        points = sketches.astype(np.float32)
        farthest = np.clip(FARTHEST * SMALL_SIDE / points[:, 0], FARTHEST_IF_LARGE, FARTHEST)
        points[:, 0] = 0
        points /= _SCALE
        least = SUREST * np.linalg.norm(points - points.mean(0), axis=1)
        rng, limits = np.random.default_rng(0), np.full(len(points), FARTHEST, np.float32)
        close = []
        for _ in range(1 if len(points) <= ONE_LEAF else TREES):
            for leaf in _leaves(points, rng):
                squares = _squared_distances(points[leaf])
                limits[leaf] = np.clip(CLOSER * _reach(squares), least[leaf], limits[leaf])
                close.append(_nearest(leaf, squares, BLURRED * limits[leaf], sides))
        pairs = distinct_pairs(close)
        distances = _distances_but_for_blur(points[pairs[:, 0]], points[pairs[:, 1]])
        return pairs[distances <= np.minimum(limits[pairs].min(1), farthest[pairs].max(1))]


def _patterns(field: Field, images: np.ndarray) -> np.ndarray:
    """The patterns of a stack of images of one size. That of a flat or a tiny image is all 0.

    The first number, which would be the brightness, is the image's shorter side.
    """
    if images.ndim == 3:
        images = images[..., None]
    elif images.ndim == 4:
        images = channels_last(field, images)
    if images.ndim != 4 or min(images.shape[1:3]) < LEAST_SIDE or not images.size:
        return np.zeros((len(images), FREQUENCIES**2), np.int16)
    height, width = images.shape[1:3]
    step = max(height // BANDS, 1)
    with np.errstate(all="ignore"):  # NaN and inf leave no pattern
        grey = _grey(_cosines(height, step), _banded(images, step))
        found = (grey @ _cosines(width, 1).T).reshape(len(images), -1)
        brightness = np.abs(found[:, :1])
        found[:, 0] = 0
        length = np.linalg.norm(found, axis=1, keepdims=True)
        is_clear = (length > LEAST_CONTRAST * brightness) & np.isfinite(length)
        found = np.rint(found / length * _SCALE)
        found[:, 0] = min(height, width, _SCALE)
        return np.where(is_clear, found, 0).astype(np.int16)


def _grey(cosines: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """The cosines down each column of the images' brightness, in the order of their memory."""
    count, height, width, channels = bands.shape
    weights = _LUMA if channels >= len(_LUMA) else np.ones(1, np.float32)
    # Not with @, whose threads would spin on the cores that other workers decode on.
    product = partial(np.einsum, "fh,...hw->...fw", cosines)
    if bands.flags.c_contiguous:
        found = product(bands.reshape(count, height, -1)).reshape(count, -1, width, channels)
    else:
        found = np.moveaxis(product(np.ascontiguousarray(np.moveaxis(bands, -1, 1))), 1, -1)
    return np.sum([found[..., channel] * weight for channel, weight in enumerate(weights)], axis=0)


def _banded(images: np.ndarray, step: int) -> np.ndarray:
    """The sums of each `step` rows. Every pixel counts, since a grid would alias with print."""
    if step == 1:
        return images.astype(np.float32)
    count, height, *row = images.shape
    whole = height - height % step
    dtype = np.uint16 if images.dtype == np.uint8 and step <= 256 else np.float32
    sums = [images[:, :whole].reshape(count, -1, step, *row).sum(2, dtype)]
    if whole < height:
        sums.append(images[:, whole:].sum(1, dtype, keepdims=True))
    return np.concatenate(sums, 1, dtype=np.float32)


@lru_cache(maxsize=256)
def _cosines(size: int, step: int) -> np.ndarray:
    """Each cosine's mean over each band of `step` pixels, as `[FREQUENCIES, bands]`."""
    edges = np.append(np.arange(0, size, step), size) / size
    centres, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    frequencies = np.arange(FREQUENCIES)[:, None]
    means = np.cos(np.pi * frequencies * centres) * np.sinc(frequencies * widths / 2)
    means[1:] *= np.sqrt(2)
    return (means / size).astype(np.float32)


def _leaves(points: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Sets of near points. Each split is at the median, so copies cannot make a set large."""
    due = [np.arange(len(points))]
    while due:
        rows = due.pop()
        if len(rows) <= LEAF or len(points) <= ONE_LEAF:
            yield rows
            continue
        one, other = points[rows[rng.integers(len(rows), size=2)]]
        half = len(rows) // 2
        rows = rows[(points[rows] @ (one - other)).argpartition(half)]
        due += [rows[:half], rows[half:]]


def _squared_distances(points: np.ndarray) -> np.ndarray:
    """The squared distance between each two points, with inf between a point and itself."""
    points = points - points[:1]  # or rounding would swamp the distances within a tight set
    norms = np.einsum("ij,ij->i", points, points)
    squares = np.maximum(norms[:, None] + norms - 2 * (points @ points.T), 0)
    np.fill_diagonal(squares, np.inf)
    return squares


def _reach(squares: np.ndarray) -> np.ndarray:
    """Each point's distance from its `NEIGHBOUR`-th nearest, or else from its farthest."""
    if len(squares) <= 2:
        return np.full(len(squares), np.inf)
    return np.sqrt(np.sort(squares, axis=1)[:, min(NEIGHBOUR, len(squares) - 1) - 1])


def _nearest(
    leaf: np.ndarray, squares: np.ndarray, limits: np.ndarray, sides: Sides | None
) -> np.ndarray:
    """Each point with the nearest before it in its leaf, or each of B's with the nearest of A's."""
    is_close = squares <= limits[:, None] ** 2
    if sides is None:
        is_close &= np.tri(len(leaf), k=-1, dtype=bool)
    else:
        is_close &= sides.b[leaf, None] & sides.a[leaf]
    rows = np.flatnonzero(is_close.any(1))
    partners = np.where(is_close[rows], squares[rows], np.inf).argmin(1)
    return np.stack([leaf[partners], leaf[rows]], 1)


def _distances_but_for_blur(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The distances within pairs of patterns, less the part that blurring one of them explains.

    Shrinking a small image damps each frequency by about its square.
    """
    squares = np.arange(FREQUENCIES, dtype=np.float32) ** 2
    middle, apart = (ours + theirs) / 2, ours - theirs
    blur = middle * np.add.outer(squares, squares).ravel()
    blur -= middle * np.vecdot(blur, middle)[:, None]
    explained = np.vecdot(apart, blur) ** 2 / np.maximum(np.vecdot(blur, blur), 1e-12)
    return np.sqrt(np.maximum(np.vecdot(apart, apart) - explained, 0))
