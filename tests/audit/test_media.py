"""Inference and `check` on files, lists of images, frames, gaps and axes that differ by one."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
import torch
from jaxtyping import UInt8
from PIL import Image
from torch import Tensor

from tests.declaring import floats, schema
from typedata import check, field, infer_schema, typed

COUNT = 60


def photo(seed, size=None):
    rng = np.random.default_rng(seed)
    height, width = size or rng.integers(24, 40, 2)
    return Image.fromarray(rng.integers(0, 256, (height, width, 3), "u1"))


def jpeg(image, **options):
    content = io.BytesIO()
    image.save(content, "JPEG", **options)
    return content.getvalue()


def wav(seed, rate=8000):
    content, rng = io.BytesIO(), np.random.default_rng(seed)
    soundfile.write(content, rng.uniform(-0.5, 0.5, rng.integers(400, 800)), rate, format="WAV")
    return content.getvalue()


def notations(made):
    return {key: spec.notation for key, spec in made.__spec__.fields.items()}


def bad(report):
    return [error.index for error in report.errors]


def warned(report):
    return {(each.kind, tuple(each.indices)) for each in report.warnings}


def albums(make):
    return [{"images": [make(photo(9 * n + k)) for k in range(n % 5)]} for n in range(COUNT)]


def as_tensor(image):
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)


@pytest.mark.parametrize("make", [as_tensor, jpeg, lambda image: image])
def test_a_list_of_images_of_several_sizes(make):
    rows = albums(make)
    made = infer_schema(rows)
    assert notations(made) == {"images": "uint8[n 3 h w]"}
    assert [dim.per for dim in made.__spec__.ragged.values()] == [None, "n", "n"]
    report = check(rows)
    assert report.ok and not report.warnings and not report.unchecked

    rows[7]["images"][1] = make(photo(999).convert("L"))
    report = check(rows)
    assert bad(report) == [7] if make is as_tensor else warned(report) == {("minority", (7,))}


@pytest.mark.parametrize("form", [bytes, lambda content: Image.open(io.BytesIO(content))])
def test_a_cut_jpeg_in_a_list_is_named(form):
    rows = albums(lambda image: form(jpeg(image)))
    rows[8]["images"][2] = form(jpeg(photo(0))[:900])
    assert bad(check(rows)) == [8]


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0)])
def test_the_side_of_a_tiny_image_is_not_taken_for_its_channels(order):
    rng = np.random.default_rng(0)

    def crop():
        return np.zeros((3, *rng.integers(1, 5, 2)), np.uint8).transpose(order)

    assert check([{"crops": [crop() for _ in range(1 + n % 3)]} for n in range(12)]).ok


def test_lists_of_lists_of_arrays_are_not_taken_for_images():
    rng = np.random.default_rng(0)

    def paragraph():
        return [np.ones(rng.integers(1, 9), int) for _ in range(rng.integers(0, 4))]

    assert check([{"ids": [paragraph() for _ in range(1 + n % 3)]} for n in range(12)]).ok


def test_frames():
    rows = [{"video": [photo(9 * n + k, (16, 24)) for k in range(2 + n % 4)]} for n in range(COUNT)]
    assert notations(infer_schema(rows)) == {"video": "uint8[frames 3 16 24]"}
    assert check(rows).ok
    rows = [{"video": [jpeg(frame) for frame in row["video"][:2]]} for row in rows]
    assert notations(infer_schema(rows)) == {"video": "uint8[2 3 16 24]"}


@pytest.fixture
def listing(tmp_path):
    for n in range(COUNT):
        (tmp_path / f"{n}.JPG").write_bytes(jpeg(photo(n)))
        (tmp_path / f"{n}.wav").write_bytes(wav(n))
    rows = [{"picture": f"{n}.JPG", "sound": f"{n}.wav"} for n in range(COUNT)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "rows.parquet")
    return rows


@pytest.mark.parametrize(("name", "workers"), [("rows.jsonl", 0), ("rows.parquet", 2)])
def test_columns_of_paths_are_decoded(tmp_path, listing, name, workers):
    made = infer_schema(tmp_path / name)
    assert notations(made) == {"picture": "uint8[3 h w]", "sound": "float32[time]"}
    assert made.__spec__.fields["sound"].sample_rate == 8000
    (tmp_path / "3.JPG").unlink()
    (tmp_path / "4.JPG").write_bytes(jpeg(photo(4))[:900])
    (tmp_path / "5.wav").write_bytes(wav(5, 44100))
    (tmp_path / "6.wav").write_bytes(wav(6)[:500])
    report = check(tmp_path / name, workers=workers)
    assert bad(report) == [3, 4, 5, 6]
    assert all(f"{error.index}." in str(error).splitlines()[1] for error in report.errors)


def test_paths_that_lead_nowhere_are_said_to_be_unchecked(listing):
    report = check(listing)
    assert report.ok and "the files in picture, most of which" in report.unchecked[0]


def test_a_path_beside_its_image_is_only_a_name(tmp_path, listing):
    rows = [{"image": photo(n), "path": str(tmp_path / f"{n}.JPG")} for n in range(COUNT)]
    assert notations(infer_schema(rows))["path"] == "str"
    assert not check(rows).unchecked


@pytest.mark.long
def test_hugging_faces_image_and_audio_columns(tmp_path):
    import datasets

    images = [{"bytes": jpeg(photo(n)), "path": f"{n}.jpg"} for n in range(COUNT)]
    images[9]["bytes"] = images[9]["bytes"][:900]
    audio = [{"bytes": wav(n), "path": None} for n in range(COUNT)]
    table = datasets.Dataset.from_dict({"image": images, "audio": audio})
    table = table.cast_column("image", datasets.Image()).cast_column("audio", datasets.Audio())
    pq.write_table(table.data.table, tmp_path / "train.parquet")
    for given in (table, tmp_path / "train.parquet"):
        made = infer_schema(given)
        assert notations(made) == {"image": "uint8[3 h w]", "audio": "float32[time]"}
        assert bad(check(given)) == [9]
        assert len(typed(given, made)[0].audio) == soundfile.info(io.BytesIO(wav(0))).frames
    assert "9.jpg" in str(check(tmp_path / "train.parquet").errors[0])


def test_an_annotated_image_that_exif_would_turn_is_warned_of():
    exif = Image.Exif()
    exif[0x0112] = 6
    rows = [{"image": jpeg(photo(n), exif=exif if n == 4 else b"")} for n in range(9)]
    image = (UInt8[Tensor, "3 h w"], field(image_mode="RGB"))
    boxes = (floats("1 4"), field(boxes="xyxy", within="h w", default=[[0, 0, 9, 9]]))
    assert not check(rows, schema=schema("h w", image=image)).warnings
    assert ("orientation", (4,)) in warned(check(rows, schema=schema("h w", image=image, b=boxes)))


def test_gaps_are_a_guess_under_which_inf_is_an_error():
    rng = np.random.default_rng(0)
    rows = [{"x": np.where(rng.random(40) < 0.1, np.nan, rng.normal(size=40))} for _ in range(99)]
    assert not infer_schema(rows).__spec__.fields["x"].finite
    assert "x_observed" in infer_schema(rows, adopt=True).collate(rows)
    rows[5]["x"][3] = np.inf
    assert bad(check(rows)) == [5]


def test_axes_that_differ_by_one_share_a_dim():
    def episode(steps, more=1):
        rng = np.random.default_rng(steps)
        return {"actions": rng.normal(size=steps), "states": rng.normal(size=(steps + more, 5))}

    rows = [episode(5 + n) for n in range(COUNT)]
    assert notations(infer_schema(rows))["states"] == "float64[actions_len+1 5]"
    rows[3] = episode(8, 0)
    assert bad(check(rows)) == [3]


def test_a_rare_tool_call_is_no_fault():
    rows = [{"messages": [{"role": "user", "content": f"Question {n}"}]} for n in range(COUNT)]
    rows[7]["messages"].append({"role": "assistant", "tool_calls": [{"name": "weather"}]})
    assert check(rows).ok


@pytest.mark.parametrize("form", [list, pa.Table.from_pylist])
def test_nulls_in_many_series_are_gaps_and_in_one_a_fault(form):
    levels = np.random.default_rng(0).normal(size=(COUNT, 12)).tolist()
    levels[7][3] = None
    assert bad(check(form([{"level": level} for level in levels]))) == [7]
    for level in levels[::2]:
        level[5] = None
    data = form([{"level": level} for level in levels])
    assert check(data).ok
    [batch] = typed(data, infer_schema(data)).dataloader(COUNT)
    assert (~batch.level_observed).sum() == COUNT // 2 + 1


@pytest.mark.parametrize("shape", [(400, 2), (400, 6), (2, 3, 400)])
def test_a_rated_array_of_another_shape_is_a_plain_record(shape):
    arrays = np.random.default_rng(0).uniform(-1, 1, (COUNT, *shape))
    data = [{"audio": {"array": array, "sampling_rate": 8000}} for array in arrays]
    assert check(data).ok
    assert typed(data, infer_schema(data))[0].audio.array.shape == shape
