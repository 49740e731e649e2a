"""Ragged values: large ones, those with several ragged axes, and those that are cut."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from jaxtyping import Float, Int8, UInt8

from tests.collate.columns.test_forms import UNSOUND
from tests.collate.kernel.oracle import as_bits, assert_alike, assert_taken
from tests.declaring import floats, ints, schema
from typedata import Ragged, computed, field, typed

LONG = 5000  # of float32, too many to be joined
FORMS = [torch.as_tensor, np.asarray]
SIDES = ["left", "right"]


def clips(*lengths, form=torch.as_tensor):
    return [(form(torch.rand(length)),) for length in lengths]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "options",
    [{}, {"padding_side": "left"}, {"pad_to_multiple_of": 64}, {"pack": True}, {"pack": "row"}],
)
def test_large_values_are_taken(form, options):
    made = schema(Ragged("n", **options), x=floats("n"))
    assert_taken(made, clips(LONG + 9, 0, 3, LONG, form=form))


@pytest.mark.parametrize("spoil", [*UNSOUND.values(), lambda good: good[0]])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
@pytest.mark.parametrize("good_ones", [0, 1])
def test_an_unsound_large_value_is_named(spoil, mode, good_ones):
    good = torch.ones(LONG)
    with mode():
        given = [(good,)] * good_ones + [(spoil(good),)]
        error = assert_alike(schema("n", x=floats("n")), given)
    assert error.startswith(f"Sample {good_ones} of the batch")


@pytest.mark.parametrize("length", [1, 2 * LONG + 1])
def test_a_large_value_is_held_to_its_bounds(length):
    made = schema(Ragged("n", min_length=2, max_length=2 * LONG), x=floats("n"))
    assert assert_alike(made, clips(LONG, length)).startswith("Sample 1 of")


@pytest.mark.parametrize("others", [0, 2])
@pytest.mark.parametrize("given", [torch.ones(3, LONG), torch.ones(2, LONG).double()])
def test_a_size_or_dtype_that_must_agree_may_change_between_batches_only(given, others):
    made, good = schema("n", x=Float[torch.Tensor, "c n"]), (torch.ones(2, LONG),)
    result = assert_alike(made, [good] * others + [(given,)])
    assert isinstance(result, str) == bool(others)


Scene = schema(
    "h w n",
    image=UInt8[torch.Tensor, "3 h w"],
    mask=(ints("h w"), field(classes=2, ignore_index=255)),
    boxes=(floats("n 4"), field(boxes="xyxy", within="h w")),
)


def scene(height, width, **changes):
    image = torch.randint(256, (3, height, width), dtype=torch.uint8)
    boxes = torch.tensor([[0.0, 0.0, width, height]])
    return {"image": image, "mask": torch.randint(2, (height, width)), "boxes": boxes} | changes


def test_values_with_several_ragged_axes_are_taken():
    batch = assert_taken(Scene, [scene(5, 1), scene(2, 4)], ["image", "mask"])
    assert batch["mask"].shape == (2, 5, 4)


@pytest.mark.parametrize(
    "change",
    [
        {"image": torch.zeros(1, 2, 3, dtype=torch.uint8)},
        {"image": torch.zeros(2, 3, dtype=torch.uint8)},
        {"image": torch.zeros(3, 2, 3, 1, dtype=torch.uint8)},
        {"mask": torch.zeros(3, 2, dtype=torch.int64)},
        {"mask": torch.full((2, 3), 2)},
        {"boxes": torch.tensor([[0.0, 0.0, 2.0, 3.0]])},
    ],
)
def test_a_scene_is_held_to_its_own_sizes(change):
    error = assert_alike(Scene, [scene(9, 9), scene(2, 3, **change)])
    assert error.startswith("Sample 1 of the batch")


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("form", [torch.from_numpy, np.asarray, read_only, np.asfortranarray])
@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("height", [3, 100, 600])
def test_an_image_is_padded_alike_at_any_height(form, side, height):
    ragged = [Ragged(name, padding_side=side) for name in "hw"]
    made = schema(ragged, x=(floats("2 h w"), field(pad=-1.5)))
    images = [np.random.rand(2, *size).astype("f") for size in [(height, 3), (height - 1, 5)]]
    wanted = np.full((2, 2, height, 5), -1.5, "f")
    if side == "right":
        wanted[0, :, :, :3], wanted[1, :, :-1] = images
    else:
        wanted[0, :, :, 2:], wanted[1, :, 1:] = images
    samples = [(form(image),) for image in images]
    np.testing.assert_array_equal(assert_taken(made, samples)["x"], wanted)


@pytest.mark.parametrize("size", [2, LONG])
def test_a_batch_that_overflows_its_packed_size_is_refused(size):
    made = schema(Ragged("n", pack=True, pad_to=2 * size), x=floats("n"))
    assert assert_alike(made, clips(size, size, 1)).startswith("Sample")


def cutting(side):
    return schema(
        Ragged("n", max_length=3, truncate=side),
        ids=(ints("n"), field(classes=9)),
        tags=ints("n"),
        mask=(ints("n"), computed(mask_of="n")),
    )


def tokens(form, ids, **others):
    return {key: form(value) for key, value in ({"ids": ids, "tags": ids} | others).items()}


@pytest.mark.parametrize("form", [list, *FORMS])
@pytest.mark.parametrize(("side", "kept"), [("right", [1, 2, 3]), ("left", [3, 4, 5])])
def test_truncation_is_taken(form, side, kept):
    given = [tokens(form, [7]), tokens(form, [1, 2, 3, 4, 5])]
    batch = assert_taken(cutting(side), given)
    assert batch["ids"].tolist() == batch["tags"].tolist() == [[7, 0, 0], kept]
    assert batch["mask"].tolist() == [[1, 0, 0], [1, 1, 1]]


@pytest.mark.parametrize("side", SIDES)
def test_truncation_of_large_values_is_taken(side):
    made = schema(Ragged("n", max_length=LONG, truncate=side), x=floats("n"))
    [(clip,)] = given = clips(LONG + 7)
    wanted = clip[:LONG] if side == "right" else clip[7:]
    assert torch.equal(assert_taken(made, given)["x"][0], wanted)


@pytest.mark.long
@pytest.mark.parametrize("form", [list, *FORMS])
@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize(
    "change",
    [
        {"ids": [1, 1, 1, 9]},
        {"ids": [9, 1, 1, 1]},
        {"ids": [1, 1, 1, 0.5]},
        {"tags": [1, 1, 1]},
        {"tags": [1, 1, 1, 1, 1]},
        {"mask": [1, 1, 1]},
        {"mask": [1, 1, 1, 0]},
    ],
)
@pytest.mark.parametrize("brought", [{}, {"mask": [1, 1, 1, 1]}])
def test_what_is_cut_off_is_judged_as_in_python(form, side, change, brought):
    good = {"ids": [1, 1, 1, 1]} | brought
    given = tokens(form, **{"tags": good["ids"]} | good | change)
    assert_alike(cutting(side), [given])


@pytest.mark.parametrize("form", [np.ndarray.tolist, *FORMS])
@pytest.mark.parametrize(("side", "values"), [("right", [1, 1, 300]), ("left", [300, 1, 1])])
def test_what_is_cut_off_must_still_fit_the_dtype(form, side, values):
    made = schema(Ragged("n", max_length=2, truncate=side), x=Int8[torch.Tensor, "n"])
    assert "does not fit int8" in assert_alike(made, [(form(np.array(values)),)])


@pytest.mark.parametrize("form", [list, pa.Table.from_pylist])
@pytest.mark.parametrize("side", SIDES)
def test_each_truncated_sample_is_counted_once(form, side):
    rows = [tokens(list, list(range(length))) for length in [1, 2, 5, 3, 4, 6, 1, 1]]
    loader = typed(form(rows), cutting(side)).dataloader(2)
    wanted = [cutting(side).collate(rows[at : at + 2]) for at in range(0, 8, 2)]
    assert list(map(as_bits, loader)) == list(map(as_bits, wanted))
    assert loader.stats.truncated == 3


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("shape", ["n", "n 2"])
def test_long_values_of_a_table_are_padded_as_its_rows_are(side, shape):
    made = schema(Ragged("n", padding_side=side), x=(floats(shape), field(pad=-1.5)))
    rest = [2] * shape.count("2")
    rows = [{"x": torch.rand(length, *rest).tolist()} for length in [6 * LONG, 0, 1, 5 * LONG]]
    batches = typed(pa.Table.from_pylist(rows), made).dataloader(2)
    wanted = [made.collate(rows[at : at + 2]) for at in (0, 2)]
    assert list(map(as_bits, batches)) == list(map(as_bits, wanted))
