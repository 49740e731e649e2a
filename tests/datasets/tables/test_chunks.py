"""Many booleans and nulls are read as the bits that Arrow holds, and give the same batches."""

import gc
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from jaxtyping import Bool
from torch import Tensor

from tests.datasets.tables.comparing import assert_alike
from tests.datasets.tables.test_properties import in_chunks
from typedata import Schema, typed
from typedata._datasets.tables import chunks

ROWS = 21


class Flags(Schema, ragged="short long"):
    flag: bool
    score: float | None
    grid: Bool[Tensor, "2 3"]
    few: Bool[Tensor, "short"] | None
    many: Bool[Tensor, "long 3"]


def flags(rng):
    def bits(*shape):
        return (rng.random(shape) < 0.5).tolist()

    def lists_of(*sizes):
        return pa.list_(lists_of(*sizes[1:]), sizes[0]) if sizes else pa.bool_()

    def nulls():
        return rng.random(ROWS) < 0.2

    lengths = rng.integers(0, 9, ROWS)
    return {
        "flag": pa.array(bits(ROWS), mask=nulls()),
        "score": pa.array(rng.random(ROWS), mask=nulls()),
        "grid": pa.array(bits(ROWS, 2, 3), lists_of(2, 3)),
        "few": pa.array(list(map(bits, lengths)), lists_of(-1), mask=nulls()),
        "many": pa.array([bits(n * 91, 3) for n in lengths], lists_of(-1, 3)),
    }


@pytest.mark.parametrize("seed", range(4))
def test_packed_booleans_and_nulls_give_what_their_rows_give(seed, monkeypatch):
    monkeypatch.setattr(chunks, "MANY_BOOLEANS", 0)
    rng = np.random.default_rng(seed)
    table = pa.table({key: in_chunks(array, rng) for key, array in flags(rng).items()})[seed:]
    dataset, wanted = (typed(each, Flags, name="rows") for each in (table, table.to_pylist()))
    assert_alike(dataset, wanted, shuffle=True, seed=seed)


@pytest.mark.parametrize("first", [0, 1])
def test_packed_tensors_are_read_from_any_bit(first, monkeypatch):
    class Mask(Schema):
        mask: Bool[Tensor, "3 5"]

    monkeypatch.setattr(chunks, "MANY_BOOLEANS", 0)
    masks = np.random.default_rng(0).random((9, 3, 5)) < 0.5
    flat = pa.FixedSizeListArray.from_arrays(masks.ravel(), 15)[first:]
    tensors = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.bool_(), (3, 5)), flat)
    dataset = typed(pa.table({"mask": tensors}), Mask)
    assert np.array_equal(next(iter(dataset.dataloader(9))).mask, masks[first:])
    assert np.array_equal(dataset[3].mask, masks[first + 3])


def test_a_loader_on_parquet_holds_no_memory_for_each_boolean_or_null(tmp_path):
    class Row(Schema):
        flag: bool | None

    rows = np.arange(8 * chunks.MANY_BOOLEANS, dtype=np.int32)
    table = pa.table({"flag": pa.array(rows % 3 == 0, mask=rows % 5 == 0)})
    pq.write_table(table, tmp_path / "rows.parquet")
    next(iter(typed(tmp_path, Row).dataloader(6)))  # whatever is imported on the way
    gc.collect()
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    try:
        dataset = typed(tmp_path, Row)
        batch = next(iter(dataset.dataloader(6)))
        held = tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes() - before
    finally:
        tracemalloc.stop()
    assert [row.flag for row in batch.unbatch()] == table["flag"][:6].to_pylist()
    assert held < len(rows) / 16
