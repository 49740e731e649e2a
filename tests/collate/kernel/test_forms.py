"""The kernel takes every ordinary form of sample, and lets no bad one through."""

import numpy as np
import PIL.Image
import pyarrow as pa
import pytest
import torch
from jaxtyping import Float, Float32, Float64, UInt8

from tests.collate.columns.test_forms import FORMS, UNSOUND
from tests.collate.kernel.oracle import assert_alike, assert_taken, written_by_kernel
from tests.declaring import floats, ints, schema
from typedata import Ragged, computed, field, typed

IN_PART = {"graphs": ["x"], "box lists": [], "lists of lists": []}
"""The fields that it takes, where others have a rule or a layout of their own."""


@pytest.mark.parametrize("form", FORMS)
def test_it_takes_each_ordinary_form(form):
    made, sample = FORMS[form]
    samples = list(map(sample, range(7)))
    if form in IN_PART:
        assert written_by_kernel(made, samples) == set(IN_PART[form])
        assert isinstance(assert_alike(made, samples), dict)
    else:
        assert_taken(made, samples)


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "rare",
    [
        np.ones((2, 3), ">f4"),
        np.ma.array(np.ones((2, 3), "f")),
        torch.ones(2, 3).as_subclass(Subclass),
        [torch.ones(3), torch.ones(3)],
        torch.empty(0, dtype=torch.int64),
    ],
)
def test_only_a_value_that_it_declines_is_converted_in_python(rare):
    assert_taken(schema("n", x=floats("n 3")), [(torch.rand(1, 3),), (rare,)])


def test_it_pads_the_pixels_of_pil_images():
    made = schema("h w", x=(UInt8[torch.Tensor, "3 h w"], field(image_mode="RGB")))
    images = [PIL.Image.new("RGB", size, (1, 2, 3)) for size in [(40, 3), (2, 5)]]
    assert (
        assert_taken(made, [(image,) for image in images])["x"][:, :, 0, 0].tolist()
        == [[1, 2, 3]] * 2
    )


@pytest.mark.parametrize("shape", ["...", "n ...", "... n", "*batch 2"])
@pytest.mark.parametrize("sizes", [(2,), (3, 2), (1, 3, 2), (1,) * 7 + (2,)])
def test_it_takes_any_rank_and_any_dtype_of_a_family(shape, sizes):
    made = schema("n" if "n" in shape else (), x=Float[torch.Tensor, shape])
    assert_taken(made, [(torch.rand(sizes).half(),), (np.ones(sizes, "float16"),)])


@pytest.mark.parametrize("rows", [[[], [1]], [[1], []], [[1], [1, 2]], [[1], 2], [[], None]])
def test_rows_of_different_lengths_are_named(rows):
    made = schema("n", x=ints("2 n"))
    assert assert_alike(made, [([[1], [2]],), (rows,)]).startswith("Sample 1 of the batch")


def test_nan_passes_the_bounds_of_a_field_that_allows_it():
    made = schema(x=(floats("2"), field(min=0, max=1, finite=False)))
    assert assert_taken(made, [(torch.tensor([torch.nan, -torch.nan]),)])["x"].isnan().all()


def test_more_axes_than_it_takes_are_left_to_python():
    made, samples = schema(x=floats("...")), [(torch.ones((1,) * 9),)]
    assert not written_by_kernel(made, samples)
    assert assert_alike(made, samples)["x"].ndim == 10


@pytest.mark.parametrize("form", [torch._neg_view, lambda x: torch.complex(x, x).conj().imag])
@pytest.mark.parametrize("shape", ["", "2"])
def test_a_lazily_negated_tensor_is_negated(form, shape):
    ones = torch.ones([2] * len(shape))
    batch = assert_alike(schema(x=floats(shape)), [(ones,), (form(ones),)])
    assert torch.equal(batch["x"], torch.stack([ones, -ones]))


@pytest.mark.parametrize("kind", UNSOUND)
@pytest.mark.parametrize("ragged", ["n", ()])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
@pytest.mark.parametrize("good_ones", [0, 1])
def test_an_unsound_tensor_is_named(kind, ragged, mode, good_ones):
    good, bad = torch.ones(3), UNSOUND[kind](torch.ones(3))
    with mode():
        given = [(good,)] * good_ones + [(bad,)]
        error = assert_alike(schema(ragged, x=floats("n")), given)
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
def test_sizes_keys_and_values_are_checked(change, brought, form):
    def formed(sample):
        return {key: form(v) if type(v) is list else v for key, v in sample.items()}

    good = formed(GOOD | brought)
    error = assert_alike(Chat, [good, formed(GOOD | brought | change)])
    assert error.startswith("Sample 1 of the batch")


def test_a_mask_is_checked_beside_ignored_keys():
    made = type(Chat)("Loose", (Chat,), {}, extra="ignore")
    error = assert_alike(made, [GOOD | {"mask": [1, 0]}])
    assert "padded already" in error


def test_a_key_in_place_of_an_optional_one_is_named():
    made = schema(x=int, y=int | None)
    assert "no such field" in assert_alike(made, [{"x": 1, "z": 2}])


def test_padding_and_truncation_are_counted():
    made = schema(Ragged("n", max_length=2, truncate="right"), x=ints("n"))
    rows = [([1],), ([1, 2],)] * 3 + [([1, 2, 3],), ([1],)]
    for samples in (rows, list(map(made.validate, rows))):
        loader = typed(samples, made).dataloader(2)
        list(loader)
        assert (loader.stats.elements, loader.stats.padding, loader.stats.truncated) == (16, 4, 1)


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
def test_a_table_gives_what_its_rows_give(change, form):
    rows = [ROW] * 4 + [ROW | change, ROW]
    result = assert_alike(Row, typed(form(rows), Row))
    assert isinstance(result, str) == bool(change)
    if not change:
        assert repr(assert_taken(Row, typed(form(rows), Row))) == repr(assert_alike(Row, rows))


@pytest.mark.slow
@pytest.mark.parametrize("layout", [{"padding_side": "left"}, {}, {"pack": "row"}])
@pytest.mark.parametrize(
    "options", [{}, {"classes": 9}, {"min": 1}, {"ignore_index": -100, "min": 1}]
)
@pytest.mark.parametrize(
    "given",
    [
        *([3, 2, 1], [], [0], [9], [-100, 1], [1, True], [True], [1, 0.5], [1, 2**63], [1, None]),
        *((1, 2), [torch.tensor([1])], [np.int64(1), 2]),
    ],
)
def test_token_lists_are_judged_as_in_python(layout, options, given):
    ragged = Ragged("n", pad_to_multiple_of=2, **layout)
    made = schema(ragged, ids=(ints("n"), field(**options)))
    for others in ([], [([1],)]):
        assert_alike(made, [*others, (given,)])


@pytest.mark.parametrize("dtype", [Float32, Float64])
@pytest.mark.parametrize("given", [0.1, -0.0, 1e-50, 1e300, float("inf"), float("nan"), 1, True])
@pytest.mark.parametrize("options", [{}, {"finite": False}])
def test_a_python_float_is_judged_as_in_python(dtype, given, options):
    made = schema(x=(dtype[torch.Tensor, ""], field(**options)))
    assert_taken(made, [(0.25,), (0.1,)])
    assert_alike(made, [(0.25,), (given,)])


@pytest.mark.parametrize("given", [(1,), (1, 2, 3), (), [1, 2, 3]])
@pytest.mark.parametrize("good_ones", [0, 1])
def test_a_tuple_of_another_length_is_named(given, good_ones):
    error = assert_alike(schema(x=int, y=int), [(1, 2)] * good_ones + [given])
    assert error.startswith(f"Sample {good_ones} of the batch")


@pytest.mark.parametrize("samples", [[(1, 2), (3,)], [(3,), (1, 2)]])
def test_tuples_that_leave_out_a_default_may_share_a_batch(samples):
    made = schema(x=int, y=(int, field(default=2)))
    assert assert_alike(made, samples)["y"].tolist() == [2, 2]


LARGE = 600_000


@pytest.mark.parametrize("form", [torch.Tensor.clone, torch.Tensor.numpy])
@pytest.mark.parametrize("step", [1, 2])
def test_it_takes_a_large_stack(form, step):
    values = torch.rand(3, LARGE * step)
    batch = assert_taken(schema(x=floats(f"{LARGE}")), [(form(row)[::step],) for row in values])
    assert torch.equal(batch["x"], values[:, ::step])


@pytest.mark.parametrize("spoil", [*UNSOUND.values(), lambda good: good[:1]])
def test_an_unsound_tensor_in_a_large_stack_is_named(spoil):
    made, good = schema(x=floats(f"{LARGE}")), torch.ones(LARGE)
    assert assert_alike(made, [(good,), (spoil(good),)]).startswith("Sample 1 of the batch")
