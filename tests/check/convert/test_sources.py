"""`source` reads a field from other keys, and `unknown` takes the names that are no class."""

from collections import namedtuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from jaxtyping import Float32, Int64
from torch import Tensor
from torch.utils.data import DataLoader

from tests.declaring import as_lists, assert_named, floats, ints, schema
from typedata import (
    Ragged,
    SampleError,
    Schema,
    SchemaError,
    check,
    dump_schema,
    field,
    load_schema,
    typed,
)


class Patient(Schema):
    body: Float32[Tensor, "2"] = field(source=["age", "kg"])
    label: bool = field(source="Survived")


class Tagged(Schema, ragged="n"):
    topic: int = field(classes=["news", "other"], unknown="other")
    tags: Int64[Tensor, "n"] = field(classes=["NOUN", "X"], unknown="X")


GOOD = {"kg": 70.5, "age": 30, "Survived": True}
Named = namedtuple("Named", "Survived kg age")


@pytest.mark.parametrize("row", [GOOD, Named(**GOOD), ([30, 70.5], True), Patient(**GOOD)])
@pytest.mark.parametrize("make", [DataLoader, lambda data, size: data.dataloader(size)])
def test_a_field_is_read_from_its_source(row, make):
    for batch in make(typed([row] * 40, Patient), 10):
        assert as_lists(batch) == {"body": [[30, 70.5]] * 10, "label": [True] * 10}


def test_the_source_wins_and_the_own_name_serves_without_it():
    assert Patient.validate({**GOOD, "label": False}).label is True
    assert Patient.validate(dict(Patient.validate(GOOD))) == Patient.validate(GOOD)


def test_checking_twice_swaps_once():
    swapped = schema(a=(int, field(source="b")), b=(int, field(source="a")))
    once = swapped.validate({"a": 1, "b": 2})
    assert dict(once) == dict(swapped.validate(once)) == {"a": 2, "b": 1}
    assert dict(swapped.validate((1, 2))) == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    ("bad", "name", "term"),
    [
        ({"kg": 1, "age": 2, "survived": True}, "label", "no key 'Survived'"),
        ({"kg": 1, "Survived": True}, "body", "no key 'age'"),
        ({**GOOD, "kg": None}, "body", "None in 'kg'"),
    ],
)
def test_a_key_that_is_lacking_is_named(bad, name, term):
    assert_named(Patient, GOOD, bad, name, term)


def test_an_optional_vector_is_absent_only_as_a_whole():
    made = schema(body=(floats("2") | None, field(source=["age", "kg"])))
    assert made.validate({"age": None, "kg": None}).body is None
    assert_named(made, {"age": 1, "kg": 2}, {"age": 1}, "body", "no key 'kg'")


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ((float, field(source=["a", "b"])), r"makes a vector such as float32\[2\]"),
        ((floats("3"), field(source=["a", "b"])), r"float32\[2\], not float32\[3\]"),
        ((floats("n"), field(source=[])), "at least one key"),
        ((int, field(source=3)), "a key, or a list of keys"),
        ((int, field(classes=3, unknown="a")), "list of names"),
        ((int, field(classes=["other"], unknown="othre")), "Did you mean 'other'"),
        ((str, field(unknown="a")), "no meaning"),
    ],
)
def test_options_without_a_meaning_are_refused(declared, message):
    with pytest.raises(SchemaError, match=message):
        schema(x=declared)


@pytest.mark.parametrize("workers", [0, 1])
def test_unknown_names_become_their_class_and_are_counted(workers):
    rows = [
        {"topic": "sport", "tags": ["NOUN", "VERB", "ADJ"]},
        {"topic": "other", "tags": np.array(["X", "DET"])},
    ]
    data = typed(rows * 20, Tagged)
    loader = data.dataloader(2, num_workers=workers)
    for batch in loader:
        assert (batch.topic.tolist(), batch.tags.tolist()) == ([1, 1], [[0, 1, 1], [1, 1, 0]])
    assert loader.stats.unknown == 80
    notes = check(data, workers)._summary.notes()
    assert notes == ["20 unknown names in topic", "60 unknown names in tags"]


def test_a_number_outside_the_classes_is_still_bad():
    assert_named(Tagged, ("news", [0]), (2, [0]), "topic", "a class from 0 to 1")


@pytest.mark.parametrize("made", [Patient, Tagged])
def test_both_options_are_kept_in_a_file(made, tmp_path):
    dump_schema(made, tmp_path / "schema.yaml")
    assert load_schema(tmp_path / "schema.yaml").__spec__.fields == made.__spec__.fields


def test_unknown_names_are_counted_inside_a_list_of_records():
    post = Tagged.replace(fields={"tags": None})
    made = schema("m", posts=(list[post], field(along="m")))
    data = typed([{"posts": [{"topic": "sport"}, {"topic": "news"}]}] * 3, made)
    loader = data.dataloader(3)
    assert [batch.posts.topic.tolist() for batch in loader] == [[[1, 0]] * 3]
    assert loader.stats.unknown == 3
    assert check(data)._summary.notes() == ["3 unknown names in posts.topic"]


LOAD, HEAT = [1.0, 2.0, 3.0], [10.0, 20.0, 30.0]
WINDOWS = {
    "lists": lambda steps: [{"load": LOAD[:steps], "heat": HEAT[:steps]}] * 12,
    "arrays": lambda steps: [{"load": np.array(LOAD[:steps]), "heat": np.array(HEAT[:steps])}] * 12,
    "frames": lambda steps: [pd.DataFrame({"load": LOAD[:steps], "heat": HEAT[:steps]})] * 12,
    "arrow": lambda steps: pa.table({"load": [LOAD[:steps]] * 12, "heat": [HEAT[:steps]] * 12}),
    "tensors": lambda steps: {
        "load": torch.tensor([LOAD[:steps]] * 12),
        "heat": torch.tensor([HEAT[:steps]] * 12),
    },
}


@pytest.mark.long
@pytest.mark.parametrize("form", WINDOWS)
@pytest.mark.parametrize("steps", [2, 3])
@pytest.mark.parametrize(("shape", "axis"), [("t 2", 1), ("2 t", 0), ("c t", 0)])
def test_keys_go_on_the_first_axis_unless_only_the_last_has_their_count(form, steps, shape, axis):
    made = schema("t", x=(floats(shape), field(source=["load", "heat"])))
    data = typed(WINDOWS[form](steps), made)
    wanted = np.stack([LOAD[:steps], HEAT[:steps]], axis).tolist()
    assert data[0].x.tolist() == made.validate(dict(data[0])).x.tolist() == wanted
    for loader in (DataLoader(data, 12), data.dataloader(4), data.dataloader(4, bucket_by="t")):
        assert [each for batch in loader for each in batch.x.tolist()] == [wanted] * 12


@pytest.mark.parametrize(
    ("shape", "part", "axis"),
    [
        ("2 2", (2,), 0),
        ("3 2", (3,), -1),
        ("h w 2", (2, 2), -1),
        ("... 2", (2, 2), -1),
        ("... 2", (), -1),
        ("t c=2", (2,), -1),
        ("t 2", (0,), -1),
    ],
)
def test_the_shape_alone_chooses_the_axis(shape, part, axis):
    made = schema(x=(floats(shape), field(source=["a", "b"])))
    a, b = np.arange(2 * np.prod(part), dtype=np.float32).reshape(2, *part)
    assert np.array_equal(made.collate([{"a": a, "b": b}]).x[0], np.stack([a, b], axis))


def test_keys_go_on_the_last_axis_inside_lists_of_any_length():
    made = schema(["n", Ragged("t", per="n")], x=(floats("n t 2"), field(source=["a", "b"])))
    good = {"a": [[1, 2], [3]], "b": [[4, 5], [6]]}
    assert made.collate([good]).x.tolist() == [[[[1, 4], [2, 5]], [[3, 6], [0, 0]]]]
    assert_named(made, good, {**good, "b": [[4, 5]]}, "x", "lengths [2, 1]")


def test_keys_are_not_stacked_on_a_ragged_axis_beside_a_fixed_one():
    with pytest.raises(SchemaError, match=r"stacked on 't', which is ragged.*the size 2"):
        schema("t", x=(floats("t c"), field(source=["load", "heat"])))


def test_keys_of_different_lengths_are_named():
    made = schema("t", x=(floats("t 2"), field(source=["load", "heat"])))
    good = {"load": LOAD, "heat": HEAT}
    assert_named(made, good, {**good, "heat": HEAT[:2]}, "x", "lengths [3, 2]", "cut or fill")


ANSWERS = [
    {"meta": {"rate": 1, "size": {"h": 2.0, "w": 3.0}}, "objects": [{"id": 4}, {"id": 5}]},
    {"meta": {"rate": 6, "size": {"h": 7.0, "w": 8.0}}, "objects": []},
]


@pytest.mark.parametrize("form", [list, pa.Table.from_pylist])
def test_a_dotted_source_reaches_into_records(form):
    made = schema(
        "n",
        rate=(int, field(source="meta.rate")),
        size=(floats("2"), field(source=["meta.size.h", "meta.size.w"])),
        ids=(ints("n"), field(source="objects.id")),
    )
    [batch] = typed(form(ANSWERS), made).dataloader(2)
    assert batch.rate.tolist() == [1, 6]
    assert batch.size.tolist() == [[2, 3], [7, 8]]
    assert batch.ids.tolist() == [[4, 5], [0, 0]]
    by_column = schema(h=(float, field(source="meta.size.h")), objects=list)
    assert [batch.h.tolist() for batch in typed(form(ANSWERS), by_column).dataloader(2)] == [[2, 7]]


@pytest.mark.parametrize("form", [list, pa.Table.from_pylist])
def test_a_record_that_is_still_json_text_does_not_give_the_default(form):
    made = schema(rate=(int, field(source="meta.rate", default=0)))
    assert made({"meta": {}}).rate == 0
    with pytest.raises(SampleError, match=r"(?s)in 'meta', which is no record.*parse it"):
        list(typed(form([{"meta": '{"rate": 5}'}]), made).dataloader(1))


def test_a_key_with_that_very_name_comes_first():
    made = schema(rate=(int, field(source="meta.rate")))
    assert made({"meta.rate": 1, "meta": {"rate": 2}}).rate == 1
    with pytest.raises(SampleError, match=r"no key 'meta\.rate'"):
        made({"meta": {"speed": 2}})


@pytest.mark.long
def test_class_names_are_mapped_behind_a_dotted_source():
    import datasets

    features = datasets.Features({"meta": {"label": datasets.ClassLabel(names=["neg", "pos"])}})
    table = datasets.Dataset.from_list([{"meta": {"label": n}} for n in (0, 1, 1)], features)
    made = schema(y=(int, field(source="meta.label", classes=["pos", "neg"])))
    [batch] = typed(table, made).dataloader(3)
    assert batch.y.tolist() == [sample.y for sample in typed(table, made)] == [1, 0, 0]
