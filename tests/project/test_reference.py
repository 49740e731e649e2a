"""The manual's reference tables say what the code says."""

import dataclasses
import inspect
import json
import re

import click

import typedata
from docs import write_api
from tests.conftest import ROOT
from typedata._audit import ranking
from typedata._cli.commands import main
from typedata._datasets.tables.formats import FORMATS


def section(page, title):
    text = (ROOT / "docs" / page).read_text("utf-8")
    return text.split(f"\n## {title}\n")[1].split("\n## ")[0]


def rows(text):
    """For each row of the tables, what each of its cells has in backticks."""
    lines = re.findall(r"^\|(.*`.*)\|$", text, re.M)
    return [[re.findall(r"`([^`]+)`", cell) for cell in line.split(" | ")] for line in lines]


def test_the_api_page_is_current():
    assert write_api.PAGE.read_text("utf-8") == write_api.page(), "run python -m docs.write_api"


def test_the_api_page_has_every_public_name():
    listed = set(" ".join(write_api.GROUPS.values()).split())
    assert listed - set(write_api.RETURNED) == set(typedata.__all__)


def test_the_api_page_has_every_count_of_a_loader():
    stats = write_api.RETURNED["Stats"]
    listed = [name for name, _ in write_api.ENTRY.findall(inspect.getdoc(stats))]
    assert {field.name for field in dataclasses.fields(stats)} - {"dropped"} == set(listed)


def test_the_options_of_each_command():
    listed = {
        (option.split()[0], command)
        for [option], commands, _ in rows(section("command-line.md", "Options"))
        for command in commands
    }
    assert listed == {
        (parameter.opts[0], name)
        for name, command in main.commands.items()
        for parameter in command.params
        if isinstance(parameter, click.Option)
    }


def test_the_keys_of_a_schema_file():
    table = section("formats.md", "Schema files").split("| Key |")[1].split("\n\n")[0]
    known = json.loads((ROOT / "typedata" / "schema.json").read_text("utf-8"))["properties"]
    assert {key for keys, _ in rows(table) for key in keys} == set(known)


def test_the_suffixes_of_data_files():
    table = rows(section("files.md", "Read data files"))
    listed = {suffix for _, suffixes, _ in table for suffix in suffixes}
    assert {suffix for format in FORMATS for suffix in format.suffixes} <= listed


def test_the_kinds_of_warning():
    text = section("findings.md", "Warnings") + section("findings.md", "Warnings of `compare`")
    listed = {kind for kinds, *_ in rows(text) for kind in kinds}
    source = "".join(path.read_text("utf-8") for path in (ROOT / "typedata").rglob("*.py"))
    assert {*ranking.WORST_FIRST, *ranking.MILDEST_LAST} - listed == {"empty"}  # told in the text
    assert not {kind for kind in listed if f'"{kind}"' not in source}
