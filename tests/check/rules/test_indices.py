"""Each row of a bipartite graph's edges indexes a dim of its own."""

import pytest
from jaxtyping import Int8
from torch import Tensor

from tests.declaring import assert_named, floats, ints, schema
from typedata import Ragged, SampleError, SchemaError, field

FIRST = ([1, 2], [1, 2, 3], [[0, 1], [2, 0]])
SECOND = ([1], [1, 2], [[0], [1]])


def ratings(edges=None):
    edges = edges or ints("2 edges"), field(index_into="users films")
    ragged = Ragged("users films edges", pack=True)
    return schema(ragged, users=floats("users"), films=floats("films"), edges=edges)


def test_each_row_is_shifted_by_its_own_dim_and_back():
    made = ratings()
    batch = made.collate([FIRST, SECOND])
    assert batch.edges.tolist() == [[0, 1, 2], [2, 0, 4]]
    assert batch.unbatch() == [made(*FIRST), made(*SECOND)]


@pytest.mark.parametrize(
    ("edges", "terms"),
    [
        ([[2], [0]], ["into users (size 2), got 2 at [0, 0]", "rows swapped"]),
        ([[1], [7]], ["into films (size 3), got 7 at [1, 0]"]),
    ],
)
def test_an_index_beyond_its_own_rows_dim_is_named(edges, terms):
    assert_named(ratings(), FIRST, (*FIRST[:2], edges), "edges", *terms)


def test_a_shift_that_overflows_one_row_is_named():
    with pytest.raises(SampleError, match="becomes 128 in the batch"):
        ratings(Int8[Tensor, "2 edges"]).collate([([1], [0] * 127, [[0], [0]]), SECOND])


def test_two_dims_need_two_rows():
    with pytest.raises(SchemaError, match="one for each row"):
        ratings(ints("edges 2"))
