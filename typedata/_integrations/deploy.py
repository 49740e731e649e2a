"""`flat_module`: a model of batches as a module of plain tensors, for tracing, export and C++."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from typedata._batch.batch import batch_class
from typedata._batch.index import batch_axis, lookup
from typedata._batch.placement import (
    STACKED,
    PackedInRows,
    Placement,
    placement_of,
    placement_of_axes,
)
from typedata._schema.errors import TypedataError
from typedata._schema.schema import Schema
from typedata._schema.spec.layout import Field, KeyPath, Record
from typedata._schema.spec.models import RaggedSpec
from typedata._schema.tensor_classes.subclasses import plain
from typedata._schema.text import brief
from typedata._schema.torch_registries import leaves_of

EXAMPLE_BATCH = 3
EXAMPLE_LENGTH = 32

Axes = dict[int, RaggedSpec | None]
"""The axes of an input whose size varies: the batch axis (`None`), and each ragged one."""


class FlatModule(nn.Module):
    """A model of batches as a module that takes and returns tensors. `flat_module` makes one."""

    def __init__(self, model: nn.Module, schema: type[Schema]) -> None:
        super().__init__()
        self.model, self.training = model, model.training
        self._schema = schema
        layout = schema.__compiled__.layout.batched
        self._axes = dict(_inputs_of(layout.root))
        self._classes = {
            r.path: batch_class(schema, r.path) for r in layout.records if not r.listed
        }
        self.input_names = [".".join(path) for path in self._axes]

    def inputs(self, batch: Mapping[str, object]) -> tuple[Tensor, ...]:
        """The arguments for `batch`, in the order of `input_names`.

        Args:
            batch: A batch of the module's schema.
        """
        tensors = tuple(lookup(batch, path) for path in self._axes)
        for name, tensor in zip(self.input_names, tensors, strict=True):
            if not isinstance(tensor, Tensor):
                raise TypedataError(f"The batch has no tensor {name!r}.")
        return tuple(map(plain, tensors))

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        if len(tensors) != len(self._axes):
            raise TypeError(
                f"expected the tensors {self.input_names}, got {len(tensors)} arguments"
            )
        batches = {path: cls() for path, cls in self._classes.items()}
        for path, tensor in zip(self._axes, tensors, strict=True):
            batches[path[:-1]][path[-1]] = tensor
            for depth in range(1, len(path)):
                batches[path[: depth - 1]][path[depth - 1]] = batches[path[:depth]]
        leaves = [leaf for leaf in leaves_of(self.model(batches[()])) if leaf is not None]
        for leaf in leaves:
            if not isinstance(leaf, Tensor):
                raise TypedataError(
                    f"A flat module returns tensors, and the model gave {brief(leaf)}."
                )
        return tuple(leaves)

    def export(self, batch: Mapping[str, object] | None = None) -> torch.export.ExportedProgram:
        """A `torch.export` program whose batch axis and ragged dims are dynamic.

        Args:
            batch: What to trace on, in place of random samples. Pass one if the model needs
                particular sizes that the schema leaves open.
        """
        inputs = self.inputs(self._example() if batch is None else batch)
        shapes = []
        for name, tensor, axes in zip(self.input_names, inputs, self._axes.values(), strict=True):
            # With a single size in pad_to, the model may rely on it.
            free = [axis for axis, dim in axes.items() if dim is None or len(dim.sizes) != 1]
            if any(tensor.shape[axis] < 2 for axis in free):
                raise TypedataError(
                    f"torch.export takes a size of 0 or 1 to be fixed, and {name} has the shape "
                    f"{list(tensor.shape)}. Export with a batch whose sizes are 2 or more."
                )
            shapes.append({axis % tensor.ndim: torch.export.Dim.DYNAMIC for axis in free})
        return torch.export.export(self, inputs, dynamic_shapes=(tuple(shapes),))

    def _example(self) -> Any:
        sizes = {
            dim.name: min(max(EXAMPLE_LENGTH, dim.min_length), dim.ragged.longest or 2**63)
            for dim in self._schema.__compiled__.layout.batched.ragged
        }
        samples = [self._schema.example(seed, **sizes) for seed in range(EXAMPLE_BATCH)]
        device = next((weight.device for weight in self.model.parameters()), None)
        return self._schema.collate(samples).to(device)


def flat_module(model: nn.Module, schema: type[Schema]) -> FlatModule:
    """Wrap a model that takes a `Batch` as a module that takes and returns tensors only.

    ```python
    flat = flat_module(model, Scene)
    torch.jit.trace(flat, flat.inputs(batch)).save("model.pt")
    program = flat.export()
    ```

    Fields of Python objects are left out, and the model's output is flattened to a tuple.

    Args:
        model: A module whose `forward` takes one `Batch`.
        schema: The schema of those batches. It may have no field with `collate="list"`.
    """
    return FlatModule(model, schema)


def _inputs_of(record: Record) -> Iterator[tuple[KeyPath, Axes]]:
    fields = {field.key: field for field in record.fields}
    observed = {field.observed_key: field for field in record.fields}
    for key in record.keys:
        path, field = (*record.path, key), fields.get(key)
        if key in observed:
            yield path, _axes_of_field(observed[key])
        elif field is None:
            yield path, _axes_of_added_key(record, path)
        elif field.kind != "object":
            _require_one_tensor(field)
            if field.record is None:
                yield path, _axes_of_field(field)
            else:
                yield from _inputs_of(field.record)


def _axes_of_added_key(record: Record, path: KeyPath) -> Axes:
    """The varying axes of a key that the collate adds, for presence or for lengths."""
    lengths = {dim.lengths_key: dim for dim in record.ragged.values()}
    outers = tuple(filter(None, [axis.dim for axis in record.lists]))
    if path in lengths:
        outers = lengths[path].outers
    placement = placement_of([dim.ragged for dim in outers])
    axes = {placement.batch_axis(place): dim.ragged for place, dim in enumerate(outers)}
    return _with_batch_axis(axes, placement)


def _axes_of_field(field: Field) -> Axes:
    if field.spec.offsets_of:
        return _with_batch_axis({}, STACKED)
    ragged = [(place, axis.ragged) for place, axis in enumerate(field.axes) if axis.ragged]
    axes: Axes = {batch_axis(field, place): spec for place, spec in ragged}
    return _with_batch_axis(axes, placement_of_axes(field.axes))


def _with_batch_axis(axes: Axes, placement: Placement) -> Axes:
    if placement.packed and not isinstance(placement, PackedInRows):
        return axes
    return {0: None, **axes}


def _require_one_tensor(field: Field) -> None:
    without = f"Deploy a variant: replace(fields={{{field.name!r}: None}})."
    if field.listed:
        raise TypedataError(
            f"{field.name} has collate='list', so its number of tensors depends on the batch. "
            f"{without}"
        )
    if field.spec.views:
        raise TypedataError(
            f"{field.name} is a list of views, and the schema does not say how many. Deploy "
            f"a schema with one: replace(fields={{{field.name!r}: {{'views': False}}}})."
        )
    if field.spec.max_length_of:
        raise TypedataError(
            f"{field.name} is a Python int, which a trace would take for a constant. {without}"
        )
