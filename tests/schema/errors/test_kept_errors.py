"""Errors that are kept, nested or sent to another process."""

import gc
import pickle
import traceback
import weakref

import numpy as np
import pytest

from tests.declaring import floats, schema
from tests.samples import WORKERS, Text, Texts, text
from typedata import SampleError, check, typed


def raise_oserror(pixels):
    raise OSError("the file is cut")


def raise_with_context(pixels):
    try:
        raise_oserror(pixels)
    except OSError:
        raise ExceptionGroup("both", [KeyError("inner")]) from None


FAULTS = {
    "value": lambda pixels: pixels * np.nan,
    "shape": lambda pixels: pixels[1:],
    "exception": raise_oserror,
    "attribute": lambda pixels: pixels.missing,
    "context": raise_with_context,
}


@pytest.mark.long
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("options", [{}, WORKERS[2], {"collate_fn": len}])
def test_a_skipped_samples_error_holds_no_data(fault, options):
    arrays = []

    def read(i):
        pixels = np.ones(100, np.float32)
        arrays.append(weakref.ref(pixels))
        return (FAULTS[fault](pixels) if i % 4 == 1 else pixels,)

    loader = typed(range(12), schema(x=floats("100")), read).dataloader(
        4, on_error="skip", **options
    )
    assert len(list(loader)) == 3
    gc.collect()
    assert [error.index for error in loader.errors] == [1, 5, 9]
    assert [array for array in arrays if array() is not None] == []
    if fault == "exception":
        cause = loader.errors[0].__cause__
        assert isinstance(cause, OSError)
        assert "in raise_oserror" in "".join(traceback.format_exception(cause))


class TriesTheNext(Texts):
    def __getitem__(self, i):
        try:
            return super().__getitem__(i)
        except OSError:
            return self[i + 1]


@pytest.mark.parametrize("workers", WORKERS)
def test_a_long_chain_of_causes_is_named_at_once_and_briefly(workers):
    data = TriesTheNext(40, unreadable=range(10, 40))
    with pytest.raises(SampleError) as caught:
        list(data.dataloader(5, timeout=60 if workers else 0, **workers))
    first_line = str(caught.value).splitlines()[0]
    assert first_line == "TriesTheNext[10] <- TriesTheNext[39] could not be read"
    assert isinstance(pickle.loads(pickle.dumps(caught.value)).__cause__, IndexError)


class Legacy:
    def __len__(self):
        return 20

    def __getitem__(self, i):
        return self[i + 1] if i in (3, 11) else text(i)


class Mixes(Texts):
    def __getitem__(self, i):
        other = self[0] if i else text(0)
        return {**text(i), "id": other["id"]}


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    "data", [TriesTheNext(20, unreadable=[3, 11]), Legacy(), typed(Legacy(), Text, dict)]
)
def test_check_warns_of_a_getitem_that_returns_another_index(data, workers):
    before = type(data).__getitem__
    warning, repeats = check(data, workers, schema=Text).warnings
    assert repeats.kind == "duplicates"
    assert warning.kind == "substitute"
    assert "[3] is the sample of index 4" in warning.message
    assert type(data).__getitem__ is before


def test_reading_another_sample_to_mix_with_is_no_substitute():
    assert check(Mixes()).warnings == []
    same = text(1)
    assert [each.kind for each in check([same] * 5, schema=Text).warnings] == ["duplicates"]


class Unprintable(ValueError):
    def __str__(self):
        raise RuntimeError("no text")


@pytest.mark.parametrize("workers", WORKERS)
def test_an_exception_whose_text_raises_is_still_named(workers):
    def read(i):
        raise Unprintable

    with pytest.raises(SampleError, match=r"range\[0\].*\n  Unprintable: \(its __str__ raised"):
        list(typed(range(2), Text, read).dataloader(**workers))
