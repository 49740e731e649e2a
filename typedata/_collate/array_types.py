"""Fields that become one tensor of another library's class."""

from torch import Tensor

from typedata._collate.shapes import Extent
from typedata._collate.tensors import TensorWriter
from typedata._collate.writer import Job
from typedata._columns.column import Column
from typedata._integrations.tensor_classes import ARRAY_TYPES
from typedata._spec.layout import Field


class ArrayTypeWriter(TensorWriter):
    def __init__(self, field: Field) -> None:
        super().__init__(field)
        self.array_type = ARRAY_TYPES[self.spec.array_type or ""]

    def write(self, column: Column, job: Job) -> Tensor:
        canvas = None
        if self.field.within:  # that of the batch's padded images
            sides = map(job.shapes.of_axis, self.field.within)
            height, width = (side.size if isinstance(side, Extent) else side for side in sides)
            canvas = height, width
        samples = column.for_all(column.values, job.shapes.count)
        return self.array_type.batched(super().write(column, job), samples, self.spec, canvas)
