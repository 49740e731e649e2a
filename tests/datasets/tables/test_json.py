"""JSON arrays, and JSON that is compressed."""

import codecs
import gzip
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.collate.test_properties import assert_same
from tests.datasets.tables.comparing import assert_alike, outcome
from tests.datasets.tables.test_files import ROWS, Text, write_packed
from typedata import TypedataError, check, typed
from typedata._datasets.tables import open_files
from typedata._datasets.tables.formats import json_array, json_lines


@pytest.mark.parametrize("name", ["a.jsonl.bz2", "a.ndjson.lz4", "a.json.zst", "a.json.gz"])
def test_each_compression_is_read_alone_and_refused_if_cut(name, tmp_path):
    write_packed(ROWS, path := tmp_path / name)
    assert_same(outcome(typed(tmp_path, Text)), outcome(typed(ROWS, Text)))
    whole = path.read_bytes()
    for size in (5, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(TypedataError, match=f"{name} cannot be read as .* cut short"):
            typed(path, Text)


def test_joined_gzip_files_lie_beside_plain_ones(tmp_path):
    lines = [json.dumps(row).encode() + b"\r\n" for row in ROWS]
    (tmp_path / "0.JSONL.GZ").write_bytes(b"".join(map(gzip.compress, lines[:20])))
    (tmp_path / "1.jsonl").write_bytes(b"".join(lines[20:]))
    assert_same(outcome(typed(tmp_path, Text)), outcome(typed(ROWS, Text)))


def test_compressed_splits_are_not_merged(tmp_path):
    for name in ("train.jsonl.gz", "test.jsonl.gz"):
        write_packed(ROWS, tmp_path / name)
    with pytest.raises(TypedataError, match="several splits"):
        typed(tmp_path, Text)
    assert len(typed(tmp_path, Text, split="train")) == len(ROWS)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_text(json.dumps(ROWS, separators=",:")),
        lambda path: path.write_text(
            json.dumps(ROWS, indent=2, ensure_ascii=False), "utf-8-sig", newline="\r\n"
        ),
    ],
)
def test_an_array_is_the_list_of_its_rows(write, tmp_path):
    write(path := tmp_path / "rows.json")
    assert_alike(typed(path, Text), typed(ROWS, Text))
    (packed := tmp_path / "rows.json.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert_same(outcome(typed(packed, Text)), outcome(typed(ROWS, Text)))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@pytest.mark.long
@given(st.lists(VALUES, min_size=1, max_size=5), st.sampled_from([None, 0, 2]), st.integers(1, 9))
def test_any_array_is_read_as_json_reads_it_wherever_a_read_ends(values, indent, first_read):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_array, "FIRST_READ", first_read)
        path = Path(folder, "a.json")
        path.write_text(json.dumps(values, indent=indent, ensure_ascii=False), "utf-8")
        assert open_files(str(path)).__getitems__(range(len(values))) == values
        assert len(open_files(str(path))) == len(values)


def test_a_fault_inside_a_value_is_one_bad_sample_with_its_line(tmp_path):
    good, bad = b'{"ids": [1],\n"note": ""}', b'{"ids": [], "note": "\xe9"}'
    (tmp_path / "a.json").write_bytes(codecs.BOM_UTF8 + b"[\n%b,\n%b,%b]" % (good, bad, good))
    [error] = check(typed(tmp_path / "a.json", Text)).errors
    assert str(error).startswith("a.json[1] (a.json, line 4) is no valid JSON")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('[{"a": 1},\n{"a": 2}', "cut short or no valid JSON: Expecting ',' or ']' in line 2"),
        ('[{"a": 1},\n\n{"a": "b', "cut short or no valid JSON: Unterminated string in line 3"),
        ('[{"a": 1},\n]', "Expecting value in line 2"),
        ('[{"a": 1}\n{"a": 2}]', "Expecting ',' or ']' in line 1"),
        ("[1, 2]\n[3, 4]\n", r"goes on after its JSON array, in line 2.*\.jsonl"),
        ("[" * 200_000, "nested too deeply in line 1|Expecting value"),
    ],
    ids=["cut", "cut text", "last comma", "no comma", "lines", "deep"],
)
def test_a_broken_array_is_refused_with_its_line(content, words, tmp_path):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(TypedataError, match=rf"a\.json .*({words})"):
        typed(tmp_path / "a.json", Text)


@pytest.mark.long
@pytest.mark.parametrize("start", [b'{"a": "', b'[{"a": "'])
def test_a_sample_past_the_limit_is_refused_without_unpacking_the_rest(start, tmp_path):
    block = gzip.compress(b"a" * (json_lines.LONGEST_LINE // 64))
    (tmp_path / "a.json.gz").write_bytes(gzip.compress(start) + block * 200 + b"never read")
    with pytest.raises(TypedataError, match="line 1 is longer than the limit of 64 MiB"):
        typed(tmp_path / "a.json.gz", Text)
