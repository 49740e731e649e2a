"""The exclude file as a stored format: old ones are read, and bad ones are named."""

import os
import re
import shutil

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset

from tests.conftest import ROOT
from tests.datasets.excluding.rows import Lazy, NamedText, Text, numbers_of, texts
from typedata import TypedataError, check, typed
from typedata._datasets.excluding import file as exclude_file
from typedata._datasets.excluding.file import Entry, read_file, write_file

FIXTURE = ROOT / "tests" / "fixtures" / "exclude_1"
HEAD = "typedata_exclude: 1\nsamples:\n"


def data_of_the_fixture():
    """A part for each kind of entry: shards, a table, a list, and a dataset with its own code."""
    rows = texts(range(10, 13), [11])
    table = {key: [row[key] for row in rows] for key in rows[0]}
    unnamed = [{**row, "name": None} for row in texts(range(13, 16), [13])]
    parts = [FIXTURE / "data", table, unnamed, Lazy(texts(range(16, 19), [18]))]
    made = NamedText.replace(fields={"name": {"optional": True}})
    return ConcatDataset([typed(part, made) for part in parts]), made


def test_format_1_is_read_and_written_as_it_was(tmp_path):
    data, made = data_of_the_fixture()
    clean = typed(data, made, exclude=FIXTURE / "exclude.yaml")
    assert numbers_of(clean) == [0, 2, 3, 4, 10, 12, 14, 15, 16, 17]
    check(data).write_exclude(tmp_path / "new.yaml")
    files = tmp_path / "new.yaml", FIXTURE / "exclude.yaml"
    new, old = (re.sub("reason: .*", "", file.read_text()) for file in files)
    assert new == old


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "this is no exclude file"),
        ("3\n17\n", "this is no exclude file"),
        ("typedata: 1\nfields: {x: int}\n", "this is no exclude file"),
        ("typedata_exclude: 2\nrows: 3\n", ":1: it has format 2, .* Upgrade typedata"),
        ("typedata_exclude: true\nsamples: []\n", ":1: typedata_exclude is the format's version"),
        ("typedata_exclude: 1\n", "Was it cut short"),
        ("typedata_exclude: 1\nsample: []\n", ":2: unknown key 'sample'. Did you mean 'samples'"),
        (f"{HEAD}id_key: 3\n", ":3: id_key must be a key"),
        (f"{HEAD}  index: 1\n", ":2: samples must be a list"),
        (f"{HEAD}- 1\n", "an entry is a mapping"),
        (f"{HEAD}- {{index: 1, len", ":3: not valid YAML"),
        (f"{HEAD}<<<<<<< HEAD\n- {{id: a}}\n=======\n", "not valid YAML"),
        (f"{HEAD}- {{index: 1}}\n", ":3: index and length go together"),
        (f"{HEAD}- {{index: 3, length: 3}}\n", "length 3 has no index 3"),
        (f"{HEAD}- {{index: -1, length: 3}}\n", "index must be a whole number from 0, not -1"),
        (f"{HEAD}- {{index: true, length: 3}}\n", "index must be a whole number"),
        (f"{HEAD}- {{index: 1, index: 2, length: 3}}\n", "the key 'index' is repeated"),
        (f"{HEAD}- {{shard: a.jsonl, row: 1}}\n", "shard, row and checksum go together"),
        (f"{HEAD}- {{row: 1, index: 1}}\n", "a shard or an index, and not both"),
        (f"{HEAD}- {{reason: blurred}}\n", "an entry needs"),
        (f"{HEAD}- {{id: 1.5}}\n", "id must be text or a whole number"),
        (f"{HEAD}- {{id: t1}}\n", "only a table with that id column is searched"),
        (f"{HEAD}\n- {{id: a, reason: cut, and dark}}\n", ":4: .*quote text that has a comma"),
        (f"{HEAD}- {{id: a, reasn: cut}}\n", "Did you mean 'reason'"),
        (f'{HEAD}- {{id: a, "\\e[2J": 1}}\n', r"unknown key '\\x1b\[2J'"),
        (f"{HEAD}- !!python/object/apply:os.getcwd []\n", "a file never runs code"),
        (HEAD + "- " + "[" * 500, "an exclude file is at most 32 levels deep"),
        (f"{HEAD}\0", "not plain UTF-8"),
    ],
)
def test_a_bad_file_is_named_and_not_written_over(content, message, tmp_path):
    file, rows = tmp_path / "bad.yaml", texts(range(3), [1])
    file.write_text(content)
    with pytest.raises(TypedataError, match=message) as raised:
        typed(rows, Text, exclude=file)
    assert str(raised.value).startswith(str(file)) and type(raised.value) is TypedataError
    if content:
        with pytest.raises(TypedataError, match=message):
            check(rows, schema=Text).write_exclude(file)
        assert file.read_text() == content


def test_a_missing_file_is_an_error_and_a_file_without_entries_is_none(tmp_path):
    file, rows = tmp_path / "exclude.yaml", texts(range(3))
    with pytest.raises(TypedataError, match=r"exclude\.yaml: cannot read it"):
        typed(rows, Text, exclude=file)
    assert check(rows, schema=Text).write_exclude(file) == 0
    assert len(typed(rows, Text, exclude=file)) == 3
    file.write_text(HEAD)
    assert len(typed(rows, Text, exclude=file)) == 3


def test_the_limits_hold_for_reading_and_writing(tmp_path):
    file = tmp_path / "exclude.yaml"
    with pytest.raises(TypedataError, match="at most 100,000 samples, not 100,001"):
        write_file(file, (), [Entry(id=1)] * (exclude_file.MAX_SAMPLES + 1))
    file.write_bytes(b"#" * (exclude_file.MAX_BYTES + 1))
    with pytest.raises(TypedataError, match="an exclude file is at most 32 MiB"):
        read_file(file)


@pytest.mark.long
@settings(max_examples=150)
@given(st.one_of(st.text(), st.integers()), st.text())
@example("007", "1e3")
@example("null", "a, b: {c} #d")
@example("2024-01-01", "\u202e\n\x85\ufeff")
@example("a\udc80.jpg", "<<")
@example("1_000", "=")
@example("0o17", "~")
def test_any_id_and_reason_come_back_from_one_plain_line(tmp_path_factory, own, reason):
    file, entry = tmp_path_factory.getbasetemp() / "texts.yaml", Entry(id=own, reason=reason)
    write_file(file, ["name"], [entry])
    assert [each for _, each in read_file(file).entries] == [entry]
    lines = file.read_text().splitlines()
    assert len(lines) == 5 and all(map(str.isprintable, lines))


def test_the_file_is_replaced_whole_through_a_link_and_keeps_its_mode(tmp_path):
    file, link, rows = tmp_path / "exclude.yaml", tmp_path / "link.yaml", texts(range(3), [1])
    file.write_text(HEAD)
    file.chmod(0o640)
    link.symlink_to(file)
    with file.open() as reader:
        check(rows, schema=Text).write_exclude(link)
        assert reader.read() == HEAD
    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o640
    assert "index: 1" in file.read_text()
    assert sorted(os.listdir(tmp_path)) == ["exclude.yaml", "link.yaml"]
    with pytest.raises(TypedataError, match="cannot write it: No such file"):
        check(rows, schema=Text).write_exclude(tmp_path / "no" / "exclude.yaml")


def test_the_data_may_move_to_another_folder(tmp_path):
    check(FIXTURE / "data", schema=Text).write_exclude(tmp_path / "exclude.yaml")
    shutil.copytree(FIXTURE / "data", tmp_path / "moved")
    assert len(typed(tmp_path / "moved", Text, exclude=tmp_path / "exclude.yaml")) == 4
