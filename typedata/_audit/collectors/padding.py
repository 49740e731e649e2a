"""What padding would cost in shuffled batches, and which setting would cut it."""

import numpy as np

from typedata._audit.report.summary import Padding
from typedata._schema.spec.layout import Dim, Field, Layout

SIMULATED_BATCHES = 64
WORTH_CUTTING = 0.05
"""The least cut in the share of padding for which a setting is offered."""


def padding_of(layout: Layout, sizes: np.ndarray, batch_size: int) -> list[Padding]:
    """The padding of each set of dims that a field is padded on.

    `sizes` is `[samples, ragged dims, 2]`: the longest piece, and the sum of the pieces.
    """
    shapes = dict.fromkeys(filter(None, map(_padded_dims, layout.fields)))
    return [_Batches(layout, sizes, dims, batch_size).advise() for dims in shapes]


def _padded_dims(field: Field) -> tuple[Dim, ...]:
    dims = [dim for axis in field.axes for dim in axis.dims if dim.ragged and field.lays_out(dim)]
    if all(dim.packed for dim in dims):
        return ()
    return tuple(dims)


class _Batches:
    """Simulates batches of the samples whose sizes were kept."""

    def __init__(
        self, layout: Layout, sizes: np.ndarray, dims: tuple[Dim, ...], batch_size: int
    ) -> None:
        self.dims = dims
        sizes = sizes[:, [layout.ragged.index(dim) for dim in dims]]
        self.longest = sizes[:, :, 0]
        innermost = [not any(other.outer is dim for other in dims) for dim in dims]
        self.elements = sizes[:, innermost, 1].astype(float).prod(axis=1)
        for outer in filter(None, dict.fromkeys(dim.outer for dim in dims)):
            # Only the sums of a list's heights and of its widths are kept: assume mean images.
            sides = sum(dim.outer is outer for dim in dims)
            self.elements /= np.maximum(sizes[:, dims.index(outer), 1], 1) ** (sides - 1)
        self.batch_size = min(batch_size, len(sizes))

    def share(self, order: np.ndarray, *, rounded: bool = True) -> float:
        starts = np.arange(0, len(order), self.batch_size)
        room = np.diff(starts, append=len(order)).astype(float)
        for dim, lengths in zip(self.dims, self.longest[order].T, strict=True):
            assert dim.ragged is not None
            if dim.packed:
                room *= np.add.reduceat(lengths, starts) / np.diff(starts, append=len(order))
                continue
            longest = np.maximum.reduceat(lengths, starts).tolist()
            if rounded:
                longest = list(map(dim.ragged.padded, longest))
            room *= longest
        if not room.any():
            return 0.0
        return float(1 - self.elements[order].sum() / room.sum())

    def advise(self) -> Padding:
        count, rng = len(self.elements), np.random.default_rng(0)
        epochs = -(-SIMULATED_BATCHES * self.batch_size // count)
        shuffled = np.concatenate([rng.permutation(count) for _ in range(epochs)])
        share = self.share(shuffled)
        outer = [n for n, dim in enumerate(self.dims) if not dim.outer and not dim.packed]
        settings = {}
        if outer:
            names = " ".join(dict.fromkeys(self.dims[number].name for number in outer))
            settings[f'bucket_by="{names}"'] = self.share(np.lexsort(self.longest.T[outer][::-1]))
        for option in ("pad_to", "pad_to_multiple_of"):
            if any(getattr(dim.ragged, option) for dim in self.dims):
                settings[f"no {option}"] = self.share(shuffled, rounded=False)
        best = min(settings, key=settings.__getitem__, default=None)
        names = " ".join(dim.name for dim in self.dims)
        if best is None or settings[best] > share - WORTH_CUTTING:
            return Padding(names, share, None, share)
        return Padding(names, share, best, settings[best])
