"""An equal schema that is made again is the same class, and goes on working."""

import pytest

from tests.samples import Text, text
from typedata import check, dump_schema, infer_schema, load_schema

ROWS = [text(number) for number in range(3)]


def from_file(folder):
    dump_schema(Text, folder / "text.yaml")
    return load_schema(folder / "text.yaml")


@pytest.mark.parametrize(
    "make",
    [from_file, lambda _: Text.replace(fields={"id": {"min": 0}}), lambda _: infer_schema(ROWS)],
    ids=["load_schema", "replace", "infer_schema"],
)
def test_a_schema_that_is_made_twice_checks_and_collates_both_times(make, tmp_path):
    made = []
    for _ in range(2):
        made.append(make(tmp_path))
        assert check(ROWS, schema=made[-1]).ok
        assert made[-1].collate(ROWS).id.tolist() == [0, 1, 2]
    assert made[0] is made[1]
