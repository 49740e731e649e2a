"""For any schema, a table is the list of its rows, and a saved dataset is its source."""

import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from hypothesis import assume
from torch.utils._pytree import tree_map_only
from torch.utils.data import ConcatDataset, Subset

import typedata
from tests.collate.test_properties import assert_same, for_any_schema
from tests.datasets.tables.comparing import assert_alike, one_by_one, outcome
from tests.generated.files import FOLDER
from tests.generated.samples import Subclass, Truth, as_raw, pick
from tests.generated.schemas import declare
from typedata import save_dataset
from typedata._schema.tensor_classes.subclasses import plain

ROWS = 12
NAME = "rows"
typed = partial(typedata.typed, root=FOLDER.name)


def as_python(value):
    if isinstance(value, dict):
        return {key: as_python(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_python, value))
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        return value.tolist()
    return value


def corrupted(value, rng):
    """With one null, odd number, odd name or short list, at some depth."""
    if isinstance(value, dict) and value:
        key = pick(rng, list(value))
        return value | {key: corrupted(value[key], rng)}
    if rng.random() < 0.15:
        return None
    if isinstance(value, list) and value:
        at = rng.integers(len(value))
        changed = [corrupted(value[at], rng)] if rng.random() < 0.7 else []
        return value[:at] + changed + value[at + 1 :]
    odd = {int: [-7, 300, 2**40], float: [float("nan"), 1e39, -0.5], str: ["?"]}
    return pick(rng, odd.get(type(value), [None]))


def draw_rows(root, rng):
    rows = [as_raw(root, Truth(root, rng).values, rng) for _ in range(ROWS)]
    return [corrupted(row, rng) if rng.random() < 0.15 else row for row in rows]


def retyped(array, rng):
    """The same values in another of the types that can hold them."""
    kind = array.type
    if pa.types.is_struct(kind):
        fields = [retyped(array.field(each.name), rng) for each in kind]
        return pa.StructArray.from_arrays(
            fields, [each.name for each in kind], mask=array.is_null()
        )
    if pa.types.is_list(kind):
        items = retyped(array.values, rng)
        lists = pa.ListArray.from_arrays(array.offsets, items, mask=array.is_null())
        lengths = set(lists.value_lengths().to_pylist())
        if len(lengths) == 1 and not lengths & {None, 0} and rng.random() < 0.6:
            return pa.FixedSizeListArray.from_arrays(items, *lengths)
        return lists.cast(pa.large_list(items.type)) if rng.random() < 0.5 else lists
    others = {
        pa.int64(): [pa.int32(), pa.uint8(), pa.uint64()],
        pa.float64(): [pa.float32()],
        pa.string(): [pa.large_string(), pa.dictionary(pa.int8(), pa.string())],
    }
    try:
        return array.cast(pick(rng, [kind, *others.get(kind, [])]))
    except pa.ArrowInvalid:
        return array


def in_chunks(array, rng):
    """Slices of one array, whose offsets do not start at 0, or copies of them."""
    bounds = [0, *sorted(rng.integers(0, len(array) + 1, rng.choice([0, 2, 14]))), len(array)]
    chunks = [array[start:end] for start, end in pairwise(bounds)]
    if rng.random() < 0.5:
        chunks = [pa.concat_arrays([chunk, chunk[:0]]) for chunk in chunks]
    return pa.chunked_array(chunks, array.type)


def draw_table(root, rng):
    try:
        records = pa.array(list(map(as_python, draw_rows(root, rng))))
    except (pa.ArrowException, OverflowError):  # such as complex numbers, or names beside ids
        assume(False)
    assume(records.type.num_fields)
    names = [each.name for each in records.type]
    return pa.table({name: in_chunks(retyped(records.field(name), rng), rng) for name in names})


def stored(table, schema, folder, rng):
    """The table as one of the things that `typed` takes."""
    form, cut = rng.integers(5), int(rng.integers(1, ROWS))
    if form == 0:
        with pa.ipc.new_stream(folder / "rows.arrow", table.schema) as writer:
            writer.write_table(table)
        return typed(folder / "rows.arrow", schema, name=NAME)
    if form == 1 and "struct<>" not in str(table.schema):
        pq.write_table(table[:cut], folder / "1.parquet", row_group_size=2)
        pq.write_table(table[cut:], folder / "2.parquet")
        return typed(folder, schema, name=NAME)
    if form == 2 and "dictionary" not in str(table.schema):
        order = rng.permutation(ROWS)
        return typed(datasets.Dataset(table.take(order)).select(order.argsort()), schema, name=NAME)
    return typed(table, schema, name=NAME)


@for_any_schema
def test_a_table_is_the_list_of_its_rows(root, seed):
    rng, schema = np.random.default_rng(seed), declare(root)
    table = draw_table(root, rng)
    with tempfile.TemporaryDirectory() as folder:
        dataset = stored(table, schema, Path(folder), rng)
        assert_alike(dataset, typed(table.to_pylist(), schema, name=NAME), shuffle=True, seed=seed)


@for_any_schema
def test_so_are_tables_that_are_joined_and_split(root, seed):
    rng, schema = np.random.default_rng(seed), declare(root)
    tables, order = [draw_table(root, rng) for _ in range(2)], rng.permutation(2 * ROWS)

    def joined(parts):
        return Subset(ConcatDataset([typed(part, schema, name=NAME) for part in parts]), order)

    assert_same(outcome(joined(tables)), outcome(joined(table.to_pylist() for table in tables)))


@for_any_schema
def test_a_saved_dataset_is_its_source(root, seed):
    rng, schema = np.random.default_rng(seed), declare(root)
    source = typed(tree_map_only(Subclass, plain, draw_rows(root, rng)), schema)
    good = [sample for sample in one_by_one(source) if type(sample) is schema]
    assume(good)
    with tempfile.TemporaryDirectory() as folder:
        save_dataset(source, folder, on_error="skip")
        saved = typed(folder, name=NAME)
        assert_same(list(saved), good)
        wanted = typed(list(map(dict, good)), schema, name=NAME)
        assert_same(outcome(saved, shuffle=True, seed=1), outcome(wanted, shuffle=True, seed=1))
