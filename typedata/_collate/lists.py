"""Fields that stay a list of B values."""

import pickle
from typing import Any

from typedata._arrays import NAMES, bits
from typedata._collate.place import put
from typedata._collate.sizes import Blame, Sizes
from typedata._collate.writer import Column, Writer
from typedata._errors import Problem, describe_exception
from typedata._memory.pool import Allocator
from typedata._spec.layout import Field


class ListWriter(Writer):
    """Keeps a list of B values. Tensors are copied, and padded only with `collate="pad"`."""

    def write(self, column: Column, sizes: Sizes, memory: Allocator, trusted: bool) -> list[Any]:
        if self.field.kind != "tensor":
            return list(column)
        padded = [
            sizes.of_axis(axis) if any(map(self.field.lays_out, axis.dims)) else None
            for axis in self.field.axes
        ]
        variadic = next((k for k, axis in enumerate(self.field.axes) if axis.variadic), None)

        def copied(value: Any, position: int) -> Any:
            if value is None or isinstance(value, list):
                return None if value is None else [copied(item, position) for item in value]
            extents, dtype = list(padded), NAMES[value.dtype]
            if variadic is not None:
                extents[variadic : variadic + 1] = [None] * (value.ndim - len(padded) + 1)
            shape = [e or n for e, n in zip(extents[self.field.depth :], value.shape, strict=False)]
            tensor, out = memory.empty([getattr(each, "size", each) for each in shape], dtype)
            put(out, bits(value), shape, self.pad(dtype, position) if any(padded) else None)
            return tensor

        return [copied(value, position) for position, value in enumerate(column)]


def check_sendable(field: Field, column: Column) -> None:
    """A queue pickles later, in a thread, where a failure would drop the batch and hang."""
    for position, value in enumerate(column):
        if type(value) is not str:
            try:
                pickle.dumps(value)
            except Exception as error:
                kind = type(value).__name__
                message = f"a {kind} cannot leave a worker process ({describe_exception(error)})"
                hint = "Leave it out of the sample, or use worker_method='thread'."
                raise Blame(position, Problem(field.name, "pickle", message, hint)) from error
