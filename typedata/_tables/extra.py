"""pyarrow is an extra, so the modules that need it are imported only once this has passed."""

import importlib.util

from typedata._errors import TypedataError


def require_pyarrow(purpose: str) -> None:
    if importlib.util.find_spec("pyarrow") is None:
        raise TypedataError(f"{purpose} needs pyarrow: pip install 'typedata[tables]'")
