"""An inferred schema is the majority's, and reads as if a person wrote it."""

import dataclasses
import re

import numpy as np
import pytest
import torch
from PIL import Image

from tests.planted import UNDECLARED, Scenes, found, one_of_each
from typedata import TypedataError, check, dump_schema, infer_schema, load_schema
from typedata._audit.infer.infer import Inference


def types(dataset, **options):
    schema = infer_schema(dataset, **options)
    fields = schema.__compiled__.layout.fields
    return {f.name: f.spec.notation + "?" * f.spec.optional for f in fields if not f.record}


def test_the_file_is_ready_to_commit():
    assert Inference(Scenes(100), None, 1000).yaml() == (
        "# Inferred from 100 samples of Scenes.\n"
        "# Guesses are not checked. To adopt one, put it in place of the field's type.\n"
        "typedata: 1\n"
        "name: ScenesSample\n"
        "ragged: [h, w, n]\n"
        "fields:\n"
        "  image: uint8[3 h w]\n"
        "  boxes: float32[n 4] # guess: {type: float32, shape: n 4, boxes: xyxy, within: h w}\n"
        "  labels: int64[n] # guess: {type: int64, shape: n, classes: 5}\n"
        "  embedding: float32[8]\n"
        "  weight: float\n"
        "  path: str\n"
    )


def test_every_guess_can_be_adopted(tmp_path):
    data = [
        {
            "x": torch.rand(3 + i % 5, 2),
            "edge_index": torch.tensor([[0, 1] * (1 + i % 3), [2 + i % 5, 0] * (1 + i % 3)]),
            "target": {"bbox": [[5, 5, 2, 3]] * (i % 3), "label": torch.tensor(i % 4 - 1)},
            "input_ids": [9] * (1 + i % 7),
            "attention_mask": [1] * (1 + i % 7),
            "image": torch.rand(3, 9, 9),
        }
        for i in range(60)
    ]
    text = Inference(data, None, 1000).yaml()
    for guess in ("index_into: x_len", "xywh", "classes: 3, ignore_index: -1", "mask_of", "max: 1"):
        assert guess in text
    (tmp_path / "s.yaml").write_text(re.sub(r": .* # guess:", ":", text))
    assert check(data, schema=load_schema(tmp_path / "s.yaml")).ok


@pytest.mark.long
def test_dirty_data_gives_the_clean_schema_and_then_its_faults():
    dirty, planted = one_of_each(UNDECLARED)
    inference = Inference(dirty, None, 1000)
    assert dump_schema(inference.schema) == dump_schema(infer_schema(Scenes(100)))
    assert found(check(dirty, schema=inference.schema)) == planted
    named = {
        int(n) for line in inference.outliers() for n in re.findall(r"\d+", line.split(":")[-1])
    }
    assert named == {index for index, kind in dirty.faults.items() if kind != "grad"}


def test_a_fair_share_makes_a_key_optional_and_nan_allowed():
    data = [
        {"x": float("nan") if i % 4 == 0 else 1.5, "y": None if i % 2 else "a"} for i in range(80)
    ]
    for sample in data[::8]:
        sample["z"] = 1
    assert types(data) == {"x": "float", "y": "str?", "z": "int?"}
    assert check(data, schema=infer_schema(data)).ok


def test_common_faults_of_rank_and_channels_stay_faults():
    faults = {i: ("rank", "grey")[i % 2] for i in range(0, 100, 5)}
    dataset = Scenes(100, faults)
    assert [e.index for e in check(dataset, schema=infer_schema(dataset)).errors] == list(faults)


def test_axes_that_agree_only_by_chance_keep_their_own_dims():
    data = [{"a": [0] * (1 + (i % 10 == 0)), "b": [0] * (1 + (i % 10 == 1))} for i in range(200)]
    assert types(data) == {"a": "int64[a_len]", "b": "int64[b_len]"}


def test_square_images_keep_two_dims_and_an_adjacency_matrix_has_one():
    data = [
        {
            "image": np.zeros((n, n, 3), np.uint8),
            "mask": np.zeros((n, n), bool),
            "adjacency": np.eye(m),
        }
        for n, m in zip(range(8, 16), range(20, 12, -1), strict=True)
    ]
    assert types(data) == {
        "image": "uint8[h w 3]",
        "mask": "bool[h w]",
        "adjacency": "float64[adjacency_len adjacency_len]",
    }


def test_tuples_pil_images_and_nested_targets():
    def sample(i):
        image = Image.new("L" if i == 3 else "RGB", (8 + i, 20 - i))
        return image, {"boxes": [[1, 1, 4, 4.5]] * (i % 3), "labels": [7] * (i % 3)}, i

    data = list(map(sample, range(12)))
    assert types(data) == {
        "image": "uint8[3 h w]",
        "target.boxes": "float32[n 4]",
        "target.labels": "int64[n]",
        "label": "int",
    }
    assert check(data, schema=infer_schema(data)).ok


def test_lists_of_lists_and_dataclasses():
    @dataclasses.dataclass
    class Sentence:
        chars: list
        tags: list

    data = [Sentence([[1] * (1 + j) for j in range(i % 4)], [2] * (i % 4)) for i in range(12)]
    assert types(data) == {"chars": "int64[words chars]", "tags": "int64[words]"}
    batch = infer_schema(data).collate(data[2:4])
    assert batch.chars_lengths.tolist() == [[1, 2, 0], [1, 2, 3]]


def test_values_of_mixed_or_unknown_types_pass_through():
    data = [
        {
            "area": i if i % 3 else i + 0.5,
            "id": "a" if i % 2 else 1,
            "ids": {i: i},
            "s": {f"k{i}": 1},
        }
        for i in range(60)
    ]
    assert types(data) == {"area": "float", "id": "Any", "ids": "dict", "s": "Any"}
    assert check(data, schema=infer_schema(data)).ok


def test_a_limit_draws_from_all_over_a_dataset_and_ends_a_stream():
    data = [{"ids": [1] * (1 + i // 500)} for i in range(1000)]
    assert types(data, limit=50) == {"ids": "int64[seq]"}
    assert types(iter(data), limit=50) == {"ids": "int64[1]"}


def test_any_key_survives_the_file(tmp_path):
    keys = ["a: b", "#", "no", "1", "x\ny", "\x1b[2J", "größe", "labels\n#"]
    data = [dict.fromkeys(keys, i % 3) for i in range(5)]
    (tmp_path / "s.yaml").write_bytes((text := Inference(data, None, 9).yaml()).encode())
    assert list(load_schema(tmp_path / "s.yaml").validate(data[0])) == keys
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("dataset", "words"),
    [
        ([], "empty"),
        ([torch.zeros(3)], "no sample is a mapping"),
        (torch.zeros(5, 3), "Pass a dict of them"),
        ((torch.zeros(5, 3), torch.zeros(5)), "Pass a dict of them"),
        (Scenes(1, {0: "unreadable"}), "truncated file"),
    ],
)
def test_what_has_no_schema_is_refused(dataset, words):
    with pytest.raises(TypedataError, match=words):
        infer_schema(dataset)


@pytest.mark.parametrize(
    ("values", "guess"),
    [([0, 4, 255], "classes: 5, ignore_index: 255}"), ([0, 254, 255], "classes: 256}")],
)
def test_255_far_above_a_masks_classes_is_guessed_to_be_ignored(values, guess):
    data = [{"target": torch.tensor([values, values])}, {"target": torch.full((2, 3), 255)}]
    assert guess in Inference(data, None, 1000).yaml()


@pytest.mark.parametrize(
    ("others", "classes"), [([17], 2), ([3], 4), ([17] * 10, 18), ([2, 4, 17], 18)]
)
def test_a_rare_label_far_above_the_others_does_not_set_the_classes(others, classes):
    data = [{"label": label} for label in [0, 1] * 100 + others]
    assert f"classes: {classes}}}" in Inference(data, None, 1000).yaml(adopt=True)
