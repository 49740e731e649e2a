"""A saved dataset with changed bytes gives the values that were saved, or a refusal."""

import multiprocessing
import pickle
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.collate.test_properties import assert_same
from tests.datasets.tables.comparing import outcome
from tests.datasets.tables.test_saving import ON_RANKS, VERSION_1, VERSION_2
from tests.declaring import floats, ints, schema
from typedata import TypedataError, check, save_dataset, typed
from typedata._datasets.saved import checksums, writer
from typedata._datasets.saved import columns as saved


def flip(path, position, bits=0x40):
    with path.open("rb+") as file:
        file.seek(position)
        [byte] = file.read(1)
        file.seek(position)
        file.write(bytes([byte ^ bits]))


@pytest.fixture(scope="module")
def many_blocks(tmp_path_factory):
    """Every kind of column, in several files, chunks and blocks."""
    folder, samples = tmp_path_factory.mktemp("saved"), list(typed(VERSION_2)) * 15
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checksums, "BLOCK_BYTES", 1000)
        patch.setattr(checksums, "SPAN_BYTES", 1)
        patch.setattr(writer, "CHUNK_PIECES", 2)
        patch.setattr(writer, "FILE_BYTES", writer.CHUNK_BYTES + 12_000)
        dataset = save_dataset(typed(samples, type(samples[0])), folder)
    assert len(list(folder.glob("*.arrow"))) > 1
    return folder, list(dataset)


def test_the_spans_cover_every_byte(many_blocks):
    for path in many_blocks[0].glob("*.arrow"):
        covered = np.zeros(path.stat().st_size, bool)
        for span in np.fromfile(path.with_suffix(".checksums"), checksums.SPAN):
            covered[span["start"] : span["stop"]] = True
        assert covered.all()


@pytest.mark.slow
@settings(max_examples=150)
@given(st.randoms(use_true_random=True), st.integers(1, 3))
def test_drawn_damage_gives_the_saved_values_or_a_refusal(many_blocks, random, count):
    whole, samples = many_blocks
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(whole, Path(scratch, "copy"))
        files = sorted(folder.iterdir())
        [path] = random.choices(files, [each.stat().st_size + 2000 for each in files])
        for position in random.sample(range(path.stat().st_size), count):
            flip(path, position, random.choice([1, 0x80, random.randrange(1, 256)]))
        refusals = 0
        try:
            dataset = typed(folder)
        except TypedataError:
            return
        for index in random.sample(range(len(samples)), len(samples)):
            try:
                assert_same(dataset[index], samples[index])
            except TypedataError as error:
                assert f"{path.name} is damaged" in str(error)
                refusals += 1
        assert refusals or path.name == "manifest.json"  # where white space may have changed


class TestBlocks:
    ROWS = torch.arange(400_000.0).reshape(100, -1)

    @pytest.fixture
    def folder(self, tmp_path):
        made = schema(x=floats("4000"), y=int)
        save_dataset(typed({"x": self.ROWS, "y": torch.arange(100)}, made), tmp_path)
        return tmp_path

    @pytest.fixture
    def damaged(self, folder):
        path = folder / "part-00000.arrow"
        flip(path, path.read_bytes().index(self.ROWS[70].numpy().tobytes()), 1)
        return folder

    def test_only_the_block_that_is_read_is_verified(self, damaged):
        dataset = typed(damaged)
        assert dataset[0].x.equal(self.ROWS[0]) and dataset[99].x.equal(self.ROWS[99])
        assert check(damaged, schema=dataset.schema.replace(fields={"x": None})).ok

    @pytest.mark.parametrize("transform", [None, dict])
    def test_damage_is_no_bad_sample_to_skip(self, damaged, transform, tmp_path_factory):
        dataset = typed(damaged, transform=transform)
        reads = [
            outcome,
            check,
            lambda dataset: outcome(dataset + dataset, num_workers=1),
            lambda dataset: save_dataset(dataset, tmp_path_factory.mktemp("to"), on_error="skip"),
        ]
        for read in reads:
            with pytest.raises(TypedataError, match=r"part-00000\.arrow is damaged"):
                read(dataset)

    @pytest.mark.long
    @pytest.mark.parametrize("start", ["fork", "forkserver"])
    def test_what_a_worker_verified_is_not_verified_again(self, start, folder, monkeypatch):
        dataset = typed(folder)
        wanted = outcome(dataset, num_workers=1, multiprocessing_context=start)
        monkeypatch.setattr(saved.VerifiedPart, "verify", lambda *_: pytest.fail("again"))
        assert_same(outcome(dataset), wanted)

    def test_a_pickled_copy_verifies_for_itself(self, folder):
        dataset = typed(folder)
        list(dataset)
        assert not pickle.loads(pickle.dumps(dataset))._opened.table._blocks._verified.array.any()


def read_with_each_damage(path, folder, step):
    for position in range(0, path.stat().st_size, step):
        flip(path, position)
        try:
            dataset = typed(folder, ANY if folder.is_file() else None)
            list(dataset.dataloader(20, on_error="skip", max_errors=None))
        except TypedataError:
            pass
        flip(path, position)


ANY = schema("n", ids=ints("n"), note=str, words=list[str])


@pytest.mark.slow
@pytest.mark.parametrize("stored", [VERSION_1, ON_RANKS, None], ids=["1", "ranks", "plain Arrow"])
def test_damage_to_a_file_without_checksums_never_crashes_the_process(stored, tmp_path):
    if stored is None:
        folder = path = tmp_path / "rows.arrow"
        table = pa.Table.from_pylist([{"ids": [1, 2], "note": "ab", "words": ["c", "d"]}] * 20)
        with pa.ipc.new_file(path, table.schema) as file:
            file.write(table)
    else:
        folder = shutil.copytree(stored, tmp_path / "copy")
        path = folder / "part-00000.arrow"
    arguments = path, folder, path.stat().st_size // 400 | 1
    child = multiprocessing.get_context("fork").Process(
        target=read_with_each_damage, args=arguments
    )
    child.start()
    child.join()
    assert child.exitcode == 0
