"""The modules that need the extra `tables` are imported only once this has passed."""

import importlib.util

from typedata._schema.errors import TypedataError


def require_tables_extra(purpose: str, package: str = "pyarrow") -> None:
    if importlib.util.find_spec(package) is None:
        raise TypedataError(f"{purpose} needs {package}: pip install 'typedata[tables]'")
