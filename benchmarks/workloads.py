"""Kinds of batch: the samples, their schema, and the collate that one would write by hand."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float32, Int64, UInt8
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset, default_collate

from typedata import Schema, TypedDataset, field

Samples = list[dict[str, Any]]
Collate = Callable[[Samples], dict[str, Tensor]]


class Unchecked(Dataset[Any]):
    """Goes round samples in memory, enough of them to outgrow the processor's cache."""

    def __init__(self, samples: list[Any], size: int, decode: Callable[[Any], Any] | None) -> None:
        self.samples, self.size, self.decode = samples, size, decode

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, i: int) -> Any:
        sample = self.samples[i % len(self.samples)]
        return self.decode(sample) if self.decode else sample


class Checked(Unchecked, TypedDataset[Any]):
    @classmethod
    def of(cls, schema: Any, *arguments: Any) -> "Checked":
        dataset = cls(*arguments)
        dataset.schema = schema
        return dataset


@dataclass
class Workload:
    name: str
    schema: Any
    samples: list[Any]
    collates: list[Collate]
    """Those that one might write by hand. Peers get the fastest."""
    batch_size: int
    epoch_size: int
    decode: Callable[[Any], Any] | None = None

    def unchecked(self) -> Unchecked:
        return Unchecked(self.samples, self.epoch_size, self.decode)

    def checked(self) -> Checked:
        return Checked.of(self.schema, self.samples, self.epoch_size, self.decode)


class Tagged(Schema, ragged="seq"):
    ids: Int64[Tensor, "seq"] = field(classes=30_000)
    tags: Int64[Tensor, "seq"] = field(classes=17, ignore_index=-100)


def pad_tensors(samples: Samples) -> dict[str, Tensor]:
    return {
        "ids": pad_sequence([s["ids"] for s in samples], batch_first=True),
        "tags": pad_sequence([s["tags"] for s in samples], batch_first=True, padding_value=-100),
        "seq_lengths": torch.tensor([s["ids"].shape[0] for s in samples]),
    }


def pad_lists(samples: Samples) -> dict[str, Tensor]:
    return {
        "ids": pad_sequence([torch.tensor(s["ids"]) for s in samples], True),
        "tags": pad_sequence([torch.tensor(s["tags"]) for s in samples], True, -100),
        "seq_lengths": torch.tensor([len(s["ids"]) for s in samples]),
    }


def fill_one_array(samples: Samples) -> dict[str, Tensor]:
    lengths = [len(s["ids"]) for s in samples]
    ids = np.zeros((len(samples), max(lengths)), np.int64)
    tags = np.full(ids.shape, -100)
    for row, (sample, length) in enumerate(zip(samples, lengths, strict=True)):
        ids[row, :length] = sample["ids"]
        tags[row, :length] = sample["tags"]
    arrays = {"ids": ids, "tags": tags, "seq_lengths": np.array(lengths)}
    return {key: torch.from_numpy(array) for key, array in arrays.items()}


def token_tensors(data: Path | None, batch_size: int) -> Workload:
    rng, samples = np.random.default_rng(0), []
    for length in rng.integers(8, 129, 4096):
        tags = np.where(rng.random(length) < 0.2, -100, rng.integers(0, 17, length))
        ids = rng.integers(0, 30_000, length)
        samples.append({"ids": torch.tensor(ids), "tags": torch.tensor(tags)})
    return Workload("Token tensors", Tagged, samples, [pad_tensors], batch_size, 16_384)


def token_lists(data: Path | None, batch_size: int) -> Workload:
    tensors = token_tensors(data, batch_size).samples
    samples = [{key: value.tolist() for key, value in s.items()} for s in tensors]
    return Workload("Token lists", Tagged, samples, [pad_lists, fill_one_array], batch_size, 16_384)


class Clip(Schema, ragged="time"):
    audio: Float32[Tensor, "time"]


def pad_clips(samples: Samples) -> dict[str, Tensor]:
    return {
        "audio": pad_sequence([s["audio"] for s in samples], batch_first=True),
        "time_lengths": torch.tensor([s["audio"].shape[0] for s in samples]),
    }


def fill_clips(samples: Samples) -> dict[str, Tensor]:
    """Writes each byte once, where `pad_sequence` first fills the whole batch."""
    lengths = [s["audio"].shape[0] for s in samples]
    batch = torch.empty(len(samples), max(lengths))
    for row, sample, length in zip(batch, samples, lengths, strict=True):
        row[:length] = sample["audio"]
        row[length:] = 0
    return {"audio": batch, "time_lengths": torch.tensor(lengths)}


def audio(data: Path | None, batch_size: int) -> Workload:
    lengths = np.random.default_rng(0).integers(32_000, 240_001, 512).tolist()
    samples = [{"audio": torch.randn(length)} for length in lengths]
    return Workload("Audio", Clip, samples, [pad_clips, fill_clips], batch_size, 1024)


class Labelled(Schema):
    image: Float32[Tensor, "3 224 224"]
    label: int = field(classes=1000)


def images(data: Path | None, batch_size: int) -> Workload:
    samples = [{"image": torch.randn(3, 224, 224), "label": i} for i in range(512)]
    return Workload("Images", Labelled, samples, [default_collate], batch_size, 1536)


class Scene(Schema, ragged="h w n"):
    image: UInt8[Tensor, "3 h w"]
    boxes: Float32[Tensor, "n 4"] = field(boxes="xyxy", within="h w")
    labels: Int64[Tensor, "n"] = field(classes=20, ignore_index=-100)


def fill_scenes(samples: Samples) -> dict[str, Tensor]:
    heights, widths = zip(*(s["image"].shape[1:] for s in samples), strict=True)
    image = torch.zeros(len(samples), 3, max(heights), max(widths), dtype=torch.uint8)
    for row, sample, height, width in zip(image, samples, heights, widths, strict=True):
        row[:, :height, :width] = sample["image"]
    return {
        "image": image,
        "boxes": pad_sequence([s["boxes"] for s in samples], batch_first=True),
        "labels": pad_sequence([s["labels"] for s in samples], True, -100),
        "h_lengths": torch.tensor(heights),
        "w_lengths": torch.tensor(widths),
        "n_lengths": torch.tensor([s["labels"].shape[0] for s in samples]),
    }


def _targets() -> dict[str, Tensor]:
    count = int(torch.randint(1, 30, ()))
    corners = torch.rand(count, 2) * 200
    boxes = torch.cat([corners, corners + 10 + torch.rand(count, 2) * 150], 1)
    return {"boxes": boxes, "labels": torch.randint(20, (count,))}


def detection(data: Path | None, batch_size: int) -> Workload:
    sizes = np.random.default_rng(0).integers((400, 500), (481, 641), (256, 2)).tolist()
    pixels = [torch.randint(256, (3, *size), dtype=torch.uint8) for size in sizes]
    samples = [{"image": image, **_targets()} for image in pixels]
    return Workload("Detection", Scene, samples, [fill_scenes], batch_size, 1024)


def _decode(sample: dict[str, Any]) -> dict[str, Any]:
    pixels = np.array(Image.open(io.BytesIO(sample["image"])))
    return {**sample, "image": torch.from_numpy(pixels).permute(2, 0, 1)}


def _made_jpeg() -> bytes:
    file, coarse = io.BytesIO(), torch.randint(256, (12, 16, 3), dtype=torch.uint8).numpy()
    Image.fromarray(coarse).resize((640, 480)).save(file, "JPEG")
    return file.getvalue()


def jpegs(data: Path | None, batch_size: int) -> Workload:
    files = sorted((data / "detection_bccd").rglob("*.jpg")) if data else []
    contents = [file.read_bytes() for file in files] or [_made_jpeg() for _ in range(120)]
    samples = [{"image": content, **_targets()} for content in contents]
    name = "JPEGs" if files else "JPEGs (made)"
    return Workload(name, Scene, samples, [fill_scenes], batch_size, 384, _decode)


WORKLOADS = {
    token_tensors: (32, 256),
    token_lists: (32, 256),
    audio: (8, 32),
    images: (32, 64),  # 64 pass the 32 MiB from which glibc maps fresh pages for every batch
    detection: (4, 16),
    jpegs: (4, 16),
}
"""Each with its two batch sizes."""
