"""Class names and box formats travel with the data, and are held against the schema."""

import datasets
import pytest
import torch
from jaxtyping import Float32, Int64, UInt8
from torch import Tensor
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset

from tests.collate.test_properties import assert_same
from tests.datasets.tables.comparing import assert_alike, outcome
from tests.declaring import schema
from typedata import (
    SampleError,
    TypedataError,
    TypedLoader,
    check,
    compare,
    field,
    save_dataset,
    typed,
)

PETS = ["cat", "dog", "eel"]


def labelled(classes, **options):
    return schema(label=(int, field(classes=classes, **options)))


def with_class_label(names, ids=(0, 1, 2, 0)):
    features = datasets.Features({"label": datasets.ClassLabel(names=names)})
    return datasets.Dataset.from_dict({"label": list(ids)}, features)


def saved(folder):
    save_dataset(typed([(0,), (1,), (2,), (0,)], labelled(PETS)), folder)
    return folder


def as_parquet(folder):
    with_class_label(PETS).to_parquet(folder / "a.parquet")
    return folder


def on_disk(folder):
    with_class_label(PETS).save_to_disk(folder)
    return folder


SOURCES = {
    "saved": saved,
    "parquet": as_parquet,
    "save_to_disk": on_disk,
    "ClassLabel": lambda _: with_class_label(PETS),
    "as torch": lambda _: with_class_label(PETS).with_format("torch"),
    "with format options": lambda _: with_class_label(PETS).with_format("numpy", dtype="int32"),
    "a Subset": lambda _: Subset(with_class_label(PETS), range(4)),
    "its Arrow table": lambda _: with_class_label(PETS).data.table,
    "typed": lambda folder: typed(saved(folder)),
    "samples": lambda folder: list(typed(saved(folder))),
    "a stream": lambda _: with_class_label(PETS).to_iterable_dataset(),
}


@pytest.fixture(params=SOURCES)
def source(request, tmp_path):
    """It holds a cat, a dog, an eel and a cat."""
    return SOURCES[request.param](tmp_path)


def labels(dataset):
    """The same from every way of reading."""
    loaders = TypedLoader(dataset, 3), DataLoader(dataset, 3)
    reads = [[label for batch in loader for label in batch.label.tolist()] for loader in loaders]
    assert reads[0] == reads[1] == [sample.label for sample in dataset]
    return reads[0]


@pytest.mark.long
@pytest.mark.parametrize(
    ("classes", "ids"),
    [
        (PETS, [0, 1, 2, 0]),
        (["eel", "cat", "dog"], [1, 2, 0, 1]),
        (["Dog", "Cat", "Eel"], [1, 0, 2, 1]),
        (["background", *PETS], [1, 2, 3, 1]),
        (["Katze", "Hund", "Aal"], [0, 1, 2, 0]),
        (3, [0, 1, 2, 0]),
    ],
    ids=["same", "reordered", "capitals", "more", "renamed", "a count"],
)
def test_ids_are_mapped_by_name(classes, ids, source):
    assert labels(typed(source, labelled(classes))) == ids


@pytest.mark.parametrize("classes", [["dog", "cat", "owl"], ["yes", "no"]])
def test_names_that_cannot_be_matched_are_refused(classes, source):
    with pytest.raises(TypedataError, match=r"label has the classes \['cat', 'dog', 'eel'\], and"):
        typed(source, labelled(classes))


def test_a_class_that_the_schema_lacks_is_a_bad_sample_or_unknown(source):
    batches, _, [[index, problems]], _ = outcome(typed(source, labelled(["dog", "cat"])), 4)
    assert (batches[0].label.tolist(), index) == ([1, 0, 1], 2)
    assert "the class 'eel', which the schema lacks" in problems
    assert labels(typed(source, labelled(["other", "dog"], unknown="other"))) == [0, 1, 0, 0]


def test_nothing_is_mapped_behind_a_transform(source):
    def reverse(row):
        return {"label": 2 - int(row["label"])}

    assert labels(typed(source, labelled(PETS[::-1]), reverse)) == [2, 1, 0, 2]


def test_but_a_sample_that_a_transform_hands_on_unconverted_is_bad(tmp_path):
    def reverse(sample):
        sample.label = 2 - sample.label
        return sample

    assert labels(typed(saved(tmp_path), labelled(PETS[::-1]), reverse)) == [2, 1, 0, 2]
    with pytest.raises(
        SampleError, match=r"(?s)\[0\] was not converted.*label: it has the classes"
    ):
        typed(tmp_path, labelled(PETS[::-1]), lambda sample: sample)[0]


@pytest.mark.parametrize("make", [saved, as_parquet, on_disk, SOURCES["ClassLabel"]])
def test_check_maps_as_typed_does(make, tmp_path):
    report = check(make(tmp_path), schema=labelled(["eel", "cat"]))
    assert [error.index for error in report.errors] == [1]


def test_compare_finds_a_copy_under_other_ids_or_says_that_it_cannot():
    a, b = with_class_label(PETS, [0]), with_class_label(PETS[::-1], [2])
    assert len(compare(a, b, schema=labelled(PETS)).leaks) == 1
    own_schemas = typed([("cat",)], labelled(PETS)), typed([(2,)], labelled(PETS[::-1]))
    for result in (compare(a, b, schema=labelled(3)), compare(*own_schemas)):
        assert not result.ok and "ids differ" in [warning.kind for warning in result.warnings]


class TestParts:
    @pytest.fixture(params=["shards", "ConcatDataset"])
    def parts(self, request, tmp_path):
        parts = [with_class_label(names) for names in (PETS, PETS[::-1], PETS)]
        if request.param == "ConcatDataset":
            return ConcatDataset(parts)
        for number, part in enumerate(parts):
            part.to_parquet(tmp_path / f"{number}.parquet")
        return tmp_path

    def test_each_is_mapped_by_its_own_names(self, parts):
        assert labels(typed(parts, labelled(PETS))) == [0, 1, 2, 0, 2, 1, 0, 2, 0, 1, 2, 0]

    def test_without_names_to_map_to_they_are_refused(self, parts):
        for use in (check, lambda parts: typed(parts, labelled(3))):
            with pytest.raises(TypedataError, match=r"in one part, and .* in another"):
                use(parts)
        assert len(typed(parts, schema(y=(int, field(default=0))))) == 12

    def test_typed_parts_are_each_mapped(self):
        made = labelled(PETS)
        joined = typed(with_class_label(PETS), made) + typed(with_class_label(PETS[::-1]), made)
        assert labels(joined) == [0, 1, 2, 0, 2, 1, 0, 2]

    def test_saved_parts_under_a_count_of_classes_must_agree(self, tmp_path):
        other = typed(with_class_label(PETS[::-1]), labelled(3))
        with pytest.raises(TypedataError, match="class 0 is 'cat'"):
            TypedLoader(typed(saved(tmp_path), labelled(3)) + other)

    def test_samples_of_two_meanings_never_share_a_batch(self):
        class Mixture(Dataset):
            def __init__(self):
                self.parts = [typed([(0,)], labelled(names)) for names in (PETS, PETS[::-1])]

            def __len__(self):
                return 2

            def __getitem__(self, index):
                return self.parts[index][0]

        own = Mixture()
        for loader in (DataLoader(ConcatDataset(own.parts), 2), TypedLoader(own, 2)):
            with pytest.raises(TypedataError, match=r"cannot go into a batch .* has the classes"):
                list(loader)


def scene(classes, boxes, **options):
    thing = schema(
        box=(Float32[Tensor, "4"], field(boxes=boxes, **options)),
        kind=(int, field(classes=classes)),
    )
    return schema(
        "n k h w",
        boxes=(Float32[Tensor, "n 4"], field(boxes=boxes, **options)),
        corners=(Int64[Tensor, "n 4"] | None, field(boxes=boxes)),
        tags=(Int64[Tensor, "n"], field(classes=classes, ignore_index=-100)),
        mask=(UInt8[Tensor, "h w"], field(classes=classes, ignore_index=255)),
        things=(list[thing], field(along="k")),
    )


BOXES = {"xyxy": [1, 2, 5, 8], "xywh": [1, 2, 4, 6], "cxcywh": [3, 5, 4, 6]}


def scenes(classes, boxes):
    cat, eel, box = classes.index("cat"), classes.index("eel"), BOXES[boxes]
    return [
        {
            "boxes": [box] * count,
            "corners": [box] * count if count % 2 else None,
            "tags": [cat, -100, eel][:count],
            "mask": torch.tensor([[cat, 255], [eel, eel]], dtype=torch.uint8),
            "things": [{"box": box, "kind": eel}] * count,
        }
        for count in (0, 1, 2, 3, 3, 3)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("given", BOXES)
@pytest.mark.parametrize("due", BOXES)
def test_boxes_are_converted_and_ids_are_mapped_at_any_depth(given, due, tmp_path):
    original = typed(scenes(PETS, given), scene(PETS, given))
    save_dataset(original, tmp_path)
    other = scene(PETS[::-1], due)
    wanted = typed(scenes(PETS[::-1], due), other)
    assert_alike(typed(tmp_path, other), wanted)
    assert_same(list(typed(original, other)), list(wanted))
    assert_same(outcome(typed(tmp_path, other), num_workers=1), outcome(wanted))


def test_boxes_that_no_formula_converts_are_refused(tmp_path):
    save_dataset(typed(scenes(PETS, "xyxy"), scene(PETS, "xyxy")), tmp_path)
    with pytest.raises(TypedataError, match="has normalized=False, and the schema has"):
        typed(tmp_path, scene(PETS, "xyxy", normalized=True))


def test_class_labels_in_lists_records_and_sources():
    label = datasets.ClassLabel(names=PETS)
    features = {"ner": datasets.List(label), "objects": {"kinds": datasets.List(label)}}
    rows = {"ner": [[0, -1]], "objects": [{"kinds": [2]}]}
    table = datasets.Dataset.from_dict(rows, datasets.Features(features))
    made = schema(
        tags=(Int64[Tensor, "2"], field(classes=PETS[::-1], source="ner", ignore_index=-1)),
        objects=schema(kinds=(Int64[Tensor, "1"], field(classes=PETS[::-1]))),
    )
    [batch] = typed(table, made).dataloader()
    assert (batch.tags.tolist(), batch.objects.kinds.tolist()) == ([[2, -1]], [[0]])
