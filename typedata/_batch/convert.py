"""A field in another form: as a jagged tensor, or its boxes in another format."""

from typing import Any

import torch
from torch import Tensor

from typedata._arrays import flatten
from typedata._batch import geometry
from typedata._batch.unbatch import Unbatcher
from typedata._batch.views import batch_axis
from typedata._errors import TypedataError
from typedata._placement import placement_of_axes
from typedata._placement.packed import Packed
from typedata._placement.padded import Padded
from typedata._rules.boxes import FROM_CORNERS, TO_CORNERS
from typedata._text import suggest


def jagged(batch: Unbatcher, name: str, known_offsets: dict[str, Tensor]) -> Tensor:
    field = batch.views.field(name)
    ragged = [(place, axis) for place, axis in enumerate(field.axes) if axis.ragged]
    if len(ragged) != 1 or field.listed:
        raise TypedataError(f"A jagged tensor has one ragged axis, and {name!r} is not like that.")
    [(place, axis)] = ragged
    tensor, sizes = batch.value_of(field), batch.lengths(axis)
    placement = placement_of_axes(field.axes)
    place = batch_axis(field, place) % tensor.ndim - len(placement.lead)
    if isinstance(placement, Packed):
        values = placement.without_lead(tensor)
    else:
        assert isinstance(placement, Padded)
        real = placement.mask(sizes, torch.arange(tensor.shape[place + 1], device=sizes.device))
        values = tensor.movedim(place + 1, 1)[real].movedim(0, place).contiguous()
    # torch takes two jagged tensors to have the same shape only if they share one offsets object.
    offsets = geometry.offsets(sizes)
    key = f"{axis.dims}{'' if axis.dim else axis.text}{offsets.device}"
    if key not in known_offsets or not torch.equal(known_offsets[key], offsets):
        known_offsets[key] = offsets
    result: Tensor = torch.nested.nested_tensor_from_jagged(
        values,
        known_offsets[key],
        jagged_dim=place + 1,
        min_seqlen=int(sizes.min()),
        max_seqlen=int(sizes.max()),
    )
    return result


def boxes_as(batch: Unbatcher, name: str, box_format: str, normalized: bool | None) -> Any:
    field = batch.views.field(name)
    spec = field.spec
    if spec.boxes is None:
        raise TypedataError(f"{name!r} is not declared with boxes=.")
    if box_format not in FROM_CORNERS:
        raise TypedataError(f"{box_format!r} is no box format. {suggest(box_format, FROM_CORNERS)}")
    scales: list[Any] = [None] * batch.count
    if normalized is not None and normalized != spec.normalized:
        if not field.within:
            raise TypedataError(f"Scaling {name!r} needs its image's size: declare within='h w'.")
        heights, widths = (batch.lengths(axis).tolist() for axis in field.within)
        scales = [(width, height) * 2 for height, width in zip(heights, widths, strict=True)]

    def converted(boxes: Tensor, scale: tuple[int, ...] | None) -> Tensor:
        if spec.boxes != box_format:
            corners = TO_CORNERS[spec.boxes or ""](*boxes.unbind(-1))
            boxes = torch.stack(FROM_CORNERS[box_format](*corners), -1)
        if scale is None:
            return boxes
        if 0 in scale and boxes.numel():
            raise TypedataError(f"Scaling {name!r} needs each image's size, and one is absent.")
        if normalized:
            return boxes / boxes.new_tensor(scale)
        return boxes * boxes.new_tensor(scale)

    def fresh(boxes: Any) -> Any:
        if not isinstance(boxes, Tensor):
            return boxes and list(map(fresh, boxes))
        return boxes.clone() if boxes.is_floating_point() else boxes.float()

    result = fresh(batch.value_of(field))
    # Each sample's own rows are converted in place, so padding keeps its value.
    for part, scale in zip(batch.parts(field, result), scales, strict=True):
        if part is None:
            continue
        for boxes in flatten(part, field.depth):
            boxes.copy_(converted(boxes, scale))
    return result
