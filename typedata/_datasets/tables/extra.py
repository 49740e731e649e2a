"""The check for the extra `tables`, which must pass before a module that needs it is imported."""

import importlib.util

from typedata._schema.errors import TypedataError


def require_tables_extra(purpose: str, package: str = "pyarrow") -> None:
    if importlib.util.find_spec(package) is None:
        raise TypedataError(f"{purpose} needs {package}: pip install 'typedata[tables]'")
