"""Samples for a drawn schema: first their true values, then in the forms that datasets give."""

import numpy as np
import torch

from tests.generated.schemas import CLASS_NAMES, OBJECTS

STATIC_SIZE = 2


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


class Truth:
    """One sample. `values` has plain float64 arrays, in lists where a dim has `per`."""

    def __init__(self, root, rng):
        self.rng, self.sizes, self.values = rng, {}, {}
        self.faulty = {}
        """For each field with `repair`, the rows without area."""
        self.clipped = {}
        self._fill(root)

    def _fill(self, record):
        for field in record.fields:
            if field.kind == "computed" or (field.optional and self.rng.random() < 0.4):
                continue
            if field.kind == "record":
                self.values[field] = True
                self._fill(field)
            elif field.kind == "object":
                self.values[field] = pick(self.rng, OBJECTS[field.annotation])
            else:
                self.values[field] = self._nested(field, ())

    def size(self, dim, place=()):
        if dim.options is None:
            return STATIC_SIZE
        if (dim, place) not in self.sizes:
            high = 4 if dim.option("truncate") else min(4, dim.longest or 4)
            self.sizes[dim, place] = int(self.rng.integers(dim.option("min_length") or 0, high + 1))
        return self.sizes[dim, place]

    def _nested(self, field, place):
        shape = []
        for axis in field.axes[len(place) :]:
            if axis.dim is None:
                shape += axis.sizes
            elif len(place) < field.depth:
                count = self.size(axis.dim, place)
                return [self._nested(field, (*place, item)) for item in range(count)]
            else:
                shape.append(
                    (axis.formula or int)(self.size(axis.dim, place * bool(axis.dim.outer)))
                )
        return (
            self._boxes(field, shape[0]) if "boxes" in field.options else self._array(field, shape)
        )

    def _array(self, field, shape):
        options, high = field.options, 2 if field.dtype == "bool" else 3
        if "index_into" in options:
            high = min(self.size(field.of[0]), field.of[0].longest or 99)
        array = np.array(self.rng.integers(0, max(high, 1), shape), float)
        if "float" in field.dtype:
            array = array + 0.25
        if "ignore_index" in options:
            array = np.where(
                self.rng.random(shape) < (0.2 if high else 2), options["ignore_index"], array
            )
        if options.get("finite") is False:
            array = np.where(self.rng.random(shape) < 0.2, np.nan, array)
        return np.asarray(array)

    def _boxes(self, field, count):
        height, width = [self.size(dim) for dim in field.of] or (1, 1)
        starts = self.rng.integers(0, 4, (count, 2)) / 8
        corners = np.concatenate([starts, starts + 0.5], 1) * [width, height, width, height]
        clipped = corners.copy()
        if "repair" in field.options:
            fault = self.rng.integers(0, 5, count)
            corners[fault == 0, 2] = corners[fault == 0, 0]
            corners[fault == 1, 3], clipped[fault == 1, 3] = height + 1, height
            self.faulty[field] = np.flatnonzero(fault == 0)
        self.clipped[field] = in_format(clipped, field.options["boxes"])
        return in_format(corners, field.options["boxes"])


def in_format(corners, box_format):
    start, end = corners[:, :2], corners[:, 2:]
    halves = {"xyxy": (start, end), "xywh": (start, end - start)}
    return np.concatenate(halves.get(box_format, ((start + end) / 2, end - start)), 1)


def tensor(array, dtype):
    return torch.from_numpy(np.array(array, float)).to(getattr(torch, dtype))


def as_raw(record, values, rng):
    raw = {}
    for field in record.fields:
        if field not in values:
            if field.kind != "computed" and ("default" in field.options or rng.random() < 0.5):
                raw[field.key] = None
        elif field.kind == "record":
            raw[field.key] = as_raw(field, values, rng)
        elif field.kind == "object":
            raw[field.key] = values[field]
        elif field.options.get("default") != values[field] if "default" in field.options else True:
            raw[field.key] = _in_some_form(field, values[field], rng)
    return raw


def _in_some_form(field, value, rng):
    if isinstance(value, list):
        return [_in_some_form(field, item, rng) for item in value]
    exact = tensor(value, field.dtype)
    forms = [exact]
    if field.dtype != "bfloat16":
        array = exact.numpy()
        frozen = array.copy()
        frozen.flags.writeable = False
        forms += [array, frozen, array.astype(array.dtype.newbyteorder())]
        forms += [array[::-1].copy()[::-1], np.asfortranarray(array)] if array.ndim else [array[()]]
    if "family" not in field.options and field.dtype.startswith(("float", "bfloat", "int", "uint")):
        forms.append(value.astype(float if "float" in field.dtype else np.int16))
    rest = field.axes[field.depth + 1 :]
    bare = field.axes and field.axes[0].text != "..." and all(a.text in "14" for a in rest)
    has_shape = value.size or (bare and len(value) == 0)
    if has_shape and field.options.get("family", field.dtype) == field.dtype:
        forms += [exact.tolist()] * 4
        if field.options.get("classes") == CLASS_NAMES:
            forms += [np.array(CLASS_NAMES)[value.astype(int)].tolist()] * 2
    # The same form for most samples of a batch, or the paths for lists only would be rare.
    return pick(rng, forms) if rng.random() < 0.4 else forms[-(len(field.key) % 2)]
