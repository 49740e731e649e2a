"""What the writer and the reader of a saved dataset agree on, beyond Arrow's own types."""

import types
from typing import Any

import pydantic

FORM = b"typedata"
"""The key, in an Arrow field's metadata, of one of the three below."""
TENSOR, TENSOR_BYTES, JSON = b"tensor", b"tensor-bytes", b"json"

_CONFIG = pydantic.ConfigDict(
    ser_json_inf_nan="constants", ser_json_bytes="base64", val_json_bytes="base64"
)


class JsonText:
    """The values of one Python type as JSON. Raises a `TypeError` if the type has no such form."""

    def __init__(self, annotation: object) -> None:
        # In a tuple, since pydantic takes no config for a model or a dataclass on its own.
        one: Any = types.GenericAlias(tuple, (annotation,))
        try:
            self._adapter = pydantic.TypeAdapter(one, config=_CONFIG)
        except pydantic.PydanticUserError as error:
            raise TypeError(error.message) from None

    def dump(self, value: object) -> str:
        return self._adapter.dump_json((value,), warnings=False)[1:-1].decode()

    def load(self, text: str) -> object:
        return self._adapter.validate_json(f"[{text}]")[0]
