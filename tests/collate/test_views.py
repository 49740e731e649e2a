"""A list of views: each position is batched on its own."""

import pytest
import torch
from torch.utils.data import DataLoader, default_collate

from tests.declaring import Rows, assert_named, floats, schema
from typedata import SampleError, TypedataError, TypedLoader, field, flat_module

Crops = schema(views=(list[floats("3 _ _")], field(min=0)), label=int)


def crops(*sides, label=0):
    return [torch.rand(3, side, side) for side in sides], label


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("loader", [TypedLoader, DataLoader])
@pytest.mark.parametrize("sides", [(4, 4), (96, 96, 8, 8, 8)])
def test_the_batch_is_that_of_the_default_collate(loader, workers, sides):
    rows = [crops(*sides, label=label) for label in range(3)]
    [batch] = loader(Rows(Crops, rows), batch_size=3, num_workers=workers)
    views, label = default_collate(rows)
    assert batch == {"views": views, "label": label}
    assert batch.unbatch() == list(map(Crops.validate, rows))


def test_a_batch_of_nothing_but_views_knows_its_size():
    batch = schema(views=list[floats("3 _ _")]).collate([crops(2, 2)[:1]] * 5)
    assert batch.batch_size == len(batch.unbatch()) == 5


@pytest.mark.parametrize(
    ("views", "name", "term"),
    [
        ([torch.ones(3, 4, 4), -torch.ones(3, 2, 2)], "views[1]", "at least 0"),
        ([torch.ones(4, 4), torch.ones(3, 2, 2)], "views[0]", "expected float32[3 _ _]"),
        (torch.ones(2, 3, 4, 4), "views", "list(tensor)"),
    ],
)
def test_a_bad_view_is_named(views, name, term):
    assert_named(Crops, crops(4, 2), (views, 0), name, term)


@pytest.mark.parametrize(
    ("sides", "term"),
    [((4,), "the length of views = 2 as in .*, got 1"), ((2, 4), r"got \[\[2, 2\], \[4, 4\]\]")],
)
def test_a_sample_with_other_views_than_the_rest_is_named(sides, term):
    rows = [crops(*sides), crops(4, 2), crops(4, 2)]
    with pytest.raises(SampleError, match=f"(?s)Sample 0 .*{term}.*as many views"):
        Crops.collate(rows)
    [batch] = Rows(Crops, rows).dataloader(3, on_error="skip")
    assert batch.sample_indices == [1, 2]


def test_a_named_dim_has_one_size_in_all_views():
    made = schema("t", views=list[floats("t")])
    batch = made.collate([([[1], [2]],), ([[3, 4], [5, 6]],)])
    assert [view.tolist() for view in batch.views] == [[[1, 0], [3, 4]], [[2, 0], [5, 6]]]
    assert batch.mask_of("t").tolist() == [[True, False], [True, True]]
    assert_named(made, ([[1], [2]],), ([[1], [2, 3]],), "views[1]", "t = 1")


def test_listed_views_may_differ():
    rows = [crops(2), crops(3, 4)]
    batch = Crops.replace(fields={"views": {"collate": "list"}}).collate(rows)
    assert batch == {"views": [views for views, _ in rows], "label": torch.tensor([0, 0])}


def test_a_flat_module_needs_a_known_number_of_tensors():
    with pytest.raises(TypedataError, match="list of views"):
        flat_module(torch.nn.Identity(), Crops)
