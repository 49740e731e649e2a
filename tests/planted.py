"""A made detection dataset, and the faults that tests plant in it."""

import numpy as np
import torch
from jaxtyping import Float32, Int64, UInt8
from torch import Tensor

from typedata import Schema, field


class Scene(Schema, ragged="h w n"):
    image: UInt8[Tensor, "3 h w"]
    boxes: Float32[Tensor, "n 4"] = field(boxes="xyxy", within="h w")
    labels: Int64[Tensor, "n"] = field(classes=5)
    embedding: Float32[Tensor, "d"]
    weight: float = field(min=0, max=1)
    path: str


def scene(i):
    rng = np.random.default_rng(i)
    height, width, count = rng.integers(12, 20), rng.integers(12, 20), 2 + i % 4
    corners = rng.uniform(0, 5, (count, 2))
    return {
        "image": torch.from_numpy(rng.integers(0, 256, (3, height, width), np.uint8)),
        "boxes": torch.from_numpy(np.hstack([corners, corners + 5])).float(),
        "labels": torch.arange(count),
        "embedding": torch.ones(8),
        "weight": rng.random(),
        "path": f"{i}.jpg",
    }


def _unreadable(sample):
    raise OSError("truncated file")


def _with(key, change):
    return lambda sample: {**sample, key: change(sample[key])}


UNDECLARED = {
    "rank": ("labels", _with("labels", lambda labels: labels[0])),
    "grey": ("image", _with("image", lambda image: image[:1])),
    "channels last": ("image", _with("image", lambda image: image.permute(1, 2, 0))),
    "dtype": ("image", _with("image", lambda image: image / 255)),
    "type": ("path", _with("path", len)),
    "missing key": ("weight", lambda s: {k: v for k, v in s.items() if k != "weight"}),
    "extra key": ("debug", lambda sample: {**sample, "debug": 1}),
    "none": ("path", _with("path", lambda _: None)),
    "no sample": (None, lambda sample: None),
    "nan": ("embedding", _with("embedding", lambda values: values * torch.nan)),
    "sizes disagree": ("labels", _with("labels", lambda labels: labels[1:])),
    "will not stack": ("embedding", _with("embedding", lambda values: values[1:])),
    "grad": ("embedding", _with("embedding", lambda values: values.requires_grad_())),
    "unreadable": (None, _unreadable),
}
"""The field and the edit of each fault that shows without a declaration."""

DECLARED = {
    "class": ("labels", _with("labels", lambda labels: labels + 4)),
    "range": ("weight", _with("weight", lambda weight: weight + 2)),
    "box area": ("boxes", _with("boxes", lambda boxes: boxes[:, [0, 1, 0, 1]])),
    "box outside": ("boxes", _with("boxes", lambda boxes: boxes + 30)),
}
FAULTS = UNDECLARED | DECLARED


class Scenes:
    """Untyped. `faults` maps an index to the name of a fault."""

    def __init__(self, size=40, faults=None):
        self.size, self.faults = size, faults or {}

    def __len__(self):
        return self.size

    def __getitem__(self, i):
        return FAULTS[self.faults[i]][1](scene(i)) if i in self.faults else scene(i)


def one_of_each(kinds, size=1000):
    """Each fault in one sample, the first among them, and what `check` should then find."""
    faults = {number * 53: kind for number, kind in enumerate(kinds)}
    return Scenes(size, faults), [(index, FAULTS[kind][0]) for index, kind in faults.items()]


def found(report):
    return [(error.index, error.field) for error in report.errors]
