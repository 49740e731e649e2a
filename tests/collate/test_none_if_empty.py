"""`none_if_empty`: a field without any element is `None` in the batch."""

import pytest
import torch

from tests.declaring import floats, ints, schema
from typedata import Ragged, SchemaError, field, typed

IMAGE = torch.ones(1, 3, 2, 2)


def seen(**options):
    pixels = floats("images 3 2 2"), field(default=[], none_if_empty=True)
    return schema(Ragged("images", **options), id=int, pixels=pixels)


@pytest.mark.parametrize("options", [{}, {"pack": True}, {"pad_to": 2}])
@pytest.mark.parametrize("workers", [0, 1])
def test_only_a_batch_without_images_holds_none(options, workers):
    made = seen(**options)
    samples = [{"id": k, "pixels": IMAGE} if k in (0, 1, 2, 3, 6) else {"id": k} for k in range(8)]
    batches = list(typed(samples, made).dataloader(2, num_workers=workers))
    assert [batch.pixels is None for batch in batches] == [False, False, True, False]
    plain = batches[2].to("cpu")
    assert [sample.pixels.shape for sample in plain.unbatch()] == [(0, 3, 2, 2)] * 2
    assert made.concat(batches) == made.collate(samples)
    assert batches[3].select([1]).pixels is None


def test_images_of_an_undeclared_size_join_a_batch_without_any():
    pixels = floats("images 3 h w") | None, field(none_if_empty=True)
    made = schema(Ragged("images", pack=True), id=int, pixels=pixels)
    samples = [{"id": 0}, {"id": 1, "pixels": IMAGE}]
    both = made.concat([made.collate([sample]) for sample in samples])
    assert torch.equal(both.pixels, IMAGE) and both.images_lengths.tolist() == [0, 1]
    assert made.collate(samples) == both


def test_none_stands_for_padding_in_a_concatenation():
    made = schema("n", x=ints("n"), y=(ints("n") | None, field(none_if_empty=True, pad=9)))
    both = made.concat([made.collate([([1], None)]), made.collate([([1, 2], [3, 4])])])
    assert both.y.tolist() == [[9, 9], [3, 4]]


def test_an_optional_field_that_no_sample_has():
    made = schema(label=(int | None, field(none_if_empty=True)))
    assert made.collate([{"label": 3}, {}]).label.tolist() == [3, 0]
    batch = made.collate([{}, {}])
    assert batch.label is None and batch.batch_size == 2
    assert [sample.label for sample in batch.unbatch()] == [None, None]


@pytest.mark.parametrize(
    ("declared", "reason"),
    [
        ((ints("3"), field(none_if_empty=True)), "a field that can be empty"),
        ((ints("n"), field(none_if_empty=True, collate="list")), "as one tensor"),
        ((list[ints("n")], field(none_if_empty=True)), "as one tensor"),
        ((str, field(none_if_empty=True)), "no meaning"),
    ],
)
def test_a_declaration_without_meaning(declared, reason):
    with pytest.raises(SchemaError, match=reason):
        schema("n", x=ints("n"), y=declared)
