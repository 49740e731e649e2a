"""Samples for a drawn schema: first their true values, then in the forms that datasets give."""

import numpy as np
import torch

from tests.generated.files import as_file
from tests.generated.schemas import CLASS_NAMES, OBJECTS

STATIC_SIZE = 2


class Subclass(torch.Tensor):
    """As a library would make one."""

    def __deepcopy__(self, memo):
        return self.clone()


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
            elif field.kind == "object" and field.axes:
                count = self.size(field.axes[0].dim)
                self.values[field] = [pick(self.rng, OBJECTS[str]) + str(k) for k in range(count)]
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
        if field.options.keys() & {"boxes", "points"}:
            return self._boxes(field, shape[0])
        if len(field.of) == 2:
            return np.stack([self._array(field, shape[1:], dim) for dim in field.of])
        return self._array(field, shape, *field.of)

    def _array(self, field, shape, indexed=None):
        options, high = field.options, 2 if field.dtype == "bool" else 3
        if indexed:
            high = min(self.size(indexed), indexed.longest or 99)
        array = np.array(self.rng.integers(0, max(high, 1), shape), float)
        if "float" in field.dtype:
            array = array + 0.25
        if "ignore_index" in options:
            array = np.where(
                self.rng.random(shape) < (0.2 if high else 2), options["ignore_index"], array
            )
        if "missing" in options:
            array = np.where(self.rng.random(shape) < 0.3, options["missing"], array)
        if options.get("finite") is False:
            array = np.where(self.rng.random(shape) < 0.2, np.nan, array)
        return np.asarray(array)

    def _boxes(self, field, count):
        height, width = [self.size(dim) for dim in field.of] or (1, 1)
        starts = self.rng.integers(0, 4, (count, 2)) / 8
        corners = np.concatenate([starts, starts + 0.5], 1) * [width, height, width, height]
        clipped, name = corners.copy(), field.options.get("boxes") or field.options["points"]
        if "repair" in field.options:
            fault = self.rng.integers(0, 5, count)
            corners[fault == 0, 2] = corners[fault == 0, 0]
            if field.axes[1].text == "4":  # rotated boxes are not clipped
                corners[fault == 1, 3], clipped[fault == 1, 3] = height + 1, height
            self.faulty[field] = np.flatnonzero(fault == 0)
        self.clipped[field] = in_format(clipped, name)
        return in_format(corners, name)


def in_format(corners, name):
    start, end = corners[:, :2], corners[:, 2:]
    visibility = np.arange(len(corners))[:, None] % 3
    parts = {
        "xyxy": (start, end),
        "xywh": (start, end - start),
        "cxcywh": ((start + end) / 2, end - start),
        "cxcywhr": ((start + end) / 2, end - start, visibility * 45),
        "xyxyxyxy": (corners[:, [0, 1, 2, 1, 2, 3, 0, 3]],),
        "xy": (end,),
        "xyv": (np.where(visibility, end, -9), visibility),
    }
    return np.concatenate(parts[name], 1)


def tensor(array, dtype):
    return torch.from_numpy(np.array(array, float)).to(getattr(torch, dtype))


def as_raw(record, values, rng):
    raw = {}
    for field in record.fields:
        if field not in values:
            if field.kind != "computed" and ("default" in field.options or rng.random() < 0.5):
                raw[field.key] = None
        elif field.views:
            raw[field.key] = list(as_raw(field, values, rng).values())
        elif field.along:
            count = len(values[field.fields[0]])
            raw[field.key] = [_item(field, values, number, rng) for number in range(count)]
        elif field.kind == "record":
            raw[field.key] = as_raw(field, values, rng)
        elif field.kind == "object":
            raw[field.key] = values[field]
        elif field.options.get("default") != values[field] if "default" in field.options else True:
            raw[field.key] = _in_some_form(field, values[field], rng)
    return raw


def _item(record, values, number, rng):
    item = {}
    for field in record.fields:
        value = values[field][number]
        if field.kind == "object":
            item[field.key] = value
        elif not field.sparse or value:
            item[field.key] = _in_some_form(field, np.asarray(value), rng)
    return item


def _in_some_form(field, value, rng):
    if isinstance(value, list):
        return [_in_some_form(field, item, rng) for item in value]
    exact = tensor(value, field.dtype)
    if field.options.keys() & {"image_mode", "sample_rate"}:
        return as_file(field, exact.numpy())
    forms = [exact, exact.as_subclass(Subclass)]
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
    bare = bare and value.ndim == len(field.axes) - field.depth
    has_shape = value.size or (bare and len(value) == 0)
    if has_shape and field.options.get("family", field.dtype) == field.dtype:
        forms += [exact.tolist()] * 4
        if field.options.get("classes") == CLASS_NAMES and "missing" not in field.options:
            forms += [np.array(CLASS_NAMES)[value.astype(int)].tolist()] * 2
    # The same form for most samples of a batch, or the paths for lists only would be rare.
    return pick(rng, forms) if rng.random() < 0.4 else forms[-(len(str(field.key)) % 2)]
