"""`select`, `split` and `concat`. The property tests hold them equal to the collate."""

import numpy as np
import pytest
import torch
from jaxtyping import Float

from tests.declaring import floats, ints, schema
from typedata import Batch, Ragged, TypedataError, field, typed

Clip = schema("time", audio=floats("time"), name=str)
CLIPS = [([1.0] * length, f"clip {length}") for length in (4, 1, 2)]


@pytest.fixture
def batch():
    [batch] = typed(CLIPS, Clip, name="clips").dataloader(3)
    return batch


@pytest.mark.parametrize(
    "which",
    [
        slice(1, None),
        [1, 2],
        (-2, -1),
        range(1, 3),
        np.array([1, 2], np.uint8),
        torch.tensor([1, 2]),
        [False, True, True],
        torch.tensor([False, True, True]),
    ],
)
def test_each_way_to_name_samples(batch, which):
    selected = batch.select(which)
    assert selected == Clip.collate(CLIPS[1:]) and isinstance(selected, Batch[Clip])
    assert (selected.sample_indices, selected.sample_sources) == ([1, 2], ["clips"] * 2)


@pytest.mark.parametrize(
    ("which", "reason"),
    [
        ([], "selects no sample"),
        ([False] * 3, "selects no sample"),
        ([3], "has 3 samples"),
        ([True, False], "has 3 samples"),
        (torch.tensor([0.5]), "a list of positions or a mask"),
        (torch.tensor(1), "a list of positions or a mask"),
    ],
)
def test_what_names_no_samples(batch, which, reason):
    with pytest.raises(TypedataError, match=reason):
        batch.select(which)


def test_the_last_part_may_be_short(batch):
    assert [part.audio.shape for part in batch.split(2)] == [(2, 4), (1, 2)]
    assert batch.split(5) == [batch]
    assert batch.select(slice(None, None, -1)) == Clip.collate(CLIPS[::-1])
    assert Clip.concat(batch.split(1)).sample_indices == [0, 1, 2]
    assert Clip.concat([batch, Clip.collate(CLIPS)]).sample_indices is None
    with pytest.raises(TypedataError, match="from 1, not 0"):
        batch.split(0)


def test_changed_values_keep_their_dtype_and_their_gradient(batch):
    weight = torch.ones(1, requires_grad=True)
    batch.audio = (batch.audio * weight).to(torch.bfloat16)
    both = Clip.concat([batch.select([1]), batch.select([2])])
    assert both.audio.dtype == torch.bfloat16
    both.audio.sum().backward()
    assert weight.grad == 3


def test_a_selection_shares_no_tensor_with_its_batch(batch):
    batch.select(slice(None)).audio.zero_()
    assert batch == Clip.collate(CLIPS)


def test_keys_that_were_added_or_removed(batch):
    batch.update(weight=torch.tensor([5, 6, 7]), note=["a", "b", "c"], step=9)
    del batch["name"]
    selected = type(batch)(dict(batch)).select([2, 1])
    assert (selected.weight.tolist(), selected.note, selected.step) == ([7, 6], ["c", "b"], 9)
    assert list(selected) == list(batch)
    with pytest.raises(TypedataError, match="Only some of these batches have 'name', 'note'"):
        Clip.concat([batch, Clip.collate(CLIPS)])
    with pytest.raises(TypedataError, match="'step' was added"):
        Clip.concat([batch, type(batch)(batch, step=10)])
    for unfit in (torch.zeros(7), np.zeros(3)):
        with pytest.raises(TypedataError, match=r"'table' was added .* an entry for each sample"):
            type(batch)(batch, table=unfit).select([0])


def test_a_tensor_that_no_longer_fits_its_lengths_is_refused(batch):
    batch.audio = batch.audio[:, ::2]
    with pytest.raises(TypedataError, match="a sample has time = 4, but that axis has size 2"):
        batch.select([1])


def test_chosen_and_rejected_become_one_batch():
    answer = schema(Ragged("seq", padding_side="left"), ids=(ints("seq"), field(pad=9)))
    pair = schema(chosen=answer, rejected=answer)
    batch = pair.collate([(([1, 2, 3],), ([4],)), (([5],), ([6, 7],))])
    both = answer.concat([batch.chosen, batch.rejected])
    assert both.ids.tolist() == [[1, 2, 3], [9, 9, 5], [9, 9, 4], [9, 6, 7]]
    assert type(both) is type(answer.collate([([1],)]))
    assert batch.rejected.select([0]).ids.tolist() == [[4]]


def test_batches_that_do_not_go_together_are_refused(batch):
    left = Clip.replace(ragged={"time": {"padding_side": "left"}})
    free, crops = schema(x=Float[torch.Tensor, "k"]), schema(x=list[floats("_")])

    def of(made, *values):
        return lambda: made.concat([made.collate([(value,)]) for value in values])

    refused = {
        "lays them out differently": lambda: left.concat([batch]),
        "at least one": lambda: Clip.concat([]),
        "a list of batches of Made": lambda: Clip.concat([Batch(batch)]),
        r"float32\[1, 2\] does not go with float32\[1, 3\]": of(free, [1, 2], [1, 2, 3]),
        r"float32\[1, 0\] does not go with": of(free, torch.ones(0), [1]),
        r"float64\[1, 1\] does not go with": of(free, [1], np.ones(1)),
        "1 views, and also 2": of(crops, [[1.0]], [[1.0], [2.0]]),
    }
    for reason, attempt in refused.items():
        with pytest.raises(TypedataError, match=reason):
            attempt()


def test_a_dim_without_lengths_cannot_be_padded_anew():
    made = schema(Ragged("n", lengths=False), x=ints("n"))
    with pytest.raises(TypedataError, match="declared with lengths=False"):
        made.collate([([1],), ([1, 2],)]).split(1)


def test_a_field_wins_over_a_method_of_its_name():
    made = schema(split=str, select=int, concat=int)
    batch = made.collate([("train", 1, 2), ("test", 3, 4)])
    assert (batch.split, batch.select.tolist()) == (["train", "test"], [1, 3])
    assert made.concat(Batch.split(batch, 1)) == batch
    assert made.validate(("train", 1, 2)).concat == 2


@pytest.mark.cuda
def test_a_selection_stays_on_its_device():
    made = schema(
        [Ragged("seq", pack="row", pad_to=4), "n"],
        ids=ints("seq"),
        heads=(ints("n"), field(index_into="seq")),
    )
    samples = [([1, 2, 3], [2]), ([4, 5], [0, 1]), ([6], [])]
    batch = made.collate(samples).to("cuda")
    assert batch.select(torch.tensor([2, 1]).cuda()) == made.collate(samples[:0:-1]).to("cuda")
    assert made.concat(batch.split(1)) == batch
