import os
from pathlib import Path

import pytest

from typedata._collate import kernel


@pytest.fixture(autouse=True, scope="package")
def kernel_is_built():
    """Without the kernel these tests fail, and do not skip, so that a broken build shows."""
    assert kernel.native is not None, "Run `make setup`, with a C compiler."
    if os.environ.get("TYPEDATA_SANITIZED"):
        library = Path(kernel.native.__file__)
        assert (
            b"__asan_report" in library.read_bytes() and b"__ubsan_handle" in library.read_bytes()
        )
