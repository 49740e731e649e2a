"""Schemas, samples, batches and errors reach a fresh process whole, whatever made their class."""

import copy
import pickle
import subprocess
import sys
from typing import Annotated

import pytest
from beartype.vale import Is
from jaxtyping import UInt16
from torch import Tensor

from tests.conftest import ROOT
from tests.declaring import Rows, schema
from typedata import SampleError, Schema, load_schema

CHILD = """
import pickle, sys
from typedata import SampleError

def attempt(collate, samples):
    try:
        return collate(samples)
    except SampleError as error:
        return error

results = [attempt(*job) for job in pickle.load(sys.stdin.buffer)]
pickle.dump(results, sys.stdout.buffer)
"""


def local_schema(limit):
    class Local(Schema, ragged="n"):
        ids: Annotated[UInt16[Tensor, "n"], Is[lambda ids: len(ids) <= limit]]

        def __post_init__(self):
            if len(self.ids) == 0:
                raise ValueError("no ids")

    return Local


@pytest.mark.long
def test_schemas_without_an_importable_name_work_in_a_fresh_process(tmp_path):
    pairs = load_schema(ROOT / "schemas" / "preference_pairs.yaml")
    variant = pairs.replace(ragged={"chosen.seq": {"padding_side": "left"}})
    short, long = local_schema(1), local_schema(9)
    good = [(made.collate, [made.example(0), made.example(1)]) for made in (pairs, variant, long)]
    bad = [(short.collate, [([1, 2],)]), (long.collate, [([],)])]
    child = subprocess.run(
        [sys.executable, "-c", CHILD],
        input=pickle.dumps(good + bad),
        capture_output=True,
        cwd=tmp_path,
    )
    assert child.returncode == 0, child.stderr.decode()
    *batches, too_long, empty = pickle.loads(child.stdout)
    for batch, (collate, samples) in zip(batches, good, strict=True):
        assert batch == collate(samples) and type(batch) is type(collate(samples))
        assert batch.unbatch()[0].keys() == samples[0].keys()
    assert too_long.field == "ids" and "no ids" in str(empty)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_is_equal_and_has_its_own_keys(clone):
    made = schema("n", ids=UInt16[Tensor, "n"], name=str)
    dataset = Rows(made, [([1, 65535], "a"), ([-1], "b")])
    for original in dataset[0], made.collate([dataset[0]]):
        copied = clone(original)
        assert copied == original and type(copied) is type(original)
        copied.name = None
        assert original.name is not None
    assert copied.sample_indices == [0]
    with pytest.raises(SampleError) as raised:
        dataset[1]
    error = clone(raised.value)
    assert (str(error), error.index, error.field) == (str(raised.value), 1, "ids")


@pytest.mark.long
def test_code_that_went_by_value_is_still_quoted_with_its_file():
    class Even(Schema):
        number: int

        def __post_init__(self):
            raise ValueError("odd")

    script = "import pickle, sys; pickle.load(sys.stdin.buffer)(number=1)"
    run = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(Even), capture_output=True
    )
    assert f"at {__file__}:" in run.stderr.decode()
