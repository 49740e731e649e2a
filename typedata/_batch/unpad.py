"""`Batch.unpad`: a model's output, cut into one piece for each sample."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from typedata._batch import geometry
from typedata._batch.index import BatchIndex
from typedata._batch.placement import PackedInRow, placement_of, placement_of_axes
from typedata._batch.unbatch import Unbatcher
from typedata._schema.errors import DeclarationError, TypedataError
from typedata._schema.spec.layout import Axis, Dim, sample_axis
from typedata._schema.spec.shapes import AxisSpec, evaluate, leaves, parse_shape, substitute
from typedata._schema.text import nearest


def unpad(batch: Unbatcher, tensor: Tensor, shape: str) -> list[Any]:
    try:
        axes = [_resolved(axis, batch.views) for axis in parse_shape(shape)]
    except DeclarationError as error:
        raise TypedataError(error.message) from None
    if not any(axis.ragged for axis in axes):
        geometry.ragged_view(batch.views.dims, shape)
    _check_rank(tensor, shape, axes)
    _check_sizes(batch, tensor, axes)
    return batch.split(tensor, axes)


def _resolved(axis: AxisSpec, views: BatchIndex) -> Axis:
    if isinstance(axis.formula, int):
        return Axis(axis.text, axis.formula)
    if axis.variadic:
        return Axis(axis.text, Dim(axis.text, "sizes"))
    if axis.formula is None:
        return Axis(axis.text, Dim(axis.text))
    names = list(leaves(axis.formula))
    unknown = [name for name in names if name not in views.dims]
    if not unknown:
        return Axis(axis.text, substitute(axis.formula, views.by_name.__getitem__))
    # A model's own axis may have any name, but not a misspelt one.
    if len(names) > 1 or nearest(unknown[0], views.dims):
        geometry.ragged_view(views.dims, unknown[0])
    return Axis(axis.text, Dim(axis.text))


def _check_rank(tensor: Tensor, shape: str, axes: Sequence[Axis]) -> None:
    placement = placement_of_axes(axes)
    if tensor.ndim != len(placement.lead) + len(axes) and not any(axis.variadic for axis in axes):
        raise TypedataError(
            f"{shape!r} must name every axis after the batch axis, and the tensor has the "
            f"shape {list(tensor.shape)}. Use _ for the others."
        )
    if isinstance(placement, PackedInRow) and len(tensor) != 1:
        raise TypedataError(f"expected a batch axis of 1, got {list(tensor.shape)}")


def _check_sizes(batch: Unbatcher, tensor: Tensor, axes: Sequence[Axis]) -> None:
    """Raise unless the tensor's axes have the sizes that this batch gives them.

    Cutting a tensor of another size would give pieces that look right and are not.
    """
    placement = placement_of_axes(axes)
    for place, axis in enumerate(axes):
        if sum(dim.ragged is not None for dim in set(axis.dims)) > 1:
            raise TypedataError(f"{axis.text!r} joins ragged dims. Unflatten that axis first.")
        if axis.dim is None and any(dim.packed_to_size for dim in axis.dims):
            raise TypedataError(f"{axis.text!r} has a dim that is packed to a fixed size.")
        due = _batched_size(batch, axis)
        if due is None:
            continue
        got = tensor.shape[placement.batch_axis(sample_axis(axes, place))]
        if got != due and not _holds_prefixes(batch, axis, got, due):
            raise TypedataError(
                f"{axis.text} is {due} in this batch, but that axis of the tensor "
                f"{list(tensor.shape)} is {got}. Write the model's own arithmetic, such as "
                "(time+3)//4 for a stride of 4 that rounds up."
            )


def _holds_prefixes(batch: Unbatcher, axis: Axis, got: int, due: int) -> bool:
    """Whether an axis of another size than is `due` still holds every sample's data.

    An RNN may trim right padding, and a strided layer may round the padded size up.
    """
    if axis.ragged is None or placement_of([axis.ragged]).moves_starts:
        return False
    return bool((batch.lengths(axis) <= got).all()) and got <= due + (axis.dim is None)


def _batched_size(batch: Unbatcher, axis: Axis) -> int | None:
    if axis.ragged is None:
        return axis.size
    if (placement := placement_of([axis.ragged])).packed:
        return placement.size(batch.lengths(axis).tolist())
    views = {dim: batch.views.dims[batch.views.name(dim)] for dim in axis.dims}
    sizes = {dim: geometry.carried_size(batch.values, view) for dim, view in views.items()}
    if None in sizes.values():  # only lists have a dim, so the model chose the padded size
        return None
    return max(0, evaluate(axis.formula, sizes.get))
