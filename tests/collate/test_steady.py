"""Replaying the last batch's decisions never lets another form, or a bad sample, through."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from jaxtyping import Float32, Float64

from tests.collate.replaying import assert_as_if_first, assert_replayed, fresh
from tests.columns.test_forms import FORMS, UNSOUND, Digit, calls_in_package, image
from tests.declaring import floats, ints, schema
from tests.tables import comparing
from typedata import Ragged, computed, field, typed


@pytest.mark.parametrize("form", FORMS)
def test_a_later_batch_is_what_it_would_be_as_the_first(form):
    made, sample = FORMS[form]
    batch = assert_as_if_first(made, list(map(sample, range(1, 8, 2))), list(map(sample, range(7))))
    assert isinstance(batch, dict)


def test_a_later_batch_takes_fewer_steps():
    made, samples = fresh(Digit), [(image(1), 0)] * 4
    first = calls_in_package(lambda: fresh(Digit).collate(samples))
    assert calls_in_package(lambda: made.collate(samples)) < first / 4


@pytest.mark.parametrize("kind", UNSOUND)
@pytest.mark.parametrize("ragged", ["n", ()])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
@pytest.mark.parametrize("good_ones", [0, 1])
def test_an_unsound_tensor_in_a_later_batch_is_named(kind, ragged, mode, good_ones):
    good, bad = torch.ones(3), UNSOUND[kind](torch.ones(3))
    with mode():
        later = [(good,)] * good_ones + [(bad,)]
        error = assert_as_if_first(schema(ragged, x=floats("n")), [(good,)], later)
    assert error.startswith(f"Sample {good_ones} of the batch")


Chat = schema(
    Ragged("seq", min_length=1, max_length=3),
    ids=(ints("seq"), field(classes=9)),
    tags=ints("seq"),
    mask=(ints("seq"), computed(mask_of="seq")),
    name=str,
)
GOOD = {"ids": [1, 2], "tags": [0, 0], "name": "a"}
CHANGES = [
    {"ids": [1, 9]},
    {"ids": [1, 0.5]},
    {"ids": [1]},
    {"ids": [], "tags": []},
    {"ids": [1] * 4, "tags": [1] * 4},
    {"ids": [[1], [2]]},
    {"mask": [1, 0]},
    {"name": 3},
    {"other": 3},
]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("brought", [{}, {"mask": [1, 1]}])
@pytest.mark.parametrize("form", [list, torch.tensor, np.array])
def test_sizes_keys_and_values_of_a_later_batch_are_checked(change, brought, form):
    def formed(sample):
        return {key: form(v) if type(v) is list else v for key, v in sample.items()}

    good = formed(GOOD | brought)
    error = assert_as_if_first(Chat, [good], [good, formed(GOOD | brought | change)])
    assert error.startswith("Sample 1 of the batch")


def test_a_mask_that_comes_only_later_is_checked_beside_ignored_keys():
    made = type(Chat)("Loose", (Chat,), {}, extra="ignore")
    error = assert_as_if_first(made, [GOOD | {"other": 1}], [GOOD | {"mask": [1, 0]}])
    assert "padded already" in error


def test_a_key_in_place_of_an_optional_one_is_named():
    made = schema(x=int, y=int | None)
    assert "no such field" in assert_as_if_first(made, [{"x": 1, "y": 2}], [{"x": 1, "z": 2}])


def test_counts_go_on_through_later_batches():
    made = schema(Ragged("n", max_length=2, truncate="right"), x=ints("n"))
    rows = [([1],), ([1, 2],)] * 3 + [([1, 2, 3],), ([1],)]
    for samples in (rows, list(map(made.validate, rows))):
        loader = typed(samples, fresh(made) if samples is rows else made).dataloader(2)
        list(loader)
        assert (loader.stats.elements, loader.stats.padding, loader.stats.truncated) == (16, 4, 1)


@pytest.mark.parametrize(
    "later",
    [
        [{"Label": 1}, {"Label": 0}],
        [{"Label": 1}, {"y": 0}],
        [{"Label": 1, "y": 0}],
        [{"Label": 2}],
        [{"Label": 1, "z": 0}],
    ],
)
@pytest.mark.parametrize("first", [{"Label": 0}, {"y": 0}, {"Label": 0, "y": 1}])
@pytest.mark.parametrize("extra", ["forbid", "ignore"])
def test_a_source_wins_in_a_later_batch_too(first, later, extra):
    made = schema(y=(int, field(classes=2, source="Label")))
    assert_as_if_first(type(made)("Sourced", (made,), {}, extra=extra), [first], later)


Row = schema(
    Ragged("n", max_length=2),
    label=(int, field(classes=["a", "b"])),
    weight=float,
    pair=floats("2"),
    ids=(ints("n"), field(classes=9)),
    name=str,
)
ROW = {"label": 1, "weight": 0.5, "pair": [1.0, 2.0], "ids": [1, 2], "name": "a"}


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"label": 2},
        {"label": None},
        {"weight": float("nan")},
        {"weight": 1e300},
        {"pair": [1.0]},
        {"pair": [1.0, None]},
        {"ids": [9]},
        {"ids": [1, 2, 3]},
        {"ids": None},
        {"name": None},
    ],
)
@pytest.mark.parametrize(
    "form", [pa.Table.from_pylist, lambda rows: pa.Table.from_pylist(rows).to_pydict()]
)
def test_a_later_batch_of_a_table_is_that_of_its_rows(change, form):
    rows = [ROW] * 4 + [ROW | change, ROW]
    ours, wanted = (comparing.outcome(typed(each, fresh(Row)), 2) for each in (form(rows), rows))
    assert str(ours) == str(wanted)
    assert [repr(each.as_dict()) for each in ours[0]] == [
        repr(each.as_dict()) for each in wanted[0]
    ]
    assert len(ours[2]) == bool(change)


def test_a_later_batch_of_a_table_takes_fewer_steps():
    columns = {f"column_{number}": np.arange(4) for number in range(20)}
    made = schema(**dict.fromkeys(columns, int))

    def calls(schemas):
        loaders = [typed(columns, each).dataloader(4) for each in schemas]
        return calls_in_package(lambda: list(loaders.pop()))

    untaught = [fresh(made), fresh(made)]
    for each in untaught:
        assert each.__compiled__.collator
    assert calls([made, made]) < 0.8 * calls(untaught)


@pytest.mark.parametrize("layout", [{"padding_side": "left"}, {}, {"pack": "row"}])
@pytest.mark.parametrize(
    "options", [{}, {"classes": 9}, {"min": 1}, {"ignore_index": -100, "min": 1}]
)
@pytest.mark.parametrize(
    "later",
    [
        *([3, 2, 1], [], [0], [9], [-100, 1], [1, True], [True], [1, 0.5], [1, 2**63], [1, None]),
        *((1, 2), [torch.tensor([1])], [np.int64(1), 2]),
    ],
)
def test_later_token_lists_are_what_they_would_be_as_the_first(layout, options, later):
    ragged = Ragged("n", pad_to_multiple_of=2, **layout)
    made = schema(ragged, ids=(ints("n"), field(**options)))
    for others in ([], [([1],)]):
        assert_as_if_first(made, [([1, 2],), ([],)], [*others, (later,)])


@pytest.mark.parametrize("dtype", [Float32, Float64])
@pytest.mark.parametrize("later", [0.1, -0.0, 1e-50, 1e300, float("inf"), float("nan"), 1, True])
@pytest.mark.parametrize("options", [{}, {"finite": False}])
def test_a_later_python_float_is_what_it_would_be_as_the_first(dtype, later, options):
    made = schema(x=(dtype[torch.Tensor, ""], field(**options)))
    assert_replayed(made, [(0.5,)], [(0.25,), (0.1,)])
    assert_as_if_first(made, [(0.5,)], [(0.25,), (later,)])


@pytest.mark.parametrize("later", [(1,), (1, 2, 3), (), [1, 2, 3]])
@pytest.mark.parametrize("good_ones", [0, 1])
def test_a_later_tuple_of_another_length_is_named(later, good_ones):
    error = assert_as_if_first(schema(x=int, y=int), [(1, 2)], [(1, 2)] * good_ones + [later])
    assert error.startswith(f"Sample {good_ones} of the batch")


@pytest.mark.parametrize("samples", [[(1, 2), (3,)], [(3,), (1, 2)]])
def test_tuples_that_leave_out_a_default_may_share_a_batch(samples):
    made = schema(x=int, y=(int, field(default=2)))
    assert assert_as_if_first(made, samples, samples)["y"].tolist() == [2, 2]


LARGE = 600_000  # two of them pass the size from which a stack is copied in parts


@pytest.mark.parametrize("form", [torch.Tensor.clone, torch.Tensor.numpy])
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("step", [1, 2])
def test_a_large_stack_is_replayed(form, threads, step):
    made = fresh(schema(x=floats(f"{LARGE}")))
    values = torch.rand(3, LARGE * step)
    samples, before = [(form(row)[::step],) for row in values], torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        assert torch.equal(made.collate(samples[:2]).x, values[:2, ::step])
        replay = made.__compiled__.collator._replay
        assert torch.equal(made.collate(samples).x, values[:, ::step])
    finally:
        torch.set_num_threads(before)
    assert replay is not None and made.__compiled__.collator._replay is replay


@pytest.mark.parametrize("spoil", [*UNSOUND.values(), lambda good: good[:1]])
def test_an_unsound_tensor_in_a_later_large_stack_is_named(spoil):
    made, good = schema(x=floats(f"{LARGE}")), torch.ones(LARGE)
    error = assert_as_if_first(made, [(good,)] * 2, [(good,), (spoil(good),)])
    assert error.startswith("Sample 1 of the batch")
