"""Raw samples in which one of torchvision's transforms moved the image, and not its mask or boxes.

Such a sample fits its schema, so only its reading can show that. It is a fault of the program and
not of one sample, so watching some reads is enough to find it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from typedata._check.convert.many import samples_in
from typedata._collate.columns.lists import raw_columns
from typedata._collate.columns.reader import ColumnReader
from typedata._schema.errors import sample_error
from typedata._schema.tensor_classes.torchvision_transforms import (
    VERDICT,
    FieldTensors,
    is_in_use,
    left_behind,
    moves_during,
)

FIRST_READS, STRIDE = 256, 61
"""Which reads of a dataset are watched: the first so many, then one in so many.

After a finding, all are.
"""

Read = Callable[..., Any]


def watched(dataset: Any, read: Read, *, gives_list: bool = False) -> Read:
    """`read`, made to raise for a sample whose image has moved without its mask or boxes.

    It is `read` itself where no such sample can come.
    """
    if not is_in_use() or dataset.schema is None:
        return read
    screen = dataset._typedata_schema.__compiled__.screen
    if not screen.plan.has_annotated_image:
        return read
    watch = vars(dataset).setdefault("_typedata_transforms", _Watch())
    return partial(watch.read, screen.reader, read, gives_list)


@dataclass
class _Watch:
    reads: int = 0
    has_found: bool = False

    def read(self, reader: ColumnReader, read: Read, gives_list: bool, *arguments: object) -> Any:
        self.reads += 1
        if self.reads > FIRST_READS and self.reads % STRIDE and not self.has_found:
            return read(*arguments)
        result, moves = moves_during(partial(read, *arguments))
        if moves and (not gives_list or type(result) is list):
            rows = samples_in(result if gives_list else [result])
            columns = raw_columns(reader, rows, lambda field: field.kind == "tensor")
            given = [FieldTensors(field.name, field.spec, values) for field, values in columns]
            if problems := left_behind(moves, given):
                self.has_found = True
                raise sample_error(None, VERDICT, problems)
        return result
