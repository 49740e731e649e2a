"""Each ragged dim is padded as it is declared, and masks come from lengths."""

import pytest
import torch

from tests.declaring import Rows, as_lists, assert_named, collate, floats, ints, schema
from typedata import Ragged, SampleError, TypedataError, computed, field


def chat(**options):
    return schema(
        Ragged("seq", **options),
        ids=(ints("seq"), field(pad=2)),
        labels=(ints("seq"), field(ignore_index=-100)),
        mask=(ints("seq"), computed(mask_of="seq")),
    )


def test_audio_and_transcript_each_pad_on_their_own_dim():
    made = schema("time tokens", audio=floats("1 time"), text=ints("tokens"))
    batch = made.collate([(torch.ones(1, t), [1] * n) for t, n in [(50, 16), (90, 10), (70, 14)]])
    assert (batch.audio.shape, batch.text.shape) == ((3, 1, 90), (3, 16))
    assert batch.tokens_lengths.tolist() == batch.text.sum(1).tolist() == [16, 10, 14]
    assert batch.time_lengths.tolist() == batch.audio.sum((1, 2)).tolist() == [50, 90, 70]


def test_two_ragged_axes():
    batch = collate(schema("h w", x=floats("3 h w")), torch.ones(3, 4, 5), torch.ones(3, 5, 6))
    assert batch.x.shape == (2, 3, 5, 6)
    assert batch.mask_of("h w").sum((1, 2)).tolist() == [20, 30]
    assert torch.equal(batch.mask_of("h w"), batch.x[:, 0] == 1)


def test_lists_of_lists():
    made = schema(["words", Ragged("letters", per="words")], x=ints("words letters"))
    assert as_lists(collate(made, [[1, 2], [3]], [[4]])) == {
        "x": [[[1, 2], [3, 0]], [[4, 0], [0, 0]]],
        "words_lengths": [2, 1],
        "letters_lengths": [[2, 1], [1, 0]],
    }


def test_a_pad_id_that_is_also_the_end_token():
    assert as_lists(chat().collate([([5, 2],) * 2, ([5, 6, 7, 2],) * 2])) == {
        "ids": [[5, 2, 2, 2], [5, 6, 7, 2]],
        "labels": [[5, 2, -100, -100], [5, 6, 7, 2]],
        "mask": [[1, 1, 0, 0], [1, 1, 1, 1]],
    }


def test_left_padding_moves_every_field():
    batch = chat(padding_side="left").collate([([7, 8],) * 2, ([1, 2, 3],) * 2])
    assert [field[0].tolist() for field in batch.as_tuple()] == [[2, 7, 8], [-100, 7, 8], [0, 1, 1]]
    assert batch.positions_of("seq").tolist() == [[0, 0, 1], [0, 1, 2]]


def test_pad_to_takes_the_smallest_size_that_fits():
    made = schema(Ragged("n", pad_to=[8, 16, 32]), x=ints("n"))
    assert [collate(made, [1], [1] * n).x.shape[1] for n in (5, 8, 9, 17)] == [8, 8, 16, 32]
    assert_named(made, ([1],), ([1] * 33,), "x", "at most 32 (pad_to), got 33")


def test_a_long_sample_is_named_or_cut():
    long = ([1, 2, 3, 4], [-100, -100, -100, 7])
    assert_named(chat(max_length=3), ([1], [1]), long, "ids", "at most 3", "got 4", "truncate")
    for side, labels in [("right", [-100, -100, -100]), ("left", [-100, -100, 7])]:
        batch = chat(max_length=3, truncate=side, pad_to=4).collate([long])
        assert (batch.labels.tolist(), batch.mask.tolist()) == ([[*labels, -100]], [[1, 1, 1, 0]])


def test_truncations_are_counted():
    loader = Rows(chat(max_length=1, truncate="right"), [([1], [1]), ([1, 2], [1, 2])]).dataloader(
        2
    )
    assert [batch.ids.tolist() for batch in loader] == [[[1], [1]]]
    assert loader.stats.truncated == 1


def test_an_index_into_the_part_cut_off_is_named():
    cut = Ragged("n", max_length=2, truncate="right")
    with pytest.raises(SampleError, match="truncated first"):
        schema(cut, x=ints("n"), answer=(int, field(index_into="n"))).validate(([1, 2, 3], 2))


def test_a_short_sample_is_named():
    assert_named(chat(min_length=1), ([1], [1]), ([], []), "ids", "at least 1, got 0")


def test_a_sample_that_is_padded_already_is_named():
    good, bad = ({"ids": [5, 2], "labels": [5, 2], "mask": mask} for mask in ([1, 1], [1, 0]))
    assert_named(chat(), good, bad, "mask", "expected [1, 1]", "got [1, 0]", "padding=False")


def test_arithmetic_pads_to_its_value_at_the_padded_size():
    made = schema(Ragged("t", pad_to_multiple_of=8), audio=floats("t"), frames=ints("t//4+1"))
    assert made.collate([([0] * 5, [1, 2])]).frames.tolist() == [[1, 2, 0]]
    with pytest.raises(SampleError, match=r"got int64\[1\] \(t = 5, from audio\)"):
        made.validate(([0] * 5, [1]))


def test_without_lengths_there_is_no_key_and_no_mask():
    batch = collate(schema(Ragged("n", lengths=False), x=ints("n")), [1], [1, 2])
    assert list(batch) == ["x"]
    with pytest.raises(TypedataError, match="lengths=False"):
        batch.mask_of("n")


def test_a_mask_with_an_absent_side_does_not_lose_the_other_sides_lengths():
    mask = ints("n m"), computed(mask_of="n m")
    made = schema("n m", x=ints("n"), y=ints("m") | None, mask=mask)
    samples = [made([1, 2], None), made([3], [4])]
    assert made.collate(samples).unbatch() == samples


def test_unpad_cuts_a_models_output():
    batch = collate(schema("time", x=floats("time")), [0] * 8, [0] * 5)
    pieces = batch.unpad(torch.arange(4).view(2, 2, 1), "time//4 _")
    assert [piece.tolist() for piece in pieces] == [[[0], [1]], [[2]]]


def test_unpad_takes_an_output_whose_right_padding_was_trimmed_or_rounded_up():
    made = schema(Ragged("time", pad_to=9), x=floats("time"))
    batch = collate(made, [0] * 8, [0] * 5)
    assert list(map(len, batch.unpad(batch.x[:, :8], "time"))) == [8, 5]
    assert list(map(len, batch.unpad(batch.x[:, ::4], "time//4"))) == [2, 1]


@pytest.mark.parametrize(
    ("sizes", "shape", "term"),
    [
        ((2, 8, 3), "time//4 _", "time//4 is 2 in this batch"),
        ((2, 2, 3), "time _", "time is 8 in this batch"),
        ((2, 8, 3), "time 4", "4 is 4"),
        ((3, 8), "time", "batch axis of 2"),
        ((2, 8, 3), "time", "every axis"),
        ((2, 8), "tme", "Did you mean 'time'"),
        ((2, 64), "time*w", "Unflatten"),
    ],
)
def test_unpad_refuses_a_tensor_that_is_not_as_named(sizes, shape, term):
    batch = collate(schema("time w", x=floats("time w")), torch.ones(8, 8), torch.ones(5, 1))
    with pytest.raises(TypedataError, match=term):
        batch.unpad(torch.zeros(sizes), shape)


@pytest.mark.parametrize("layout", [{}, {"padding_side": "left"}, {"pack": True}, {"pack": "row"}])
def test_jagged_fields_hold_the_samples_and_share_their_shape(layout):
    made = schema(Ragged("n", **layout), x=floats("n 2"), y=floats("n 2"))
    samples = [made.example(seed, n=n) for seed, n in enumerate([3, 0, 1])]
    batch = made.collate(samples)
    sums = (batch.jagged("x") + batch.jagged("y")).unbind()
    assert [each.tolist() for each in sums] == [(s.x + s.y).tolist() for s in samples]


@pytest.mark.parametrize("side", ["right", "left"])
def test_large_images_of_any_strides_are_padded_exactly(side):
    made = schema(Ragged("h w", padding_side=side), x=(floats("3 h w"), field(pad=-1)))
    images = [torch.rand(3, 40, 90), torch.rand(70, 50, 3).permute(2, 0, 1), torch.rand(3, 70, 99)]
    images += [torch.rand(3, 80, 40)[:, ::2, 5:], torch.rand(3, 70, 0)]
    for image, got in zip(images, collate(made, *images).x, strict=True):
        spare = [(99 - image.shape[2], 0), (70 - image.shape[1], 0)]
        amounts = [n for pair in spare for n in (pair if side == "left" else pair[::-1])]
        assert torch.equal(got, torch.nn.functional.pad(image, amounts, value=-1))
