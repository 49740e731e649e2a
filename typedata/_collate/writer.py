"""What the writers of all kinds of field share."""

from collections.abc import Sequence
from typing import Any

import torch

from typedata._arrays import NUMPY, bits
from typedata._collate.sizes import Blame
from typedata._errors import Problem
from typedata._spec import dtypes
from typedata._validate.fields import FieldCheck

Column = Sequence[Any]


def element(value: Any, dtype: str) -> Any:
    """A number as it is written to an array of `dtype`'s bits."""
    if dtype == "bfloat16":
        return bits(torch.tensor(value, dtype=torch.bfloat16, device="cpu"))[()]
    return NUMPY[dtype].type(value)


class Writer:
    def __init__(self, check: FieldCheck) -> None:
        self.check, self.field, self.spec = check, check.field, check.spec
        fill = self.spec.fill
        self.pads = {n: element(fill, n) for n in self.spec.dtypes if dtypes.fits(fill, n)}

    def pad(self, dtype: str, position: int) -> Any:
        if dtype not in self.pads:
            message = f"expected a dtype that holds the pad value {self.spec.fill}, got {dtype}"
            raise Blame(position, Problem(self.field.name, "dtype", message, "Declare one dtype."))
        return self.pads[dtype]
