"""A record's batch: each field by the writer for its kind, then the keys that the collate adds."""

from typing import Any

import torch

from typedata._batch.batch import batch_class, new_batch
from typedata._collate.columns.reader import Columns
from typedata._collate.writers.computed import (
    ComputedWriter,
    MaxLengthWriter,
    OffsetsWriter,
    SegmentsWriter,
    write_lengths,
)
from typedata._collate.writers.listed import ListWriter, ObjectWriter
from typedata._collate.writers.lists import ItemsWriter
from typedata._collate.writers.tensors import ArrayTypeWriter, NoneIfEmptyWriter, TensorWriter
from typedata._collate.writers.writer import Job, Writer
from typedata._schema.spec.layout import Field, Layout, Record


class RecordWriter:
    """Writes the records of a schema's layout, or of that of a list's items."""

    def __init__(self, layout: Layout) -> None:
        self.writers = {field: _writer_for(field) for field in layout.fields if not field.record}
        schema = layout.root.outermost.factory
        self.classes = {
            record: batch_class(schema, record.path)
            for record in layout.records
            if record.factory is not None and not record.listed
        }

    def write(self, record: Record, columns: Columns, job: Job) -> Any:
        values = dict.fromkeys(record.keys)
        for field in record.fields:
            column = columns.by_field[field]
            if field.record is None:
                value = self.writers[field].write(column, job)
            else:
                value = self.write(field.record, columns, job)
                if field.listed:
                    present = [value[position] for position in column.positions]
                    value = column.for_all(present, columns.count)
            values[field.key] = value
            if field.presence_key:
                values[field.presence_key] = torch.from_numpy(column.present(columns.count))
        if record.listed:
            rows = zip(*values.values(), strict=True)
            return [dict(zip(values, row, strict=True)) for row in rows]
        for dim in record.ragged.values():
            if dim.lengths_key:
                values[dim.lengths_key[-1]] = write_lengths(dim, job)
        return new_batch(self.classes[record], values, job.indices, job.sources)


def _writer_for(field: Field) -> Writer:
    if field.items is not None:
        of_items = RecordWriter(field.items)
        return ItemsWriter(field, of_items.writers, of_items.write)
    if field.spec.offsets_of:
        return OffsetsWriter(field)
    if field.spec.max_length_of:
        return MaxLengthWriter(field)
    if field.spec.segments_of:
        return SegmentsWriter(field)
    if field.kind == "computed":
        return ComputedWriter(field)
    if field.spec.none_if_empty:
        return NoneIfEmptyWriter(_tensor_writer(field))
    if not field.listed:
        return _tensor_writer(field)
    if field.kind == "tensor":
        return ListWriter(field)
    return ObjectWriter(field)


def _tensor_writer(field: Field) -> TensorWriter:
    if field.spec.array_type:
        return ArrayTypeWriter(field)
    return TensorWriter(field)
