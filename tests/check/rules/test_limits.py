"""The edges of the value and box rules hold on every route by which a sample is checked."""

import numpy as np
import pytest
import torch
from jaxtyping import Float32, Int64
from torch import Tensor

from typedata import Ragged, SampleError, Schema, field, typed

LARGE = 6000
"""So many elements are over 16 KiB in float32, where pieces are copied one by one."""

ROUTES = {
    "validate": lambda schema, rows: [schema.validate(row) for row in rows],
    "collate": lambda schema, rows: schema.collate(rows),
    "loader": lambda schema, rows: list(typed(rows, schema).dataloader(batch_size=len(rows))),
}
RAGGED = {"stacked": (), "padded": "n", "packed": Ragged("n", pack=True)}


@pytest.fixture(params=ROUTES)
def route(request):
    return ROUTES[request.param]


def refusal(route, schema, rows):
    with pytest.raises(SampleError) as caught:
        route(schema, rows)
    [problem] = caught.value.problems
    return problem.field, problem.kind


@pytest.mark.parametrize("convert", [torch.from_numpy, np.asarray], ids=["tensor", "array"])
@pytest.mark.parametrize("placement", RAGGED)
@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [("wave", np.nan, "finite"), ("level", 1.5, "range"), ("ids", 10, "classes")],
)
def test_the_last_value_of_a_large_piece_is_checked(route, placement, convert, name, value, kind):
    class Signal(Schema, ragged=RAGGED[placement]):
        wave: Float32[Tensor, "n"]
        level: Float32[Tensor, "n"] = field(min=0, max=1)
        ids: Int64[Tensor, "n"] = field(classes=10)

    def row(size):
        dtypes = {"wave": np.float32, "level": np.float32, "ids": np.int64}
        return {key: convert(np.ones(size, dtype)) for key, dtype in dtypes.items()}

    growth = 0 if placement == "stacked" else 7
    rows = [row(LARGE + growth * number) for number in range(3)]
    route(Signal, rows)
    rows[1][name][-1] = value
    assert refusal(route, Signal, rows) == (name, kind)


@pytest.mark.parametrize("convert", [torch.tensor, np.array, list])
@pytest.mark.parametrize("padding", [0, LARGE], ids=["small", "large"])
@pytest.mark.parametrize("value", [-1, -99, -101, 5])
def test_ignore_index_admits_no_other_value_beside_it(route, convert, padding, value):
    class Tagged(Schema, ragged="n"):
        labels: Int64[Tensor, "n"] = field(classes=5, ignore_index=-100)

    def rows(last):
        return [{"labels": convert([-100, 4, end] + [0] * padding)} for end in (0, last)]

    route(Tagged, rows(-100))
    assert refusal(route, Tagged, rows(value)) == ("labels", "classes")


def framed(box_format):
    class Framed(Schema, ragged="n"):
        image: Float32[Tensor, "h w"]
        boxes: Float32[Tensor, "n 4"] = field(boxes=box_format, within="h w")

    return Framed


def scenes(height, width, first, second):
    """Two samples, of which only the last box is `second`."""
    return [
        {"image": torch.zeros(height, width), "boxes": torch.tensor(boxes, dtype=torch.float32)}
        for boxes in ([first], [first, second])
    ]


@pytest.mark.parametrize(
    ("box_format", "box"),
    [
        ("xyxy", [2, 3, 4, 3]),
        ("xyxy", [2, 3, 2, 5]),
        ("xywh", [2, 3, 4, 0]),
        ("xywh", [2, 3, 0, 4]),
        ("cxcywh", [4, 4, 2, 0]),
        ("cxcywh", [4, 4, 0, 2]),
    ],
)
def test_a_box_without_height_or_width_is_refused(route, box_format, box):
    schema, good = framed(box_format), [2, 2, 3, 3]
    route(schema, scenes(8, 8, good, good))
    assert refusal(route, schema, scenes(8, 8, good, box)) == ("boxes", "box area")


@pytest.mark.parametrize(("height", "width"), [(10, 20), (20, 10)])
def test_x_is_held_by_the_width_and_y_by_the_height(route, height, width):
    schema, whole = framed("xyxy"), [0, 0, width, height]
    route(schema, scenes(height, width, whole, whole))
    for box in ([0, 0, width + 1, 5], [0, 0, 5, height + 1], [-1, 0, 5, 5], [0, -1, 5, 5]):
        assert refusal(route, schema, scenes(height, width, whole, box)) == ("boxes", "box outside")
