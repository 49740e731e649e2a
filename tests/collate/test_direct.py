"""Plain batches take the short cut. `tests/collate/kernel` holds it to the way of the columns."""

import pytest

from tests.collate.columns.test_forms import FORMS, Digit, image
from tests.collate.kernel.oracle import assert_alike, collated
from tests.declaring import floats, schema
from typedata import Ragged, SampleError, Schema, TypedataError, field
from typedata._collate.collator import Collator
from typedata._collate.screening import Screening

NEED_COLUMNS = {"graphs", "box lists", "lists of lists", "optional"}


@pytest.fixture
def screenings(monkeypatch):
    made, original = [], Screening.__init__
    monkeypatch.setattr(Screening, "__init__", lambda *each: made.append(original(*each)))
    return made


@pytest.mark.parametrize("form", FORMS)
def test_a_plain_batch_is_not_read_into_columns(form, screenings):
    made, sample = FORMS[form]
    assert collated(made, list(map(sample, range(7))), with_kernel=True).tally.samples == 7
    assert bool(screenings) == (form in NEED_COLUMNS)


def test_absent_values_and_text_take_it_too(screenings):
    made, samples = schema(x=floats("2") | None, name=str), [(None, "a"), ([1, 2], "b")]
    assert collated(made, samples, with_kernel=True).batch.x_present.tolist() == [False, True]
    assert not screenings
    assert assert_alike(made, samples)["x"].tolist() == [[0, 0], [1, 2]]


def test_a_bad_batch_leaves_no_trace_in_the_next(screenings):
    collate = Collator(Digit.__compiled__.screen, with_kernel=True)
    with pytest.raises(SampleError, match="Sample 1 of"):
        collate([(image(0), 0), (image(1), 3)])
    assert collate([(image(0), 0), (image(1), 2)]).y.tolist() == [0, 2]
    assert len(screenings) == 1


def test_a_users_own_check_is_never_cut_short():
    class Even(Schema):
        x: int = field(min=0)

        def __post_init__(self):
            if self.x % 2:
                raise ValueError("it is odd")

    assert "it is odd" in assert_alike(Even, [(0,), (1,)])


def test_a_size_that_is_not_ragged_must_agree():
    error = assert_alike(schema(x=floats("d")), [([1, 2],), ([1],), ([1, 2],)])
    assert error.startswith("Sample 1 of the batch") and "expected d = 2" in error


def test_checked_samples_keep_their_count_of_truncations():
    made = schema(Ragged("n", max_length=1, truncate="right"), x=floats("n"))
    assert collated(made, [made.validate(([1, 2],))], with_kernel=True).tally.truncated == 1


def test_checked_samples_of_another_schema_keep_their_meaning():
    pets, swapped = (schema(y=(int, field(classes=names))) for names in (["a", "b"], ["b", "a"]))
    with pytest.raises(TypedataError):
        swapped.collate([pets.validate((0,))])
