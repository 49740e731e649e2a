"""A dataset with `exclude=` is the whole one without those samples, however it is read."""

import pickle

import datasets
import pandas as pd
import pyarrow as pa
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset

from tests.datasets.excluding.rows import (
    Lazy,
    NamedText,
    Text,
    numbers_of,
    texts,
    without,
    write_shard,
)
from tests.declaring import Rows
from typedata import (
    SampleError,
    Schema,
    TypedataError,
    TypedLoader,
    check,
    field,
    save_dataset,
    typed,
)
from typedata._datasets.sources import source_of

BAD = (0, 5, 6, 19)
GOOD = without(20, BAD)


def shards(suffix):
    def written(rows, folder):
        write_shard(folder / "data" / f"a{suffix}", rows[:6])
        write_shard(folder / "data" / f"b{suffix}", rows[6:])
        return folder / "data"

    return written


FORMS = {
    "list": lambda rows, _: rows,
    "class": lambda rows, _: Lazy(rows),
    "typed class": lambda rows, _: Rows(NamedText, rows),
    "columns": lambda rows, _: {key: [row[key] for row in rows] for key in rows[0]},
    "pandas": lambda rows, _: pd.DataFrame(rows),
    "arrow table": lambda rows, _: pa.Table.from_pylist(rows),
    "hugging face": lambda rows, _: datasets.Dataset.from_list(rows),
    "joined lists": lambda rows, _: ConcatDataset([rows[:6], Lazy(rows[6:])]),
    "joined frames": lambda rows, _: ConcatDataset(
        [pd.DataFrame(rows[:6]), pd.DataFrame(rows[6:])]
    ),
    **{suffix: shards(suffix) for suffix in (".jsonl", ".parquet", ".arrow")},
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "exclude.yaml"


def cleaned(data, file, schema=NamedText, **options):
    check(typed(data, schema, **options)).write_exclude(file)
    return typed(data, schema, exclude=file, **options)


@pytest.mark.parametrize("schema", [Text, NamedText])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_read_without_its_bad_samples(form, schema, file, tmp_path):
    data = FORMS[form](texts(range(20), BAD), tmp_path)
    assert check(data, schema=schema).write_exclude(file) == len(BAD)
    clean = typed(data, schema, exclude=file)
    assert len(clean) == len(GOOD)
    assert [sample.number for sample in clean] == numbers_of(clean) == GOOD
    assert [i for batch in clean.dataloader(5) for i in batch.sample_indices] == GOOD
    assert [n for batch in DataLoader(clean, 9) for n in batch.number.tolist()] == GOOD
    assert (clean[-1].number, clean.dataset is data) == (18, True)
    assert sorted(numbers_of(clean, shuffle=True, bucket_by="seq")) == GOOD
    assert numbers_of(pickle.loads(pickle.dumps(clean)), reproducible=True) == GOOD
    assert source_of(clean).is_columnar() == source_of(typed(data, schema)).is_columnar()
    with pytest.raises(IndexError, match="16 samples left, so it has no index 16"):
        clean[16]
    for report in (
        check(data, schema=schema, exclude=file),
        check(clean),
        check(clean, exclude=file),
    ):
        assert (report.ok, report.samples, report.excluded) == (True, 16, 4)
        assert "no errors in 16 samples, 4 excluded" in str(report)


@pytest.mark.long
@pytest.mark.parametrize("form", ["class", ".parquet"])
def test_workers_leave_out_the_same(form, file, tmp_path):
    data = FORMS[form](texts(range(20), BAD), tmp_path)
    check(data, 2, schema=NamedText).write_exclude(file)
    assert numbers_of(typed(data, NamedText, exclude=file), num_workers=2) == GOOD
    assert check(data, 2, schema=NamedText, exclude=file).ok


@pytest.mark.long
def test_a_spawned_worker_leaves_out_the_same(file):
    clean = cleaned(Lazy(texts(range(20), BAD)), file)
    assert numbers_of(clean, num_workers=1, multiprocessing_context="spawn") == GOOD


def test_a_new_fault_has_its_index_in_the_whole_dataset(file):
    rows = texts(range(20), BAD)
    clean = cleaned(Lazy(rows), file)
    rows[9]["tokens"] = [-1]
    with pytest.raises(SampleError, match=r"Lazy\[9\] \(name='t9'\)"):
        clean[GOOD.index(9)]
    loader = clean.dataloader(4, on_error="replace", shuffle=True)
    assert set(n for batch in loader for n in batch.number.tolist()) == set(GOOD) - {9}
    assert [error.index for error in loader.errors] == [9]
    report = check(Lazy(rows), schema=NamedText, exclude=file)
    assert [error.index for error in report.errors] == [9]


def test_a_schema_is_inferred_from_the_samples_that_stay(file, tmp_path):
    rows = [{"x": 1.0 * n} for n in range(50)]
    rows[7] = {"x": "seven"}
    write_shard(tmp_path / "rows.jsonl", rows)
    check(tmp_path / "rows.jsonl").write_exclude(file)
    report = check(tmp_path / "rows.jsonl", exclude=file)
    assert report.ok and "inferred from 49 samples" in str(report)


def test_attributes_with_an_entry_for_each_sample_are_refused(file):
    clean = cleaned(Lazy(texts(range(20), BAD)), file)
    with pytest.raises(AttributeError, match=r"hides targets.*\.dataset\.targets"):
        clean.targets  # noqa: B018
    assert clean.classes == ["a", "b"] and "targets" not in dir(clean)

    class Number(Schema):
        value: int = field(min=0)

    file.unlink()
    numbers = cleaned(TensorDataset(torch.tensor([1, -1, 2])), file, Number)
    assert [sample.value for sample in numbers] == [1, 2] and not hasattr(numbers, "tensors")


def test_a_file_serves_every_subset_of_its_dataset(file):
    data = Lazy(texts(range(20), BAD))
    check(Subset(typed(data, NamedText), [19, 3, -15])).write_exclude(file)
    assert len(typed(data, NamedText, exclude=file)) == 18
    assert numbers_of(typed(Subset(data, [5, 4, 5, 19, 1]), NamedText, exclude=file)) == [4, 1]


@pytest.mark.parametrize("form", ["class", "pandas"])
def test_it_goes_into_a_subset_and_a_concatenation(form, file, tmp_path):
    clean = cleaned(FORMS[form](texts(range(20), BAD), tmp_path), file)
    other = typed(FORMS[form](texts([20, 21]), tmp_path), NamedText)
    [batch] = TypedLoader(ConcatDataset([other, Subset(clean, [4, 0]), clean]), 20)
    assert batch.number.tolist() == [20, 21, 7, 1, *GOOD]
    assert batch.sample_indices == [0, 1, 7, 1, *GOOD]


def test_a_parts_own_exclusions_stay_in_the_file_of_the_whole(file, tmp_path):
    first, second = texts(range(20), BAD), texts([20, 21], [21])
    joined = ConcatDataset([typed(second, NamedText), cleaned(first, file)])
    assert check(joined).write_exclude(tmp_path / "all.yaml") == 5
    whole = typed(ConcatDataset([second, first]), NamedText, exclude=tmp_path / "all.yaml")
    assert numbers_of(whole) == [20, *GOOD]
    with pytest.raises(TypedataError, match="it is for part 0 of a ConcatDataset"):
        typed(second, NamedText, exclude=tmp_path / "all.yaml")


def test_an_item_with_a_bad_sample_is_left_out_whole(file):
    rows = texts(range(6), [3])
    clean = cleaned(Lazy([rows[:2], rows[2:4], rows[4:]]), file, many=True)
    assert (len(clean), numbers_of(clean)) == (2, [0, 1, 4, 5])
    swapped = typed(Lazy([rows[2:4], rows[:2], rows[4:]]), NamedText, many=True, exclude=file)
    with pytest.raises(TypedataError, match="it is for the id 't3'"):
        swapped[0]


def test_a_checkpoint_resumes_only_with_the_same_exclusions(file, tmp_path):
    rows = texts(range(20), BAD)
    loader = cleaned(rows, file).dataloader(4, shuffle=True)
    batches = iter(loader)
    seen, state = next(batches).number.tolist(), loader.state_dict()
    resumed = typed(rows, NamedText, exclude=file).dataloader(4, shuffle=True)
    resumed.load_state_dict(state)
    assert sorted(seen + [n for batch in resumed for n in batch.number.tolist()]) == GOOD
    file.write_text(file.read_text().replace("index: 5,", "index: 4,").replace("t5", "t4"))
    other = typed(rows, NamedText, exclude=file).dataloader(4, shuffle=True)
    with pytest.raises(TypedataError, match="Subset"):
        other.load_state_dict(state)
        list(other)


def test_what_is_saved_has_no_excluded_sample(file, tmp_path):
    saved = save_dataset(cleaned(Lazy(texts(range(20), BAD)), file), tmp_path / "saved")
    assert numbers_of(saved) == GOOD
    file.write_text("typedata_exclude: 1\nsamples:\n- {id: t7, reason: mislabelled}\n")
    rest = without(20, [7, *BAD])
    assert numbers_of(typed(tmp_path / "saved", exclude=file)) == rest
    assert numbers_of(typed(tmp_path / "saved", transform=dict, exclude=file)) == rest


def test_a_stream_is_refused(file):
    rows = texts(range(20), BAD)
    check(rows, schema=Text).write_exclude(file)
    for attempt in (
        lambda: typed(iter(rows), Text, exclude=file),
        lambda: check(iter(rows), schema=Text, exclude=file),
        lambda: check(iter(rows), schema=Text).write_exclude(file),
    ):
        with pytest.raises(TypedataError, match="a stream has no places"):
            attempt()


def test_keys_that_are_no_indices_are_refused(file):
    loader = DataLoader({"a": texts([1], [1])[0]}, sampler=["a"])
    with pytest.raises(TypedataError, match="read by other keys"):
        check(loader, schema=Text).write_exclude(file)


def test_a_pickled_report_says_why_it_cannot_write(file):
    report = pickle.loads(pickle.dumps(check(texts(range(3), [1]), schema=NamedText)))
    assert report.errors[0].id == "t1"
    with pytest.raises(TypedataError, match="was pickled"):
        report.write_exclude(file)


def test_a_loaders_own_collate_is_not_tried_on_excluded_samples(file):
    def collate(samples):
        if any(sample["number"] == 0 for sample in samples):
            raise ValueError("sample 0")

    loader = DataLoader(texts(range(8), [0]), 4, collate_fn=collate)
    check(loader, schema=Text).write_exclude(file)
    assert "sample 0" not in str(check(loader, schema=Text, exclude=file))
