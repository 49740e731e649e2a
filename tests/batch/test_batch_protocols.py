"""A batch as other code sees it: a mapping, a pytree, a pickle, something to move."""

import copy
import pickle
from pathlib import Path

import pytest
import torch
from jaxtyping import Float32, Int64, UInt16
from torch import Tensor
from torch.utils import _pytree as pytree

from typedata import Batch, Ragged, Schema, computed, field


class Target(Schema, ragged="n"):
    boxes: Float32[Tensor, "n 4"]


class Reply(Schema, ragged=Ragged("seq", padding_side="left")):
    ids: Int64[Tensor, "seq"]
    mask: Int64[Tensor, "seq"] = computed(mask_of="seq")


class Mixed(Schema):
    words: list[str]
    reply: Reply
    targets: Target = field(collate="list")
    weight: float
    code: UInt16[Tensor, "1"]
    blob: bytes
    path: Path


@pytest.fixture
def batch():
    return Mixed.collate(
        [
            (["a", "b"], ([257],), ([[0, 0, 1, 1]],), 0.5, [65535], b"x", Path("x")),
            (["c"], ([1, 2],), ([],), 1.5, [7], b"y", Path("y")),
        ]
    )


def test_to_casts_floats_only(batch):
    for cast in (batch.to(dtype=torch.bfloat16), batch.to(torch.bfloat16)):
        assert cast.weight.dtype == cast.targets[0]["boxes"].dtype == torch.bfloat16
        assert cast.reply.ids.tolist() == [[0, 257], [1, 2]]
        assert cast.reply.mask.dtype == torch.int64
    assert batch.weight.dtype == torch.float32


def test_to_moves_every_tensor_and_no_python_object(batch):
    batch.extra = {"added": torch.ones(1)}
    moved = batch.to("meta")
    tensors = [leaf for leaf in pytree.tree_leaves(moved) if isinstance(leaf, Tensor)]
    assert [tensor.device.type for tensor in tensors] == ["meta"] * 7
    assert moved.words is batch.words
    assert (moved.words, moved.blob) == ([["a", "b"], ["c"]], [b"x", b"y"])
    assert moved.mask_of("reply.seq").device.type == "meta"


REBUILDS = {
    "from a dict": lambda batch: type(batch)(dict(batch)),
    "pytree": lambda batch: pytree.tree_map(lambda leaf: leaf, batch),
    "pickle": lambda batch: pickle.loads(pickle.dumps(batch)),
    "deepcopy": copy.deepcopy,
    "copy": Batch.copy,
}


@pytest.mark.parametrize("how", REBUILDS)
def test_a_rebuilt_batch_keeps_its_methods(batch, how):
    rebuilt = REBUILDS[how](batch)
    assert type(rebuilt) is type(batch)
    assert rebuilt == batch
    assert rebuilt.batch_size == rebuilt.reply.batch_size == 2
    assert rebuilt.reply.positions_of("seq").tolist() == [[0, 0], [0, 1]]
    assert rebuilt.unbatch() == batch.unbatch()
    rebuilt.weight = None
    assert batch.weight is not None


def test_the_rebuilding_constructor_checks_nothing(batch):
    assert type(batch)({"weight": "anything"}).weight == "anything"


def test_it_is_a_mapping_and_no_dict(batch):
    assert not isinstance(batch, dict)
    assert list(batch) == ["reply", "words", "targets", "weight", "code", "blob", "path"]
    assert batch.as_tuple()[0] is batch.words
    assert type(batch.as_dict()["reply"]) is dict
    assert batch["reply.ids"] is batch.reply.ids
    assert batch.get("nothing") is None
    assert batch.pop("weight").tolist() == [0.5, 1.5]
    with pytest.raises(AttributeError, match="Did you mean 'words'"):
        _ = batch.wrods
    with pytest.raises(KeyError, match="output='tuple'"):
        batch[0]
