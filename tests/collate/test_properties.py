"""What holds for every schema. TYPEDATA_EXAMPLES sets how many are drawn for each property."""

import contextlib
import copy
import os
import pickle
from collections.abc import Mapping
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.generated import naive
from tests.generated.samples import Truth, as_raw, pick
from tests.generated.schemas import declare, schemas
from typedata import SampleError, dump_schema, load_schema, typed
from typedata._collate.collator import Collator
from typedata._collate.columns import join

EXAMPLES = int(os.environ.get("TYPEDATA_EXAMPLES", 6))


def for_any_schema(test):
    drawn = given(root=schemas(), seed=st.integers(0, 2**32))(test)
    return settings(max_examples=EXAMPLES)(drawn)


class Case:
    def __init__(self, root, seed):
        self.root, self.schema, self.rng = root, declare(root), np.random.default_rng(seed)
        self.truths = [Truth(root, self.rng) for _ in range(self.rng.integers(1, 5))]
        self.raws = [as_raw(root, truth.values, self.rng) for truth in self.truths]
        self.values = [naive.adjusted(truth) for truth in self.truths]
        self.batch = naive.Collate(root, self.values).record(root)

    @property
    def keeps_lengths(self):
        dims = [dim for field in self.root.walk() for dim in field.dims]
        return all(dim.option("lengths") is not False for dim in dims)


def assert_same(got, wanted, where="", dtypes=True):
    if isinstance(wanted, Mapping):
        assert set(got) == set(wanted), where
        for key in wanted:
            assert_same(got[key], wanted[key], f"{where}.{key}", dtypes)
    elif isinstance(wanted, list):
        assert type(got) is list and len(got) == len(wanted), where
        for number, pair in enumerate(zip(got, wanted, strict=True)):
            assert_same(*pair, f"{where}[{number}]", dtypes)
    elif isinstance(wanted, torch.Tensor):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), where
        assert str(got.tolist()) == str(wanted.tolist()), where  # as text, NaN equals NaN
    else:
        assert repr(got) == repr(wanted), where


@for_any_schema
def test_collate_equals_the_naive_one(root, seed):
    case = Case(root, seed)
    before = copy.deepcopy(case.raws)
    assert_same(case.schema.collate(case.raws), case.batch)
    assert_same(case.schema.collate(list(map(case.schema.validate, case.raws))), case.batch)
    in_python = Collator(case.schema.__compiled__.screen, with_kernel=False)
    assert_same(in_python(case.raws), case.batch)
    with mock.patch.object(join, "JOIN_BYTES", -1):  # the path that large samples take
        assert_same(in_python(case.raws), case.batch)
    assert str(case.raws) == str(before)


@for_any_schema
def test_the_fast_and_the_slow_check_give_the_true_sample(root, seed):
    case = Case(root, seed)
    checker = case.schema.__compiled__.checker
    for raw, values in zip(case.raws, case.values, strict=True):
        slow = checker.diagnose(raw)
        assert not slow.problems
        assert_same(slow.sample, naive.sample(root, values))
        if (fast := checker.check(raw)) is not None:
            assert not slow.adjusted
            assert_same(fast, slow.sample)
        else:
            assert slow.adjusted or "[]" in str(raw)
        assert_same(checker.check(slow.sample), slow.sample)


@for_any_schema
def test_unbatch_inverts_collate(root, seed):
    case = Case(root, seed)
    assume(case.keeps_lengths)
    batch = case.schema.collate(case.raws)
    assert batch.batch_size == len(case.raws)
    samples = type(batch)(dict(batch)).unbatch()
    assert_same(case.schema.collate(samples), case.batch)
    if not any("ignore_first" in field.options for field in root.walk()):
        assert_same(samples, [naive.sample(root, values) for values in case.values])


@for_any_schema
def test_lengths_masks_and_positions_equal_the_naive_ones(root, seed):
    case = Case(root, seed)
    assume(case.keeps_lengths)
    batch, oracle = case.schema.collate(case.raws), naive.Collate(root, case.values)
    tensors = [field for field in root.walk() if not field.listed]
    for dim in [dim for field in tensors for dim in field.dims]:
        name, axes = ".".join((*dim.owner, dim.name)), [(each, int) for each in dim.chain]
        np.testing.assert_array_equal(batch.lengths_of(name), oracle.lengths(dim))
        np.testing.assert_array_equal(batch.positions_of(name), oracle.positions(dim))
        np.testing.assert_array_equal(batch.offsets_of(name).diff(), oracle.documents(dim))
        if dim.option("pack"):
            np.testing.assert_array_equal(batch.segments_of(name), oracle.segments(dim))
        if dim.fixed or not dim.option("pack"):
            mask = oracle.lay_out(axes, 0, lambda row, at: 1)
            np.testing.assert_array_equal(batch.mask_of(name), mask)


@for_any_schema
def test_a_selection_equals_the_collate_of_its_samples(root, seed):
    case = Case(root, seed)
    assume(case.keeps_lengths)
    batch, count = case.schema.collate(case.raws), len(case.raws)
    for size in (1, 2, 5):
        positions = case.rng.integers(count, size=size).tolist()
        due = case.schema.collate([case.raws[position] for position in positions])
        selected = batch.select(positions)
        assert_same(selected, due)
        assert (type(selected), list(selected)) == (type(due), list(due))
    assert_same(batch, case.batch)


@for_any_schema
def test_the_parts_of_a_batch_concatenate_to_it(root, seed):
    case = Case(root, seed)
    assume(case.keeps_lengths)
    batch = case.schema.collate(case.raws)
    for size in (1, 2):
        assert_same(case.schema.concat(batch.split(size)), case.batch)
    alone = [case.schema.collate([raw]) for raw in case.raws]
    assert_same(case.schema.concat(alone), case.batch)


@for_any_schema
def test_a_class_equals_its_file(tmp_path_factory, root, seed):
    case = Case(root, seed)
    for suffix in ("yaml", "json"):
        path = tmp_path_factory.getbasetemp() / f"drawn.{suffix}"
        dump_schema(case.schema, path)
        loaded = load_schema(path)
        assert dump_schema(loaded) == dump_schema(case.schema)
        batch = loaded.collate(case.raws)
        assert_same(batch, case.batch)
        assert list(batch) == list(case.schema.collate(case.raws))


@for_any_schema
def test_examples_are_valid_and_their_batch_pickles(root, seed):
    schema = declare(root)
    batch = schema.collate([dict(schema.example(seed + k)) for k in range(3)])
    assert_same(pickle.loads(pickle.dumps(batch)), batch)
    assert batch.to("cpu") == batch


def holder_of(raw, field):
    """What holds the field's value, and its name in errors. In a list, that of the last item."""
    name = ""
    for key in field.path[:-1]:
        raw, name = raw[key], f"{name}{key}."
    if type(field.key) is int:
        return raw, f"{name[:-1]}[{field.key}]"
    if type(raw) is list:
        return next(reversed(raw), None), f"{name[:-1]}[{len(raw) - 1}].{field.key}"
    return raw, f"{name}{field.key}"


def corruptions(field, value, kept):
    """Values that `field` must refuse."""
    yield object()
    if not field.optional and "missing" not in field.options:
        yield None
    if field.kind not in ("tensor", "scalar") or field.depth or not kept.size:
        return
    if all(axis.text != "..." for axis in field.axes):
        yield np.stack([value, value]).tolist()
        yield np.stack([value, value])
    bad = [1e300] if field.dtype not in ("float64", "complex128") else []
    if "family" in field.options:
        return
    bad += [np.nan] if field.options.keys().isdisjoint({"finite", "missing"}) else []
    bad += [0.5] if "float" not in field.dtype and "complex" not in field.dtype else []
    bad += [50] if field.options.keys() & {"classes", "max", "index_into"} else []
    placed = field.options.keys() & {"boxes", "points"}
    bad += [-2] if placed and "repair" not in field.options else []
    for number in bad:
        yield np.full(value.shape, number).tolist()
        yield np.full(value.shape, number)


@for_any_schema
def test_a_corrupted_sample_is_refused_alike_by_validate_and_collate(root, seed):
    case = Case(root, seed)
    checker, position = case.schema.__compiled__.checker, case.rng.integers(len(case.raws))
    truth, kept = case.truths[position], case.values[position]
    for field in truth.values:
        raws = copy.deepcopy(case.raws)
        holder, name = holder_of(raws[position], field)
        if holder is None:
            continue
        choices = [*corruptions(field, truth.values[field], kept[field])]
        is_in_a_record = "[" in name and type(field.key) is str
        holder[field.key] = choices[0] if is_in_a_record else pick(case.rng, choices)
        assert checker.check(raws[position]) is None
        with pytest.raises(SampleError) as alone:
            case.schema.validate(raws[position])
        with pytest.raises(SampleError, match=f"Sample {position} of the batch") as together:
            case.schema.collate(raws)
        assert together.value.problems == alone.value.problems
        assert name in [problem.field for problem in alone.value.problems]


MUTATIONS = [
    lambda value: [],
    lambda value: None,
    lambda value: "text",
    lambda value: value[1:],
    lambda value: value[None],
    lambda value: np.concatenate([value, value]),
    lambda value: np.asarray(value).astype("float64"),
    lambda value: np.asarray(value).tolist(),
    lambda value: np.asarray(value) * -100,
]


def mutate(case, raw, truth):
    """Change one value in a way that may or may not be allowed."""
    field = pick(case.rng, list(truth.values))
    raw, _ = holder_of(raw, field)
    with contextlib.suppress(Exception):
        raw[field.key] = pick(case.rng, MUTATIONS)(raw[field.key])


@for_any_schema
def test_skipping_gives_the_batch_and_the_errors_that_single_samples_give(root, seed):
    case = Case(root, seed)
    assume(all(truth.values for truth in case.truths))
    numbers = [number % len(case.raws) for number in range(9)]
    raws = [copy.deepcopy(case.raws[number]) for number in numbers]
    for position in case.rng.choice(9, 3, replace=False):
        mutate(case, raws[position], case.truths[numbers[position]])
    data, good, errors = typed(raws, case.schema), {}, {}
    for index in range(9):
        try:
            good[index] = data[index]
        except SampleError as error:
            errors[index] = str(error)
    assert_same(data.__getitems__(list(good)), list(good.values()))
    loader = data.dataloader(9, on_error="skip")
    [batch] = loader
    conflicts = {e.index for e in loader.errors if e.index not in errors}
    assert {e.index: str(e) for e in loader.errors if e.index not in conflicts} == errors
    assert batch.sample_indices == [index for index in good if index not in conflicts]
    assert_same(batch, case.schema.collate([good[index] for index in batch.sample_indices]))
    if conflicts:
        with pytest.raises(SampleError):
            case.schema.collate(list(good.values()))
