"""Masks and lengths of formulas, such as a strided model's frames."""

import pytest
import torch
from jaxtyping import Bool
from torch import Tensor

from tests.declaring import floats, ints, schema
from typedata import Ragged, SampleError, SchemaError, TypedataError, computed, flat_module

Clip = schema(
    "time",
    audio=floats("time"),
    frames=(int, computed(lengths_of="time//4")),
    mask=(Bool[Tensor, "time//4"], computed(mask_of="time//4")),
)
ROWS = [{"audio": torch.zeros(time)} for time in (9, 3, 4)]
MASK = [[True, True], [False, False], [True, False]]


def test_fields_and_methods_agree():
    batch = Clip.collate(ROWS)
    assert batch.frames.tolist() == batch.lengths_of("time//4").tolist() == [2, 0, 1]
    assert batch.mask.tolist() == batch.mask_of("time//4").tolist() == MASK
    assert batch.time_lengths.tolist() == [9, 3, 4]
    assert batch.lengths_of("time - 5").tolist() == [4, 0, 0]
    assert batch.select([1, 2]) == Clip.collate(ROWS[1:])


def test_a_mask_follows_the_padding():
    left = Clip.replace(ragged={"time": {"padding_side": "left", "pad_to": 12}})
    batch = left.collate(ROWS)
    assert batch.mask.int().tolist() == [[0, 1, 1], [0, 0, 0], [0, 0, 1]]
    assert torch.equal(batch.mask_of("time//4"), batch.mask)


def test_patches_of_images():
    made = schema("h w", x=floats("h w"), count=(int, computed(lengths_of="(h//2)*(w//2)")))
    batch = made.collate([(torch.zeros(4, 7),), (torch.zeros(2, 2),)])
    assert batch.count.tolist() == batch.mask_of("h//2 w//2").sum((1, 2)).tolist() == [6, 1]


def test_a_sample_may_give_the_value_that_is_due():
    assert Clip.collate([{**ROWS[0], "frames": 2, "mask": [1, 1]}]).frames == 2
    for given in ({"frames": 9}, {"mask": [1] * 9}):
        with pytest.raises(SampleError, match="time//4"):
            Clip.collate([ROWS[0] | given])


@pytest.mark.long
def test_the_methods_compile_whole():
    def frames(batch):
        return batch.lengths_of("time//4"), batch.mask_of("time//4")

    lengths, mask = torch.compile(frames, fullgraph=True, backend="eager")(Clip.collate(ROWS))
    assert (lengths.tolist(), mask.tolist()) == ([2, 0, 1], MASK)


@pytest.mark.long
def test_an_exported_mask_takes_other_sizes():
    class Frames(torch.nn.Module):
        def forward(self, batch):
            return batch.mask_of("time//4")

    flat = flat_module(Frames(), Clip)
    program = flat.export(Clip.collate(ROWS))
    other = Clip.collate([{"audio": torch.zeros(time)} for time in (30, 17)])
    [mask] = program.module()(*flat.inputs(other))
    assert torch.equal(mask, other.mask_of("time//4"))


def test_what_has_no_meaning():
    with pytest.raises(TypedataError, match="'tim' is not a ragged dim"):
        Clip.collate(ROWS).mask_of("tim//4")
    for formula in ("99-time", "time%4"):
        with pytest.raises(TypedataError, match="can shrink"):
            Clip.collate(ROWS).mask_of(formula)
    for ragged, declared, words in [
        ("t", (ints("t"), computed(mask_of="t//2")), "gives the shape 't//2'"),
        ("t", (int, computed(lengths_of="9-t")), "can shrink"),
        ("t", (ints("t+1"), computed(positions_of="t+1")), "plain dim names"),
        (Ragged("t", pack=True), (ints("t+1"), computed(mask_of="t+1")), "are padded"),
    ]:
        with pytest.raises(SchemaError, match=words):
            schema(ragged, x=floats("t"), y=declared)
