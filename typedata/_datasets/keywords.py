"""Our class keywords, which must not take one away from another base class."""

import inspect
from dataclasses import fields, replace
from typing import Any

from typedata._sources.options import DatasetOptions


def take_options(
    inherited: DatasetOptions, keywords: dict[str, Any], later_bases: tuple[type, ...]
) -> DatasetOptions:
    """Remove the options from `keywords`, apart from those that one of `later_bases` takes."""
    given = [option.name for option in fields(DatasetOptions) if option.name in keywords]
    ours = [name for name in given if not any(_takes(base, name) for base in later_bases)]
    return replace(inherited, **{name: keywords.pop(name) for name in ours})


def _takes(base: type, keyword: str) -> bool:
    """Whether the class's own `__init_subclass__` has a parameter of this name."""
    hook = getattr(vars(base).get("__init_subclass__"), "__func__", None)
    return hook is not None and keyword in inspect.signature(hook).parameters
