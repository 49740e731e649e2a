"""The collate in Python is the kernel's oracle: both give the same bits and the same errors."""

from collections.abc import Mapping

import torch
from torch import Tensor

from typedata._batch.memory.pool import Allocator
from typedata._collate.collator import Collator
from typedata._collate.columns.column import Measured
from typedata._collate.columns.rows import Rows, SampleIds
from typedata._collate.screening import Screening
from typedata._datasets.sources import source_of


class DirtyMemory(Allocator):
    """Shows any byte that the collate does not write."""

    def empty(self, shape, dtype):
        tensor, array = super().empty(shape, dtype)
        array.reshape(-1).view("uint8")[...] = 0xA5
        return tensor, array


def rows_of(made, samples):
    """`samples` is a list, or a typed dataset."""
    if isinstance(samples, list):
        return Rows(samples, SampleIds.of_samples(samples))
    return source_of(samples, made).read(range(len(samples)))


def collated(made, samples, *, with_kernel, budget=None, short_cut=True):
    collator = Collator(made.__compiled__.screen, with_kernel=with_kernel)
    if not (with_kernel and short_cut):
        collator.direct = None
    return collator.collate(rows_of(made, samples), DirtyMemory(), budget)


def as_bits(value):
    if isinstance(value, Mapping):
        return {key: as_bits(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(as_bits, value))
    if isinstance(value, Tensor):
        content = (
            value.reshape(-1).clone().view(torch.uint8).numpy().tobytes() if value.numel() else b""
        )
        return type(value), value.dtype, value.shape, content
    return repr(value)


def assert_alike(made, samples, budget=None):
    """Returns the first error's text, or else the batch as a dict."""
    due = collated(made, samples, with_kernel=False, budget=budget)
    errors = [(position, str(error)) for position, error in due.bad]
    for short_cut in (False, True):
        ours = collated(made, samples, with_kernel=True, budget=budget, short_cut=short_cut)
        assert [(position, str(error)) for position, error in ours.bad] == errors
        assert ours.tally == due.tally
        assert as_bits(ours.batch) == as_bits(due.batch)
    return errors[0][1] if errors else ours.batch.as_dict()


def written_by_kernel(made, samples):
    """The fields whose raw values the kernel takes, with no sample left to the diagnosis."""
    screen = made.__compiled__.screen
    reader = Collator(screen, with_kernel=True).reader
    screening = Screening(screen, rows_of(made, samples), Allocator(), reader)
    screening.check_pending()
    if screening.judged or screening.bad:
        return set()
    columns = screening.columns.by_field.items()
    return {field.name for field, column in columns if isinstance(column, Measured)}


def assert_taken(made, samples, fields=None):
    """The kernel writes these fields, or else all that samples hold. Returns the batch."""
    numeric = [f.name for f in made.__compiled__.layout.fields if f.kind in ("tensor", "scalar")]
    assert written_by_kernel(made, samples) == set(fields or numeric)
    return assert_alike(made, samples)
