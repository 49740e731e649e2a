"""`check` names equal samples in pairs, also under other ids or labels, but no coincidence."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from jaxtyping import UInt8
from torch import Tensor

from tests import ranks
from tests.declaring import floats, schema
from typedata import check, field

KINDS = ("duplicates", "near duplicates", "labels differ")


def found(data, **options):
    report = check(data, **options)
    return [(each.kind, each.indices) for each in report.warnings if each.kind in KINDS]


def measured(count, **more):
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(50, 9, count).round(1) for name in ("a", "b", "c", "d")}
    return pd.DataFrame({**more, **columns, "label": rng.integers(0, 3, count)})


def copied(frame, source, target, names=("a", "b", "c", "d", "label")):
    for name in names:
        frame.loc[target, name] = frame.loc[source, name]
    return frame


def with_three_faults():
    frame = measured(200, id=np.arange(200) * 7)
    copied(frame, 3, 150, frame.columns)
    copied(frame, 90, 20)
    copied(frame, 5, 60)
    frame.loc[60, "label"] = (frame.loc[5, "label"] + 1) % 3
    return frame


THREE_FAULTS = [("duplicates", [3, 150]), ("duplicates", [20, 90]), ("labels differ", [5, 60])]


@pytest.mark.long
@pytest.mark.parametrize(("form", "workers"), [(pd.DataFrame, 0), (pa.table, 2), (list, 2)])
def test_each_fault_gives_one_finding(form, workers):
    frame = with_three_faults()
    data = frame.to_dict("records") if form is list else form(frame)
    assert sorted(found(data, workers=workers), key=str) == sorted(THREE_FAULTS, key=str)


def check_on_a_rank():
    ranks.join()
    return sorted(found(with_three_faults(), distributed=True), key=str)


@pytest.mark.slow
def test_ranks_find_pairs_that_they_share():
    assert ranks.on_two_ranks(check_on_a_rank) == [sorted(THREE_FAULTS, key=str)] * 2


def test_the_message_and_the_positions_go_by_pairs():
    frame = copied(copied(measured(60, row=range(60)), 1, 50), 30, 40)
    [warning] = [each for each in check(frame).warnings if each.kind in KINDS]
    assert warning.message == "2 repeated samples, apart from row (40 = 30, 50 = 1)"
    assert (warning.indices, warning.positions) == ([1, 30, 40, 50], [30, 40, 1, 50])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", range(100, 200)),
        ("source", [f"scans/{i}.dcm" for i in range(100)]),
        ("seen", [datetime(2020, 1, 1) + timedelta(hours=i) for i in range(100)]),
    ],
)
def test_an_id_is_known_by_its_values(name, values):
    assert found(copied(measured(100, **{name: values}), 4, 9)) == [("duplicates", [4, 9])]


def test_a_declared_id_hides_nothing_and_a_measurement_is_no_id():
    frame = copied(measured(100, code=np.arange(100) ** 3), 4, 9)
    fields = dict.fromkeys("abcd", float) | {"label": int}
    assert found(frame, schema=schema(code=int, **fields)) == []
    declared = schema(code=(int, field(id=True)), **fields)
    assert found(frame, schema=declared) == [("duplicates", [4, 9])]


@pytest.mark.long
@pytest.mark.parametrize("count", [30, 500, 20_000])
@pytest.mark.parametrize("has_id", [False, True])
def test_a_table_of_few_values_is_quiet(count, has_id):
    rng = np.random.default_rng(count)
    city = rng.zipf(1.6, count) % 12
    columns = {
        "city": [f"The district of the city number {each}" for each in city],
        "state": city // 3,
        "latitude": np.sqrt(city + 2),
        "age": rng.integers(18, 18 + max(count // 100, 3), count),
        "label": rng.integers(0, 2, count),
    }
    made = schema(
        **{"id": int} if has_id else {}, city=str, state=int, latitude=float, age=int, label=int
    )
    report = check(({"id": np.arange(count)} if has_id else {}) | columns, schema=made)
    assert [each for each in report.warnings if each.kind in KINDS] == []
    assert has_id or "as chance gives" in report.unchecked[0]


def test_slow_readings_are_quiet():
    steps = np.random.default_rng(0).normal(0, 0.08, (3, 3000)).cumsum(1).round(1)
    log = {"time": np.arange(3000) * 60, "heat": steps[0], "wind": steps[1], "rain": steps[2]}
    assert found(log, schema=schema(time=int, heat=float, wind=float, rain=float)) == []


def test_thousands_of_copies_of_one_row_are_no_coincidence():
    frame = copied(measured(5000, id=range(5000)), 0, slice(2000, None))
    made = schema(id=int, label=int, **dict.fromkeys("abcd", float))
    assert found(frame, schema=made) == [("duplicates", [0, *range(2000, 5000)])]


Photo = schema(image=UInt8[Tensor, "3 16 16"], kind=str, path=str)


def photos(count):
    images = np.random.default_rng(0).integers(0, 256, (count, 3, 16, 16), np.uint8)
    return [{"image": x, "kind": "ab"[i % 2], "path": f"{i}.png"} for i, x in enumerate(images)]


def test_one_photo_in_two_classes():
    rows = photos(12)
    rows[7]["image"] = rows[2]["image"]
    [warning] = [each for each in check(rows, schema=Photo).warnings if each.kind in KINDS]
    assert (warning.field, warning.kind, warning.indices) == ("kind", "labels differ", [2, 7])


def test_a_photo_for_each_of_its_captions_is_by_design():
    rows = [row | {"kind": f"{i}", "path": f"{i}"} for i, row in enumerate(photos(20) * 3)]
    for number, row in enumerate(rows):
        row["kind"] = f"caption {number // 2}"
    assert found(rows, schema=Photo) == []


def test_flat_images_silence_and_empty_texts_are_no_duplicates():
    rows = photos(12)
    for row in rows[:4]:
        row["image"] = np.broadcast_to(np.uint8([9, 200, 30])[:, None, None], (3, 16, 16))
    assert found(rows + rows[:1], schema=Photo) == []
    sounds = [(np.zeros(2000), 1), (np.zeros(2000), 1), (np.arange(2000.0), 0)]
    assert found(sounds, schema=schema("n", audio=floats("n"), label=int)) == []
    assert found([(" ", 1), (" ", 1), ("Hello", 0)], schema=schema(text=str, label=int)) == []
