"""What we need to know of another library's tensor class, for a field that is declared with it."""

import importlib
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from torch import Tensor

from typedata._schema.errors import SchemaError
from typedata._schema.spec.layout import Field, Layout
from typedata._schema.spec.models import FieldSpec

Canvas = tuple[int, int]
"""The height and the width of the image that a field lies `within`."""


class ArrayType:
    """How a tensor class without metadata is made and batched. Subclasses add the metadata."""

    needs_canvas = False

    def __init__(self, module: str, name: str) -> None:
        self.module, self.name = module, name

    @cached_property
    def cls(self) -> type[Any]:
        """The tensor class, imported on first use so that a schema file can be read without it."""
        try:
            return getattr(importlib.import_module(self.module), self.name)
        except (ImportError, AttributeError) as error:
            raise SchemaError(
                f"array_type: {self.name} needs {self.module}.{self.name} ({error}). Install or "
                f"upgrade {self.module.partition('.')[0]}, or leave array_type out."
            ) from error

    def is_named_by(self, annotation: object) -> bool:
        return getattr(sys.modules.get(self.module), self.name, self) is annotation

    def check_options(self, spec: FieldSpec) -> None:
        """Raise a `DeclarationError` if the class cannot hold such a field."""

    def check_layout(self, field: Field, layout: Layout) -> None:
        """Raise a `DeclarationError` if the class cannot hold the field's batch."""

    def wrap(self, tensor: Tensor, spec: FieldSpec, canvas: Canvas | None) -> Tensor:
        """A plain tensor as this class, in the same memory."""
        return tensor.as_subclass(self.cls)

    def batched(
        self, tensor: Tensor, samples: Sequence[object], spec: FieldSpec, canvas: Canvas | None
    ) -> Tensor:
        """A batch's plain tensor as this class. Not all of `samples` need be of it."""
        return self.wrap(tensor, spec, canvas)

    def samples_of(self, batched: Tensor | None, count: int) -> list[object]:
        """A stand-in for each sample, from which `batched` makes the metadata again."""
        return [None] * count

    def unbatch(self, batched: Tensor, samples: Sequence[object]) -> None:
        """Give each freshly wrapped sample its part of the batch's metadata."""
