"""A field's name or value never changes what an annotation means, on any Python."""

import sys
from datetime import date
from typing import ClassVar

import pytest
from jaxtyping import Float32
from torch import Tensor

from typedata import SampleError, Schema, SchemaError, field

DAY = date(2020, 1, 1)
lazily = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from 3.14")


@pytest.mark.parametrize("value", [DAY, field(default=DAY)], ids=["default", "field"])
def test_a_field_may_be_named_as_its_type(value):
    class Visit(Schema):
        born: date
        date: date = value

    assert Visit(born=DAY).date == DAY
    for bad in ({"born": "today"}, {"born": DAY, "date": "today"}):
        with pytest.raises(SampleError, match="date"):
            Visit(bad)


@lazily
def test_such_a_field_may_be_optional():
    class Visit(Schema):
        date: date | None = None

    assert Visit(date=DAY).date == DAY
    assert Visit({}).date is None


def test_a_shape_may_use_a_constant_or_a_default_of_its_class():
    class Clip(Schema):
        BANDS: ClassVar[int] = 3
        frames: int = 2
        mel: Float32[Tensor, f"{BANDS} {frames}"]

    assert Clip.example().mel.shape == (Clip.BANDS, 2)


@lazily
def test_an_annotation_that_raises_is_a_schema_error():
    with pytest.raises(SchemaError, match=r"cannot resolve an annotation .*no_such"):

        class Visit(Schema):
            day: date.no_such
