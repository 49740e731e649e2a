"""Values, scales, lengths and names that lie apart are named, and sound tables stay quiet."""

import io
import json
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, ImageDraw, ImageFilter

from tests import ranks
from tests.audit.findings import (
    clip,
    made,
    photo,
    row,
    sentence,
    spoilt,
    warned,
    window,
    with_value,
)
from typedata import check, infer_schema


def essay(rng):
    words = [f"w{each}" for each in rng.integers(5000, size=rng.integers(30, 60))]
    return {"text": " ".join(words)}


def chat(rng):
    turns = [("user", "assistant")[turn % 2] for turn in range(2 * rng.integers(1, 5))]
    return {"messages": [{"role": role, "content": essay(rng)["text"]} for role in turns]}


def event(rng):
    return {"time": datetime(2024, 1, 1) + timedelta(days=rng.uniform(0, 700)), "x": rng.random()}


def misspelt(sample):
    first, second, *rest = sample["messages"]
    return {"messages": [first, {**second, "role": "asistant"}, *rest]}


def gap(sample):
    return {"series": with_value(sample["series"], (4, 0), -9999)}


def in_kelvin(sample):
    return {"series": sample["series"] + np.float32([273, 0, 0])}


def foreign_token(sample):
    return {"input_ids": with_value(sample["input_ids"], 0, 50256)}


def stuck(sample):
    return {"series": with_value(sample["series"], np.s_[:, 1], 1003)}


FAULTS = {
    "loud": (clip, lambda s: {"audio": s["audio"] * 32768}, "scale", "audio"),
    "quiet": (clip, lambda s: {"audio": s["audio"] / 32768}, "scale", "audio"),
    "silent": (clip, lambda s: {"audio": s["audio"] * 0}, "flat", "audio"),
    "empty": (clip, lambda s: {"audio": s["audio"][:0]}, "empty sample", "audio"),
    "long": (clip, lambda s: {"audio": np.tile(s["audio"], 40)}, "length", "audio"),
    "short": (clip, lambda s: {"audio": s["audio"][:20]}, "length", "audio"),
    "rate": (clip, lambda s: {"rate": 44100}, "nearly constant", "rate"),
    "black": (photo, lambda s: {"image": s["image"] * 0}, "flat", "image"),
    "dark": (photo, lambda s: {"image": s["image"] / 255}, "scale", "image"),
    "reading": (window, gap, "sentinel", "series"),
    "kelvin": (window, in_kelvin, "outliers", "series"),
    "stuck": (window, stuck, "flat", "series"),
    "token": (sentence, foreign_token, "outliers", "input_ids"),
    "-999": (row, lambda s: {"mass": -999.0}, "sentinel", "mass"),
    "-1": (row, lambda s: {"age": -1}, "sentinel", "age"),
    "0": (row, lambda s: {"mass": 0.0}, "sentinel", "mass"),
    "sign": (row, lambda s: {"age": -s["age"]}, "outliers", "age"),
    "unit": (row, lambda s: {"mass": s["mass"] / 1000}, "outliers", "mass"),
    "typo": (row, lambda s: {"age": s["age"] * 100 + 1}, "outliers", "age"),
    "case": (row, lambda s: {"city": s["city"].lower() + " "}, "misspelt", "city"),
    "swap": (row, lambda s: {"city": s["city"][:4] + s["city"][:3:-1]}, "misspelt", "city"),
    "n/a": (row, lambda s: {"city": "n/a"}, "sentinel", "city"),
    "?": (row, lambda s: {"city": "?"}, "sentinel", "city"),
    "1970": (event, lambda s: {"time": datetime(1970, 1, 1)}, "outliers", "time"),
    "role": (chat, misspelt, "misspelt", "messages.role"),
    "blank": (essay, lambda s: {"text": "\n"}, "blank", "text"),
    "document": (essay, lambda s: {"text": s["text"] * 250}, "length", "text"),
    "encoding": (essay, lambda s: {"text": s["text"] + " caf\xc3\xa9"}, "garbled", "text"),
}


@pytest.mark.long
@pytest.mark.parametrize(("share", "is_written"), [(0, True), (0.2, False)])
@pytest.mark.parametrize("fault", FAULTS)
def test_one_warning_names_exactly_the_odd_samples(fault, is_written, share):
    make, change, kind, name = FAULTS[fault]
    sound = made(make, 100)
    samples, indices = spoilt(sound, share, change)
    report = check(samples, schema=infer_schema(sound) if is_written else None)
    assert report.ok and warned(report) == [(kind, name, indices)]


@pytest.mark.parametrize("fault", ["-999", "unit", "case", "1970", "role", "blank", "encoding"])
def test_a_table_gives_what_its_rows_give(fault):
    make, change, kind, name = FAULTS[fault]
    samples, indices = spoilt(made(make, 300), 0.05, change)
    assert warned(check(pa.Table.from_pylist(samples))) == [(kind, name, indices)]


@pytest.mark.long
@pytest.mark.parametrize("count", [1, 8000])
@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        ("mass", -9999, "sentinel"),
        ("mass", 0, "sentinel"),
        ("mass", 4.2, "outliers"),
        ("mass", 4e5, "outliers"),
        ("age", -1, "sentinel"),
        ("age", 999, "sentinel"),
        ("rate", 8000, "nearly constant"),
    ],
)
def test_a_first_look_at_a_draw_of_a_large_column_misses_nothing(name, value, kind, count):
    rng, rows = np.random.default_rng(0), 40_000
    columns = {"mass": rng.normal(4000, 400, rows), "age": rng.integers(0, 90, rows)}
    columns |= {"rate": np.full(rows, 16000), "noise": rng.random((rows, 3))}
    schema = infer_schema(columns, limit=50)
    columns[name][100 : 100 + count] = value
    assert warned(check(columns, schema=schema)) == [(kind, name, list(range(100, 100 + count)))]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("loud", "Divided by 32768"),
        ("dark", "Multiplied by 255"),
        ("unit", "Multiplied by 1000"),
        ("rate", "it is 16000 in most samples, but 44100"),
        ("reading", "-9999 looks like a mark for a missing value"),
        ("kelvin", "in channel 0"),
        ("role", "'asistant' for 'assistant'"),
    ],
)
def test_a_warning_says_what_was_seen_and_the_likely_fix(fault, words):
    make, change, *_ = FAULTS[fault]
    [warning] = check(spoilt(made(make, 60), 0, change)[0]).warnings
    assert words in str(warning)


def test_sparse_features_are_no_outliers():
    features = np.maximum(np.random.default_rng(0).normal(-1, 1, (500, 32)), 0)
    assert check({"x": features[features.any(1)]}).warnings == []


def test_a_question_mark_among_numbers_as_text_and_not_among_sentences():
    samples = [{"hours": f"{n * 1.7:.1f}", **each} for n, each in enumerate(made(essay, 60))]
    samples, indices = spoilt(samples, 0.1, lambda _: {"hours": "?"})
    samples[0]["text"] = "?"
    assert [each for each in warned(check(samples)) if each[0] == "sentinel"] == [
        ("sentinel", "hours", indices)
    ]


def test_windows_that_are_all_a_sentinel_are_no_duplicates_too():
    samples, indices = spoilt(made(window, 60), 0.1, lambda s: {"series": s["series"] * 0 - 9999})
    assert warned(check(samples)) == [("sentinel", "series", indices)]


def test_one_inf_among_gaps_is_named():
    samples, _ = spoilt(made(window), 0.9, lambda s: {"series": with_value(s["series"], 2, np.nan)})
    schema = infer_schema(samples)
    samples[77]["series"][9, 1] = np.inf
    assert [error.index for error in check(samples).errors] == [77]
    assert warned(check(samples, schema=schema)) == [("inf", "series", [77])]


def test_one_slip_in_a_thousand_labels():
    labels = ["pos", "neg"] * 500
    labels[123] = "Pos "
    [warning] = check({"x": np.arange(1000) / 7, "label": labels}).warnings
    assert (warning.indices, "'Pos ' for 'pos'" in warning.message) == ([123], True)


def test_labels_that_count_from_one():
    rows = {"x": np.arange(1020) / 7, "label": np.arange(1020) % 102}
    assert check(rows).warnings == []
    [warning] = check(rows | {"label": rows["label"] + 1}).warnings
    assert warning.kind == "no class 0" and "subtract 1" in warning.hint


def test_one_label_beyond_the_last_class():
    labels = with_value(np.arange(500) % 10, 33, 10)
    assert warned(check({"x": np.arange(500) / 7, "label": labels})) == [
        ("rare class", "label", [33])
    ]


def disc(number):
    mask = Image.new("L", (64, 48))
    ImageDraw.Draw(mask).ellipse([number % 7, number // 7, 30 + number, 40], fill=255)
    return mask


def through_jpeg(mask):
    file = io.BytesIO()
    mask.save(file, "JPEG", quality=90)
    return Image.open(file)


def test_masks_that_went_through_jpeg_are_named_and_soft_ones_are_not():
    def masks(change):
        return [{"mask": np.array(change(disc(number)))} for number in range(20)]

    assert warned(check(masks(through_jpeg))) == [("blurred mask", "mask", list(range(20)))]
    assert check(masks(lambda mask: mask)).warnings == []
    assert check(masks(lambda mask: mask.filter(ImageFilter.GaussianBlur(2)))).warnings == []


SOUND = {
    "normal": lambda rng, n: rng.normal(size=n),
    "uniform": lambda rng, n: rng.random(n),
    "income": lambda rng, n: rng.lognormal(10, 1, n),
    "wait": lambda rng, n: rng.exponential(size=n),
    "returns": lambda rng, n: rng.standard_t(4, n),
    "visits": lambda rng, n: rng.poisson(0.7, n),
    "claims": lambda rng, n: rng.lognormal(7, 1, n) * (rng.random(n) < 0.1),
    "fraud": lambda rng, n: (rng.random(n) < 0.01).astype(int),
    "term": lambda rng, n: rng.choice([36, 60], n, p=[0.75, 0.25]),
    "stars": lambda rng, n: rng.integers(1, 6, n),
    "change": lambda rng, n: rng.integers(-1, 2, n),
    "percent": lambda rng, n: rng.integers(0, 100, n),
    "price": lambda rng, n: rng.choice([199, 249, 299, 999], n, p=[0.3, 0.3, 0.3, 0.1]),
    "height": lambda rng, n: rng.normal(rng.choice([162, 178], n), 6),
    "time": lambda rng, n: 1.7e9 + np.arange(n) * 60.0,
    "user_id": lambda rng, n: rng.choice([7, 12, 9_000_001], n, p=[0.5, 0.49, 0.01]),
    "sex": lambda rng, n: rng.choice(["male", "female"], n),
    "severity": lambda rng, n: rng.choice(["None", "Mild", "Severe"], n),
    "rectified": lambda rng, n: np.maximum(rng.normal(-1, 1, n), 0),
    "tag": lambda rng, n: rng.choice(
        ["PRON", "PROPN", "B-PER", "I-PER"], n, p=[0.5, 0.2, 0.2, 0.1]
    ),
    "country": lambda rng, n: rng.choice(["Iran", "Iraq", "Zambia", "Gambia"], n),
    "grade": lambda rng, n: rng.choice(["A", "A-", "A+", "class_1", "class_12"], n),
}


@pytest.mark.long
@pytest.mark.parametrize("rows", [1000, 20_000])
@pytest.mark.parametrize("seed", range(3))
def test_a_sound_table_stays_quiet(seed, rows):
    rng = np.random.default_rng(seed)
    report = check(pa.table({name: draw(rng, rows) for name, draw in SOUND.items()}))
    assert report.ok and report.warnings == []


def test_abbreviations_that_are_a_letter_apart_are_no_typos():
    def kinds(usual, other):
        return [each.kind for each in check({"tag": [usual, usual, usual, other] * 25}).warnings]

    assert "misspelt" not in kinds("PROPN", "PRON") and "misspelt" in kinds("Propn", "Pron")


@pytest.mark.long
def test_chance_makes_few_gaps_even_in_small_tables():
    warnings = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        warnings += len(check({name: draw(rng, 100) for name, draw in SOUND.items()}).warnings)
    assert warnings <= 0.01 * 30 * len(SOUND)


def many_faults():
    samples = [clip(np.random.default_rng(n)) | row(np.random.default_rng(n)) for n in range(300)]
    for shift, fault in enumerate(["loud", "silent", "long", "rate", "-999", "case"]):
        for index in range(shift, 300, 40):
            samples[index] |= FAULTS[fault][1](samples[index])
    samples[17::20] = [each | {"age": "n/a"} for each in samples[17::20]]
    return samples


def test_findings_come_worst_first_with_their_samples_in_print_and_json():
    report = check(many_faults())
    kinds = ["sentinel", "flat", "misspelt", "minority", "scale", "length", "nearly constant"]
    assert [each.kind for each in report.warnings] == kinds
    assert str(report).startswith("warning: sentinel\n")
    assert "\n  [4] mass=-999, audio=float32[" in str(report)
    assert str(report).endswith("no errors in 300 samples, 7 warnings")
    listed = json.loads("\n".join(report._json_lines()))["warnings"]
    assert listed[0]["indices"] == list(range(4, 300, 40))
    assert report._html().count('class="curve"') == 4 * 7 + 8  # and the good samples


@pytest.mark.long
def test_workers_find_the_same():
    assert str(check(many_faults(), workers=2)) == str(check(many_faults()))


def check_on_a_rank():
    ranks.join()
    return warned(check(many_faults(), distributed=True))


@pytest.mark.slow
def test_ranks_find_the_same():
    assert ranks.on_two_ranks(check_on_a_rank) == [warned(check(many_faults()))] * 2
