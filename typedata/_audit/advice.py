"""What a survey says about the dataset as a whole: warnings, and the cost of padding."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from typedata._audit.pictures import is_image
from typedata._audit.survey import Cases, Survey
from typedata._errors import Problem
from typedata._spec.layout import Dim, Field, Layout

SCALED_TWICE = 0.005
"""A little over 1/255."""
SIMULATED_BATCHES = 64
WORTH_CUTTING = 0.05
"""A setting is offered if it lowers the share of padding by this much."""


def warnings_of(layout: Layout, survey: Survey) -> Iterator[Problem]:
    for field in layout.fields:
        spec, values = field.spec, survey.values.get(field.name)
        if values is None or not values.seen:
            continue
        if spec.boxes and not spec.normalized and values.high <= 1:
            yield Problem(
                field.name,
                "tiny boxes",
                f"declared in pixels, but no coordinate of any box is above {values.high:.4g}",
                "They look normalized. Declare normalized=True, or multiply by the image's size.",
            )
        like_image = is_image(field) or (len(field.axes) >= 2 and spec.max == 1)
        if like_image and values.low >= 0 and 0 < values.high <= SCALED_TWICE:
            yield Problem(
                field.name,
                "dark images",
                f"the maximum of all images is {values.high:.4g}",
                "Were they scaled twice? ToTensor() already divides by 255.",
            )
        if cases := survey.cases.get(("no label", field.name)):
            yield Problem(
                field.name,
                "no label",
                f"no label is left after truncation, only {spec.ignore_index}, in {_which(cases)}",
                "A batch of these has a NaN loss. Raise max_length, cut the other end, or filter.",
            )
    for (kind, name), cases in survey.cases.items():
        if kind == "unpicklable":
            hint = "A worker process cannot send it. Drop the field, or use worker_method='thread'."
            yield Problem(name, kind, f"cannot be pickled in {_which(cases)}", hint)


def _which(cases: Cases) -> str:
    return f"{counted(cases.count, 'sample')} ({listed(cases.first, cases.count)})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(first: list[int], count: int) -> str:
    return ", ".join([*map(str, first), *["..."] * (count > len(first))])


class Padding(NamedTuple):
    """The share of padding in the fields on some dims, estimated for shuffled batches."""

    dims: str
    share: float
    setting: str | None
    """What would cut it, if anything would."""
    share_with_setting: float


def padding_of(layout: Layout, survey: Survey, batch_size: int) -> list[Padding]:
    shapes = dict.fromkeys(filter(None, map(_padded_dims, layout.fields)))
    if not len(survey.sizes):
        return []
    return [_Batches(layout, survey, dims, batch_size).advise() for dims in shapes]


def _padded_dims(field: Field) -> tuple[Dim, ...]:
    dims = [dim for axis in field.axes for dim in axis.dims if dim.ragged and field.lays_out(dim)]
    return tuple(dims) if not all(dim.packed for dim in dims) else ()


class _Batches:
    """Simulates batches of the samples whose sizes were kept."""

    def __init__(
        self, layout: Layout, survey: Survey, dims: tuple[Dim, ...], batch_size: int
    ) -> None:
        self.dims = dims
        sizes = survey.sizes[:, [layout.ragged.index(dim) for dim in dims]]
        self.longest = sizes[:, :, 0]
        innermost = [not any(other.outer is dim for other in dims) for dim in dims]
        self.elements = sizes[:, innermost, 1].astype(float).prod(axis=1)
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
            room *= list(map(dim.ragged.padded, longest)) if rounded else longest
        return float(1 - self.elements[order].sum() / room.sum()) if room.any() else 0.0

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
        if best is None or settings[best] > share - WORTH_CUTTING:
            best = None
        names = " ".join(dim.name for dim in self.dims)
        return Padding(names, share, best, settings[best] if best else share)
