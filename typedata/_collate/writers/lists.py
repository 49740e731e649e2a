"""Lists of records and of views. Their items are written as if they were a batch's samples."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from typedata._check.arrays import NAMES, bits, element
from typedata._collate.columns.column import Column
from typedata._collate.columns.lists import Items
from typedata._collate.columns.reader import Columns
from typedata._collate.screening import Conflict
from typedata._collate.shapes import BatchShapes, Extent, FieldShape
from typedata._collate.writers.scatter import scatter
from typedata._collate.writers.writer import Job, Writer
from typedata._schema.spec import dtypes
from typedata._schema.spec.layout import Dim, Field, Record
from typedata._schema.tensor_classes.subclasses import plain, with_class_of

WriteRecord = Callable[[Record, Columns, Job], Any]


class ItemShapes(BatchShapes):
    """The shapes of a list's items. A dim that samples have too is laid out as in the batch."""

    __slots__ = ("outer", "owners", "shared")

    def __init__(self, items: Items, outer: BatchShapes) -> None:
        super().__init__(items.columns.sizes, items.columns.count)
        self.outer, self.owners, self.shared = outer, items.owners, items.reader.layout.shared

    def agreed(self, dim: Dim) -> Any:
        if dim in self.shared:
            return self.outer.agreed(dim)
        return super().agreed(dim)

    def of_dim(self, dim: Dim) -> Extent:
        if dim in self.shared:
            return self.outer.of_dim(dim).picked(self.owners)
        return super().of_dim(dim)


class ItemsWriter(Writer):
    def __init__(self, field: Field, writers: Mapping[Field, Writer], write: WriteRecord) -> None:
        """Take the `writers` of one item's fields, and the function that writes one item."""
        super().__init__(field)
        self.writers, self.write_record = writers, write
        self.may_conflict = any(writer.may_conflict for writer in writers.values())

    def conflicts(self, column: Column, shapes: BatchShapes) -> list[Conflict]:
        assert isinstance(column, Items)
        inner, depth = ItemShapes(column, shapes), len(self.field.name)
        for field, writer in self.writers.items():
            if not writer.may_conflict:
                continue
            for item, problem in writer.conflicts(column.columns.by_field[field], inner):
                position = column.owners[item]
                number = item - column.owners.index(position)
                name = f"{self.field.name}[{number}]{(problem.field or '')[depth:]}"
                return [Conflict(position, replace(problem, field=name))]
        return []

    def write(self, column: Column, job: Job) -> Any:
        assert isinstance(column, Items)
        view, root = self.field.view, column.reader.layout.root
        if view is not None and not view.listed:
            return self._write_views(view, column, job)
        inner = job.with_shapes(ItemShapes(column, job.shapes))
        written = self.write_record(root, column.columns, inner)
        if view is not None:
            written = [row[view.key] for row in written]
        job.shapes.padding += inner.shapes.padding
        return _Spreading(column, job).value(written, self.field)

    def _write_views(self, view: Field, items: Items, job: Job) -> list[Any]:
        """Each position is a field of its own, whose `_` axes have that position's sizes."""
        count, layout, tensors = job.shapes.count, items.reader.layout, []
        for number in range(max(items.lengths, default=0)):
            renumbered: list[int | None] = [None] * items.columns.count
            for position, start in zip(items.positions, items.starts, strict=True):
                renumbered[start + number] = position
            sizes = dict(job.shapes.sizes)
            for dim in set(layout.dims.values()) - set(layout.shared):
                sizes[dim] = [items.columns.sizes[dim][number]] * count
            inner = job.with_shapes(BatchShapes(sizes, count))
            column = items.columns.by_field[view].select(renumbered)
            tensors.append(self.writers[view].write(column, inner))
            job.shapes.elements += inner.shapes.elements
            job.shapes.padding += inner.shapes.padding
        return tensors


class _Spreading:
    """Turns what has an entry for each item into what has a row of entries for each sample."""

    def __init__(self, items: Items, job: Job) -> None:
        self.items, self.job, self.shapes = items, job, job.shapes

    def value(self, written: Any, field: Field | None) -> Any:
        """Spread one key's value. `field` is `None` for a key that the collate adds."""
        if isinstance(written, list):
            return list(self.items.for_all(self.items.grouped(written), self.shapes.count))
        if isinstance(written, Tensor):
            fill = field.spec.written_fill if field else 0
            return with_class_of(written, self._tensor(plain(written), fill))
        assert field is not None
        record = field.items.root if field.items else field.record
        assert record is not None
        fields = {each.key: each for each in record.fields}
        for key in record.keys:
            if written[key] is not None:  # gaps are found in the whole batch, later
                written[key] = self.value(written[key], fields.get(key))
        return written

    def _tensor(self, written: Tensor, fill: float) -> Tensor:
        joined, dtype, count = bits(written), NAMES[written.dtype], self.shapes.count
        pad = element(fill, dtype) if dtypes.fits(fill, dtype) else 0
        size = self.shapes.of_axis(self.items.field.axes[0])
        extent = size if isinstance(size, Extent) else None
        if len(self.items.values) < count:  # an absent list is as long as other fields say
            lengths = size.lengths if isinstance(size, Extent) else size
            present = self.items.present(count).repeat(lengths)
            joined, given = np.full((len(present), *joined.shape[1:]), pad, joined.dtype), joined
            joined[present] = given
        shape = FieldShape([size, *joined.shape[1:]], count)
        tensor, out = self.job.memory.empty(shape.batched, dtype)
        scatter(out, joined, 0, extent, pad)
        self.shapes.elements += out.size
        self.shapes.padding += out.size - joined.size
        return tensor
