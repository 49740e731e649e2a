"""Fields that stay a list of B values."""

import pickle
from typing import Any

import numpy as np
from torch import Tensor

from typedata._batch.memory.shared import in_worker_process
from typedata._check.arrays import NAMES, bits
from typedata._check.convert.converter import Converter
from typedata._collate.columns.column import Column, Joined
from typedata._collate.screening import Conflict
from typedata._collate.shapes import BatchShapes
from typedata._collate.writers.scatter import put
from typedata._collate.writers.writer import Job, Writer
from typedata._schema.errors import Problem, describe_exception
from typedata._schema.spec.layout import Field, sample_axis
from typedata._schema.tensor_classes.subclasses import with_class_of


class ObjectWriter(Writer):
    """Writes a field of Python values, which pass as they are."""

    def __init__(self, field: Field) -> None:
        super().__init__(field)
        self.converter = Converter(field)
        self.may_conflict = field.kind == "object" and self.spec.type not in ("str", "bytes")

    def conflicts(self, column: Column, shapes: BatchShapes) -> list[Conflict]:
        """The values that cannot be pickled. In a queue's thread, that would hang the loader."""
        if not in_worker_process():
            return []
        found = []
        for position, value in zip(column.positions, column.values, strict=True):
            try:
                pickle.dumps(value)
            except Exception as error:
                kind = type(value).__name__
                message = f"a {kind} cannot leave a worker process ({describe_exception(error)})"
                hint = "Leave it out of the sample, or use worker_method='thread'."
                found.append(Conflict(position, Problem(self.field.name, "pickle", message, hint)))
        return found

    def write(self, column: Column, job: Job) -> list[Any]:
        values = column.values
        if not column.converted:
            values = list(map(self.converter.for_sample, values))
        return list(column.for_all(values, job.shapes.count))


class ListWriter(Writer):
    """Writes a list of tensors. Each keeps its class, and is padded only with `collate="pad"`."""

    def __init__(self, field: Field) -> None:
        super().__init__(field)
        self.converter = Converter(field)
        self.padded = {
            sample_axis(field.axes, place): axis
            for place, axis in enumerate(field.axes)
            if any(map(field.lays_out, axis.dims))
        }
        self.may_conflict = bool(self.padded) and len(self.pads) < len(self.spec.dtypes)

    def conflicts(self, column: Column, shapes: BatchShapes) -> list[Conflict]:
        if isinstance(column, Joined):
            return self._pad_conflicts(column, [column.dtype] * shapes.count)
        return self._pad_conflicts(column, [NAMES[value.dtype] for value in column.values])

    def write(self, column: Column, job: Job) -> list[Any]:
        if isinstance(column, Joined) and not self.field.depth:
            copies = [self._copy(array, column.dtype, job) for array in column.arrays()]
        else:
            values = column.values
            if isinstance(column, Joined):
                values = list(map(self.converter.for_sample, values))
            copies = [self._copy_all(value, job) for value in values]
        if self.spec.array_type:
            copies = self.converter.wrapper.wrap_all(copies, column.positions, job.shapes.sizes)
        return list(column.for_all(copies, job.shapes.count))

    def _copy_all(self, value: Any, job: Job) -> Any:
        if isinstance(value, list):
            return [self._copy_all(item, job) for item in value]
        copy = self._copy(bits(value), NAMES[value.dtype], job)
        if type(value) in (Tensor, np.ndarray):
            return copy
        return with_class_of(value, copy)

    def _copy(self, array: np.ndarray, dtype: str, job: Job) -> Tensor:
        shape, ragged = list(array.shape), {}
        for number, axis in self.padded.items():
            ragged[number] = job.shapes.of_ragged_axis(axis)
            shape[number] = ragged[number].size
        tensor, out = job.memory.empty(shape, dtype)
        put(out, array, ragged, self.pads.get(dtype, 0))
        return tensor
