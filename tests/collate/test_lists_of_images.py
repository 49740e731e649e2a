"""Several dims that are `per` one dim, as the heights and the widths of a list of images are."""

import numpy as np
import pytest
import torch
from jaxtyping import Bool, UInt8
from PIL import Image
from torch import Tensor

from tests.declaring import assert_named, floats, schema
from typedata import Ragged, Schema, SchemaError, computed, field


class Pictures(Schema, ragged=["n", Ragged("h w", per="n")]):
    images: UInt8[Tensor, "n 3 h w"] = field(image_mode="RGB")
    pixel_mask: Bool[Tensor, "n h w"] = computed(mask_of="n h w")


def image(height, width, channels=3):
    return torch.full((channels, height, width), 7, dtype=torch.uint8)


ROWS = [{"images": [image(2, 5), image(4, 3)]}, {"images": []}, {"images": [image(1, 1)]}]


def test_the_batch_has_an_axis_for_the_list():
    batch = Pictures.collate(ROWS)
    assert batch.images.shape == (3, 2, 3, 4, 5)
    assert batch.n_lengths.tolist() == [2, 0, 1]
    assert batch.h_lengths.tolist() == [[2, 4], [0, 0], [1, 0]]
    assert batch.w_lengths.tolist() == [[5, 3], [0, 0], [1, 0]]
    for mask in (batch.pixel_mask, batch.mask_of("n h w"), batch.mask_of("h w")):
        assert torch.equal(mask, batch.images[:, :, 0] == 7)
    assert batch.unbatch() == list(map(Pictures, ROWS))
    assert batch.select([2]) == Pictures.collate(ROWS[2:])


def test_a_packed_list_has_none():
    packed = Pictures.replace(ragged={"n": {"pack": True}})
    batch = packed.collate(ROWS)
    assert batch.images.shape == (3, 3, 4, 5)
    assert batch.h_lengths.tolist() == [2, 4, 1]
    assert torch.equal(batch.mask_of("n h w"), batch.images[:, 0] == 7)
    assert torch.equal(batch.pixel_mask, batch.mask_of("h w"))
    assert batch.unbatch() == list(map(packed, ROWS))


def test_a_batch_may_have_no_image():
    assert Pictures.collate(ROWS[1:2]).images.shape == (1, 0, 3, 0, 0)


def test_an_output_is_unpadded_image_by_image():
    batch = Pictures.collate(ROWS)
    pieces = batch.unpad(batch.images.sum(2), "n h w")
    assert [[each.shape for each in own] for own in pieces] == [[(2, 5), (4, 3)], [], [(1, 1)]]
    assert batch.lengths_of("(h+1)//2*w+1").tolist() == [[6, 7], [0, 0], [2, 0]]


def test_each_image_may_come_in_any_form(tmp_path):
    Image.new("L", (5, 2), 7).save(tmp_path / "a.png")
    forms = [tmp_path / "a.png", Image.new("RGB", (3, 4), (7, 7, 7))]
    assert Pictures(images=forms) == Pictures(ROWS[0])
    assert Pictures(images=np.stack([image(2, 2)] * 3)).images[2].shape == (3, 2, 2)


def test_a_grey_tensor_among_them_is_named():
    bad = {"images": [image(2, 5), image(4, 3, 1)]}
    assert_named(Pictures, ROWS[0], bad, "images", "[1, 4, 3]", "[3 h w]")


def test_a_list_of_records_pads_each_items_image():
    page = schema("h w", scan=UInt8[Tensor, "3 h w"], number=int)
    book = schema("n", pages=(list[page], field(along="n")))
    rows = [{"pages": [{"scan": each, "number": 1} for each in row["images"]]} for row in ROWS]
    batch = book.collate(rows)
    assert torch.equal(batch.pages.scan, Pictures.collate(ROWS).images)
    assert batch.unbatch() == list(map(book, rows))


@pytest.mark.parametrize(("shape", "words"), [("3 n h w", "must begin 'n'"), ("n t h w", "per n")])
def test_shapes_without_a_meaning(shape, words):
    with pytest.raises(SchemaError, match=words):
        schema(["n t", Ragged("h w", per="n")], x=floats(shape), y=floats("t"))
