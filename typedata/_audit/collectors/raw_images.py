"""The images in a raw value, for collectors that look at more than their pixels."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from typedata._check.convert.files import file_for, is_file
from typedata._check.convert.image_files import open_image
from typedata._check.convert.images import is_pil_image
from typedata._check.convert.mismatch import Mismatch
from typedata._schema.spec.layout import Field


def images_in(field: Field, value: object) -> Iterator[tuple[Any, bool]]:
    """Each PIL image in a good value, and whether it was opened here, from a file."""
    if is_pil_image(value):
        yield value, False
    elif field.spec.image_mode and is_file(value):
        with suppress(Mismatch, OSError), open_image(file_for(value)) as image:  # it may be gone
            yield image, True
    elif field.spec.image_mode and isinstance(value, list | tuple):
        for item in value:
            if isinstance(item, int | float):
                return
            yield from images_in(field, item)
