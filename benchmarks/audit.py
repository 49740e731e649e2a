"""What `check` costs against a bare read and as a dataset grows, and `compare` against `check`.

python -m benchmarks.audit [DATA_FOLDER]
"""

import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Int64
from PIL import Image
from torch import Tensor
from torch.utils.data import Subset

from benchmarks.harness import interleaved, per_call
from examples.pascal_voc import PascalVoc
from typedata import Schema, TypedDataset, check, compare, field, typed
from typedata._batch.memory import libc

ROUNDS = 15
SIZES = (20_000, 200_000)

_OBJECT = (
    "<object><name>RBC</name><bndbox><xmin>{}</xmin><ymin>{}</ymin>"
    "<xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
)


def make_images(folder: Path, count: int = 120) -> Path:
    """A Pascal VOC folder with the sizes of the blood-cell images."""
    rng = np.random.default_rng(0)
    for name in ("Annotations", "JPEGImages"):
        (folder / name).mkdir()
    for number in range(count):
        coarse = Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8))
        coarse.resize((640, 480)).save(folder / "JPEGImages" / f"{number}.jpg")
        corners = rng.integers(0, 380, (rng.integers(1, 30), 2))
        objects = "".join(_OBJECT.format(x, y, x + 99, y + 99) for x, y in corners)
        (folder / "Annotations" / f"{number}.xml").write_text(f"<a>{objects}</a>")
    return folder


def bare_read(dataset: PascalVoc) -> None:
    """What an untyped dataset does: decode, and make tensors."""
    read, ids = PascalVoc.__getitem__.__wrapped__, {"RBC": 0, "WBC": 1, "Platelets": 2}
    for index in range(len(dataset)):
        sample = read(dataset, index)
        torch.from_numpy(np.array(sample["image"])).permute(2, 0, 1)
        torch.tensor(sample["boxes"])
        torch.tensor([ids[name] for name in sample["labels"]])


def against_a_bare_read(folder: Path, tuned: bool) -> str:
    """`tuned` sets malloc as the command does, for both sides."""
    if tuned:
        libc.keep_freed_memory()
    dataset = PascalVoc(folder)
    seconds = {bare_read: [], check: []}
    for round in range(ROUNDS + 1):
        for run in list(seconds)[:: 1 if round % 2 else -1]:
            started = time.perf_counter()
            run(dataset)
            seconds[run].append(time.perf_counter() - started)
    bare, checked = (times[1:] for times in seconds.values())  # the first round warms caches
    ratios = sorted(ours / theirs for ours, theirs in zip(checked, bare, strict=True))
    return (
        f"{len(dataset)} images, {'the command' if tuned else 'from Python'}: "
        f"bare read {statistics.median(bare) * 1e3:.0f} ms, "
        f"check {statistics.median(checked) * 1e3:.0f} ms, {statistics.median(ratios):.2f}x "
        f"(rounds from {ratios[0]:.2f}x to {ratios[-1]:.2f}x)"
    )


def against_two_checks(folder: Path, in_memory: bool) -> str:
    """The images are decoded as they are read, or else beforehand."""
    dataset = PascalVoc(folder)
    if in_memory:
        read = PascalVoc.__getitem__.__wrapped__
        dataset = typed([read(dataset, i) for i in range(len(dataset))], dataset.schema)
    halves = [Subset(dataset, range(start, len(dataset), 2)) for start in (0, 1)]
    runs = {
        "checks": per_call(lambda splits: list(map(check, splits)), [halves]),
        "compare": per_call(lambda splits: compare(*splits), [halves]),
    }
    checks, compared = interleaved(runs, ROUNDS).values()
    return (
        f"{len(dataset)} images {'in memory' if in_memory else 'from JPEGs'}, in two halves: "
        f"two checks {checks * 1e3:.0f} ms, compare {compared * 1e3:.0f} ms, "
        f"{compared / checks:.2f}x"
    )


class Text(Schema, ragged="seq"):
    tokens: Int64[Tensor, "seq"] = field(classes=1000)
    label: int = field(classes=2)


class Texts(TypedDataset[Text]):
    def __init__(self, size: int, all_bad: bool) -> None:
        self.size, self.offset, self.tokens = size, 2 * all_bad, torch.arange(64)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, i: int) -> dict:
        return {"tokens": self.tokens[: 1 + i % 64], "label": i % 2 + self.offset}


def measure(size: int, all_bad: bool) -> tuple[float, float]:
    """The seconds and the peak MiB of a scan, and of reading its errors back."""
    started = time.perf_counter()
    report = check(Texts(size, all_bad))
    assert sum(1 for _ in report.errors) == size * all_bad
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.perf_counter() - started, peak / 2 ** (20 if sys.platform == "darwin" else 10)


def _fresh_processes() -> ProcessPoolExecutor:
    """One for each task: neither a peak nor a setting of malloc can be undone."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1)


def growth(all_bad: bool) -> None:
    with _fresh_processes() as pool:
        (few, small), (many, large) = pool.map(measure, SIZES, [all_bad] * 2)
    print(
        f"{SIZES[0]:,} to {SIZES[1]:,} {'bad' if all_bad else 'good'} samples: "
        f"{few:.1f} to {many:.1f} s ({many / few:.1f}x), "
        f"peak {small:.0f} to {large:.0f} MiB ({large / small:.2f}x)"
    )


def main(data: Path | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch, _fresh_processes() as pool:
        folder = data / "detection_bccd" if data else make_images(Path(scratch))
        for tuned in (False, True):
            print(pool.submit(against_a_bare_read, folder, tuned).result())
        for in_memory in (False, True):
            print(pool.submit(against_two_checks, folder, in_memory).result())
    growth(all_bad=False)
    growth(all_bad=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
