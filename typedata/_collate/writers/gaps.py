"""The last step of a batch whose fields declare `missing`.

Such a field is written with its `missing` value as padding. So gaps, padding and absent values
look alike in every layout, and one pass finds them all.
"""

from typing import Any

import numpy as np

from typedata._batch.index import lookup
from typedata._batch.memory.pool import Allocator
from typedata._check.arrays import NAMES, bits, bits_as_numbers, element
from typedata._check.rules.gaps import are_gaps
from typedata._schema.spec.layout import Field


def fill_gaps(batch: Any, field: Field, memory: Allocator) -> None:
    """Put `pad` into a field's gaps, and give the batch the key that says where they are."""
    record = lookup(batch, field.path[:-1])
    dtype, array = NAMES[record[field.key].dtype], bits(record[field.key])
    gaps = are_gaps(bits_as_numbers(array, dtype), field.spec, dtype)
    np.copyto(array, element(field.spec.fill, dtype), where=gaps)
    record[field.observed_key], observed = memory.empty(array.shape, "bool")
    np.logical_not(gaps, out=observed)
