"""How long `check` takes on JPEGs and on Parquet, against another checkout of typedata.

    git worktree add ../earlier 0fbcb51
    python -m benchmarks.check_cost ../earlier [DATASET ...]

Each side runs in a process of its own, and they take turns. A figure is the least of its rounds.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

ROUNDS = 3


class Jpegs:
    def __init__(self, folder: Path) -> None:
        self.paths = sorted(folder.iterdir())

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, i: int) -> dict:
        return {"image": Image.open(self.paths[i]).convert("RGB"), "label": i % 3}


def write_jpegs(rng: np.random.Generator, folder: Path) -> None:
    folder.mkdir()
    for number in range(240):
        coarse = Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8))
        coarse.resize((640, 480)).save(folder / f"{number}.jpg")


def numbers(rng: np.random.Generator, rows: int = 2_000_000) -> dict:
    floats = {f"f{n}": rng.normal(size=rows).astype(np.float32) for n in range(8)}
    return floats | {f"i{n}": rng.integers(0, 1000, rows) for n in range(4)}


def vectors(rng: np.random.Generator, rows: int = 1_000_000) -> dict:
    return {"x": pa.FixedSizeListArray.from_arrays(rng.random(32 * rows, np.float32), 32)}


def tokens(rng: np.random.Generator, rows: int = 200_000) -> dict:
    offsets = np.append(0, rng.integers(10, 200, rows).cumsum())
    return {"input_ids": pa.ListArray.from_arrays(offsets, rng.integers(0, 30_000, offsets[-1]))}


def text(rng: np.random.Generator, rows: int = 1_000_000) -> dict:
    words = np.array([f"w{n}" for n in range(5000)] + ["café"], object)
    sentences = list(map(" ".join, words[rng.integers(len(words), size=(rows, 30))]))
    return {"text": sentences, "city": words[rng.integers(20, size=rows)]}


TABLES = (numbers, vectors, tokens, text)


def serve() -> None:
    """Time one `check` for each line of input: a path, and whether its schema is written."""
    from typedata import check, infer_schema

    for line in sys.stdin:
        mode, path = line.strip().split(" ", 1)
        dataset = Jpegs(Path(path)) if os.path.isdir(path) else path
        schema = infer_schema(dataset, limit=300, adopt=True) if mode == "written" else None
        started = time.perf_counter()
        assert check(dataset, schema=schema).ok
        print(time.perf_counter() - started, flush=True)


def timer(checkout: Path) -> subprocess.Popen:
    environment = {**os.environ, "PYTHONPATH": str(checkout.resolve())}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-P", __file__], env=environment, text=True, **pipes)


def seconds(process: subprocess.Popen, mode: str, path: Path) -> float:
    print(mode, path, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def main(other: Path, only: list[str]) -> None:
    rng = np.random.default_rng(0)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sides = [stack.enter_context(timer(each)) for each in (other, Path(__file__).parents[1])]
        for name, make in {"jpegs": None, **{each.__name__: each for each in TABLES}}.items():
            if only and name not in only:
                continue
            path = folder / (name if make is None else f"{name}.parquet")
            if make is None:
                write_jpegs(rng, path)
            else:
                table = pa.table(make(rng))
                pq.write_table(
                    table.append_column("label", [rng.integers(0, 10, len(table))]), path
                )
            for mode in ("inferred", "written"):
                rounds = [[seconds(side, mode, path) for side in sides] for _ in range(ROUNDS)]
                theirs, ours = np.min(rounds, axis=0)
                print(
                    f"{name}, {mode} schema: {theirs:.2f} s, now {ours:.2f} s, {ours / theirs:.2f}x"
                )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        main(Path(sys.argv[1]), sys.argv[2:])
    elif __package__:
        sys.exit(__doc__)
    else:
        serve()
