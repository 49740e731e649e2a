"""Points lie inside their image, unless they are not marked."""

import numpy as np
import pytest
import torch

from tests.declaring import assert_named, floats, ints, schema
from typedata import Ragged, SampleError, SchemaError, field

IMAGE = torch.zeros(10, 20)


def pose(**options):
    joints = field(**{"points": "xyv", "within": "h w", **options})
    return schema("h w n", image=floats("h w"), joints=(floats("n 2 3"), joints))


def test_the_edge_is_inside_and_an_unmarked_point_may_lie_anywhere():
    people = np.array([[[20, 10, 2], [-99, 500, 0]]])
    batch = pose().collate([(IMAGE, people), (IMAGE, [])])
    assert batch.joints.tolist() == [people.tolist(), [[[0, 0, 0]] * 2]]


@pytest.mark.parametrize(
    ("point", "terms"),
    [
        ([21, 3, 1], ["(height 10, width 20), got [21, 3, 1] at [0, 1]", "Set v to 0"]),
        ([3, 15, 2], ["1 of 2 points", "x before y"]),
        ([-1.5, 3, 2], ["got [-1.5, 3, 2]"]),
        ([-1, -1, 2], ["got [-1, -1, 2]", "not marked"]),
        ([3, 3, 0.9], ["a v of 0, 1 or 2", "score"]),
    ],
)
def test_a_bad_point_is_named(point, terms):
    good = (IMAGE, [[[1, 1, 2], [2, 2, 2]]])
    assert_named(pose(), good, (IMAGE, [[[1, 1, 2], point]]), "joints", *terms)


def test_a_point_in_the_last_pixel_may_be_flipped_about_the_pixels_centres():
    people = np.array([[[19 - 20, 3, 2], [19 - 19.5, 9 - 10, 1]]])
    assert pose().collate([(IMAGE, people)]).joints.tolist() == [people.tolist()]
    with pytest.raises(SampleError, match=r"inside 0\.\.1"):
        pose(within=None, normalized=True).validate((IMAGE, [[[-0.5, 0, 2], [0, 0, 2]]]))


def test_with_finite_false_only_unmarked_points_may_be_nan():
    made = pose(finite=False)
    assert made.validate((IMAGE, [[[np.nan, np.nan, 0], [1, 1, 2]]])).joints.isnan().sum() == 2
    with pytest.raises(SampleError, match=r"finite points, got \[nan, 1, 2\]"):
        made.validate((IMAGE, [[[0, 0, 0], [np.nan, 1, 2]]]))


def test_normalized_polygons_of_any_length():
    outline = floats("n corners 2"), field(points="xy", normalized=True)
    made = schema(["n", Ragged("corners", per="n")], outline=outline)
    assert made.collate([([[[0, 1]], [[0.5, 0.5], [1, 1]]],)]).outline.shape == (1, 2, 2, 2)
    with pytest.raises(SampleError, match=r"(?s)inside 0..1.*in item 1.*like pixels"):
        made.validate(([[[0, 1]], [[40, 30]]],))


@pytest.mark.parametrize(
    ("annotation", "options", "term"),
    [
        (floats("n 3"), {"points": "xy"}, "last axis of 2"),
        (floats("n 2"), {"points": "xy", "repair": True}, "repair needs a box format"),
        (floats("n 2"), {"points": "xy", "finite": False}, "must be finite"),
        (floats("n 4"), {"points": "xy", "boxes": "xyxy"}, "not both"),
        (ints("n 2"), {"points": "xy", "normalized": True}, "float dtype"),
        (float, {"points": "xy"}, "no meaning"),
    ],
)
def test_options_without_meaning_are_refused(annotation, options, term):
    with pytest.raises(SchemaError, match=term):
        schema("n", x=(annotation, field(**options)))
