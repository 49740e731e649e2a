"""A field in another form: as a jagged tensor, or its boxes in another format."""

from typing import Any

import torch
from torch import Tensor

from typedata._batch import geometry
from typedata._batch.index import batch_axis
from typedata._batch.placement import Packed, Padded, placement_of_axes
from typedata._batch.unbatch import Unbatcher, leaves_in
from typedata._check.rules.boxes import FROM_CORNERS, TO_CORNERS
from typedata._check.rules.rotated_boxes import ROTATED, convert_rotated, scales
from typedata._schema.errors import TypedataError
from typedata._schema.text import suggest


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
        values = placement.in_rows(tensor, place).flatten(0, 1)
        if placement.pads:
            values = values[placement.segments(sizes, len(values)).flatten() >= 0]
    else:
        assert isinstance(placement, Padded)
        real = placement.mask(sizes, torch.arange(tensor.shape[place + 1], device=sizes.device))
        values = tensor.movedim(place + 1, 1)[real]
    values = values.movedim(0, place).contiguous()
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
    source = spec.boxes
    formats = ROTATED if spec.boxes in ROTATED else FROM_CORNERS
    if box_format not in formats:
        hint = f"Known: {', '.join(formats)}."
        if box_format not in {*ROTATED, *FROM_CORNERS}:
            raise TypedataError(f"{box_format!r} is no box format. {suggest(box_format, formats)}")
        raise TypedataError(f"{name!r} holds {spec.boxes} boxes, and has no {box_format}. {hint}")
    if normalized is None:
        normalized = spec.normalized
    # An angle has its meaning in pixels only.
    turns = spec.boxes in ROTATED and spec.boxes != box_format
    needs_pixels = normalized != spec.normalized or (turns and normalized)
    canvases: list[Any] = [None] * batch.count
    if needs_pixels:
        if not field.within:
            raise TypedataError(f"Scaling {name!r} needs its image's size: declare within='h w'.")
        canvases = batch.canvases(field)

    def scale(boxes: Tensor, its_format: str, canvas: tuple[int, int]) -> Tensor:
        if 0 in canvas and boxes.numel():
            raise TypedataError(f"Scaling {name!r} needs each image's size, and one is absent.")
        height, width = canvas
        if its_format in ROTATED:
            return boxes.new_tensor(scales(its_format, width, height))
        return boxes.new_tensor([width, height] * 2)

    def converted(boxes: Tensor, canvas: tuple[int, int] | None) -> Tensor:
        if canvas and spec.normalized:
            boxes = boxes * scale(boxes, source, canvas)
        boxes = _in_format(boxes, source, box_format)
        if canvas and normalized:
            boxes = boxes / scale(boxes, box_format, canvas)
        return boxes

    given = batch.value_of(field)
    result = _blank(given, ROTATED.get(box_format, 4), spec.fill)
    # Only each sample's own rows are written, so padding keeps its value.
    parts = zip(batch.parts(field, given), batch.parts(field, result), canvases, strict=True)
    for part, outs, canvas in parts:
        for boxes, out in zip(leaves_in(part), leaves_in(outs), strict=True):
            out.copy_(converted(boxes.to(out.dtype), canvas))
    return result


def _in_format(boxes: Tensor, source: str, target: str) -> Tensor:
    if source in ROTATED:
        return convert_rotated(boxes, source, target)
    if source == target:
        return boxes
    corners = TO_CORNERS[source](*boxes.unbind(-1))
    return torch.stack(FROM_CORNERS[target](*corners), -1)


def _blank(boxes: Any, width: int, pad: float) -> Any:
    """Floats that hold only padding, laid out like `boxes` but for the last axis."""
    if not isinstance(boxes, Tensor):
        return boxes and [_blank(each, width, pad) for each in boxes]
    dtype = boxes.dtype if boxes.is_floating_point() else torch.float32
    return torch.full((*boxes.shape[:-1], width), pad, dtype=dtype, device=boxes.device)
