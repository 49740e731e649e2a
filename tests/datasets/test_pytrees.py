"""Transforms that walk a sample as a pytree, as torchvision's `v2` do, reach its fields."""

import pytest
import torch
from jaxtyping import Float32, UInt8
from torch import Tensor
from torch.utils import _pytree as pytree

from tests.samples import Text, text
from typedata import SampleError, Schema, field, typed

each_output = pytest.mark.parametrize("output", ["sample", "tuple"])


@each_output
def test_a_rebuilt_sample_keeps_its_class_and_name_and_is_checked_again(output):
    data = typed([text(0), text(2)], Text, output=output)
    doubled = pytree.tree_map(lambda a, b: a + b, data[1], data[1])
    assert type(doubled) is type(data[1])
    assert Text.collate([doubled]).id.tolist() == [4]
    with pytest.raises(SampleError, match=r"^list\[1\] does not match Text\n  tokens"):
        Text.collate([pytree.tree_map_only(Tensor, torch.neg, data[1])])


@each_output
def test_paths_lead_to_the_fields_of_each_sample_in_an_item(output):
    item = typed([[text(1), text(2)]], Text, output=output, many=True)[0]
    leaves, structure = pytree.tree_flatten_with_path(item)
    assert len(leaves) == 4
    assert all(pytree.key_get(item, path) is leaf for path, leaf in leaves)
    assert type(structure.unflatten([leaf for _, leaf in leaves])) is type(item)


@each_output
def test_a_new_image_with_the_same_plain_boxes_warns_once(output):
    class Target(Schema):
        boxes: Float32[Tensor, "n 4"] = field(boxes="xyxy")

    class Scene(Schema):
        image: UInt8[Tensor, "3 h w"]
        target: Target

    raw = torch.zeros(3, 4, 4, dtype=torch.uint8), {"boxes": [[0, 0, 1, 1]]}
    sample = typed([raw], Scene, output=output)[0]

    def flip(leaf):
        return leaf.flip(-1) if leaf.ndim == 3 else leaf

    pytree.tree_map(torch.clone, sample)
    pytree.tree_map(lambda leaf: leaf, sample)
    with pytest.warns(UserWarning, match=r"left boxes.*Float32\[BoundingBoxes, \.\.\.\]") as caught:
        pytree.tree_map(flip, sample)
        pytree.tree_map(flip, sample)
    assert len(caught) == 1
