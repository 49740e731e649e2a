"""An entry finds its own sample after the data has changed, or is refused. It drops no other."""

import json
import tempfile
from pathlib import Path

import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.datasets.excluding.rows import (
    Lazy,
    NamedText,
    Text,
    numbers_of,
    texts,
    without,
    write_shard,
)
from typedata import Schema, TypedataError, check, field, typed

SUFFIXES = pytest.mark.parametrize("suffix", [".jsonl", ".parquet", ".arrow"])


@pytest.fixture
def file(tmp_path):
    return tmp_path / "exclude.yaml"


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def refused(dataset, schema, file, reason):
    with pytest.raises(TypedataError, match=rf"exclude.yaml:\d+: this entry may no .*{reason}"):
        numbers_of(typed(dataset, schema, exclude=file), on_error="skip")
    with pytest.raises(TypedataError, match=reason):
        check(dataset, schema=schema, exclude=file)


@SUFFIXES
def test_adding_and_renaming_shards_shifts_nothing(suffix, data, file):
    write_shard(data / f"m{suffix}", texts(range(5, 10), [7]))
    check(data, schema=Text).write_exclude(file)
    write_shard(data / f"a{suffix}", texts(range(5)))
    assert numbers_of(typed(data, Text, exclude=file)) == without(10, [7])
    (data / f"m{suffix}").rename(data / f"z{suffix}")
    assert numbers_of(typed(data, Text, exclude=file)) == without(10, [7])
    (data / f"z{suffix}").unlink()
    refused(data, Text, file, f"data has no shard m{suffix}")


@SUFFIXES
def test_a_rewritten_shard_is_refused_unless_an_id_finds_the_sample(suffix, data, file, tmp_path):
    rows, by_id = texts(range(10), [7]), tmp_path / "by_id.yaml"
    write_shard(data / f"a{suffix}", rows)
    check(data, schema=Text).write_exclude(file)
    check(data, schema=NamedText).write_exclude(by_id)
    write_shard(data / f"a{suffix}", rows[:7] + rows[8:])
    write_shard(data / f"b{suffix}", rows[7:8])
    refused(data, Text, file, f"a{suffix} was rewritten")
    for schema in (Text, NamedText):  # the file knows the id's column
        assert numbers_of(typed(data, schema, exclude=by_id)) == without(10, [7])
    assert check(data, exclude=by_id).excluded == 1


def test_two_lines_that_change_places_deep_in_a_file_are_noticed(data, file):
    rows = texts(range(1000, 3000), [2000])
    write_shard(data / "a.jsonl", rows)
    check(data, schema=Text).write_exclude(file)
    rows[1000], rows[1001] = rows[1001], rows[1000]
    write_shard(data / "a.jsonl", rows)
    refused(data, Text, file, "rewritten")


def test_lines_may_be_appended_and_a_broken_one_excluded(data, file):
    write_shard(data / "a.jsonl", texts(range(3), [0]))
    with (data / "a.jsonl").open("a") as shard:
        shard.write('\n{"name": "t\n')
    assert check(data, schema=NamedText).write_exclude(file) == 2
    with (data / "a.jsonl").open("a") as shard:
        shard.write(json.dumps(texts([3])[0]))
    assert numbers_of(typed(data, NamedText, exclude=file)) == [1, 2, 3]


def test_an_id_that_is_gone_or_has_two_rows_is_refused(file):
    check(pd.DataFrame(texts(range(5), [2])), schema=NamedText).write_exclude(file)
    assert numbers_of(typed(pd.DataFrame(texts([2, 4])), NamedText, exclude=file)) == [4]
    refused(pd.DataFrame(texts([0, 1, 5, 3, 4])), NamedText, file, "no row has the id 't2'")
    refused(pd.DataFrame(texts([2, 2])), NamedText, file, "2 rows have the id 't2'")


def test_an_id_that_a_good_sample_shared_never_finds_that_one(data, file):
    write_shard(data / "a.parquet", texts([1, 2]) + texts([1], [1]))
    check(data, schema=NamedText).write_exclude(file)
    assert numbers_of(typed(data, NamedText, exclude=file)) == [1, 2]
    write_shard(data / "a.parquet", texts([1, 2]))
    refused(data, NamedText, file, "rewritten")


def test_an_id_that_a_transform_makes_is_not_sought_in_the_table(data, file):
    def shifted(row):
        return {**row, "name": f"t{row['number'] + 1}"}

    write_shard(data / "a.parquet", texts(range(4), [1]))
    check(typed(data, NamedText, shifted)).write_exclude(file)
    assert numbers_of(typed(data, NamedText, shifted, exclude=file)) == [0, 2, 3]
    write_shard(data / "a.parquet", texts(range(5), [1]))
    refused(data, NamedText, file, "rewritten")


def test_an_edited_row_whose_id_disagrees_is_refused(data, file):
    write_shard(data / "a.parquet", texts(range(4), [1]))
    check(data, schema=NamedText).write_exclude(file)
    text = file.read_text()
    file.write_text(text.replace("row: 1", "row: 2"))
    refused(data, NamedText, file, "it is for the id 't1', and .* has the id 't2'")
    file.write_text(text.replace("row: 1", "row: 4").replace("id: t1, ", ""))
    refused(data, NamedText, file, "has no row 4")


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_rows_in_memory_without_an_id_are_known_by_their_values(form, file):
    rows = texts(range(5), [1])
    check(form(rows), schema=Text).write_exclude(file)
    refused(form(rows[::-1]), Text, file, r"\[1\] has other values")
    refused(form(rows[:4]), Text, file, r"written for 5 samples, and \w+ has 4")


@pytest.mark.parametrize("form", [list, Lazy])
def test_another_id_at_an_index_is_refused(form, file):
    rows = texts(range(5), [1])
    check(form(rows), schema=NamedText).write_exclude(file)
    refused(form(rows[::-1]), NamedText, file, "it is for the id 't1', and .* has the id 't3'")
    refused(form(rows[::-1]), Text, file, "has the id 't3'")


def test_ids_in_tuples_records_and_under_another_key(file):
    class Origin(Schema):
        file: Path = field(id=True, source="path")

    class Sample(Schema):
        number: int = field(min=0)
        origin: Origin

    rows = [(n, {"path": Path(f"a/{n}.png")}) for n in (0, -1, 2)]
    check(Lazy(rows), schema=Sample).write_exclude(file)
    assert "id_key: [origin, path]" in file.read_text()
    assert numbers_of(typed(Lazy(rows), Sample, exclude=file)) == [0, 2]
    refused(Lazy([rows[1], rows[0], rows[2]]), Sample, file, "has the id 'a/0.png'")
    table = pd.DataFrame({"number": [-1, 0], "origin": [{"path": "a/-1.png"}, {"path": "a/0.png"}]})
    assert len(typed(table, Sample, exclude=file)) == 1


@pytest.mark.long
def test_ids_are_verified_where_samples_are_read_and_not_before(file):
    rows = texts(range(200), range(0, 200, 2))
    check(rows, schema=NamedText).write_exclude(file)
    data = Lazy(rows)
    assert len(numbers_of(typed(data, NamedText, exclude=file), num_workers=2)) == 100
    assert data.reads == []
    rows[2], rows[3] = rows[3], rows[2]
    with pytest.raises(TypedataError, match="it is for the id 't2'"):
        numbers_of(typed(data, NamedText, exclude=file), num_workers=2, on_error="skip")


def test_verifying_ids_takes_nothing_from_the_generators(file):
    class Random(Lazy):
        def __getitem__(self, index):
            return {**super().__getitem__(index), "number": torch.randint(10**6, ()).item()}

    rows = texts(range(3), [0])
    check(rows, schema=NamedText).write_exclude(file)
    clean, drawn = typed(Random(rows), NamedText, exclude=file), []
    for _ in range(2):
        torch.manual_seed(0)
        drawn.append(clean[0].number)
    assert drawn[0] == drawn[1]


def test_a_dataset_that_changes_afterwards_is_refused(file):
    rows = texts(range(5), [1])
    check(rows, schema=NamedText).write_exclude(file)
    clean = typed(Lazy(rows), NamedText, exclude=file)
    assert numbers_of(clean) == [0, 2, 3, 4]
    rows.reverse()
    clean.set_epoch(1)
    with pytest.raises(TypedataError, match="it is for the id 't1'"):
        numbers_of(clean)
    rows.pop()
    with pytest.raises(TypedataError, match="has changed since"):
        len(clean)
    frame = typed(pd.DataFrame(texts(range(5))), NamedText, exclude=file)
    frame.dataset = pd.DataFrame(texts(range(5))[::-1])
    with pytest.raises(TypedataError, match="has changed since"):
        frame[0]


def test_those_that_were_excluded_stay_with_their_reasons(data, file, tmp_path):
    write_shard(data / "a.parquet", texts(range(6), [1]))
    file.write_text("typedata_exclude: 1\nsamples:\n- {id: t4, reason: mislabelled}\n")
    assert check(data, schema=NamedText).write_exclude(file) == 2
    text = file.read_text()
    assert check(data, schema=NamedText, exclude=file).write_exclude(tmp_path / "other.yaml") == 2
    assert check(data, schema=NamedText).write_exclude(file) == 2
    assert (
        "mislabelled" in text and text == file.read_text() == (tmp_path / "other.yaml").read_text()
    )


def test_a_file_for_other_data_is_not_written_over(file):
    check(texts(range(6), [1]), schema=Text).write_exclude(file)
    text = file.read_text()
    with pytest.raises(TypedataError, match="written for 6 samples"):
        check(texts(range(7), [1]), schema=Text).write_exclude(file)
    assert file.read_text() == text


SHARDS = st.dictionaries(
    st.sampled_from("abc"), st.lists(st.integers(0, 7), min_size=1, max_size=4), min_size=1
)


@pytest.mark.long
@settings(max_examples=60)
@given(SHARDS, SHARDS, st.sampled_from([Text, NamedText]), st.booleans())
def test_whatever_changes_no_good_sample_is_dropped(before, changes, schema, keeps_others):
    with tempfile.TemporaryDirectory() as folder:
        data, file, bad = Path(folder, "data"), Path(folder, "exclude.yaml"), (2, 5)
        for name, numbers in before.items():
            write_shard(data / f"{name}.jsonl", texts(numbers, bad))
        check(data, schema=schema).write_exclude(file)
        after = before | changes if keeps_others else changes
        for name in before.keys() - after.keys():
            (data / f"{name}.jsonl").unlink()
        for name, numbers in after.items():
            write_shard(data / f"{name}.jsonl", texts(numbers, bad))
        try:
            report = check(data, schema=schema, exclude=file)
        except TypedataError as error:
            assert "may no longer mean" in str(error)
            assert any(after.get(name) != numbers for name, numbers in before.items())
            return
        good = [n for numbers in after.values() for n in numbers if n not in bad]
        assert report.samples - len(report.errors) == len(good)
