"""Inference of lists, views, boxes, points and labels. Each schema must fit its own data."""

import numpy as np
import pytest
import torch
from PIL import Image

from typedata import check, infer_schema, load_schema
from typedata._audit.infer.infer import Inference
from typedata._schema.files.dump import as_data


def fields(data, adopt=True, **options):
    schema = infer_schema(data, adopt=adopt, **options)
    assert check(data, schema=schema).ok
    return as_data(schema)["fields"]


def thing(k):
    outline = [[1.0, 2.0]] * (3 + k)
    return {"bbox": [9, 9, 2.5, 1 + k], "category": k, "polygon": outline, "name": "a"}


def test_a_list_of_records():
    data = [
        {"objects": [thing(k) for k in range(i % 4)], "area": [1.5] * (i % 4)} for i in range(40)
    ]
    data[3]["objects"][0]["note"] = data[7]["objects"][1]["note"] = "wet"
    assert fields(data) == {
        "objects": {
            "along": "n",
            "name": "Objects",
            "ragged": ["polygon"],
            "fields": {
                "bbox": {"type": "float32", "shape": "4", "boxes": "xywh"},
                "category": {"type": "int", "classes": 3},
                "polygon": {"type": "float32", "shape": "polygon 2", "points": "xy"},
                "name": "str",
                "note": {"type": "str", "optional": True},
            },
        },
        "area": "float32[n]",
    }


@pytest.mark.parametrize("bad", [{"bbox": [1, 2, 3]}, {"bbox": None}, {"category": "cat"}])
def test_one_bad_item_stays_a_fault(bad):
    data = [{"objects": [thing(k) for k in range(1 + i % 3)]} for i in range(60)]
    data[5]["objects"][1] |= bad
    [error] = check(data).errors
    assert (error.index, error.field) == (5, f"objects[1].{next(iter(bad))}")


def test_chat_messages_stay_lists_of_dicts():
    data = [{"messages": [{"role": "user", "content": "hi"}] * 2} for _ in range(5)]
    assert infer_schema(data).collate(data).messages == [row["messages"] for row in data]


def test_text_goes_along_the_dim_that_it_agrees_with():
    data = [{"words": ["a"] * n, "heads": [9] * n, "urls": ["u"] * (n % 2)} for n in range(1, 9)]
    found = fields(data)
    assert (found["words"], found["urls"]) == ({"type": "list[str]", "along": "words"}, "list[str]")


@pytest.mark.parametrize(
    ("view", "sides", "due"),
    [
        (lambda s: torch.rand(3, s, s), (32, 32, 16, 16, 16, 16), "list[float32[3 _ _]]"),
        (lambda s: torch.rand(3, s, s), (8, 8), "list[float32[3 8 8]]"),
        (torch.rand, (80, 40), "list[float32[_]]"),
        (torch.rand, (80, 80), "float32[2 80]"),
    ],
)
def test_views(view, sides, due):
    data = [{"views": list(map(view, sides))} for _ in range(5)]
    assert fields(data, adopt=False) == {"views": due}


def test_lists_of_pil_images():
    image = Image.new("RGB", (8, 8))
    assert fields([([image, image], 0)] * 3)["views"]["image_mode"] == "RGB"
    frames = fields([{"images": [image] * n} for n in range(1, 5)])["images"]
    assert frames == {"type": "uint8", "shape": "images_len 3 8 8", "image_mode": "RGB"}


def test_a_language_models_labels_are_never_padded_with_a_token():
    for labels in (lambda n: [-100] * n + [5], lambda n: [5] * (n + 1)):
        data = [{"input_ids": [5] * (n + 1), "labels": labels(n)} for n in (1, 3)]
        assert infer_schema(data).collate(data).labels[0, 2:].tolist() == [-100, -100]
    assert fields([{"tags": [-100, n]} for n in range(3)], False)["tags"]["ignore_index"] == -100
    assert fields([{"wave": [-100, 5]}, {"wave": [-3, 5]}]) == {"wave": "int64[2]"}


def test_floats_that_float32_would_merge():
    data = [{"time": time, "times": [time], "x": 0.1} for time in (978300760.0, 978300761.0)]
    assert fields(data) == {"time": "float64[]", "times": "float64[1]", "x": "float"}


def corners(rng):
    low = rng.uniform(0, 60, (3, 2))
    return np.hstack([low, low + rng.uniform(5, 39, (3, 2))])


FORMATS = {
    "xyxy": lambda b: b,
    "xywh": lambda b: np.hstack([b[:, :2], b[:, 2:] - b[:, :2]]),
    "cxcywh": lambda b: np.hstack([(b[:, :2] + b[:, 2:]) / 2, b[:, 2:] - b[:, :2]]),
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(("scale", "place"), [(1, "within"), (0.01, "normalized")])
def test_a_box_format_is_told_by_what_fits_the_image(name, scale, place):
    rng, image = np.random.default_rng(0), torch.zeros(3, 100, 100, dtype=torch.uint8)
    data = [{"image": image, "boxes": FORMATS[name](corners(rng)) * scale} for _ in range(80)]
    found = fields(data)["boxes"]
    assert found["boxes"] == name and place in found


def test_boxes_without_area_do_not_change_the_format_however_few_the_samples():
    data = [{"boxes": [[1, 1, 5 + i, 9], [7, 7, 7 + i % 4, 9]]} for i in range(8)]
    assert [error.index for error in check(data).errors] == [0, 4]


def test_boxes_of_zeros_in_every_sample_are_no_guess():
    assert fields([{"bbox": [[0] * 4, [1, 1, 5, n]]} for n in (4, 5)]) == {"bbox": "int64[2 4]"}


def test_keypoints_are_no_image_and_a_score_is_no_visibility():
    def data(v):
        image = torch.zeros(3, 20, 30, dtype=torch.uint8)
        return [{"image": image, "keypoints": [[[25.0, 4.0, v]] * 17] * n} for n in (1, 2, 3)]

    plain = {"type": "float32", "shape": "n 17 3"}
    assert fields(data(2))["keypoints"] == plain | {"points": "xyv", "within": "20 30"}
    assert fields(data(0.9))["keypoints"] == "float32[n 17 3]"


def test_a_detectors_targets_stay_lists():
    data = [
        (torch.rand(3, 9 + n, 9), {"boxes": [[1, 1, 4, 4.5]] * n, "labels": [1] * n})
        for n in (1, 2)
    ]
    batch = infer_schema(data, adopt=True).collate(data)
    assert [image.shape[1] for image in batch.image] == [10, 11]
    assert [target["labels"].tolist() for target in batch.target] == [[1], [1, 1]]


def test_names_of_classes_are_a_guess(tmp_path):
    names = ["cat", "no", "a: b #"]
    data = [{"label": names[i % 3], "tags": names[: i % 4], "x": [0] * (i % 4)} for i in range(24)]
    assert fields(data, adopt=False)["label"] == "str"
    (tmp_path / "s.yaml").write_text(text := Inference(data, None, 99).yaml(adopt=True))
    assert "# guessed: classes, ignore_index\n" in text
    assert load_schema(tmp_path / "s.yaml").collate(data[:2]).tags.tolist() == [[-100], [1]]


def test_classes_are_not_guessed_from_a_part_that_may_lack_the_last():
    data = [{"label": i, "target": i % 3} for i in range(500)]
    assert fields(data, limit=50) == {"label": "int", "target": {"type": "int", "classes": 3}}


def test_a_rare_unscaled_image_and_a_rare_negative_label_stay_faults():
    data = [{"image": torch.rand(3, 4, 4), "label": i % 3} for i in range(99)]
    data[4]["image"] *= 255
    data[8]["label"] = -1
    assert [error.index for error in check(data).errors] == [4, 8]


def test_an_item_of_many_samples_and_a_list_in_field_order():
    crops = [[{"x": torch.rand(2), "n": i}] * 3 for i in range(4)]
    assert "many=True" in Inference(crops, None, 9).yaml()
    assert as_data(infer_schema(crops))["fields"] == {"x": "float32[2]", "n": "int"}
    assert list(fields([[torch.rand(3, 4, 4), i] for i in range(4)])) == ["image", "label"]


def test_the_items_of_tuples_are_named_and_guessed_by_their_looks():
    ids = np.resize(np.uint8([0, 1, 2, 255]), (9, 9))
    found = fields([(Image.new("RGB", (9, 9)), Image.fromarray(ids), 16000)] * 2)
    assert (found["mask"]["classes"], found["mask"]["ignore_index"]) == (3, 255)
    assert found["label"] == "int"  # a sample rate, and no class


def test_lists_that_always_have_one_length_share_no_dim():
    found = fields([{"chosen": [{"text": "a"}] * 2, "rejected": [{"text": "b"}] * 2}] * 3)
    assert found["chosen"]["along"] != found["rejected"]["along"]


def test_four_columns_under_another_name_are_boxes_only_if_all_have_an_area():
    assert "boxes" in fields([{"x": [[1, 1, 5, n]]} for n in (4, 5, 6)])["x"]
    assert fields([{"x": [[1, 1, 5, n]]} for n in (1, 5, 6)]) == {"x": "int64[1 4]"}


def graph(seed, users, items):
    rng = np.random.default_rng(seed)
    users, items, edges = (int(rng.integers(*span)) for span in (users, items, (40, 60)))
    ends = np.stack([rng.integers(0, users, edges), rng.integers(0, items, edges)])
    return {"users": np.ones(users), "items": np.ones(items), "edge_index": ends}


@pytest.mark.parametrize("items", [(3, 20), (20, 30)], ids=["either is larger", "one holds both"])
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, list])
def test_bipartite_edges(items, form):
    data = [graph(seed, (3, 20), items) for seed in range(60)]
    data = [each | {"edge_index": form(each["edge_index"])} for each in data]
    assert fields(data)["edge_index"]["index_into"] == "users_len items_len"


def test_edges_among_one_kind_of_node_have_one_dim():
    data = [graph(seed, (3, 20), (20, 30)) for seed in range(60)]
    for each in data:
        each["edge_index"][1] = each["edge_index"][0, ::-1]
    assert fields(data)["edge_index"]["index_into"] == "users_len"


@pytest.mark.parametrize(
    ("key", "first", "fifth", "guess"),
    [
        ("boxes", [26.0, 26, 8, 6], (-80, 80), "cxcywhr"),
        ("rotated_boxes", [26.0, 26, 8, 6], (0, 90), "cxcywhr"),
        ("obb", [0.5, 12, 8, 6], (0, 80), "xywhr"),
        ("boxes", [2.0, 2, 8, 6], (-1, 80), None),  # a class
        ("obb", [26.0, 26, 8, 6], (-3, 3), None),  # radians
        ("features", [26.0, 26, 8, 6], (-80, 80), None),
    ],
)
def test_five_numbers_are_a_rotated_box_only_on_evidence(key, first, fifth, guess):
    data = [
        {"image": np.ones((3, 32, 32), np.uint8), key: [[*first, float(last)]] * (1 + i % 3)}
        for i, last in enumerate(np.linspace(*fifth, 40))
    ]
    found = fields(data)[key]
    assert (found["boxes"] if isinstance(found, dict) else None) == guess
