"""`check` names every bad sample, in any kind of dataset, and sums up the good ones."""

import gc
import inspect
import json
import os
import pickle
import signal
import sys

import numpy as np
import pytest
import torch
from jaxtyping import Float, Float32, Int64
from torch import Tensor
from torch.utils.data import ConcatDataset, DataLoader, IterableDataset, Subset, get_worker_info

from tests.planted import FAULTS, Scene, Scenes, found, one_of_each, scene
from typedata import Ragged, SampleError, Schema, TypedataError, check, field, typed


class Number(Schema):
    value: int = field(min=0)


class Clip(Schema, ragged="time"):
    audio: Float32[Tensor, "time"]


def numbers(size, bad=()):
    return [{"value": -1 if i in bad else i} for i in range(size)]


def indices(report):
    return [error.index for error in report.errors]


def figures(report):
    return json.loads("\n".join(report._json_lines()))


@pytest.mark.long
@pytest.mark.parametrize("workers", [0, 2])
def test_each_fault_in_one_sample_of_a_thousand_is_found_and_nothing_else(workers):
    dataset, planted = one_of_each(FAULTS)
    report = check(typed(dataset, Scene), workers)
    assert found(report) == planted
    assert (report.samples, report.ok, report.warnings) == (1000, False, [])


def test_clean_data_is_ok():
    report = check(Scenes(), schema=Scene)
    assert report.ok and report.errors == [] and report.warnings == []
    assert str(report) == "Scenes against Scene: no errors in 40 samples"


def test_an_error_reads_as_indexing_would_word_it():
    dataset = typed(Scenes(9, {3: "rank", 5: "unreadable"}), Scene)
    for error in check(dataset).errors:
        with pytest.raises(SampleError) as raised:
            dataset[error.index]
        assert (str(error), error.problems) == (str(raised.value), raised.value.problems)


def test_errors_are_a_sequence_and_the_report_pickles():
    report = check(numbers(30, bad=range(10, 20)), schema=Number)
    assert len(report.errors) == 10
    assert (report.errors[0].index, report.errors[-1].index) == (10, 19)
    assert [error.index for error in report.errors[2:8:3]] == [12, 15]
    with pytest.raises(IndexError):
        report.errors[10]
    assert indices(pickle.loads(pickle.dumps(report))) == list(range(10, 20))


def test_like_errors_are_one_group():
    text = str(check(Scenes(30, {**dict.fromkeys(range(4, 12), "rank"), 2: "nan"}), schema=Scene))
    assert "error in 8 samples: 4, 5, 6, 7, 8, ...\n" in text
    assert "error in 1 sample: 2\n" in text
    assert text.count("This is one value for") == 1
    assert text.endswith("9 of 30 samples are bad")


def test_errors_with_different_fixes_are_different_groups():
    text = str(check(Scenes(9, {1: "grey", 2: "channels last", 3: "grey"}), schema=Scene))
    assert "error in 2 samples: 1, 3\n" in text and "error in 1 sample: 2\n" in text


def test_an_undeclared_dim_that_varies_blames_the_minority_once_each():
    class Fixed(Schema):
        image: Float[Tensor, "h w"]

    data = [{"image": torch.zeros(4, 4)} for _ in range(50)]
    data[0], data[30] = {"image": torch.zeros(5, 6)}, {"image": torch.zeros(4, 4).double()}
    first, second = (report := check(data, schema=Fixed)).errors
    assert "2 samples" not in str(report)
    assert (first.index, len(first.problems), second.index) == (0, 2, 30)
    assert "expected h = 4, got 5" in str(first) and 'ragged="h"' in str(first)
    assert "float64" in str(second)


def test_subsets_and_concatenations_give_the_typed_datasets_own_indices():
    left, right = typed(Scenes(10, {7: "nan"}), Scene), typed(Scenes(10, {2: "rank"}), Scene)
    report = check(ConcatDataset([Subset(left, [7, 1, -3]), right]))
    assert (report.samples, indices(report)) == (13, [7, 7, 2])


def test_a_given_schema_stands_in_for_the_datasets_own():
    lenient = Number.replace(fields={"value": {"min": -1}})
    assert check(typed(numbers(5, bad=[1]), Number), schema=lenient).ok


@pytest.mark.parametrize(
    ("dataset", "words"),
    [
        ([1, 2], "Cannot infer a schema"),
        (7, "Expected a dataset"),
        ({"train": [], "test": []}, "Choose one"),
        (typed(numbers(1), Number) + typed([], Clip), "one by one"),
    ],
)
def test_what_cannot_be_checked_is_refused(dataset, words):
    with pytest.raises(TypedataError, match=words):
        check(dataset)


def test_an_empty_dataset_gets_a_warning():
    assert [warning.kind for warning in check([], schema=Number).warnings] == ["empty"]


class Deadly:
    def __init__(self, size, killers, bad=()):
        self.samples, self.killers = numbers(size, bad), killers

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, i):
        if i in self.killers:
            self.killers[i]()
        return self.samples[i]


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def interrupt():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("workers", [1, 2])
def test_samples_that_kill_their_workers_are_named_and_the_scan_goes_on(workers):
    killers = {0: kill, 41: kill, 42: lambda: os._exit(3), 199: kill}
    report = check(Deadly(200, killers, bad=[40, 43]), workers, schema=Number)
    assert (report.samples, indices(report)) == (200, [0, 40, 41, 42, 43, 199])
    assert "SIGKILL" in str(report.errors[0]) and "status 3" in str(report.errors[3])


def test_a_sample_that_calls_exit_ends_nothing():
    report = check(Deadly(9, {4: sys.exit}), schema=Number)
    assert (report.samples, indices(report)) == (9, [4])


def test_with_workers_nothing_is_read_in_the_parent():
    parent = os.getpid()

    def elsewhere(sample):
        assert os.getpid() != parent and get_worker_info().num_workers == 2
        return sample

    assert check(typed(numbers(50), Number, elsewhere), 2).ok


def test_ctrl_c_returns_what_was_found():
    report = check(Deadly(100, {50: interrupt}, bad=[3, 49, 70]), schema=Number)
    assert (report.interrupted, report.samples, indices(report)) == (True, 50, [3, 49])
    assert not check(Deadly(100, {50: interrupt}), schema=Number).ok


class Stream(IterableDataset):
    def __init__(self, source, splits=False):
        self.source, self.splits = source, splits

    def __iter__(self):
        info = get_worker_info() if self.splits else None
        start, step = (info.id, info.num_workers) if info else (0, 1)
        for i in range(start, len(self.source), step):
            yield self.source[i]


@pytest.mark.parametrize(("workers", "splits"), [(0, None), (2, None), (2, False)])
def test_a_stream_is_read_once(workers, splits):
    stream = typed(Stream(numbers(101, bad=[0, 50, 99])), Number, splits_workers=splits)
    report = check(stream, workers)
    assert (report.samples, indices(report), report.warnings) == (101, [0, 50, 99], [])


def test_a_stream_that_splits_itself_names_the_part():
    stream = typed(Stream(numbers(101, bad=[7]), splits=True), Number, splits_workers=True)
    report = check(stream, 2)
    assert report.samples == 101
    assert str(report.errors[0]).startswith("Stream[3] (in the part of worker 1) does not match")


def test_an_endless_generator_stops_at_the_limit():
    endless = ({"value": 5 - i} for i in range(sys.maxsize))
    assert indices(check(endless, schema=Number, limit=8)) == [6, 7]


@pytest.mark.parametrize(("workers", "end"), [(0, lambda: 1 / 0), (2, lambda: 1 / 0), (2, kill)])
def test_a_stream_that_breaks_off_says_so(workers, end):
    stream = typed(Stream(Deadly(60, {21: end}, bad=[4, 20])), Number, splits_workers=False)
    report = check(stream, workers)
    assert (report.samples, indices(report)) == (22, [4, 20, 21])
    assert [warning.kind for warning in report.warnings] == ["incomplete"]


def test_a_crash_in_a_streams_transform_costs_that_sample_only():
    read = Deadly(60, {21: kill, 22: kill}).__getitem__
    report = check(typed(Stream(range(60)), Number, read), 1)
    assert (report.samples, indices(report), report.warnings) == (60, [21, 22], [])


@pytest.mark.parametrize("workers", [0, 2])
def test_figures_are_those_of_the_good_samples(workers):
    data = figures(check(Scenes(100, {9: "class"}), workers, schema=Scene))
    good = [scene(i) for i in range(100) if i != 9]
    labels = torch.cat([sample["labels"] for sample in good]).bincount().tolist()
    heights = sorted(sample["image"].shape[1] for sample in good)
    assert list(data["fields"]["labels"]["classes"].values()) == labels
    assert data["fields"]["weight"]["max"] == max(sample["weight"] for sample in good)
    assert data["fields"]["boxes"]["min"] == min(sample["boxes"].min() for sample in good)
    assert [data["sizes"]["h"][key] for key in ("min", "p50", "max")] == heights[::49]


def test_padding_is_what_a_loader_measures_and_the_advice_cuts_it():
    lengths = np.random.default_rng(0).lognormal(3, 0.7, 2000).astype(int) + 1
    dataset = typed([{"audio": torch.zeros(n)} for n in lengths], Clip)

    def measured(**options):
        batches = list(dataset.dataloader(16, shuffle=True, seed=0, **options))
        return 1 - lengths.sum() / sum(batch.audio.numel() for batch in batches)

    [padding] = figures(check(dataset, batch_size=16))["padding"]
    assert padding["share"] == pytest.approx(measured(), abs=0.02)
    assert padding["setting"] == 'bucket_by="time"'
    assert padding["share_with_setting"] == pytest.approx(measured(bucket_by="time"), abs=0.1)


def test_a_wasteful_pad_to_is_named():
    class Text(Schema, ragged=Ragged("seq", pad_to=100)):
        ids: Int64[Tensor, "seq"]

    [padding] = figures(check([{"ids": [1] * 10}] * 40, schema=Text))["padding"]
    assert (padding["share"], padding["setting"]) == (pytest.approx(0.9), "no pad_to")


@pytest.mark.long
@pytest.mark.parametrize("value", [1, -1])
def test_nothing_is_kept_in_memory_for_each_sample(value, monkeypatch):
    monkeypatch.setattr("typedata._audit.parallel.LARGEST_TASK", 100)
    blocks = []

    def count_blocks(samples, bad):
        if samples > 1000 + 4000 * len(blocks):
            gc.collect()
            blocks.append(sys.getallocatedblocks())

    report = check([{"value": value}] * 5200, schema=Number, progress=count_blocks)
    assert len(report.errors) == 5200 * (value < 0)
    assert blocks[1] - blocks[0] < 1000


def test_a_loader_stands_for_its_dataset():
    data = typed(Scenes(20, {7: "rank"}), Scene)
    for loader in (DataLoader(data, batch_size=4), data.dataloader(batch_size=4)):
        assert [error.index for error in check(loader).errors] == [7]


@pytest.mark.parametrize("schema", [Scene, "scene.yaml"])
def test_a_schema_in_the_place_of_workers_is_explained(schema):
    with pytest.raises(TypedataError, match="schema="):
        inspect.unwrap(check)(Scenes(2, {}), schema)  # without the type checks that tests add


def test_a_tuple_of_columns_is_not_taken_for_two_samples():
    texts, labels = ["a", "b", "c"], [0, 1, 0]
    with pytest.raises(TypedataError, match="looks like 2 columns"):
        check((texts, labels))
    assert check({"text": texts, "label": labels}).samples == 3
