"""The short way from rows to a batch, for a schema whose fields are only stacked or padded.

With small samples, building a column for each field costs more than the copy. So here the kernel
gets the samples' values as they are. This way judges nothing and remembers nothing: if a sample is
unusual or bad, the batch goes the way of the columns, which gives the same result for any batch.
"""

from collections.abc import Mapping, Sequence
from itertools import repeat
from operator import countOf, is_not
from typing import Any

import numpy as np
import torch

from typedata._batch.batch import new_batch
from typedata._collate.columns.column import Column
from typedata._collate.columns.reader import ColumnReader
from typedata._collate.columns.sizes import Sizes, out_of_bounds, truncate_sizes
from typedata._collate.kernel.columns import KernelGatherer
from typedata._collate.writers.records import RecordWriter
from typedata._collate.writers.writer import Job
from typedata._schema.spec.layout import Field, Record

Values = dict[Field, Sequence[Any]]
"""Each field's raw value in every sample."""
Measures = dict[Field, tuple[Any, str, list[list[int]]]]
"""For each numeric field: its kernel, its dtype, and its sizes on the axes without a fixed one."""


class NotDirect(Exception):
    """These samples need the way of the columns."""


def goes_directly(reader: ColumnReader, records: RecordWriter) -> bool:
    """Whether each field is a plain record, text, computed, or stacked or padded by the kernel."""
    layout = reader.layout
    if any(dim.packed or dim.outer or dim.holds == "sizes" for dim in layout.dims.values()):
        return False
    if any(writer.may_conflict for writer in records.writers.values()):
        return False
    for field in layout.fields:
        if isinstance(reader.gatherers.get(field), KernelGatherer):
            is_plain = all(axis.dim or axis.size is not None for axis in field.axes)
        elif field.kind == "object":
            is_plain = field.spec.type == "str" and not (
                field.spec.optional or field.spec.limits_text
            )
        else:
            is_plain = field.kind in ("record", "computed") and not field.spec.optional
        if not is_plain or (field.record is not None and field.listed):
            return False
    return True


class DirectCollate:
    def __init__(self, reader: ColumnReader, records: RecordWriter) -> None:
        self.reader, self.records, self.layout = reader, records, reader.layout
        self.gatherers: Mapping[Field, KernelGatherer] = {
            field: each for field, each in reader.gatherers.items() if type(each) is KernelGatherer
        }
        self.texts = [field for field in self.layout.fields if field.kind == "object"]
        dims = self.layout.dims.values()
        self.must_agree = [dim for dim in dims if dim.holds == "size" and dim.ragged is None]

    def measure(self, samples: Sequence[Any], job: Job) -> tuple[Values, Measures, int]:
        """Read the samples' structure into `job.shapes`. Also counts those that will be cut."""
        values: Values = {}
        self._split(self.layout.root, samples, values)
        measures: Measures = {}
        dim_sizes = job.shapes.sizes
        for field, gatherer in self.gatherers.items():
            kernel, dtype = gatherer.kernel_for(values[field][0])
            if kernel is None:
                raise NotDirect
            sizes, declined = kernel.measure(values[field])
            if declined and not _are_absent(field, values[field], declined):
                raise NotDirect
            for axis, own in zip(gatherer.free_axes, sizes, strict=True) if sizes else ():
                if axis.dim is None or dim_sizes.setdefault(axis.dim, own) != own:
                    raise NotDirect
            measures[field] = kernel, dtype, sizes
        for field in self.texts:
            if countOf(map(type, values[field]), str) != len(samples):
                raise NotDirect
        if self.reader.provided:
            self._check_provided(values, dim_sizes)
        truncated = self._fit(dim_sizes) if dim_sizes else 0
        if self.layout.requirements and self.reader.unmet(dim_sizes, values.__getitem__):
            raise NotDirect
        return values, measures, truncated

    def _split(self, record: Record, rows: Sequence[Any], values: Values) -> None:
        try:
            by_key = self.reader.transposers[record].all_alike(rows)
        except Exception:  # the diagnosis meets it again, and names the sample
            raise NotDirect from None
        if by_key is None:
            raise NotDirect
        for field in record.fields:
            values[field] = by_key.get(field.key) or [None] * len(rows)
            if field.record is not None:
                self._split(field.record, values[field], values)

    def _check_provided(self, values: Values, uncut: Sizes) -> None:
        for check in self.reader.provided:
            given = values[check.field]
            count = sum(map(is_not, given, repeat(None)))
            column = Column(check.field, given, range(len(given)))
            if count and (count < len(given) or check.breaking(column, uncut)):
                raise NotDirect

    def _fit(self, sizes: Sizes) -> int:
        """Truncate the sizes, and hold them to their bounds. Returns how many samples are cut."""
        truncated: set[int] = set()
        for dim in self.reader.cuttable:
            truncated.update(truncate_sizes(dim, sizes))
        for dim in self.reader.bounded:
            if out_of_bounds(dim, sizes[dim]):
                raise NotDirect
        for dim in self.must_agree:
            if len(set(sizes[dim])) > 1:
                raise NotDirect
        return len(truncated)

    def write(self, record: Record, values: Values, measures: Measures, job: Job) -> Any:
        """The batch of one record. It is of use only if `job` has noted no fault."""
        shapes, batch = job.shapes, dict.fromkeys(record.keys)
        for field in record.fields:
            if field in measures:
                kernel, dtype, sizes = measures[field]
                shape = [shapes.count]
                for axis in field.axes:
                    shape.append(shapes.padded_size(axis.dim) if axis.dim else axis.size or 0)
                batch[field.key], out = job.memory.empty(shape, dtype)
                written = job.note(kernel.write(values[field], sizes, out, None))
                if sizes and field.is_ragged:
                    shapes.elements += out.size
                    shapes.padding += out.size - written
            elif field.record is not None:
                batch[field.key] = self.write(field.record, values, measures, job)
            elif field.kind == "object":
                batch[field.key] = list(values[field])
            else:
                batch[field.key] = self.records.writers[field].write(Column(field, (), ()), job)
            if field.presence_key:
                is_present = map(is_not, values[field], repeat(None))
                batch[field.presence_key] = torch.from_numpy(np.fromiter(is_present, bool))
        for dim in record.ragged.values():
            if dim.lengths_key:
                batch[dim.lengths_key[-1]] = torch.from_numpy(np.array(shapes.sizes[dim], np.int64))
        return new_batch(self.records.classes[record], batch, job.indices, job.sources)


def _are_absent(field: Field, values: Sequence[Any], positions: list[int]) -> bool:
    """Whether these values are all `None`, in a field whose shape and dtype need none of them."""
    is_fixed = field.dtype_dim is None and all(axis.size is not None for axis in field.axes)
    return field.spec.optional and is_fixed and all(values[each] is None for each in positions)
