import pytest

from typedata import _kernel


@pytest.fixture(autouse=True, scope="package")
def kernel_is_built():
    """Without the kernel these tests fail, and do not skip, so that a broken build shows."""
    assert _kernel.IS_BUILT, "Run `make setup`, with a C compiler."
