"""Tables and saved datasets: shuffled batches with no workers, `check`, and memory.

python -m benchmarks.tables [DATA_FOLDER] [--only TEXT]
"""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float32, Int64
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Subset, TensorDataset

from benchmarks.audit import make_images
from benchmarks.collators import Molecule, molecules
from benchmarks.harness import duration, epoch, interleaved, table
from benchmarks.workloads import Unchecked, fill_scenes
from examples.pascal_voc import PascalVoc
from typedata import Schema, TypedLoader, check, field, save_dataset, typed

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0")

ROUNDS = 15
VOCABULARY = 50_000
ROWS = 1 << 20


@dataclass
class Contest:
    ours: Iterable[Any]
    peers: dict[str, Iterable[Any]]
    """The fastest counts."""
    consume: Callable[[Any], object] = lambda batch: None


class Tokens(Schema, ragged="seq"):
    input_ids: Int64[Tensor, "seq"] = field(classes=VOCABULARY)


def pad_tokens(samples: list[dict[str, Any]]) -> Tensor:
    rows = [torch.as_tensor(sample["input_ids"]) for sample in samples]
    return pad_sequence(rows, batch_first=True)


def tokens(size: int, least: int, most: int, data: Path | None, scratch: Path) -> Contest:
    import datasets
    import pyarrow as pa

    datasets.disable_progress_bars()
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *rng.integers(least, most + 1, 128 * size)])
    ids = pa.ListArray.from_arrays(offsets, rng.integers(0, VOCABULARY, offsets[-1], np.int32))
    datasets.Dataset(pa.table({"input_ids": ids})).save_to_disk(scratch / "tokens")
    saved = datasets.load_from_disk(scratch / "tokens").shuffle(seed=0)
    peers = {
        f"`DataLoader`, {name or 'Python'} format": DataLoader(
            saved.with_format(name), size, shuffle=True, collate_fn=pad_tokens
        )
        for name in ("numpy", "torch", None)
    }
    return Contest(typed(saved, Tokens).dataloader(size, shuffle=True), peers)


@dataclass
class Sliced:
    """The least that a shuffled epoch takes."""

    columns: list[Tensor]
    batch_size: int

    def __iter__(self) -> Iterator[list[Tensor]]:
        for rows in torch.randperm(len(self.columns[0])).split(self.batch_size):
            yield [column.index_select(0, rows) for column in self.columns]


def click_log(rows: int) -> tuple[dict[str, Tensor], Any]:
    """13 measures and 26 categories, with their schema."""
    measures = {f"measure_{n}": torch.randn(rows) for n in range(13)}
    categories = {f"category_{n}": torch.randint(1000, (rows,)) for n in range(26)}
    namespace: dict[str, Any] = {name: field(classes=1000) for name in categories}
    namespace["__annotations__"] = dict.fromkeys(measures, float) | dict.fromkeys(categories, int)
    return measures | categories, type("Click", (Schema,), namespace)


def number_columns(form: str, data: Path | None, scratch: Path) -> Contest:
    import pyarrow as pa

    columns, schema = click_log(ROWS)
    given: Any = columns
    if form != "tensors":
        given = pa.table({name: column.numpy() for name, column in columns.items()})
    if form == "file":
        with pa.ipc.new_file(scratch / "clicks.arrow", given.schema) as file:
            file.write_table(given, 1 << 16)
        given = scratch / "clicks.arrow"
    ours = typed(given, schema).dataloader(4096, shuffle=True)
    return Contest(ours, {"`index_select`": Sliced(list(columns.values()), 4096)})


class Features(Schema):
    x: Float32[Tensor, "32"]
    y: int = field(classes=10)


def tensor_dataset(data: Path | None, scratch: Path, *, halved: bool = False) -> Contest:
    columns = [torch.randn(ROWS, 32), torch.randint(10, (ROWS,))]
    dataset: Any = typed(TensorDataset(*columns), Features)
    if halved:
        dataset = Subset(dataset, torch.randperm(ROWS)[: ROWS // 2].tolist())
    ours = TypedLoader(dataset, 4096, shuffle=True)
    return Contest(ours, {"`index_select`": Sliced(columns, 4096)})


def saved_molecules(data: Path | None, scratch: Path) -> Contest:
    import torch_geometric as pyg

    graphs = molecules(data) * 64
    in_memory = pyg.data.InMemoryDataset()
    in_memory.data, in_memory.slices = in_memory.collate([pyg.data.Data(**g) for g in graphs])
    saved = save_dataset(typed(graphs, Molecule), scratch / "molecules")

    def consume(batch: Any) -> None:
        if hasattr(batch, "segments_of"):  # PyG makes `batch` and `ptr`
            batch.segments_of("nodes"), batch.offsets_of("nodes")

    peers = {"PyG's `InMemoryDataset`": pyg.loader.DataLoader(in_memory, 128, shuffle=True)}
    return Contest(saved.dataloader(128, shuffle=True), peers, consume)


def saved_blood_cells(data: Path | None, scratch: Path) -> Contest:
    images = PascalVoc(data / "detection_bccd" if data else make_images(scratch))
    bad = {error.index for error in check(images).errors}
    good = [index for index in range(len(images)) if index not in bad]
    read, ids = PascalVoc.__getitem__.__wrapped__, {"RBC": 0, "WBC": 1, "Platelets": 2}

    def decode(index: int) -> dict[str, Tensor]:
        sample = read(images, index)
        return {
            "image": torch.from_numpy(np.array(sample["image"])).permute(2, 0, 1),
            "boxes": torch.tensor(sample["boxes"]),
            "labels": torch.tensor([ids[name] for name in sample["labels"]]),
        }

    decoding = DataLoader(Unchecked(good, len(good), decode), 16, True, collate_fn=fill_scenes)
    saved = save_dataset(images, scratch / "cells", on_error="skip")
    return Contest(saved.dataloader(16, shuffle=True), {"`DataLoader`, from JPEGs": decoding})


CONTESTS: dict[str, Callable[[Path | None, Path], Contest]] = {
    "32 rows of 64 to 2,048 tokens, from `datasets`": partial(tokens, 32, 64, 2048),
    "256 rows of 8 to 128 tokens, from `datasets`": partial(tokens, 256, 8, 128),
    "4,096 rows of 39 columns, as tensors": partial(number_columns, "tensors"),
    "4,096 rows of 39 columns, in Arrow": partial(number_columns, "table"),
    "4,096 rows of 39 columns, in an Arrow file of 16 chunks": partial(number_columns, "file"),
    "4,096 rows of a `TensorDataset`": tensor_dataset,
    "4,096 rows of a `Subset` of a `TensorDataset`": partial(tensor_dataset, halved=True),
    "128 molecules, saved": saved_molecules,
    "16 blood-cell images, saved": saved_blood_cells,
}


def measure(name: str, data: Path | None) -> list[str]:
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        contest = CONTESTS[name](data, Path(scratch))
        loaders = {"ours": contest.ours, **contest.peers}
        runs = {
            key: epoch(lambda each=each: each, contest.consume) for key, each in loaders.items()
        }
        times = {key: whole for key, (_, whole) in interleaved(runs, ROUNDS).items()}
    ours, peer = times.pop("ours"), min(times, key=times.__getitem__)
    return [name, duration(ours), peer, duration(times[peer]), f"{times[peer] / ours:.2f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--only", default="", help="the rows whose name has this text")
    arguments = parser.parse_args()
    names = [name for name in CONTESTS if arguments.only in name]
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        rows = pool.map(partial(measure, data=arguments.data), names)
        header = ["A batch of", "Ours", "Fastest peer", "Its time", "Speed-up"]
        table("Whole shuffled epochs, with no workers", header, rows)


if __name__ == "__main__":
    main()
