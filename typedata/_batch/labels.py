"""How many values of a batch a loss will see."""

import numpy as np
from torch import Tensor

from typedata._batch.index import Values, lookup
from typedata._batch.unbatch import leaves_in
from typedata._check.arrays import numbers
from typedata._schema.spec.layout import Field, Layout
from typedata._schema.tensor_classes.subclasses import plain


def label_fields(layout: Layout) -> list[Field]:
    """The fields whose labels are counted.

    Counting a mask of pixels takes time, so only `min_labels` asks for that.
    """
    return [
        field
        for field in layout.batched.fields
        if field.spec.ignore_index is not None
        and not field.listed
        and (len(field.axes) <= 1 or field.spec.min_labels)
    ]


def count_labels(batch: Values, fields: list[Field]) -> int:
    """Count the values other than `ignore_index`. Other padding counts, as it does to a loss."""
    total = 0
    for field in fields:
        value = lookup(batch, field.path)
        for tensor in [value] if type(value) is Tensor else map(plain, leaves_in(value)):
            total += int(np.count_nonzero(numbers(tensor) != field.spec.ignore_index))
    return total
