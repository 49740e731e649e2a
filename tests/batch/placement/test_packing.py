"""Packed dims are concatenated, and indices into them follow."""

import pytest
import torch
from jaxtyping import Int8
from torch import Tensor

from tests.declaring import as_lists, assert_named, collate, floats, ints, schema
from typedata import Ragged, SampleError, TypedataError, computed, field

Graph = schema(
    Ragged("nodes edges", pack=True),
    x=floats("nodes"),
    edge_index=(ints("2 edges"), field(index_into="nodes")),
    class_index=int,
)
GRAPH = ([1, 2, 3], [[0], [2]], 1)


def test_only_declared_indices_are_shifted():
    batch = Graph.collate([GRAPH, GRAPH])
    assert batch.edge_index.T.tolist() == [[0, 2], [3, 5]]
    assert batch.class_index.tolist() == [1, 1]
    assert (batch.batch_size, next(iter(batch))) == (2, "class_index")
    assert batch.offsets_of("nodes").dtype == torch.int32
    assert batch.offsets_of("nodes").tolist() == [0, 3, 6]
    assert batch.segments_of("nodes").tolist() == [0, 0, 0, 1, 1, 1]


def test_an_edge_into_the_next_graph_is_named():
    bad = ([1, 2, 3], [[0], [3]], 1)
    assert_named(Graph, GRAPH, bad, "edge_index", "index into nodes (size 3), got 3 at [1, 0]")


def test_a_shifted_index_never_wraps_around():
    root = Int8[Tensor, ""], field(index_into="n")
    made = schema(Ragged("n", pack=True), x=floats("n"), root=root)
    with pytest.raises(SampleError, match="199 in the batch, too much for int8"):
        made.collate([([0] * 100, 99)] * 2)


def test_indices_follow_left_padding_and_ignore_index_stays():
    heads = ints("n"), field(index_into="n", ignore_index=-1)
    batch = collate(schema(Ragged("n", padding_side="left"), heads=heads), [1, -1], [-1, 0, 0])
    assert batch.heads.tolist() == [[-1, 2, -1], [-1, 0, 0]]


def test_unbatch_shifts_indices_back_where_only_a_list_has_their_dim():
    made = schema(
        Ragged("n", padding_side="left", pad_to=8),
        x=(ints("n"), field(collate="list")),
        best=(int, field(index_into="n")),
    )
    assert made.collate([([4, 5], 1)]).unbatch()[0].best == 1


def test_no_loss_crosses_packed_documents():
    made = schema(
        Ragged("seq", pack="row"),
        labels=(ints("seq"), field(ignore_index=-100, ignore_first=True)),
        positions=(ints("seq"), computed(positions_of="seq")),
    )
    assert as_lists(collate(made, [1, 2], [], [3, 4, 5])) == {
        "labels": [[-100, 2, -100, 4, 5]],
        "positions": [[0, 1, 0, 1, 2]],
        "seq_lengths": [2, 0, 3],
    }


def test_packed_words_have_padded_letters_and_their_mask():
    made = schema(
        [Ragged("words", pack=True), Ragged("letters", per="words")],
        x=ints("words letters"),
        mask=(ints("words letters"), computed(mask_of="letters")),
    )
    assert as_lists(collate(made, [[1, 2], [3]], [[4]])) == {
        "x": [[1, 2], [3, 0], [4, 0]],
        "mask": [[1, 1], [1, 0], [1, 0]],
        "words_lengths": [2, 1],
    }


def test_unpad_cuts_a_packed_output_of_the_right_size():
    batch = Graph.collate([GRAPH, ([4], [[], []], 0)])
    assert [each.tolist() for each in batch.unpad(torch.arange(4), "nodes")] == [[0, 1, 2], [3]]
    with pytest.raises(TypedataError, match="nodes is 4 in this batch"):
        batch.unpad(torch.arange(5), "nodes")
