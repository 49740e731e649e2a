"""Writes docs/api.md from the docstrings and signatures: `python -m docs.write_api`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typedata
from typedata._audit.compare.comparison import Comparison, Leak
from typedata._audit.report.warning import DataWarning
from typedata._integrations.deploy import FlatModule
from typedata._loader.passes.error_policy import Stats
from typedata._schema.errors import Problem

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
<!-- Written by `python -m docs.write_api`. Edit the docstrings, not this page. -->

# Python API

Import these names from `typedata`. `help()` shows the same text for each."""

GROUPS = {
    "Finding bad data": "check Report DataWarning infer_schema compare Comparison Leak",
    "Declaring a sample": "Schema field Ragged computed load_schema dump_schema",
    "Datasets": "typed TypedDataset TypedIterableDataset save_dataset",
    "Loading": "TypedLoader Stats Batch",
    "Trainers and export": "typed_trainer flat_module FlatModule",
    "Errors": "TypedataError SchemaError SampleError Problem",
}
RETURNED = {
    each.__name__: each for each in (Comparison, DataWarning, FlatModule, Leak, Problem, Stats)
}
"""Classes whose instances users get, but which they do not import."""

SECTION = re.compile(r"^(Args|Attributes|Returns|Raises):\n((?: {4}.*\n?)+)", re.M)
ENTRY = re.compile(r"^ {4}(\S[^:]*): (.*(?:\n {8}.*)*)", re.M)


def page() -> str:
    parts = [INTRODUCTION, "\n".join(map(_contents_line, GROUPS))]
    for title, names in GROUPS.items():
        parts.append(f"## {title}")
        for name in names.split():
            parts += _entry(name)
    return "\n\n".join(filter(None, parts)) + "\n"


def _contents_line(title: str) -> str:
    links = (f"[`{name}`](#{name.lower()})" for name in GROUPS[title].split())
    return f"- **{title}:** {', '.join(links)}"


def _entry(name: str) -> Iterator[str]:
    value = RETURNED.get(name) or getattr(typedata, name)
    yield f"### {name}"
    if name in RETURNED:
        yield "*You get this from other calls, and do not import it.*"
    yield from _described(value)
    for member_name, member in _members(value):
        call = "" if isinstance(member, property) else f"({', '.join(_parameters(member))})"
        yield f"#### `{name}.{member_name}{call}`"
        yield from _described(member)


def _members(value: Any) -> Iterator[tuple[str, Any]]:
    """The public methods and properties that typedata defines and documents for a class."""
    if not isinstance(value, type):
        return
    owners = [
        each for each in (*value.__mro__, type(value)) if each.__module__.startswith("typedata")
    ]
    members: dict[str, Any] = {}
    for owner in owners:
        for name, member in vars(owner).items():
            is_method = inspect.isfunction(member) or isinstance(member, property)
            if is_method and member.__doc__ and not name.startswith("_"):
                members.setdefault(name, member)
    yield from members.items()


def _parameters(function: Any) -> dict[str, inspect.Parameter]:
    """A function's parameters, or those of a class's constructor, by their starred names."""
    if isinstance(function, type):
        function = function.__init__  # type: ignore[misc]
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    return {
        stars.get(parameter.kind, "") + name: parameter
        for name, parameter in inspect.signature(function).parameters.items()
        if name not in ("self", "cls")
    }


def _described(value: Any) -> Iterator[str]:
    text = inspect.getdoc(value) or ""
    # `py`, since these are excerpts. The tests run the blocks that say `python`.
    yield SECTION.sub("", text).strip().replace("```python", "```py")
    for title, body in SECTION.findall(text):
        entries = [(name, _one_line(meaning)) for name, meaning in ENTRY.findall(body)]
        if title == "Args":
            parameters = _parameters(value)
            rows = [(f"`{name}`", _default(parameters.get(name)), what) for name, what in entries]
            yield _table(("Argument", "Default", "Meaning"), rows)
        elif title == "Attributes":
            yield _table(("Attribute", "Meaning"), [(f"`{name}`", what) for name, what in entries])
        else:
            yield f"**{title}:** {_one_line(body)}"


def _default(parameter: inspect.Parameter | None) -> str:
    """A default as code. Nothing if there is none, or if it is a marker that users cannot write."""
    if parameter is None or not isinstance(parameter.default, int | float | str | None):
        return ""
    return f"`{parameter.default!r}`".replace("'", '"')


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _table(header: tuple[str, ...], rows: list[Any]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
