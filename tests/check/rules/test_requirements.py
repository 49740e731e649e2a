"""`require`: comparisons of a sample's sizes and whole numbers."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

from tests.declaring import assert_named, floats, ints, schema
from typedata import (
    Ragged,
    SampleError,
    Schema,
    SchemaError,
    dump_schema,
    field,
    load_schema,
    typed,
)
from typedata._cli.tools.diff import diff


class Clip(Schema, ragged="time tokens", require="tokens <= time//320"):
    audio: floats("time")
    labels: ints("tokens")


def clip(time, tokens):
    return {"audio": np.zeros(time, "f4"), "labels": [1] * tokens}


def test_a_sample_that_breaks_it_is_named_with_its_numbers():
    words = "expected tokens <= time//320, got tokens = 3, time = 959"
    assert_named(Clip, clip(960, 3), clip(959, 3), "labels", words)


def test_it_holds_after_truncation():
    cut = Clip.replace(ragged={"time": {"max_length": 640, "truncate": "right"}})
    assert_named(cut, clip(9999, 2), clip(9999, 3), "labels", "time = 640")


@pytest.mark.parametrize("form", [list, pa.Table.from_pylist])
def test_it_compares_int_fields_and_passes_over_absent_ones(form):
    made = schema("seq", ids=ints("seq"), start=int | None, end=(int, field(ignore_index=-100)))
    made = made.replace(require=["start <= end", "end < seq"])
    spans = [(0, 2), (2, 1), (None, 1), (0, 3), (2, -100), (1, 1), (None, 2**62)]
    rows = [{"ids": [1, 2, 3], "start": start, "end": end} for start, end in spans]
    loader = typed(form(rows), made).dataloader(9, on_error="skip")
    assert [batch.sample_indices for batch in loader] == [[0, 2, 4, 5]]
    assert [error.field for error in loader.errors] == ["start", "end", "end"]


def test_an_item_of_a_list_has_its_own():
    span = schema(end=int, text=str | None).replace(require=["end <= seq", "len(text) >= 1"])
    made = schema("seq n", ids=ints("seq"), spans=(list[span], field(along="n")))

    def row(end, text="a"):
        return {"ids": [1, 2], "spans": [{"end": 1, "text": "a"}, {"end": end, "text": text}]}

    assert_named(made, row(2), row(3), "spans[1].end", "end = 3, seq = 2")
    assert_named(made, row(2), row(2, None), "spans[1].text", "len(text) = 0")


def test_a_division_by_zero_breaks_it():
    with pytest.raises(SampleError, match="tokens = 0"):
        Clip.replace(require="time // tokens > 1").collate([clip(4, 1), clip(4, 0)])


def test_it_is_inherited_and_leaves_with_its_field():
    class Longer(Clip, require=["time >= 400"]):
        pass

    for bad in (clip(399, 0), clip(400, 2)):
        with pytest.raises(SampleError):
            pickle.loads(pickle.dumps(Longer))(bad)
    assert Longer.replace(fields={"labels": None}).__spec__.require == ("time >= 400",)
    assert Longer.replace(require=[])(clip(1, 9)).labels.shape == (9,)


def test_files_diffs_and_examples_know_it(tmp_path):
    dump_schema(Clip, tmp_path / "clip.yaml")
    assert diff(Clip, load_schema(tmp_path / "clip.yaml")) == []
    [change] = diff(Clip.replace(require=[]), Clip)
    assert (change.text, set(change.breaks)) == ("now requires tokens <= time//320", {"data"})
    assert Clip.collate([Clip.example(seed) for seed in range(9)]).batch_size == 9


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("n < m < 3", "one comparison"),
        ("n = 3", "one comparison"),
        ("n m < 3", "one comparison"),
        ("__import__('os') < 1", "one comparison"),
        ("1 < 2", "names no dim"),
        ("nn < 3", "no dim and no int field.*'n'"),
        ("weight < 3", "no dim and no int field"),
        ("len(weight) < 3", "no text and no list"),
        ("m < 3", "m has several"),
        ("", "one comparison"),
    ],
)
def test_what_has_no_meaning(text, words):
    made = schema(["n", Ragged("m", per="n")], x=ints("n m"), weight=float)
    with pytest.raises(SchemaError, match=words):
        made.replace(require=text).example()
