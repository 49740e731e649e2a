"""Public data as plain samples, and the faults that `benchmarks.findings` plants in it.

A fault changes one sample, as a bug in a real pipeline would. Some, such as a wrong label, no check
of shapes and ranges can see: the score should have something to miss.
"""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image, ImageFilter

from examples.molecules import Molecules
from examples.pascal_voc import PascalVoc
from examples.spoken_digits import SpokenDigits

Sample = dict[str, Any]
Fault = Callable[[Sample, Sample], Sample]
"""Gives the changed fields, from the sample and from another one that stays sound."""

SIDE = (160, 120)


class Data(NamedTuple):
    samples: list[Sample]
    faults: dict[str, Fault]
    is_table: bool = False


def _raw(dataset) -> list[Sample]:
    read = type(dataset).__getitem__.__wrapped__
    return [read(dataset, index) for index in range(len(dataset))]


def _pil(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray((pixels.transpose(1, 2, 0) * 255).round().astype(np.uint8))


def _floats(image: Image.Image) -> np.ndarray:
    return np.asarray(image, np.float32).transpose(2, 0, 1) / 255


def _recompressed(pixels: np.ndarray) -> np.ndarray:
    file = io.BytesIO()
    _pil(pixels).save(file, "JPEG", quality=60)
    return _floats(Image.open(file))


def _with(array: Any, place: Any, value: float) -> np.ndarray:
    array = np.array(array)
    array[place] = value
    return array


def images(folder: Path) -> Data:
    samples = [
        {"image": _floats(each["image"].resize(SIDE)), "label": number % 3}  # it has no classes
        for number, each in enumerate(_raw(PascalVoc(folder / "detection_bccd")))
    ]
    mean, deviation = np.float32([[[0.485]], [[0.456]], [[0.406]]]), np.float32(0.225)
    faults: dict[str, Fault] = {
        "NaN": lambda s, _: {"image": _with(s["image"], (0, 5, 5), np.nan)},
        "0..255": lambda s, _: {"image": s["image"] * 255},
        "scaled twice": lambda s, _: {"image": s["image"] / 255},
        "normalised": lambda s, _: {"image": (s["image"] - mean) / deviation},
        "channels last": lambda s, _: {"image": s["image"].transpose(1, 2, 0)},
        "grey": lambda s, _: {"image": s["image"].mean(0, keepdims=True)},
        "black": lambda s, _: {"image": np.zeros_like(s["image"])},
        "thumbnail": lambda s, _: {"image": _floats(_pil(s["image"]).resize((32, 24)))},
        "float64": lambda s, _: {"image": s["image"].astype(np.float64)},
        "label as text": lambda s, _: {"label": str(s["label"])},
        "label -1": lambda s, _: {"label": -1},
        "label 255": lambda s, _: {"label": 255},
        "copy": lambda _, other: other,
        "copy in another class": lambda _, other: {**other, "label": (other["label"] + 1) % 3},
        "recompressed copy": lambda _, other: {**other, "image": _recompressed(other["image"])},
        "blurred": lambda s, _: {
            "image": _floats(_pil(s["image"]).filter(ImageFilter.GaussianBlur(4)))
        },
    }
    return Data(samples, faults)


def boxes(folder: Path) -> Data:
    samples = [
        {
            "image": np.asarray(each["image"].resize(SIDE)).transpose(2, 0, 1),
            "boxes": np.float32(each["boxes"]) / 4,
            "labels": each["labels"],
        }
        for each in _raw(PascalVoc(folder / "detection_bccd"))
    ]
    faults: dict[str, Fault] = {
        "box outside": lambda s, _: {"boxes": _with(s["boxes"], (0, 2), SIDE[0] + 40)},
        "corners swapped": lambda s, _: {"boxes": s["boxes"][:, [2, 3, 0, 1]]},
        "xywh": lambda s, _: {"boxes": s["boxes"] - np.pad(s["boxes"][:, :2], [(0, 0), (2, 0)])},
        "normalised boxes": lambda s, _: {"boxes": s["boxes"] / np.float32(SIDE * 2)},
        "a label too many": lambda s, _: {"labels": [*s["labels"], "RBC"]},
        "class in lower case": lambda s, _: {"labels": [name.lower() for name in s["labels"]]},
        "boxes of another image": lambda _, other: {k: other[k] for k in ("boxes", "labels")},
    }
    return Data(samples, faults)


def annotations(folder: Path) -> Data:
    """COCO's annotations, which have no faults planted. They must stay quiet."""
    coco = json.loads((folder / "detection_coco/instances_train2017.json").read_text("utf-8"))
    samples = []
    for image in coco["images"]:
        own = [each for each in coco["annotations"] if each["image_id"] == image["id"]]
        boxes, labels = ([each[key] for each in own] for key in ("bbox", "category_id"))
        samples.append({"boxes": boxes, "labels": labels, "image_id": image["id"]})
    return Data(samples, {})


def audio(folder: Path) -> Data:
    samples = [
        {**each, "waveform": each["waveform"][0].astype(np.float32)}
        for held_out in (False, True)
        for each in _raw(SpokenDigits(folder / "speech_fsdd", held_out))
    ]
    faults: dict[str, Fault] = {
        "16-bit scale": lambda s, _: {"waveform": s["waveform"] * 32768},
        "silence": lambda s, _: {"waveform": np.zeros_like(s["waveform"])},
        "empty clip": lambda s, _: {"waveform": s["waveform"][:0]},
        "inf": lambda s, _: {"waveform": _with(s["waveform"], 9, np.inf)},
        "stereo": lambda s, _: {"waveform": np.stack([s["waveform"]] * 2)},
        "another rate": lambda s, _: {"sample_rate": 44100},
        "a whole session": lambda s, _: {"waveform": np.resize(s["waveform"], 60 * 8000)},
        "speaker misspelt": lambda s, _: {"speaker": s["speaker"].title() + " "},
        "wrong digit": lambda s, _: {"digit": (s["digit"] + 1) % 10},
    }
    return Data(samples, faults)


def text(folder: Path) -> Data:
    [path] = (folder / "text_ud_ewt").glob("*.conllu")
    samples, vocabulary = {}, {}
    for block in path.read_text("utf-8").strip().split("\n\n"):
        words = [row for line in block.split("\n") if (row := line.split("\t"))[0].isdigit()]
        sentence = " ".join(row[1] for row in words)
        ids = [vocabulary.setdefault(row[1], len(vocabulary) + 1) for row in words]
        sample = {"text": sentence, "input_ids": ids, "tags": [row[3] for row in words]}
        samples.setdefault(sentence.casefold(), sample)
    faults: dict[str, Fault] = {
        "blank text": lambda s, _: {"text": " "},
        "text is None": lambda s, _: {"text": None},
        "text is nan": lambda s, _: {"text": "nan"},
        "wrong encoding": lambda s, _: {"text": f"\u201c{s['text']}".encode().decode("cp1252")},
        "a whole document": lambda s, _: {
            "text": " ".join([s["text"]] * (11_000 // len(s["tags"]))),
            **{key: s[key] * (11_000 // len(s["tags"])) for key in ("input_ids", "tags")},
        },
        "a tag too many": lambda s, _: {"tags": [*s["tags"], "X"]},
        "tag misspelt": lambda s, _: {"tags": ["Noun", *s["tags"][1:]]},
        "token beyond the vocabulary": lambda s, _: {"input_ids": [50_256, *s["input_ids"][1:]]},
        "tags shifted": lambda s, _: {"tags": ["DET", *s["tags"][:-1]]},
    }
    return Data(list(samples.values()), faults)


def graphs(folder: Path) -> Data:
    samples = [
        {**{k: v for k, v in each.items() if k != "p1"}, "edge_index": np.array(each["edge_index"])}
        for each in _raw(Molecules(folder / "graphs_nci"))
    ]
    faults: dict[str, Fault] = {
        "edges from 1": lambda s, _: {"edge_index": s["edge_index"] + 1},
        "edges transposed": lambda s, _: {"edge_index": s["edge_index"].T},
        "a bond order too few": lambda s, _: {"bond_order": s["bond_order"][1:]},
        "target NaN": lambda s, _: {"clogp": float("nan")},
        "target -9999": lambda s, _: {"clogp": -9999.0},
    }
    return Data(samples, faults)


def table(folder: Path) -> Data:
    samples = pd.read_csv(folder / "table_penguins/penguins.csv").to_dict("records")
    faults: dict[str, Fault] = {
        "-9999": lambda s, _: {"bill_length_mm": -9999.0},
        "0 for missing": lambda s, _: {"bill_depth_mm": 0.0},
        "n/a for a number": lambda s, _: {"flipper_length_mm": "n/a"},
        "null": lambda s, _: {"island": None},
        "kilograms": lambda s, _: {"body_mass_g": s["body_mass_g"] / 1000},
        "decimal point lost": lambda s, _: {"bill_length_mm": s["bill_length_mm"] * 10},
        "sign flipped": lambda s, _: {"body_mass_g": -s["body_mass_g"]},
        "year of two digits": lambda s, _: {"year": s["year"] - 2000},
        "trailing space": lambda s, _: {"species": s["species"] + " "},
        "letter dropped": lambda s, _: {"island": s["island"][:2] + s["island"][3:]},
        "repeated row": lambda _, other: other,
    }
    return Data(samples, faults, is_table=True)


DATASETS = (images, boxes, annotations, audio, text, graphs, table)
