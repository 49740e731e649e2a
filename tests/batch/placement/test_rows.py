"""A packed dim with `pad_to` or `pad_to_multiple_of`: a padded tail, or rows of one size."""

import pytest
import torch
from jaxtyping import Bool, Int8, Int32, UInt8
from torch import Tensor

from tests.declaring import as_lists, assert_named, collate, floats, ints, schema
from typedata import Ragged, SampleError, SchemaError, TypedataError, computed, field, typed

DOCUMENTS = [1, 2, 3], [4, 5], [6, 7, 8, 9], [10]


def text(**options):
    return schema(
        Ragged("seq", **options),
        labels=(ints("seq"), field(ignore_index=-100, ignore_first=True)),
        mask=(Bool[Tensor, "seq"], computed(mask_of="seq")),
        positions=(ints("seq"), computed(positions_of="seq")),
        segments=(ints("seq"), computed(segments_of="seq")),
        offsets=(Int32[Tensor, "_"], computed(offsets_of="seq")),
        longest=(int, computed(max_length_of="seq")),
    )


Rows = text(pack="row", pad_to=5)


def test_a_sample_that_does_not_fit_begins_a_row():
    assert as_lists(collate(Rows, [1, 2, 3], [4, 5], [6, 7, 8], [9, 10, 11])) == {
        "labels": [[-100, 2, 3, -100, 5], [-100, 7, 8, -100, -100], [-100, 10, 11, -100, -100]],
        "mask": [[True] * 5, [True] * 3 + [False] * 2, [True] * 3 + [False] * 2],
        "positions": [[0, 1, 2, 0, 1]] * 3,
        "segments": [[0, 0, 0, 1, 1], [2, 2, 2, -1, -1], [3, 3, 3, -1, -1]],
        "offsets": [0, 3, 5, 8, 10, 13, 15],
        "longest": 3,
        "seq_lengths": [3, 2, 3, 3],
    }


def test_padding_is_a_document_of_its_own():
    batch = collate(Rows, [1])
    assert (batch.offsets.tolist(), batch.longest, type(batch.longest)) == ([0, 1, 5], 4, int)
    assert (batch.batch_size, next(iter(batch))) == (1, "seq_lengths")


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"pack": True, "pad_to": 16}, (16,)),
        ({"pack": True, "pad_to": [8, 12, 16]}, (12,)),
        ({"pack": True, "pad_to_multiple_of": 4}, (12,)),
        ({"pack": "row", "pad_to_multiple_of": 8}, (1, 16)),
    ],
)
def test_the_tail_of_one_run_is_padded(options, shape):
    batch = collate(text(**options), *DOCUMENTS)
    assert batch.labels.shape == shape
    assert batch.segments.flatten().tolist()[8:12] == [2, 3, -1, -1]
    assert batch.offsets.tolist() == [0, 3, 5, 9, 10, shape[-1]]


def test_a_run_that_is_too_long_names_the_samples_without_room():
    made = text(pack=True, pad_to=6)
    collate(made, *DOCUMENTS[:2])
    with pytest.raises(
        SampleError, match=r"(?s)Sample 2 .*at most 6 \(pad_to\) in a batch, got 10"
    ):
        collate(made, *DOCUMENTS)
    loader = typed([(each,) for each in DOCUMENTS], made).dataloader(4, on_error="skip")
    assert [batch.sample_indices for batch in loader] == [[0, 1, 3]]
    with pytest.raises(TypedataError, match="would add up to 10, and pad_to is 6"):
        made.concat([collate(made, *DOCUMENTS[:2]), collate(made, *DOCUMENTS[2:])])


def test_a_sample_longer_than_a_row_is_named():
    assert_named(Rows, ([1],), ([1] * 6,), "labels", "at most 5 (pad_to), got 6")


def test_outputs_and_fields_come_apart_again():
    batch = collate(Rows, [1, 2, 3], [4, 5, 6], [7])
    pieces = batch.unpad(torch.arange(20).reshape(2, 5, 2), "seq _")
    assert [piece[:, 0].tolist() for piece in pieces] == [[0, 2, 4], [10, 12, 14], [16]]
    assert batch.jagged("labels").values().tolist() == [-100, 2, 3, -100, 5, 6, -100]
    with pytest.raises(TypedataError, match="adds up to 10, not to 15"):
        batch.unpad(torch.zeros(3, 5), "seq")
    with pytest.raises(TypedataError, match="packed to a fixed size"):
        batch.unpad(torch.zeros(2, 2), "seq//2")


def test_indices_count_along_the_flattened_rows():
    answer = int, field(index_into="seq")
    made = schema(Ragged("seq", pack="row", pad_to=4), x=ints("seq"), answer=answer)
    batch = made.collate([([1, 2, 3], 2), ([4, 5], 1)])
    assert batch.x.flatten()[batch.answer].tolist() == [3, 5]


def test_a_sample_may_bring_what_it_would_get_alone():
    made = text(pack="row", pad_to=5)
    good = {"labels": [1, 2], "segments": [0, 0], "offsets": [0, 2], "longest": 2}
    assert made.collate([good]) == collate(made, [1, 2])
    for key, wrong in [("segments", [0, 1]), ("offsets", [0, 1, 2]), ("longest", 5)]:
        assert_named(made, good, good | {key: wrong}, key, "Leave it out")


def test_narrow_offsets_and_segments_never_wrap_around():
    packed = Ragged("n", pack=True)
    made = schema(packed, x=ints("n"), o=(Int8[Tensor, "_"], computed(offsets_of="n")))
    collate(made, [0] * 60, [0] * 60)
    with pytest.raises(SampleError, match="offsets reach 128"):
        collate(made, [0] * 64, [0] * 64)
    made = schema(packed, x=ints("n"), s=(Int8[Tensor, "n"], computed(segments_of="n")))
    with pytest.raises(SampleError, match=r"(?s)Sample 128 .*do not fit int8"):
        collate(made, *[[0]] * 129)


ROWS = Ragged("n", pack="row", pad_to=512)


@pytest.mark.parametrize(
    ("ragged", "declared", "reason"),
    [
        (ROWS, floats("n//2"), "packed to a fixed size"),
        (ROWS, (UInt8[Tensor, "n"], computed(segments_of="n")), "signed"),
        (ROWS, (Int8[Tensor, "n"], computed(positions_of="n")), "positions up to 511"),
        ("n", (ints("n"), computed(segments_of="n")), "not packed"),
        ("n", (ints("n"), computed(offsets_of="n")), "declare the shape '_'"),
        ("n", (ints(""), computed(max_length_of="n")), "declare it as int"),
        ("n", (float, computed(max_length_of="n")), "integer dtype"),
    ],
)
def test_a_declaration_without_meaning(ragged, declared, reason):
    with pytest.raises(SchemaError, match=reason):
        schema(ragged, x=ints("n"), y=declared)


def test_rows_have_one_size():
    with pytest.raises(SchemaError, match="rows have one size"):
        Ragged("n", pack="row", pad_to=[4, 8])
