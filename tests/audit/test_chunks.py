"""Samples are screened many at a time, which must not show in a report."""

import numpy as np

from tests.declaring import floats, schema
from typedata import check, typed


def test_a_reader_that_fills_one_buffer_has_each_of_its_samples_checked():
    buffer = np.zeros(2, np.float32)

    def read(i):
        buffer[:] = np.nan if i % 100 == 57 else i
        return (buffer,)

    report = check(typed(range(400), schema(x=floats("2")), read))
    assert [error.index for error in report.errors] == [57, 157, 257, 357]
    assert [warning.kind for warning in report.warnings] == ["overwritten"]


def test_a_floats_range_keeps_every_digit():
    report = check([(0.1,), (np.float64(0.7),)] * 20, schema=schema(x=float))
    assert report._summary.fields["x"] == {"type": "float", "min": 0.1, "max": 0.7}
