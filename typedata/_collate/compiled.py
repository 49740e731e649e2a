"""Plan once, apply many times: what is built from a schema's spec, on first use."""

from functools import cached_property
from typing import Any

from typedata._check.checker import Checker
from typedata._check.rules.declaration import check_options
from typedata._collate.collator import Collator
from typedata._collate.screening import Screen
from typedata._schema.errors import DeclarationError
from typedata._schema.spec.layout import Layout
from typedata._schema.spec.resolve import resolve


class Compiled:
    def __init__(self, schema: Any, location: str) -> None:
        self.schema, self.location = schema, location
        self.batch_classes: dict[Any, type] = {}
        self.pickled: bytes | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self.schema, self.location)  # generated code is rebuilt, not sent

    def build(self) -> Checker:
        """Resolve the schema on its own, or raise a `DeclarationError`.

        It happens once: all other plans refer to this very layout.
        """
        if "checker" not in vars(self):
            check_options(self.schema.__spec__)
            self.checker = Checker(resolve(self.schema))
        return self.checker

    @cached_property
    def checker(self) -> Checker:
        try:
            if not self.schema.__spec__.fields:
                raise DeclarationError(f"{self.schema.__name__} has no fields")
            return self.build()
        except DeclarationError as error:
            raise error.at(self.location) from None

    @property
    def layout(self) -> Layout:
        return self.checker.layout

    @cached_property
    def screen(self) -> Screen:
        return Screen(self.checker)

    @cached_property
    def collator(self) -> Collator:
        return Collator(self.screen)
