"""Parts that mean different things by the same numbers cannot share a batch."""

import datasets
import pytest
from jaxtyping import Float32
from torch import Tensor
from torch.utils.data import ConcatDataset, StackDataset, Subset

from tests.datasets.test_tuples import Rows
from tests.samples import Text, Texts, text
from typedata import Schema, TypedataError, TypedLoader, check, field, typed


class Tree(Schema):
    label: int = field(classes=3)


def trees(*names, container=list):
    return typed(container([("oak",)]), Tree.replace(fields={"label": {"classes": names}}))


class Folder(list):
    def __init__(self, *classes):
        super().__init__([(0,)])
        self.classes = list(classes)


@pytest.mark.parametrize("use", [TypedLoader, check])
def test_one_id_with_two_names_is_refused(use):
    data = ConcatDataset([trees("ash", "elm", "oak"), Subset(trees("ash", "oak"), [0])])
    message = r"label, class 1 is 'elm' in list \(part 0\) and 'oak' in list \(part 1\)"
    with pytest.raises(TypedataError, match=message):
        use(data)
    with pytest.raises(TypedataError, match="class 0"):
        use(trees("ash", "oak", container=Rows) + trees("oak", container=Rows))


def test_fewer_names_in_the_same_order_and_a_stack_are_no_conflict():
    [batch] = TypedLoader(trees("ash", "oak", "elm") + trees("ash", "oak"), 2)
    assert batch.label.tolist() == [1, 1]
    assert len(TypedLoader(StackDataset(trees("ash", "oak"), trees("oak")))) == 1


def test_the_names_that_the_datasets_carry_count_unless_something_may_map_them():
    first, second = typed(Folder("ash", "elm", "oak"), Tree), Folder("ash", "oak")
    with pytest.raises(TypedataError, match="class 1 is 'elm'"):
        TypedLoader(first + typed(second, Tree))
    assert len(TypedLoader(first + typed(second, Tree, lambda row: (2 * row[0],)))) == 2


def test_so_do_hugging_faces_class_labels():
    def part(*names):
        features = datasets.Features({"label": datasets.ClassLabel(names=list(names))})
        return typed(datasets.Dataset.from_dict({"label": [0]}, features), Tree)

    with pytest.raises(TypedataError, match="class 0 is 'ash'"):
        TypedLoader(part("ash", "oak") + part("oak", "ash"))


@pytest.mark.parametrize("option", [{"boxes": "xywh"}, {"normalized": True}])
def test_boxes_in_two_formats_are_refused(option):
    class Box(Schema):
        boxes: Float32[Tensor, "1 4"] = field(boxes="xyxy")

    with pytest.raises(TypedataError, match=f"In boxes, {next(iter(option))} is"):
        TypedLoader(typed([], Box) + typed([], Box.replace(fields={"boxes": option})))


def test_check_holds_each_part_to_its_own_schema():
    strict = typed([text(1), text(9)], Text.replace(fields={"tokens": {"max": 5}}))
    [error] = check(ConcatDataset([Texts(10), strict])).errors
    assert str(error).startswith("list[1] does not match Text\n  tokens: expected values of")
