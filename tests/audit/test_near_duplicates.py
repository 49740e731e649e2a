"""Resized images, respelled texts and overlapping windows are found, and look-alikes are not."""

import io

import numpy as np
import pyarrow as pa
import pytest
from jaxtyping import Float32, UInt8
from PIL import Image
from torch import Tensor

from tests.declaring import floats, ints, schema
from typedata import check, compare
from typedata._audit.collectors.similar.images import Images
from typedata._audit.collectors.similar.texts import SameText


def near(result):
    return [each for each in result.warnings if each.kind == "near duplicates"]


def indices(values, made, **options):
    return [each.indices for each in near(check([(v,) for v in values], schema=made, **options))]


def pictures(count, size=(96, 72)):
    coarse = np.random.default_rng(0).integers(0, 256, (count, 6, 8, 3), np.uint8)
    return [Image.fromarray(each).resize(size, Image.Resampling.BICUBIC) for each in coarse]


def recompressed(image):
    image.save(file := io.BytesIO(), "JPEG", quality=40)
    return Image.open(file)


@pytest.mark.parametrize(
    ("annotation", "as_array"),
    [
        (UInt8[Tensor, "h w 3"], np.array),
        (Float32[Tensor, "3 h w"], lambda image: np.float32(image).transpose(2, 0, 1) / 255),
        (UInt8[Tensor, "h w"], lambda image: np.array(image.convert("L"))),
    ],
)
def test_resized_and_recompressed_images(annotation, as_array):
    images = pictures(20)
    images += [recompressed(images[3]), images[8].resize((41, 37)), images[11]]
    assert indices(map(as_array, images), schema("h w", image=annotation)) == [[3, 8, 20, 21]]


@pytest.mark.long
@pytest.mark.parametrize("workers", [0, 2])
def test_copies_are_found_among_more_images_than_are_tried_in_pairs(workers):
    images = pictures(1500, (24, 24))
    images += map(recompressed, images[:20])
    made = schema(image=UInt8[Tensor, "24 24 3"])
    due = [*range(20), *range(1500, 1520)]
    assert indices(map(np.array, images), made, workers=workers) == [due]


def test_scans_on_one_background_are_not_alike_but_a_copy_is():
    rng = np.random.default_rng(0)
    background = np.array(pictures(1, (64, 64))[0].convert("L")) * 0.8
    findings = (Image.fromarray(each) for each in rng.normal(0, 4, (60, 8, 8)).astype("f4"))
    scans = [background + np.array(each.resize((64, 64))) for each in findings]
    scans.append(scans[5].round())
    assert indices(scans, schema(image=floats("64 64"))) == [[5, 60]]


def test_many_copies_give_no_more_pairs_than_copies():
    sketches = np.tile(np.arange(64, dtype=np.int16) * 100 + 64, (5000, 1))
    assert 4900 < len(Images().pairs(sketches, None)) < 5 * 5000


def sentences(count, words):
    rng = np.random.default_rng(0)
    return [[f"wörd{each}" for each in rng.integers(0, 5000, words)] for _ in range(count)]


@pytest.mark.parametrize("form", [list, pa.Table.from_pylist])
def test_case_and_spacing(form):
    texts = [" ".join(each) for each in sentences(30, 3)] + ["", " "]
    texts += [texts[2].upper(), f" {texts[5]}\n".replace(" ", "\xa0 "), texts[7], "a\0b"]
    [warning] = near(check(form([{"text": each} for each in texts]), schema=schema(text=str)))
    assert warning.message.endswith("case or spacing, in 4 samples (32 ~ 2, 33 ~ 5)")
    assert warning.positions == [2, 32, 5, 33]


def test_case_means_something_in_a_code():
    assert indices(["c1ccccc1", "C1CCCCC1", "CCO"], schema(smiles=str)) == []


def test_a_short_name_in_a_table_of_measurements_makes_no_duplicate():
    rows = [("audi 100 ls", 24, 90, 2430), ("audi 100ls", 20, 91, 2582), ("fiat 128", 29, 49, 1867)]
    assert near(check(rows, schema=schema(car=str, mpg=int, power=int, weight=int))) == []


def as_ids(words):
    return [int(word[4:]) for word in words]


@pytest.mark.parametrize(
    ("made", "form"),
    [
        (schema(text=str), " ".join),
        (schema(words=list[str]), list),
        (schema("n", ids=ints("n")), as_ids),
    ],
)
def test_long_texts_that_share_nearly_all_words(made, form):
    texts = sentences(40, 60)
    texts.append([*texts[4][:20], "wörd1", *texts[4][21:45], *texts[4][46:]])
    texts.append(texts[9][:25] + texts[10][25:50] + texts[11][50:])
    assert indices(map(form, texts), made) == [[4, 40]]


def test_a_template_makes_no_texts_alike():
    template, *rest = sentences(51, 200)
    assert indices([" ".join(template + each[:20]) for each in rest], schema(text=str)) == []


def test_a_text_and_its_tokens_give_one_finding():
    texts = sentences(20, 60)
    texts.append(texts[3][1:])
    rows = [(" ".join(each), as_ids(each)) for each in texts]
    [warning] = near(check(rows, schema=schema("n", text=str, ids=ints("n"))))
    assert warning.indices == [3, 20]


def test_texts_beyond_the_search_are_said_to_be(monkeypatch):
    monkeypatch.setattr(SameText, "searched", 2)
    report = check([("a b",), ("c d",), ("A B",)], schema=schema(text=str))
    assert not near(report)
    assert "near duplicates in text, beyond the first 2 samples" in report.unchecked


SERIES = np.random.default_rng(0).normal(size=(4000, 3)).cumsum(0)
LAYOUTS = [("40", lambda rows: rows[:, 0]), ("40 3", np.array), ("3 40", np.transpose)]


@pytest.mark.parametrize(("shape", "form"), LAYOUTS)
def test_windows_must_share_most_rows(shape, form):
    starts = [*range(0, 2000, 100), 312, 725, 920]
    windows = [form(SERIES[start : start + 40]) for start in starts]
    assert indices(windows, schema(x=floats(shape))) == [[3, 20]]


def test_padding_and_one_hot_vectors_are_no_overlap():
    padded = [np.append(SERIES[start : start + 8, 0], np.zeros(32)) for start in range(0, 400, 8)]
    assert indices([*padded, *np.eye(40)], schema(x=floats("40"))) == []


Forecast = schema(past=floats("40 3"), future=floats("10 3"))
SLIDING = [(SERIES[at : at + 40], SERIES[at + 40 : at + 50]) for at in range(0, 900, 3)]


def test_sliding_windows_get_one_calm_finding():
    [warning] = near(check(SLIDING, schema=Forecast))
    assert "Split them by time" in warning.hint and len(warning.indices) == len(SLIDING)


def test_a_random_split_of_windows_is_warned_of_and_one_by_time_is_not():
    order = np.random.default_rng(0).permutation(len(SLIDING))
    a, b = ([SLIDING[at] for at in part] for part in (order[:240], order[240:]))
    result = compare(a, b, schema=Forecast)
    [warning] = near(result)
    assert result.ok and warning.indices == list(range(60)) and "by time" in warning.hint
    assert near(compare(SLIDING[:240], SLIDING[260:], schema=Forecast)) == []
    [at_the_edge] = near(compare(SLIDING[:240], SLIDING[240:], schema=Forecast))
    assert at_the_edge.indices == list(range(6))


def test_compare_names_the_copies_in_b_that_are_no_leak():
    images = pictures(30)
    b = [*images[20:], recompressed(images[4]), images[5], recompressed(images[21])]
    a, b = ([(np.array(each),) for each in split] for split in (images[:20], b))
    result = compare(a, b, schema=schema(image=UInt8[Tensor, "72 96 3"]))
    [warning] = near(result)
    assert [leak.b for leak in result.leaks] == [[11]]
    assert warning.indices == [10] and "B[10] ~ A[4]" in warning.message
