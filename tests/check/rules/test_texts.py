"""`min_length`, `max_length` and `pattern` of a `str`."""

import re

import pyarrow as pa
import pytest

from tests.declaring import assert_named, schema
from typedata import SampleError, SchemaError, check, field


def text(**options):
    return schema(name=(str, field(**options)))


def test_lengths_count_characters():
    made = text(min_length=1, max_length=2)
    assert_named(made, {"name": "éé"}, {"name": ""}, "name", "at least 1 character (min_length)")
    assert_named(made, {"name": "é"}, {"name": "abc"}, "name", "at most 2 characters", "'abc'")


@pytest.mark.parametrize("bad", ["ab\n", "xab", "abcd", "", 3])
def test_a_pattern_matches_the_whole_text(bad):
    made = text(pattern="ab|cd")
    with pytest.raises(SampleError):
        made.collate([{"name": "ab"}, {"name": bad}])
    assert made.collate([{"name": "ab"}, {"name": "cd"}]).name == ["ab", "cd"]


def test_a_tables_text_is_checked_too():
    report = check(pa.table({"name": ["a", "", "b"]}), schema=text(min_length=1))
    assert [error.index for error in report.errors] == [1]


def test_no_pattern_takes_exponential_time():
    with pytest.raises(SampleError, match="matches"):
        text(pattern="(a+)+")(name="a" * 5000 + "b")


@pytest.mark.parametrize("pattern", [r"[A-Z]{2}-\d{3,}", r"(yes|no)\.[^a-z]", r"[ж-я]+", r".*\S.*"])
def test_examples_match(pattern):
    for seed in range(5):
        assert re.fullmatch(pattern, text(pattern=pattern, min_length=3).example(seed).name)


@pytest.mark.parametrize(
    ("annotation", "options", "words"),
    [
        (str, {"pattern": "a)|(b"}, "cannot use the pattern"),
        (str, {"pattern": r"(a)\1"}, "backreferences"),
        (str, {"min_length": 3, "max_length": 2}, "above max_length"),
        (str, {"min_length": 1, "default": ""}, "default does not fit"),
        (int, {"pattern": "1"}, "no meaning"),
        (list[str], {"min_length": 1}, "no meaning"),
    ],
)
def test_options_without_a_meaning(annotation, options, words):
    with pytest.raises(SchemaError, match=words):
        schema(name=(annotation, field(**options)))
