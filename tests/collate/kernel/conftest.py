import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from typedata._collate import kernel


@pytest.fixture(autouse=True, scope="package")
def kernel_is_built():
    """Without the kernel these tests fail, and do not skip, so that a broken build shows."""
    assert kernel.IS_BUILT, "Run `make setup`, with a C compiler."
    if os.environ.get("TYPEDATA_SANITIZED"):
        library = Path(find_spec(f"{kernel.__name__}._native").origin)
        assert (
            b"__asan_report" in library.read_bytes() and b"__ubsan_handle" in library.read_bytes()
        )
