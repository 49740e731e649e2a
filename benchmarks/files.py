"""JPEGs and recordings from their paths, against a hand-written dataset, and `require`."""

import os
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import torch
from jaxtyping import Float32, Int64, UInt8
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset, default_collate

from benchmarks.harness import (
    data_folder,
    duration,
    epoch,
    in_turns,
    interleaved,
    per_call,
    speed_up,
    table,
)
from typedata import Schema, field, typed

BATCH = 32
WORKERS = range((os.cpu_count() or 1) + 1)[:5]


class Photo(Schema):
    image: UInt8[Tensor, "3 h w"] = field(image_mode="RGB")
    label: int = field(classes=10)


class Recording(Schema, ragged="time"):
    audio: Float32[Tensor, "time"] = field(sample_rate=8000)
    label: int = field(classes=10)


class Photos(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, i):
        with Image.open(self.paths[i]) as image:
            pixels = np.array(image if image.mode == "RGB" else image.convert("RGB"))
        return {"image": torch.from_numpy(pixels).permute(2, 0, 1), "label": i % 10}


class Recordings(Photos):
    def __getitem__(self, i):
        return torch.from_numpy(soundfile.read(self.paths[i], dtype="float32")[0]), i % 10


def padded(samples):
    clips, labels = zip(*samples, strict=True)
    lengths = torch.tensor([len(clip) for clip in clips])
    return {"audio": pad_sequence(clips, True), "label": torch.tensor(labels), "lengths": lengths}


def made_jpegs(folder: Path, height: int, width: int) -> list[Path]:
    rng, paths = np.random.default_rng(0), [folder / f"{width}_{n}.jpg" for n in range(64)]
    for path in paths:
        coarse = Image.fromarray(rng.integers(0, 256, (height // 8, width // 8, 3), "u1"))
        coarse.resize((width, height), Image.Resampling.BICUBIC).save(path, quality=90)
    return paths


def made_recordings(folder: Path, seconds: float, suffix: str) -> list[Path]:
    rng, paths = np.random.default_rng(0), [folder / f"{seconds}_{n}.{suffix}" for n in range(64)]
    for path in paths:
        soundfile.write(path, rng.normal(0, 0.1, int(8000 * seconds * rng.uniform(0.5, 1.5))), 8000)
    return paths


def row(name: str, paths: list[Path], count: int) -> list[str]:
    names = [str(paths[n % len(paths)].resolve()) for n in range(count)]
    is_photo = paths[0].suffix == ".jpg"
    key, schema = ("image", Photo) if is_photo else ("audio", Recording)
    ours = typed({key: names, "label": np.arange(count) % 10}, schema, root=paths[0].parent)
    theirs, collate = (Photos(names), default_collate) if is_photo else (Recordings(names), padded)
    first = next(iter(DataLoader(theirs, BATCH, collate_fn=collate)))
    assert torch.equal(next(iter(ours.dataloader(BATCH)))[key], first[key])
    runs = {}
    for workers in WORKERS:
        runs["ours", workers] = epoch(lambda n=workers: ours.dataloader(BATCH, num_workers=n))
        runs["theirs", workers] = epoch(
            lambda n=workers: DataLoader(theirs, BATCH, num_workers=n, collate_fn=collate)
        )
    times = {run: steady for run, (steady, _) in interleaved(runs, 5).items()}
    best = [min((times[who, n], n) for n in WORKERS) for who in ("theirs", "ours")]
    cells = [f"{duration(time)} ({workers} workers)" for time, workers in best]
    alone = times["theirs", 0] / times["ours", 0]
    return [name, *cells, f"{best[0][0] / best[1][0]:.2f}x", f"{alone:.2f}x"]


def loading(folder: Path, data: Path | None) -> list[list[str]]:
    cases = [("JPEG, 224 x 224", made_jpegs(folder, 224, 224), 2560)]
    if data is None:
        cases.append(("JPEG, 640 x 480", made_jpegs(folder, 480, 640), 768))
        cases.append(("WAV, 0.5 s", made_recordings(folder, 0.5, "wav"), 9600))
    else:
        cases.append(("JPEG, 640 x 480 (BCCD)", sorted(data.glob("detection_bccd/*/*.jpg")), 768))
        cases.append(("WAV, 0.5 s (FSDD)", sorted(data.glob("speech_fsdd/*.wav")), 9600))
    cases.append(("FLAC, 20 s", made_recordings(folder, 20, "flac"), 768))
    return [row(*case) for case in cases]


class Transcribed(Schema, ragged="time tokens"):
    audio: Float32[Tensor, "time"]
    letters: Int64[Tensor, "tokens"] = field(classes=29)


def requiring(name: str, samples: int) -> list[str]:
    rng = np.random.default_rng(0)
    rows = [
        {"audio": torch.rand(time), "letters": torch.ones(time // 400, dtype=torch.int64)}
        for time in rng.integers(samples // 2, samples * 3 // 2, 256).tolist()
    ]
    required = Transcribed.replace(require="tokens <= time//320")
    runs = {each: per_call(each.collate, [rows] * 20) for each in (Transcribed, required)}
    without, under = in_turns(runs, 41).values()
    cost = speed_up(without, under) - 1
    return [name, duration(min(without)), duration(min(under)), f"{cost:+.1%}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        header = ["Files", "Hand-written", "typedata", "Ratio", "Ratio without workers"]
        rows = loading(Path(folder), data_folder())
        table(f"A batch of {BATCH} from paths, each at its best setting", header, rows)
    rows = [requiring("800 samples", 800), requiring("16,000 samples", 16000)]
    table("Collating 256 clips", ["Clips of", "Without `require`", "With it", "Cost"], rows)


if __name__ == "__main__":
    main()
