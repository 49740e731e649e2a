"""MONAI's `MetaTensor`: it carries a scan's affine, and the history that inverts its transforms."""

import importlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import default_collate

from typedata._schema.spec.layout import Field, Layout
from typedata._schema.spec.models import FieldSpec, require
from typedata._schema.tensor_classes.array_type import ArrayType, Canvas
from typedata._schema.tensor_classes.subclasses import plain, with_class_of

_UNCOLLATABLE = (RuntimeError, TypeError, KeyError, ValueError)


class _MetaTensor(ArrayType):
    """How a `MetaTensor` is made, and how its metadata is batched and split again."""

    def check_layout(self, field: Field, layout: Layout) -> None:
        message = "a packed field has no row for each sample's affine. Say collate='list'"
        require(not field.packed, "array_type", message)
        for axis in field.axes:
            if axis.ragged is not None:
                is_padded = any(map(field.lays_out, axis.dims))
                pads_left = is_padded and axis.ragged.padding_side == "left"
                message = f"the affine would not follow if {axis.text} is cut or padded on the left"
                require(not pads_left and axis.ragged.truncate != "left", "array_type", message)

    def wrap(self, tensor: Tensor, spec: FieldSpec, canvas: Canvas | None) -> Tensor:
        return self.cls(tensor)

    def batched(
        self, tensor: Tensor, samples: Sequence[object], spec: FieldSpec, canvas: Canvas | None
    ) -> Tensor:
        # MONAI's own collate batches the metadata, of stand-ins that have one element each.
        element = torch.zeros([1] * (tensor.ndim - 1), device="cpu")
        stand_ins = [
            with_class_of(each, element) if isinstance(each, self.cls) else self.cls(element)
            for each in samples
        ]
        return with_class_of(_collated(stand_ins), tensor)

    def samples_of(self, batched: Tensor | None, count: int) -> list[object]:
        if batched is None or not getattr(batched, "is_batch", False):
            return [None] * count
        stand_in = with_class_of(batched, plain(batched).new_zeros(count, 1, device="cpu"))
        return importlib.import_module("monai.data").decollate_batch(stand_in)

    def unbatch(self, batched: Tensor, samples: Sequence[object]) -> None:
        for sample, part in zip(samples, self.samples_of(batched, len(samples)), strict=True):
            if part is not None:
                vars(sample).update(vars(with_class_of(part, part)))


def _collated(tensors: list[Any]) -> Any:
    collate = importlib.import_module("monai.data.utils").collate_meta_tensor
    try:
        return collate(tensors)
    except _UNCOLLATABLE:
        pass
    # Where MONAI gives up, as on headers of different lengths, those entries stay lists.
    shared = [key for key in tensors[0].meta if all(key in each.meta for each in tensors)]
    entries = {key: [each.meta[key] for each in tensors] for key in shared}
    for each in tensors:
        each.meta = {"stand-in": 0}
    batch = collate(tensors)
    batch.meta = {key: _stacked_if_possible(values) for key, values in entries.items()}
    return batch


def _stacked_if_possible(values: list[Any]) -> Any:
    try:
        return default_collate(values)
    except _UNCOLLATABLE:
        return values


ARRAY_TYPES = (_MetaTensor("monai.data", "MetaTensor"),)
