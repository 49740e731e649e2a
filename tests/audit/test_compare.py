"""`compare` finds what was planted, and nothing between fair halves."""

import json
import pickle
import random
import tracemalloc
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from jaxtyping import Float32, Float64, UInt8
from torch import Tensor
from torch.utils.data import Subset

from tests import ranks
from tests.collate.test_properties import for_any_schema
from tests.declaring import floats, ints, schema
from tests.generated.samples import Truth, as_raw
from tests.generated.schemas import declare
from typedata import SampleError, Schema, TypedataError, compare, field, typed
from typedata._audit import parallel
from typedata._schema.sample import same


class Visit(Schema, ragged="n"):
    signal: Float32[Tensor, "n"]
    age: float
    label: int = field(classes=["a", "b", "c"])
    patient: str


def visits(count, seed, shift=0.0, classes=(0.4, 0.3, 0.3), longest=20):
    rng = np.random.default_rng(seed)
    return [
        {
            "signal": (rng.normal(size=rng.integers(1, longest)) + shift).tolist(),
            "age": rng.normal(50, 10),
            "label": int(rng.choice(3, p=classes)),
            "patient": f"{seed}-{number // 2}",
        }
        for number in range(count)
    ]


def leaks(result):
    return [(leak.field, leak.a, leak.b) for leak in result.leaks]


def kinds(result):
    return [(warning.field, warning.kind) for warning in result.warnings]


def leaking():
    train, test = visits(300, 1), visits(200, 2)
    test[7] = test[150] = dict(train[41])
    test[9]["patient"] = train[100]["patient"]
    return train, test


PLANTED = [(None, [41], [7, 150]), ("patient", [40, 41], [7, 150]), ("patient", [100, 101], [9])]


class Stream:
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return iter(self.rows)


@pytest.mark.long
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("form", [list, pa.Table.from_pylist, Stream])
def test_leaks_and_shared_keys(form, workers):
    train, test = leaking()
    result = compare(train, form(test), schema=Visit, key="patient", workers=workers)
    assert (leaks(result), result.warnings, result.samples) == (PLANTED, [], (300, 200))
    assert not result.ok and not result
    assert "leak: both splits hold 1 sample\n  A[41] and B[7, 150]\n" in str(result)
    assert json.loads("".join(result._json_lines()))["leaks"][0] == {
        "field": None,
        "a": [41],
        "b": [7, 150],
    }


def test_without_a_schema_one_is_inferred_from_both():
    train, test = visits(200, 1, classes=(0.5, 0.5, 0)), visits(200, 2)
    test[3] = train[5]
    result = compare(train, test)
    assert leaks(result) == [(None, [5], [3])]
    assert "B has classes that A lacks: '2'" in str(result) and "rests on a guess" in str(result)


def test_indices_count_in_each_split():
    rows = typed(visits(20, 1), Visit)
    assert leaks(compare(Subset(rows, [4, 5, 6]), Subset(rows, [9, 6]))) == [(None, [2], [1])]


def test_on_chooses_the_fields_and_unlike_classes_get_a_warning():
    train, test = visits(50, 1), visits(50, 2)
    test[0] |= {"signal": train[3]["signal"], "label": train[3]["label"]}
    test[1] |= {"signal": train[4]["signal"], "label": (train[4]["label"] + 1) % 3}
    assert compare(train, test, schema=Visit).ok
    result = compare(train, test, schema=Visit, on="signal")
    assert leaks(result) == [(None, [3], [0]), (None, [4], [1])]
    assert kinds(result) == [("label", "labels differ")]
    assert "1 sample: (A[4] and B[1])" in result.warnings[0].message


def test_on_reaches_into_records_and_lists():
    class Thing(Schema):
        bbox: floats("2")
        id: int

    made = schema("n", objects=(list[Thing], field(along="n")), meta=schema(x=int, y=int))
    first, second = {"bbox": [1, 2], "id": 0}, {"bbox": [3, 4], "id": 1}
    a = [([first, second], (1, 2))]
    b = [
        ([second, first], (1, 3)),
        ([first, second | {"id": 9}], (2, 2)),
        ([first, second], (5, 5)),
    ]

    def matched(on):
        return [leak.b for leak in compare(a, b, schema=made, on=on).leaks]

    assert [matched(on) for on in ("objects", "objects.bbox", "meta.x")] == [[[2]], [[1, 2]], [[0]]]
    assert matched("meta") == matched(None) == []


def test_an_absent_key_is_shared_with_nothing():
    made = schema(x=int, patient=str | None)
    assert compare([(1, None)], [(2, None)], schema=made, key=["patient"]).ok


@pytest.mark.long
@pytest.mark.parametrize(
    ("options", "due"),
    [
        ({"shift": 0.5}, [("signal", "values")]),
        ({"longest": 30}, [("n", "sizes")]),
        ({"classes": (0.65, 0.2, 0.15)}, [("label", "class shares")]),
        ({"classes": (0.5, 0.5, 0)}, [("label", "only one split"), ("label", "class shares")]),
    ],
)
def test_a_shift_is_a_warning(options, due):
    result = compare(visits(400, 1), visits(400, 2, **options), schema=Visit)
    assert result.ok and kinds(result) == due


def test_a_small_shift_is_none_however_sure():
    rng = np.random.default_rng(0)
    a, b = ({"x": rng.normal(mean, 1, 50_000)} for mean in (0, 0.15))
    assert compare(a, b, schema=schema(x=float)).warnings == []


@pytest.mark.long
@pytest.mark.parametrize("count", [6, 40, 300])
def test_fair_halves_warn_of_nothing(count):
    """Each image has one brightness, and most words are rare: pixels and words are no samples."""
    made = schema("n", image=UInt8[Tensor, "1 8 8"], words=(ints("n"), field(classes=500)))
    for seed in range(10):
        rng = np.random.default_rng(seed)
        rows = [
            (
                rng.integers(0, 9, (1, 8, 8)) + rng.integers(240),
                np.repeat(rng.zipf(1.5, rng.integers(1, 6)) % 500, 10),
            )
            for _ in range(2 * count)
        ]
        result = compare(rows[:count], rows[count:], schema=made)
        assert (result.leaks, result.warnings) == ([], [])


def test_a_split_without_labels_lacks_no_class():
    made = schema(x=int, label=(int | None, field(classes=2)))
    a, b = [(2 * i, i % 2) for i in range(99)], [(2 * i + 1, None) for i in range(99)]
    assert [each.kind for each in compare(a, b, schema=made).warnings] == ["nulls"]


def test_bad_samples_are_told_of():
    train, test = visits(30, 1), visits(30, 2)
    test[4]["label"] = 7
    result = compare(train, test, schema=Visit)
    [warning] = result.warnings
    assert not result.ok and str(result).endswith("leaks cannot be ruled out, 1 warning")
    assert "B has 1 bad sample" in warning.message and "list[4] does not match" in warning.hint


@pytest.mark.parametrize(
    ("b", "options", "words"),
    [
        ([], {}, r"B \(list\) has no good sample to compare. It is empty"),
        ([{"x": 1}], {}, "no good sample to compare. The first"),
        (visits(1, 2), {"key": "patiant"}, "key cannot be 'patiant'. Did you mean 'patient'"),
        (visits(1, 2), {"on": ["signal", "nope"]}, "on cannot be 'nope'"),
        (visits(1, 2), {"on": []}, "on names no field"),
    ],
)
def test_what_cannot_be_compared_is_refused(b, options, words):
    with pytest.raises(TypedataError, match=words):
        compare(visits(3, 1), b, schema=Visit, **options)


def test_ctrl_c_is_no_pass():
    def read(i):
        raise KeyboardInterrupt

    result = compare(typed(range(9), Visit, read), visits(3, 1))
    assert result.interrupted and not result.ok


@pytest.mark.slow
@for_any_schema
def test_leaks_are_exactly_the_equal_samples_in_any_form_and_order(root, seed):
    rng, made = np.random.default_rng(seed), declare(root)
    truths = [Truth(root, rng).values for _ in range(8)]
    a, b = ([as_raw(root, truths[n], rng) for n in rng.integers(0, 8, 12)] for _ in range(2))
    try:
        checked = [list(map(made.validate, split)) for split in (a, b)]
    except SampleError:
        return
    due = {(i, j) for i, x in enumerate(checked[0]) for j, y in enumerate(checked[1]) if same(x, y)}
    result = compare(a, b, schema=made)
    assert {(i, j) for leak in result.leaks for i in leak.a for j in leak.b} == due


def test_values_that_differ_in_one_bit_or_in_their_order_are_no_leak():
    one_hot = [(row,) for row in torch.eye(200, dtype=torch.float64)]
    made = schema(x=floats("200"))
    assert compare(one_hot[:100], one_hot[100:], schema=made).ok
    assert compare([(978300760.0,)], [(978300761.0,)], schema=schema(x=float)).ok
    assert compare([(1, 2)], [(2, 1)], schema=schema(x=int, y=int)).ok
    assert not compare([({"a": 1, "b": 2},)], [({"b": 2, "a": 1},)], schema=schema(x=dict)).ok


@pytest.mark.long
def test_it_keeps_at_most_32_bytes_a_sample(monkeypatch):
    monkeypatch.setattr(parallel, "LARGEST_TABLE_TASK", 4096)  # or their sizes follow the clock

    def peak(count):
        a, b = ({"x": np.arange(count) + at, "id": np.arange(count) + at} for at in (0, count))
        tracemalloc.start()
        try:
            assert compare(a, b, schema=schema(x=int, id=int), key="id").ok
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(300_000) - peak(100_000) <= 32 * 2 * 200_000


def compare_on_a_rank():
    ranks.join()
    return leaks(compare(*leaking(), schema=Visit, key="patient", distributed=True))


@pytest.mark.slow
def test_ranks_share_the_work():
    assert ranks.on_two_ranks(compare_on_a_rank) == [PLANTED] * 2


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        (7, "seven", "numbers in A and str in B"),
        (datetime(2020, 1, 2), "2020-01-02", "datetime in A and str in B"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"key": "id", "on": "x"}])
def test_types_that_hide_leaks_are_named(ours, theirs, message, options):
    a, b = ([{"id": value, "x": 1}] for value in (ours, theirs))
    [warning] = compare(a, b, **options).warnings
    assert (warning.field, warning.kind) == ("id", "types differ")
    assert message in warning.message
    assert not compare(a, b, on="x").warnings
    b[0]["x"] = 2
    assert not compare(a, b, **options).ok and compare(a, b, on="x").ok


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (datetime(2020, 1, 2), pd.Timestamp("2020-01-02")),
        (datetime(2020, 1, 2, tzinfo=UTC), pd.Timestamp("2020-01-02 09:00", tz="Asia/Tokyo")),
        (timedelta(hours=1), pd.Timedelta("1h")),
    ],
)
def test_equal_times_leak_whoever_made_them(ours, theirs):
    result = compare([{"at": ours}], [{"at": theirs + timedelta(1)}, {"at": theirs}])
    assert [leak.b for leak in result.leaks] == [[1]]
    assert not result.warnings


def labelled(count, seed):
    rng = np.random.default_rng(seed)
    return [{"x": rng.random(), "n": int(rng.integers(999)), "label": i % 2} for i in range(count)]


def unlabelled(rows):
    return [{"x": row["x"], "n": row["n"]} for row in rows]


@pytest.mark.long
@pytest.mark.parametrize("made", [None, schema(x=float, n=int, label=(int, field(classes=2)))])
@pytest.mark.parametrize("counts", [(40, 40), (300, 3)])
def test_the_fields_that_both_splits_have_are_compared(made, counts):
    train, test = labelled(counts[0], 1), unlabelled(labelled(counts[1], 2))
    assert compare(train, test, schema=made).ok
    test[2] = unlabelled(train)[7]
    result = compare(train, test, schema=made)
    assert leaks(result) == [(None, [7], [2])] and "label, which B lacks" in result.unchecked
    assert leaks(compare(test, train, schema=made)) == [(None, [2], [7])]


def test_a_field_that_must_be_compared_and_cannot_is_no_pass():
    made = schema(x=float, n=int, label=int | None)
    train, test = labelled(40, 1), unlabelled(labelled(40, 2))
    for result in (
        compare(train, test, schema=made, key="label"),
        compare(test, iter(train), schema=made),
    ):
        assert not result.ok and ("label", "field in one split") in kinds(result)


@pytest.mark.parametrize("form", [pd.DataFrame, lambda frame: frame.to_dict("records")])
def test_values_count_and_not_their_storage(form):
    a, b = (pd.DataFrame(labelled(50, seed)).assign(zero=0.0) for seed in (1, 2))
    a["wide"], b["wide"] = a.x / 3, b.x / 3
    b.loc[4] = a.loc[9]
    b = b.astype({"x": "float32", "n": "int32"}).assign(zero=-0.0)
    result = compare(form(a), form(b))
    assert (leaks(result), result.warnings) == ([(None, [9], [4])], [])


def test_a_key_that_one_split_stores_as_float32_is_still_shared():
    a, b = (pd.DataFrame({"site": np.random.default_rng(seed).random(50)}) for seed in (1, 2))
    b.loc[4] = a.loc[9]
    a["x"], b["x"] = range(50), range(50, 100)
    assert ("site", [9], [4]) in leaks(compare(a, b.astype({"site": "float32"}), key="site"))


def test_one_float32_copy_leaks_and_a_close_float64_does_not():
    made, values = schema(x=Float64[Tensor, "4"]), np.random.default_rng(0).random((20, 4))
    b = [(values[1] + 1e-13,), (values[2].astype("f4"),), *zip(values[10:])]
    assert leaks(compare(list(zip(values[:10])), b, schema=made)) == [(None, [2], [1])]


@pytest.mark.parametrize(("scale", "dtype"), [(1, "float16"), (1e9, "float32")])
def test_a_precision_that_loses_copies_is_no_pass(scale, dtype):
    a = pd.DataFrame({"x": np.random.default_rng(0).random(50) * scale})
    result = compare(a, a.astype(dtype), schema=schema(x=float))
    assert not result.ok and kinds(result) == [("x", "types differ")]


@pytest.mark.parametrize("theirs", ["7", 7.0, np.int32(7)])
def test_a_key_is_its_value_and_nan_is_none(theirs):
    made = schema(x=int, patient=Any)
    a, b = [(1, 7), (2, float("nan")), (3, "08")], [(4, float("nan")), (5, theirs), (6, 8)]
    assert leaks(compare(a, b, schema=made, key="patient")) == [("patient", [0], [1])]


def test_nan_is_no_key_in_a_table():
    a, b = ({"x": np.array([n, n + 1]), "patient": np.array([np.nan, n])} for n in (1, 5))
    made = schema(x=int, patient=(float, field(finite=False)))
    assert compare(a, b, schema=made, key="patient").ok


@pytest.mark.parametrize("form", [list, pa.Table.from_pylist])
def test_the_keys_of_bad_samples_are_compared(form):
    train, test = visits(30, 1), visits(30, 2)
    test[4] |= {"label": 7, "patient": train[10]["patient"]}
    result = compare(train, form(test), schema=Visit, key="patient")
    assert leaks(result) == [("patient", [10, 11], [4])]
    assert [(each.kind, each.indices) for each in result.warnings] == [("bad samples", [4])]


@pytest.mark.parametrize(
    ("annotation", "shape"), [(UInt8[Tensor, "3 9 9"], (3, 9, 9)), (floats("1200"), (1200,))]
)
def test_an_image_or_a_recording_leaks_whatever_its_label_unless_it_is_flat(annotation, shape):
    made = schema(x=annotation, label=(int, field(classes=2)))
    values = np.random.default_rng(0).integers(0, 99, (8, *shape)).tolist()
    flat = np.zeros(shape, int).tolist()
    a = [(each, 0) for each in [*values[:4], flat]]
    b = [(each, 1) for each in [*values[4:], flat, values[1]]] + [a[2]]
    result = compare(a, b, schema=made)
    assert leaks(result) == [(None, [1], [5]), (None, [2], [6])]
    [unlike] = [each for each in result.warnings if each.kind == "labels differ"]
    assert unlike.indices == [5]


def test_an_id_hides_no_copy_and_names_it():
    made = schema(name=(str, field(id=True)), x=int)
    result = compare([("a", 1), ("b\x1b", 2)], [("c", 3), ("d", 2)], schema=made)
    [leak] = result.leaks
    assert (leak.a_ids, leak.b_ids) == (["b\x1b"], ["d"])
    assert "A[1] ('b\\x1b') and B[1] ('d')" in str(result)
    assert json.loads("".join(result._json_lines()))["leaks"][0]["b_ids"] == ["d"]
    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.long
@pytest.mark.parametrize("form", [list, pa.Table.from_pylist])
def test_b_leaks_nothing_without_the_samples_that_were_written(form, tmp_path):
    (train, test), path = leaking(), tmp_path / "exclude.yaml"
    assert compare(train, form(test), schema=Visit, key="patient").write_exclude(path) == 3
    assert "the same patient as list[100]" in path.read_text("utf-8")
    result = compare(train, typed(form(test), Visit, exclude=path), key="patient")
    assert result.ok and result.samples == (300, 197)


def test_without_a_schema_a_row_number_hides_no_copy_and_makes_none():
    a, b = (pd.DataFrame(labelled(200, seed)) for seed in (1, 2))
    b.loc[5] = a.loc[17]
    a["id"], b["id"] = range(200), range(200, 400)
    result = compare(a, b)
    assert (leaks(result), result.warnings) == ([(None, [17], [5])], [])
    assert compare(a[["id", "label"]], b[["id", "label"]]).ok


@pytest.mark.long
@pytest.mark.parametrize("workers", [0, 2])
def test_categories_and_nulls_differ_in_any_column(workers):
    def table(seed, sites, gaps):
        rng = np.random.default_rng(seed)
        is_null = rng.random(300) < gaps
        return pd.DataFrame(
            {
                "site": rng.choice(sites, 300),
                "weight": np.where(is_null, np.nan, rng.random(300)),
                "note": [None if null else f"seen {rng.random()}" for null in is_null],
                "height": rng.random(300),
            }
        )

    a, b = table(1, ["Oslo", "Rome"], 0), table(2, ["Oslo", "Rome", "Lima"], 0.5)
    result = compare(a, b, workers=workers)
    assert result.ok and kinds(result) == [
        ("site", "only one split"),
        ("note", "nulls"),
        ("weight", "nulls"),
        ("site", "class shares"),
    ]
    assert result.warnings[0].indices == b.index[b.site == "Lima"].tolist()
    assert compare(table(3, ["Oslo", "Rome", "Lima"], 0.5), b).warnings == []


def test_a_stream_that_goes_on_where_it_left_off_is_no_pass():
    class GoesOn:
        def __init__(self, passes):
            self.passes = iter(passes)

        def __iter__(self):
            return iter(next(self.passes))

    rows = labelled(40, 2)
    result = compare(labelled(40, 1), GoesOn([rows[:30], rows[30:]]))
    assert not result.ok and kinds(result) == [(None, "incomplete")]


def flipped_at_random(row):
    return {**row, "signal": row["signal"][:: random.choice([1, -1])]}


@pytest.mark.long
@pytest.mark.parametrize("workers", [0, 1])
def test_random_augmentation_is_no_pass(workers):
    train, test = typed(visits(60, 1), Visit, flipped_at_random), visits(60, 2)
    result = compare(train, test, workers=workers)
    assert not result.ok and kinds(result) == [("signal", "random")]
    assert "a sample of A is read" in result.warnings[0].message
    assert compare(train, test, on="age", key="patient", workers=workers).ok


def test_the_result_says_what_was_not_sought():
    result = compare(visits(9, 1), Stream(visits(9, 2)), schema=Visit, on=["age", "signal"])
    assert result.ok and result.unchecked == [
        "copies that differ in signal, age, other than near duplicates",
        "shifts in only a part of signal, such as one column",
        "random augmentation, which hides copies, since a stream is read only once",
    ]
    assert json.loads("".join(result._json_lines()))["unchecked"] == result.unchecked
    assert f"Not checked: {result.unchecked[0]}\n" in str(result)
