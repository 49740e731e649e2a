"""A wrong hint is worse than none."""

import numpy as np
import pytest
import torch
from jaxtyping import UInt8
from PIL import Image
from torch import Tensor

from tests.declaring import floats, ints, schema
from tests.samples import Text, Texts, text
from typedata import SampleError, check, field, typed


def hint_for(annotation, value):
    with pytest.raises(SampleError) as caught:
        schema(x=annotation).validate({"x": value})
    return caught.value.problems[0].hint


@pytest.mark.parametrize(
    ("classes", "values", "said", "unsaid"),
    [
        (2, [[0, 255]], "Divide by 255", "ignore_index"),
        (2, [[0, 1, 255]], "ignore_index=255", "Divide"),
        (21, [[0, 255]], "ignore_index=255", "Divide"),
        (20, [[0, 20]], "background", "ubtract"),
        (50257, [5, 50257], "added to the vocabulary", "ubtract"),
        (50257, [50260], "added to the vocabulary", "Map"),
        (256, [0, 256], "added to the vocabulary", "ubtract"),
        (1203, [5, 1203], "match. If they are labels that are counted from 1", "Map"),
        (1000, 1000, "subtract 1", "vocabulary"),
        (80, [5, 80], "subtract 1", "vocabulary"),
    ],
)
def test_a_class_out_of_range(classes, values, said, unsaid):
    hint = hint_for((ints("..."), field(classes=classes)), values)
    assert said in hint and unsaid not in hint


def test_check_warns_where_ignore_index_hides_the_foreground():
    made = schema(mask=(ints("1 2"), field(classes=2, ignore_index=255)))
    [warning] = check([([[0, 255]],)], schema=made).warnings
    assert warning.kind == "no foreground"
    assert not check([([[0, 255]],), ([[1, 0]],)], schema=made).warnings


@pytest.mark.parametrize(
    ("annotation", "shape", "said"),
    [
        (floats("n 17 3"), (2, 51), "reshape(-1, 17, 3)"),
        (floats("n 4"), (8,), "reshape(-1, 4)"),
        (floats("28 28"), (784,), "reshape(28, 28)"),
        (floats("n 17 3"), (2, 3, 17), "swapaxes(-2, -1)"),
        (floats("n 17 3"), (2, 17, 4), "If this size varies"),
        (floats("n 17 3"), (2, 50), "Nothing is reshaped"),
        (floats("n k 3"), (2, 17, 4), "If this size varies"),
        (floats("t 3 16 16"), (4, 16, 16, 3), "channels last. Use permute(0, 3, 1, 2)"),
        (floats("t h w 3"), (4, 3, 16, 16), "channels first. Use permute(0, 2, 3, 1)"),
        (floats("h w 3"), (5, 5, 4), "RGBA"),
        (floats("32 32 3"), (32, 32), "grey"),
        (floats("1 32 32"), (3, 32, 32), "convert('L')"),
        (floats("1 h w"), (1, 32, 40, 3), "convert('L')"),
        (floats("1 32 32"), (1, 20, 20, 3), "Nothing is reshaped"),
        (floats("3 32 32"), (10, 10), "Nothing is reshaped"),
        (UInt8[Tensor, "a b 3"], (5, 5), "grey"),
        (ints("n"), (2, 50), "Nothing is reshaped"),
    ],
)
def test_a_wrong_shape(annotation, shape, said):
    dtype = annotation.dtypes[0]
    assert said in hint_for(annotation, np.zeros(shape, dtype))


def test_one_label_beside_several_boxes():
    made = schema("n", boxes=(floats("n 4"), field(boxes="xyxy")), labels=ints("n"))
    with pytest.raises(SampleError, match=r"one value for 7 boxes\. Give one for each\.$"):
        made(boxes=[[0, 0, 1, 1]] * 7, labels=torch.tensor(1))


def test_a_key_error_without_pandas_has_no_word_of_it():
    with pytest.raises(SampleError, match="KeyError: 0") as caught:
        typed([{}], Text, lambda row: row[0])[0]
    assert "iloc" not in caught.value.problems[0].hint


def test_a_long_key_is_cut_short(caplog):
    class ByKey(Texts):
        def __getitem__(self, key):
            return {(0,): text(0)}[tuple(key)]

    loader = ByKey().dataloader(sampler=[list(range(4096)), [0]], on_error="skip")
    assert len(list(loader)) == 1
    assert str(loader.errors[0]).startswith("ByKey[[0, 1, 2, 3, 4, 5, ...]]")
    assert len(str(loader.errors[0])) < len(caplog.text) < 1200


def test_a_pil_mask_is_not_told_to_unsqueeze():
    assert "Declare image_mode, or drop the 1" in hint_for(ints("1 h w"), Image.new("P", (9, 9)))


def followed(annotation, value, said, mend):
    """The hint for `value` has `said`, and the sample passes once `mend` has done what it says."""
    hint = hint_for(annotation, value)
    assert said in hint
    schema(x=annotation).validate({"x": mend(value)})
    return hint


@pytest.mark.parametrize("ids", [[0, 1, 2, 4], [0, 1, 4, 7], [4, 9, 0, 1], [1, 4, 9]])
def test_renumbering_mends_ids_with_gaps(ids):
    def renumbered(ids):
        return np.unique(ids, return_inverse=True)[1]

    hint = followed((ints("n"), field(classes=4)), ids, "renumber them", renumbered)
    assert "ubtract" not in hint


@pytest.mark.parametrize(
    ("ids", "said", "unsaid", "mend"),
    [
        ([0, 1, 2, 4], "renumber", "ubtract", lambda y: np.unique(y, return_inverse=True)[1]),
        ([1, 2, 3, 4], "subtract 1", "np.unique", lambda y: np.array(y) - 1),
    ],
)
def test_check_tells_gaps_from_counting_from_one_by_all_samples(ids, said, unsaid, mend):
    made = schema(y=(int, field(classes=4)))
    report = check({"y": ids}, schema=made)
    for text_of_it in (str(report), report.errors[0].problems[0].hint):
        assert said in text_of_it and unsaid not in text_of_it
    assert check({"y": mend(ids)}, schema=made).ok


@pytest.mark.parametrize(
    ("dtype", "options"), [(np.int16, {}), (np.int16, {"cast": True}), (np.float32, {})]
)
def test_dividing_mends_pcm_audio(dtype, options):
    audio = (floats("time"), field(min=-1, max=1, **options))
    pcm = np.array([0, -32768, 20000], dtype)
    assert "cast" not in followed(audio, pcm, "Divide by 32768", lambda x: x / 32768)


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8, torch.int64])
@pytest.mark.parametrize("shape", ["3 h w", "t 3 h w", "1 d h w", "d h w"])
def test_dividing_mends_an_image_a_video_or_a_volume(shape, dtype):
    sizes = [int(axis) if axis.isdigit() else 8 for axis in shape.split()]
    pixels = torch.randint(2, 256, sizes).to(dtype)
    unit = (floats(shape), field(min=0, max=1))
    assert "cast" not in followed(unit, pixels, "Divide by 255", lambda x: x / 255)


@pytest.mark.parametrize(
    ("due", "given", "order"),
    [
        ("t 3 h w", (3, 8, 20, 24), (1, 0, 2, 3)),
        ("t 3 h w", (8, 20, 24, 3), (0, 3, 1, 2)),
        ("3 t h w", (8, 3, 20, 24), (1, 0, 2, 3)),
        ("3 t h w", (8, 20, 24, 3), (3, 0, 1, 2)),
    ],
)
def test_the_permute_mends_a_video(due, given, order):
    followed(floats(due), torch.zeros(given), f"permute{order}", lambda x: x.permute(order))


@pytest.mark.parametrize("first", [1, "cat"])
@pytest.mark.parametrize("count", [1, 3])
def test_a_list_of_records_mends_a_list_for_a_record(first, count):
    one, objects = schema(label=type(first)), [{"label": first}] * count
    hint = hint_for(one, objects)
    assert 'list[Made] = field(along="n")' in hint and "many" not in hint
    mended = schema("n", x=(list[one], field(along="n")))
    assert len(mended.validate({"x": objects}).x) == count


@pytest.mark.parametrize(
    "rows",
    [
        [[1, 2], [3, torch.tensor([1])]],
        [[1.0, 2.0], [3, torch.tensor([1.0])]],
        [[1, 2], [torch.tensor([1]), 3]],
        [[1, 2], [3, torch.tensor([1, 1])]],
    ],
)
@pytest.mark.parametrize("annotation", [ints("2 2"), floats("2 2")])
def test_validate_and_the_collate_give_one_verdict(rows, annotation):
    made = schema(x=annotation)

    def verdict(read):
        try:
            return read().tolist()
        except SampleError as error:
            return error.problems

    alone = verdict(lambda: made.validate({"x": rows}).x)
    for others in ([], [{"x": [[0, 0], [0, 0]]}], [{"x": [[0.0, 0.0], [0.0, 0.0]]}]):
        assert verdict(lambda others=others: made.collate([*others, {"x": rows}]).x[-1]) == alone
