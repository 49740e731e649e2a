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
    """As a parameter, or as a key of its `**keywords`."""
    hook = getattr(vars(base).get("__init_subclass__"), "__func__", None)
    if hook is None:
        return False
    parameters = inspect.signature(hook).parameters
    return keyword in parameters or keyword in inspect.unwrap(hook).__code__.co_consts
