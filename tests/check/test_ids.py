"""A field with `id=True` names its sample, and is an ordinary field in every other way."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from tests.declaring import Rows, floats, ints, schema
from typedata import (
    SampleError,
    Schema,
    SchemaError,
    check,
    dump_schema,
    field,
    load_schema,
    save_dataset,
    typed,
)
from typedata._cli import main
from typedata._cli.tools.codegen import generate
from typedata._cli.tools.describe import describe
from typedata._cli.tools.diff import diff

ID = field(id=True)
KINDS = [(str, "a\u202e7", r"'a\u202e7'"), (int, np.int64(0), "0"), (Path, Path("a/7"), "'a/7'")]


def named(kind=str):
    return schema(name=(kind, ID), x=(int, field(min=0)))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"a": (float, ID)}, "id has no meaning for a field of type float"),
        ({"a": (ints(""), ID)}, "id has no meaning"),
        ({"a": (list[str], ID)}, "id has no meaning"),
        ({"a": (named(), ID)}, "id has no meaning for a record"),
        ({"a": (str, field(id=True, default="x"))}, "a default would give many the same"),
        ({"a": (int, field(id=True, classes=3))}, "a class has many"),
        ({"a": (str, ID), "b": (int, ID)}, "b: a sample has one id, and a is that"),
        ({"a": named(), "b": named()}, "one id, and a.name is that"),
        ({"a": (list[named()], field(along="n"))}, "no meaning in a list of records"),
    ],
)
def test_an_id_without_meaning_is_refused(fields, message):
    with pytest.raises(SchemaError, match=message):
        schema(**fields).example()


@pytest.mark.parametrize(("kind", "value", "shown"), KINDS)
def test_the_first_line_has_the_id_on_every_route(kind, value, shown):
    made, rows = named(kind), [{"name": value, "x": -1}]
    for dataset in (Rows(made, rows), typed({"name": [value], "x": [-1]}, made)):
        with pytest.raises(SampleError) as alone:
            dataset[0]
        with pytest.raises(SampleError) as batched:
            list(dataset.dataloader(2))
        for error in (alone.value, batched.value, check(dataset).errors[0]):
            assert str(error).splitlines()[0].endswith(f"[0] (name={shown}) does not match Made")
            assert error.id == (value.as_posix() if kind is Path else value)


@pytest.mark.long
def test_the_id_comes_back_from_workers():
    data = typed([{"name": "a", "x": 1}, {"name": "b", "x": -1}], named())
    loader = data.dataloader(2, num_workers=1, on_error="skip")
    assert len(list(loader)) == 1
    assert [error.id for error in (*loader.errors, *check(data, 2).errors)] == ["b", "b"]


@pytest.mark.parametrize("raw", [None, {"x": 1}, {"name": [1], "x": 1}, {"name": 0.5, "x": 1}])
def test_a_sample_without_a_usable_id_is_named_by_its_index(raw):
    with pytest.raises(SampleError, match=r"^list\[0\] does not match") as caught:
        typed([raw], named())[0]
    assert caught.value.id is None


def test_a_rule_of_the_users_and_an_odd_size_have_the_id():
    class Inner(Schema):
        x: int

        def __post_init__(self):
            if self.x:
                raise ValueError("no")

    with pytest.raises(SampleError, match=r"\(name='a'\)"):
        schema(name=(str, ID), inner=Inner).validate(("a", {"x": 1}))
    data = typed(
        [("a", [1.0]), ("b", [1.0, 2.0]), ("c", [1.0])], schema(k=(str, ID), x=floats("n"))
    )
    with pytest.raises(SampleError, match=r"list\[1\] \(k='b'\)"):
        list(data.dataloader(3))
    assert [error.id for error in check(data).errors] == ["b"]


def test_the_report_its_page_and_its_json_have_the_id(tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"name": "a", "x": 1}\n{"name": "<b>", "x": -1}\n')
    dump_schema(named(), tmp_path / "made.yaml")
    report = check(tmp_path / "rows.jsonl", schema=tmp_path / "made.yaml")
    assert "(rows.jsonl, line 2) (name='<b>')" in str(report)
    assert "&lt;b&gt;" in report._html()
    assert json.loads("".join(report._json_lines()))["errors"][0]["id"] == "<b>"


@pytest.mark.parametrize("form", [list, pd.DataFrame])
@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.long)])
@pytest.mark.parametrize("kind", [str, int])
def test_check_names_a_sample_whose_id_came_before(form, workers, kind):
    rows = [{"name": kind(n), "x": n} for n in range(300)]
    assert "repeated id" not in str(check(form(rows), schema=named(kind)))
    rows[7]["name"] = rows[250]["name"] = kind(0)
    rows[100]["name"] = kind(99)
    warnings = check(form(rows), workers, schema=named(kind)).warnings
    [warning] = [each for each in warnings if each.kind == "repeated id"]
    assert (warning.field, warning.indices) == ("name", [7, 100, 250])
    assert "3 samples (7 as in 0, 100 as in 99, 250 as in 0)" in warning.message


def test_absent_ids_and_the_samples_of_one_item_repeat_nothing():
    absent = [{"name": None, "x": n} for n in range(3)]
    assert "repeated id" not in str(check(absent, schema=named(str | None)))
    items = [[{"name": name, "x": 2 * n + k} for k in range(2)] for n, name in enumerate("aba")]
    warnings = check(typed(items, named(), many=True)).warnings
    assert [each.indices for each in warnings if each.kind == "repeated id"] == [[2]]


@pytest.mark.parametrize("kind", [str, int, Path])
def test_it_is_a_field_like_any_other(kind, tmp_path):
    made = named(kind)
    samples = [made.example(seed) for seed in range(3)]
    batch = made.collate(samples)
    assert batch.unbatch() == samples and batch.select([2]).unbatch() == samples[2:]
    saved = save_dataset(typed(samples, made), tmp_path / "saved")
    assert [sample.name for sample in saved] == [sample.name for sample in samples]
    assert load_schema(tmp_path / "saved" / "schema.yaml").__spec__.fields["name"].id
    assert describe(made)["sample"]["name"]["id"] is True
    shown = CliRunner().invoke(main, ["show", str(tmp_path / "saved" / "schema.yaml")])
    assert ["name", kind.__name__, "id"] in map(str.split, shown.output.splitlines())
    assert "id=True" in generate(made, "made.yaml")
    [change] = diff(made, made.replace(fields={"name": {"id": False}}))
    assert not change.breaks
