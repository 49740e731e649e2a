"""`min_labels`, and the count of labels in `loader.stats`."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.declaring import assert_named, ints, schema
from typedata import Ragged, SampleError, SchemaError, field, typed


def labelled(least=1, shape="seq", ignore_first=False, **options):
    labels = field(ignore_index=-100, min_labels=least, ignore_first=ignore_first)
    return schema(Ragged("seq", **options), labels=(ints(shape), labels))


def test_a_sample_without_labels_is_named():
    terms = "at least 1 value other than -100 (min_labels), got 0", "{% generation %}"
    assert_named(labelled(), ([-100, 3],), ([-100, -100],), "labels", *terms)


def test_labels_are_counted_after_truncation():
    made = labelled(max_length=2, truncate="right")
    assert_named(made, ([-100, 3, 4],), ([-100, -100, 4],), "labels", "Truncation cut them off")
    with pytest.raises(SampleError, match="does it have an answer"):
        made.validate(([-100] * 3,))


def test_the_label_that_packing_overwrites_does_not_count():
    assert labelled(ignore_first=True).validate(([3, -100],))
    made = labelled(ignore_first=True, pack="row")
    assert_named(made, ([-100, 3],), ([3, -100],), "labels", "behind the first")


def test_each_item_of_a_list_needs_its_labels():
    made = schema("n", turns=(list[labelled()], field(along="n")))
    good, bad = {"labels": [1]}, {"labels": [-100]}
    assert_named(made, ([good],), ([good, bad],), "turns[1].labels", "min_labels")


@pytest.mark.slow
@given(
    rows=st.lists(st.lists(st.sampled_from([-100, 1]), max_size=4), min_size=1, max_size=6),
    least=st.integers(1, 3),
    packed=st.booleans(),
    form=st.sampled_from(["list", "rows", "large", "table"]),
)
def test_a_batch_loses_just_the_samples_with_too_few(rows, least, packed, form):
    shape, samples, copies = "seq", [{"labels": row} for row in rows], 1
    if form in ("rows", "large"):
        copies = {"rows": 2, "large": 4096}[form]
        shape = f"{copies} seq"
        samples = [{"labels": torch.tensor(row).long().expand(copies, -1)} for row in rows]
    if form == "table":
        samples = {"labels": rows}
    made = labelled(least, shape, ignore_first=True, pack=packed)
    counts = [row[packed:].count(1) * copies for row in rows]
    loader = typed(samples, made).dataloader(len(rows), on_error="skip")
    if max(counts) < least:
        with pytest.raises(SampleError, match="no good sample"):
            list(loader)
        return
    for _ in range(2):
        [batch] = loader
        assert batch.sample_indices == [k for k, count in enumerate(counts) if count >= least]
        assert loader.stats.labels == sum(count for count in counts if count >= least)


@pytest.mark.parametrize("workers", [0, 1])
def test_stats_count_labels_but_not_the_pixels_of_a_mask(workers):
    made = schema(
        "seq",
        labels=(ints("seq"), field(ignore_index=-100)),
        mask=(ints("2 2"), field(ignore_index=255)),
    )
    samples = [([-100, *[1] * count], np.zeros((2, 2), int)) for count in range(8)]
    loader = typed(samples, made).dataloader(2, num_workers=workers)
    list(loader)
    assert loader.stats.labels == sum(range(8))


def test_min_labels_needs_ignore_index_and_a_tensor():
    with pytest.raises(SchemaError, match="so it needs one"):
        schema(x=(ints("3"), field(min_labels=1)))
    with pytest.raises(SchemaError, match="min_labels has no meaning"):
        schema(x=(int, field(ignore_index=-1, min_labels=1)))
