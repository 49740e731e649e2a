"""The commonest dataset there is, small `(x, y)` samples, in its many forms. No workers."""

import argparse
import dataclasses
import logging
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
import torch
from jaxtyping import Float, Float16, Float32, UInt8
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    Subset,
    WeightedRandomSampler,
    default_collate,
)

from benchmarks import workloads
from benchmarks.harness import duration, epoch, in_turns, speed_up, table
from benchmarks.workloads import Checked, Unchecked, fill_one_array, token_lists
from typedata import Schema, TypedLoader, field

ROUNDS = 31
SAMPLES = 8192
CLASSES = [f"class {number}" for number in range(10)]


class Digit(Schema):
    x: Float32[Tensor, "1 28 28"]
    y: int = field(classes=CLASSES)


class AnyFloat(Digit):
    x: Float[Tensor, "1 28 28"]


class Photo(Schema):
    x: UInt8[Tensor, "32 32 3"]
    y: int | None = field(classes=10)
    name: str


class Thumbnail(Digit):
    x: Float32[Tensor, "3 64 64"]


class Image(Digit):
    x: Float32[Tensor, "3 224 224"]


class Spectrogram(Digit, ragged="time"):
    x: Float32[Tensor, "time 80"]


class HalfSpectrogram(Spectrogram):
    x: Float16[Tensor, "time 80"]


class Pixels(Digit):
    x: UInt8[Tensor, "3 64 64"]


class Picture(Digit):
    x: UInt8[Tensor, "3 32 32"] = field(image_mode="RGB")


class Features(Digit):
    x: Float32[Tensor, "20"]


class Nested(Schema):
    inputs: Digit
    weight: float


class Pair(NamedTuple):
    x: Tensor
    y: int


@dataclasses.dataclass
class Record:
    x: Tensor
    y: int


def stack_tensors(samples: list[tuple[Tensor, Any]]) -> Any:
    images, labels = zip(*samples, strict=True)
    return torch.stack(images), torch.tensor(labels)


def stack_arrays(samples: list[tuple[Any, ...]]) -> Any:
    images, labels, *others = zip(*samples, strict=True)
    return torch.from_numpy(np.array(images)), torch.from_numpy(np.array(labels)), *others


def pad(samples: list[tuple[Tensor, int]]) -> Any:
    frames, labels = zip(*samples, strict=True)
    lengths = torch.tensor([each.shape[0] for each in frames])
    return pad_sequence(frames, batch_first=True), torch.tensor(labels), lengths


def stack_pictures(samples: list[tuple[Any, int]]) -> Any:
    return stack_arrays([(np.asarray(image).transpose(2, 0, 1), y) for image, y in samples])


def stack_dicts(samples: list[dict[str, Any]]) -> Any:
    return torch.stack([s["x"] for s in samples]), torch.tensor([s["y"] for s in samples])


def stack_records(samples: list[Record]) -> Any:
    return torch.stack([s.x for s in samples]), torch.tensor([s.y for s in samples])


def stack_nested(samples: list[dict[str, Any]]) -> Any:
    weights = torch.tensor([s["weight"] for s in samples])
    return stack_tensors([s["inputs"] for s in samples]), weights


def stack_both(samples: list[tuple[Tensor, Tensor]]) -> Any:
    return tuple(map(torch.stack, zip(*samples, strict=True)))


def stack_named(samples: list[tuple[Tensor, str]]) -> Any:
    images, names = zip(*samples, strict=True)
    return torch.stack(images), torch.tensor([CLASS_IDS[name] for name in names])


CLASS_IDS = {name: number for number, name in enumerate(CLASSES)}


@dataclasses.dataclass
class Form:
    schema: Any
    sample: Callable[[int], Any]
    by_hand: Callable[[list[Any]], Any]
    """The fastest collate that we could write for it, with no check."""
    stock: Callable[[list[Any]], Any] | None = default_collate
    """`None` where torch's own collate cannot make this batch."""
    compose: Callable[[Callable[[list[Any]], Any], list[Any]], Any] = lambda make, rows: make(rows)
    loader: Any = TypedLoader
    order: Callable[[int], dict[str, Any]] = lambda count: {"shuffle": True}
    batch_sizes: tuple[int, ...] = (32, 256)
    count: int = SAMPLES
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    """For our loader alone."""


def digit() -> Tensor:
    return torch.randn(1, 28, 28)


def pair(i: int) -> tuple[Tensor, int]:
    return digit(), i % 10


def sometimes_nan(i: int) -> dict[str, Any]:
    image = digit()
    if i % 100 == 50:
        image[0, 3, 4] = torch.nan
    return {"x": image, "y": i % 10}


def in_parts(count: int) -> Callable[..., Any]:
    return lambda make, rows: ConcatDataset([make(rows[part::count]) for part in range(count)])


def in_a_subset(make: Callable[[list[Any]], Any], rows: list[Any]) -> Any:
    return Subset(make(rows), torch.randperm(len(rows)).tolist())


def weighted(count: int) -> dict[str, Any]:
    return {"sampler": WeightedRandomSampler(torch.ones(count), count)}


@dataclasses.dataclass
class Backwards:
    count: int

    def __iter__(self) -> Iterator[int]:
        for step in range(self.count):
            yield self.count - 1 - step


def tokens() -> Form:
    work = token_lists(None, 32)
    return Form(work.schema, work.samples.__getitem__, fill_one_array, None, count=4096)


def token_tensors() -> Form:
    work = workloads.token_tensors(None, 32)
    return Form(work.schema, work.samples.__getitem__, workloads.pad_tensors, None, count=4096)


def cut_tokens() -> Form:
    def cut_and_fill(samples: list[dict[str, list[int]]]) -> Any:
        return fill_one_array([{"ids": s["ids"][:96], "tags": s["tags"][:96]} for s in samples])

    form = tokens()
    cut = form.schema.replace(ragged={"seq": {"max_length": 96, "truncate": "right"}})
    return dataclasses.replace(form, schema=cut, by_hand=cut_and_fill)


FORMS: dict[str, Callable[[], Form]] = {
    "Tensors in a dict": lambda: Form(Digit, lambda i: {"x": digit(), "y": i % 10}, stack_dicts),
    "The same, 1% of them NaN and skipped": lambda: Form(
        Digit, sometimes_nan, stack_dicts, options={"on_error": "skip", "max_errors": None}
    ),
    "In a tuple": lambda: Form(Digit, pair, stack_tensors, batch_sizes=(4, 32, 256)),
    "In a named tuple": lambda: Form(Digit, lambda i: Pair(*pair(i)), stack_tensors),
    "In a dataclass": lambda: Form(Digit, lambda i: Record(*pair(i)), stack_records, None),
    "In a nested record": lambda: Form(
        Nested, lambda i: {"inputs": pair(i), "weight": 0.5}, stack_nested
    ),
    "A dtype family": lambda: Form(AnyFloat, pair, stack_tensors),
    "A `Subset`": lambda: Form(Digit, pair, stack_tensors, compose=in_a_subset),
    "A `ConcatDataset` of 2": lambda: Form(Digit, pair, stack_tensors, compose=in_parts(2)),
    "A `ConcatDataset` of 64": lambda: Form(Digit, pair, stack_tensors, compose=in_parts(64)),
    "A `WeightedRandomSampler`": lambda: Form(Digit, pair, stack_tensors, order=weighted),
    "A sampler that is a generator": lambda: Form(
        Digit, pair, stack_tensors, order=lambda count: {"sampler": Backwards(count)}
    ),
    "The label as a 0-d tensor": lambda: Form(
        Digit, lambda i: (digit(), torch.tensor(i % 10)), stack_both
    ),
    "The label as a name": lambda: Form(
        Digit, lambda i: (digit(), CLASSES[i % 10]), stack_named, None
    ),
    "numpy float32, numpy label": lambda: Form(
        Digit, lambda i: (digit().numpy(), np.int64(i % 10)), stack_arrays
    ),
    "numpy float64, numpy label": lambda: Form(
        Digit, lambda i: (digit().double().numpy(), np.int64(i % 10)), stack_arrays
    ),
    "uint8 32 x 32 x 3 arrays, optional label, `str`": lambda: Form(
        Photo, lambda i: (np.full((32, 32, 3), i % 256, np.uint8), i % 10, f"{i}.png"), stack_arrays
    ),
    "Lists of 20 floats": lambda: Form(
        Features, lambda i: (torch.randn(20).tolist(), i % 10), stack_arrays, None
    ),
    "Token tensors": token_tensors,
    "Token lists": tokens,
    "Token lists, truncated": cut_tokens,
    "Ragged float32, 100 to 300 x 80": lambda: Form(
        Spectrogram, lambda i: (torch.randn(100 + i * 7 % 201, 80), i % 10), pad, None, count=2048
    ),
    "The same, transposed from 80 x time": lambda: Form(
        Spectrogram, lambda i: (torch.randn(80, 100 + i * 7 % 201).T, i % 10), pad, None, count=2048
    ),
    "The same in float16": lambda: Form(
        HalfSpectrogram,
        lambda i: (torch.randn(100 + i * 7 % 201, 80).half(), i % 10),
        pad,
        None,
        count=2048,
    ),
    "uint8 3 x 64 x 64, permuted from 64 x 64 x 3": lambda: Form(
        Pixels,
        lambda i: (torch.randint(256, (64, 64, 3), dtype=torch.uint8).permute(2, 0, 1), i % 10),
        stack_tensors,
        count=4096,
    ),
    "PIL images, 32 x 32": lambda: Form(
        Picture, lambda i: (PIL.Image.new("RGB", (32, 32), i), i % 10), stack_pictures, None
    ),
    "float32 3 x 64 x 64": lambda: Form(
        Thumbnail, lambda i: (torch.randn(3, 64, 64), i % 10), stack_tensors, count=4096
    ),
    "float32 3 x 224 x 224": lambda: Form(
        Image,
        lambda i: (torch.randn(3, 224, 224), i % 10),
        stack_tensors,
        batch_sizes=(32,),
        count=768,
    ),
    "Tensors in a dict, typed, in a stock `DataLoader`": lambda: Form(
        Digit, lambda i: {"x": digit(), "y": i % 10}, stack_dicts, loader=DataLoader
    ),
}


def measure(name: str) -> list[list[str]]:
    torch.manual_seed(0)
    logging.getLogger("typedata").disabled = True  # each epoch would report its truncations
    form = FORMS[name]()
    samples = list(map(form.sample, range(form.count)))
    plain = form.compose(lambda rows: Unchecked(rows, len(rows), None), samples)
    checked = form.compose(lambda rows: Checked.of(form.schema, rows, len(rows), None), samples)
    rows = []
    for size in form.batch_sizes:
        loaders = {
            "ours": form.loader(checked, size, **form.order(form.count), **form.options),
            "by hand": DataLoader(plain, size, **form.order(form.count), collate_fn=form.by_hand),
        }
        if form.stock is not None:
            loaders["stock"] = DataLoader(
                plain, size, **form.order(form.count), collate_fn=form.stock
            )
        runs = {key: epoch(lambda each=each: each, lambda _: None) for key, each in loaders.items()}
        results = in_turns(runs, ROUNDS)
        times = {key: [whole for _, whole in each] for key, each in results.items()}
        ratios = [
            f"{speed_up(times['ours'], times[key]):.2f}x" if key in times else ""
            for key in ("stock", "by hand")
        ]
        rows.append([name, str(size), duration(statistics.median(times["ours"])), *ratios])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="not used: these samples are made")
    parser.add_argument("--only", default="", help="the rows whose name has this text")
    names = [name for name in FORMS if parser.parse_args().only in name]
    header = ["Samples", "Batch", "Ours", "Default collate", "Hand-written collate"]
    # A fresh process for each form, since malloc adapts to what it has seen.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        rows = (row for rows in pool.map(measure, names) for row in rows)
        table("Speed-up over an unchecked DataLoader, with no workers", header, rows)


if __name__ == "__main__":
    main()
