"""Labels that hold -100 are never padded with the class 0 unless their field says so."""

import pyarrow as pa
import pytest
import torch
from jaxtyping import Int, Int16, Int32
from torch import Tensor

from tests.collate.kernel import oracle
from tests.datasets.tables.comparing import assert_alike
from tests.declaring import assert_named, floats, ints, schema
from typedata import Ragged, SampleError, check, field, infer_schema, load_schema, typed
from typedata._cli.tools.diff import diff

FIXES = ["ignore_index=-100", "pad=0"]
Labels = schema("n", labels=ints("n"))
Tagged = schema("n", items=(list[schema(label=int)], field(along="n")))
Nested = schema(["n", Ragged("m", per="n")], labels=ints("n m"))


def tagged(*labels):
    return {"items": [{"label": label} for label in labels]}


@pytest.mark.parametrize(
    ("made", "good", "bad", "name"),
    [
        (Labels, ([1, 2],), ([-100, 3, -100],), "labels"),
        (Labels, (torch.ones(9000).long(),), (torch.full([9000], -100),), "labels"),
        (Nested, ([[1], [2, 3]],), ([[1], [-100, 3]],), "labels"),
        (Tagged, tagged(1), tagged(2, -100), "items[1].label"),
    ],
)
def test_they_are_named_with_both_fixes(made, good, bad, name):
    assert_named(made, good, bad, name, "padded with 0", *FIXES)


def is_refused(made, sample):
    """The verdict of `validate`, which the collate must share."""
    try:
        made.validate(sample)
    except SampleError:
        with pytest.raises(SampleError, match="padded with 0"):
            made.collate([sample, sample])
        return True
    made.collate([sample, sample])
    return False


@pytest.mark.parametrize(
    ("ragged", "annotation", "options", "refused"),
    [
        ("n", Int32[Tensor, "n"], {}, True),
        ("n", Int[Tensor, "n"], {}, True),
        ("n", ints("n"), {"min": -100}, True),
        (Ragged("n", padding_side="left"), ints("n"), {}, True),
        (Ragged("n", pack="row", pad_to=8), ints("n"), {}, True),
        (Ragged("n", pack=True, pad_to_multiple_of=8), ints("n"), {}, True),
        (Ragged("n", min_length=2, max_length=2, pad_to=4), ints("n"), {}, True),
        ((), ints("2") | None, {}, True),
        ("n", ints("n"), {"ignore_index": -100}, False),
        ("n", ints("n"), {"pad": 0}, False),
        ("n", ints("n"), {"pad": -100}, False),
        ("n", ints("n"), {"min": -500}, False),
        ("n", ints("n"), {"collate": "list"}, False),
        ("n", Int16[Tensor, "n"], {}, False),
        ("n", floats("n"), {}, False),
        ((), ints("n"), {}, False),
        (Ragged("n", pack="row"), ints("n"), {}, False),
        (Ragged("n", pack=True), ints("n") | None, {}, False),
        (Ragged("n", min_length=2, max_length=2), ints("n"), {}, False),
        (Ragged("n", max_length=1, truncate="right"), ints("n"), {}, False),
    ],
)
def test_only_a_field_that_may_be_filled_with_0_is_concerned(ragged, annotation, options, refused):
    assert is_refused(schema(ragged, x=(annotation, field(**options))), ([5, -100],)) == refused


@pytest.mark.parametrize(("options", "refused"), [({}, False), ({"collate": "pad"}, True)])
def test_a_listed_record_is_padded_only_where_it_says(options, refused):
    target = schema(labels=(ints("n"), field(**options)))
    made = schema("n", x=ints("n"), target=(target, field(collate="list")))
    assert is_refused(made, ([1], ([-100],))) == refused


@pytest.mark.parametrize(
    ("made", "sample"),
    [
        (Labels, ([-100, -3],)),
        (Labels, (torch.arange(-9000, 0),)),
        (Nested, ([[-100], [4, -101]],)),
        (Tagged, tagged(-100, 4, -3)),
        (schema(x=int | None), (-100,)),
    ],
)
def test_beside_another_negative_value_it_is_a_number(made, sample):
    assert not is_refused(made, sample)


def test_a_neighbours_negative_value_is_no_excuse():
    rows = [{"labels": [1, 2]}] * 9 + [{"labels": each} for each in ([-100, -3], [-100], [-3])]
    assert "Sample 10 of" in oracle.assert_alike(Labels, rows)
    oracle.assert_taken(Labels, rows[-1:])
    assert [(error.index, error.field) for error in check(typed(rows, Labels)).errors] == [
        (10, "labels")
    ]
    assert_alike(typed(pa.Table.from_pylist(rows), Labels), typed(rows, Labels))


@pytest.mark.parametrize(
    ("others", "pad"), [([3, 4], -100), ([3, -4], 0), ([-1, 4], 0), ([-400, 4], 0)]
)
@pytest.mark.parametrize("in_records", [False, True])
def test_an_inferred_schema_takes_its_own_data(others, pad, in_records):
    lists = [[7, -100], *([*others, i][: 2 + i % 2] for i in range(30))]
    rows = [tagged(*each) if in_records else {"x": each} for each in lists]
    batch = infer_schema(rows).collate(rows)
    assert (batch["items"].label if in_records else batch.x)[0].tolist() == [7, -100, pad]


def test_a_file_keeps_the_pad_and_to_drop_it_breaks_data(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "typedata: 1\nname: Made\nragged: [n]\nfields:\n  labels: {type: int64, shape: n, pad: 0}\n"
    )
    signed = load_schema(tmp_path / "a.yaml")
    assert not is_refused(signed, ([-100],))
    assert [change.breaks for change in diff(signed, Labels)] == [{"data"}]
    assert [change.breaks for change in diff(Labels, signed)] == [set()]
