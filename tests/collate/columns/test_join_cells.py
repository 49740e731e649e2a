"""A table's cells are joined only where that gives each sample its own values."""

import pyarrow as pa
import pytest

from tests.datasets.tables.comparing import assert_alike
from tests.declaring import ints, schema
from typedata import typed


@pytest.mark.parametrize(
    ("shape", "wrap"),
    [("2 n", lambda rows: rows), ("1 2 n", lambda rows: [rows])],
)
def test_rows_of_unequal_lengths_are_named_even_if_they_even_out_in_a_batch(shape, wrap):
    cells = [[[1, 2], [3]], [[4], [5, 6]], [[7], [8]]]
    rows = [{"x": wrap(cell)} for cell in cells]
    made = schema("n", x=ints(shape))
    table = typed(pa.Table.from_pylist(rows), made)
    loader = table.dataloader(batch_size=3, on_error="skip", max_errors=None)
    assert [batch.x.tolist() for batch in loader] == [[wrap([[7], [8]])]]
    assert [(error.index, error.field) for error in loader.errors] == [(0, "x"), (1, "x")]
    assert_alike(table, typed(rows, made))
