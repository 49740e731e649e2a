"""How many planted near duplicates `check` finds, what gives false pairs, and how its time grows.

python -m benchmarks.near_duplicates [DATA_FOLDER]
"""

import io
import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float32, UInt8
from PIL import Image
from torch import Tensor

from typedata import Schema, check

SIZES = (3_000, 30_000)
WINDOW = 64


class Photo(Schema, ragged="h w"):
    value: UInt8[Tensor, "h w 3"]


class Sentence(Schema):
    value: str


class Window(Schema):
    value: Float32[Tensor, "64"]


def named(values: Sequence[Any], schema: type) -> set[int]:
    """The samples that `check` names as near duplicates."""
    report = check([(value,) for value in values], schema=schema)
    return {at for each in report.warnings if each.kind == "near duplicates" for at in each.indices}


def recall(title: str, values: list[Any], copies: list[Any], schema: type) -> None:
    """Plant copies of the first of `values`. The others show whether false pairs arise."""
    before, after = named(values, schema), named(values + copies, schema)
    found = sum({at, len(values) + at} <= after for at in range(len(copies)))
    false = len((after - before) & set(range(len(copies), len(values))))
    print(f"  {title}: {found} of {len(copies)} ({found / len(copies):.1%}), {false} others named")


def made_photos(count: int, size: tuple[int, int]) -> list[Image.Image]:
    coarse = np.random.default_rng(0).integers(0, 256, (count, 12, 16, 3), np.uint8)
    return [Image.fromarray(each).resize(size) for each in coarse]


def made_sentences(count: int) -> list[str]:
    rng = np.random.default_rng(0)
    lengths = rng.integers(3, 40, count)
    return [" ".join(f"Word{word}" for word in rng.integers(5000, size=n)) for n in lengths]


def made_series(length: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=length).cumsum().round(2).astype(np.float32)


def recompressed(image: Image.Image, quality: int) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def resized(image: Image.Image, scale: float) -> Image.Image:
    return image.resize((round(image.width * scale), round(image.height * scale)))


def photos(images: list[Image.Image]) -> None:
    arrays = list(map(np.array, images))
    print(f"{len(images)} images, of which {len(named(arrays, Photo))} are named as they are")
    changes: dict[str, Callable[[Image.Image], Image.Image]] = {
        "JPEG quality 75": lambda image: recompressed(image, 75),
        "JPEG quality 20": lambda image: recompressed(image, 20),
        "half the size": lambda image: resized(image, 0.5),
        "224 x 224": lambda image: image.resize((224, 224)),
        "a tenth of the size, quality 50": lambda image: recompressed(resized(image, 0.1), 50),
        "cropped by 5%": lambda image: image.crop((image.width // 20, 0, *image.size)),
    }
    for title, change in changes.items():
        recall(title, arrays, [np.array(change(each)) for each in images[:100]], Photo)
    print("False pairs among distinct images, as the samples that are named:")
    small = [np.array(resized(image, 0.25)) for image in images]
    for share in (0.1, 0.01):
        blended = [(small[0] * (1 - share) + each * share).round().astype("u1") for each in small]
        count = len(named(blended, Photo))
        print(f"  each at {share:.0%} over one background: {count} of {len(small)}")
    for side in (64, 32, 16):
        tiles = [
            each[y : y + side, x : x + side]
            for each in arrays[:30]
            for y in range(0, 480 - side, 64)
            for x in range(0, 640 - side, 64)
        ]
        print(f"  tiles of {side} x {side}: {len(named(tiles, Photo))} of {len(tiles):,}")


def sentences(texts: list[str]) -> None:
    texts = list(dict.fromkeys(texts))
    already = named(texts, Sentence)
    print(f"{len(texts):,} distinct sentences, of which {len(already)} are named as they are")
    for at in sorted(already)[:6]:
        print(f"    {texts[at][:80]!r}")
    respelled = [f" {text.swapcase().replace(' ', '  ')}" for text in texts[: len(texts) // 2]]
    recall("changed case and spacing", texts, respelled, Sentence)
    long = [" ".join(texts[at : at + 10]) for at in range(0, len(texts) - 10, 10)]
    for step in (50, 20, 10, 5):
        edited = [
            " ".join("other" if n % step == step // 2 else w for n, w in enumerate(text.split()))
            for text in long[:100]
        ]
        recall(f"ten sentences, with one word in {step} changed", long, edited, Sentence)


def windows() -> None:
    series, starts = made_series(400_000), range(0, 400_000 - 3 * WINDOW, 3 * WINDOW)
    apart = [series[at : at + WINDOW] for at in starts]
    count = len(named(apart, Window))
    print(f"{len(apart):,} windows of a random walk, of which {count} are named as they are")
    for shift in (1, 16, 28, 32):
        moved = [series[at + shift : at + shift + WINDOW] for at in starts[:500]]
        recall(f"sharing {1 - shift / WINDOW:.0%} of the rows", apart, moved, Window)
    for step in (1, 10):
        coarse = [(each / step).round() for each in apart]
        print(f"  false, if rounded to steps of {step}: {len(named(coarse, Window))} samples")


def growth() -> None:
    series, most = made_series(SIZES[1] + WINDOW), SIZES[1]
    images = list(map(np.array, made_photos(most, (32, 24))))
    noise = np.random.default_rng(0).integers(0, 2, (most, 24, 32, 3), np.uint8)
    cases = {
        "images": (images, Photo),
        "copies of one image": (list(images[0] // 2 + noise), Photo),
        "sentences": (made_sentences(most), Sentence),
        "sliding windows": ([series[at : at + WINDOW] for at in range(most)], Window),
    }
    print(f"CPU time of check, from {SIZES[0]:,} to {SIZES[1]:,} samples:")
    for title, (values, schema) in cases.items():
        seconds = []
        for size in SIZES:
            started = time.process_time()
            named(values[:size], schema)
            seconds.append(time.process_time() - started)
        few, many = seconds
        print(f"  {title}: {few:.2f} to {many:.2f} s ({many / few:.1f}x)")


def main(data: Path | None = None) -> None:
    if data is None:
        images, texts = made_photos(120, (640, 480)), made_sentences(2000)
    else:
        files = sorted((data / "detection_bccd" / "JPEGImages").iterdir())
        images = [Image.open(file).convert("RGB") for file in files]
        [treebank] = (data / "text_ud_ewt").glob("*.conllu")
        texts = re.findall(r"^# text = (.*)", treebank.read_text("utf-8"), re.M)
    photos(images)
    sentences(texts)
    windows()
    growth()


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
