"""`help()` explains every argument of every public name."""

import inspect
import re
import typing

import pytest
import torch

import typedata
from tests.samples import Text


def is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("typedata")


def public_callables():
    flat = type(typedata.flat_module(torch.nn.Identity(), Text))
    owners = {name: getattr(typedata, name) for name in typedata.__all__} | {"FlatModule": flat}
    for name, owner in owners.items():
        if is_ours(owner) and owner is not flat:
            yield pytest.param(owner, id=name)
        for member in dir(owner) if isinstance(owner, type) else ():
            method = getattr(owner, member, None)
            is_public = member[0] != "_" and member != "forward"
            if is_public and inspect.isroutine(method) and is_ours(method):
                yield pytest.param(method, id=f"{name}.{member}")


def arguments_of(function):
    """Their names, with the keys of `**options: Unpack[...]` in place of that."""
    if isinstance(function, type):
        function = function.__init__
    if not is_ours(function):
        return
    for name, parameter in inspect.signature(function).parameters.items():
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            yield from typing.get_args(parameter.annotation)[0].__annotations__
        elif name not in ("self", "cls") and not name.startswith("_"):
            yield name


@pytest.mark.parametrize("function", list(public_callables()))
def test_every_argument_is_explained(function):
    text = inspect.getdoc(function)
    assert text
    explained = re.findall(r"^ +\**([\w, *]+): \S", text, re.M)
    assert set(arguments_of(function)) <= set(re.findall(r"\w+", " ".join(explained)))
