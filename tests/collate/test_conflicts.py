"""Samples that are good alone, and do not fit their batch."""

import subprocess
import sys
import textwrap

import pytest
import torch

from tests.conftest import ROOT
from tests.declaring import floats, ints, schema
from tests.samples import WORKERS, flat, ids
from typedata import SampleError, field, typed

Clip = schema(id=int, audio=floats("channels 4"))


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("odd", [0, 1, 20, 49])
def test_other_samples_decide_between_two_that_differ(workers, odd):
    samples = [(i, torch.zeros(2 if i == odd else 1, 4)) for i in range(50)]
    loader = typed(samples, Clip).dataloader(2, on_error="skip", **workers)
    assert flat(ids(loader)) == [i for i in range(50) if i != odd]
    assert [error.index for error in loader.errors] == [odd]


def test_asking_other_samples_moves_no_random_generator():
    def draws(odd):
        torch.manual_seed(0)
        data = typed(range(6), Clip, lambda i: (i, torch.rand(2, 4)[: 1 + (i == odd)]))
        return list(data.dataloader(2, on_error="skip", seed=0))[-1]

    assert draws(odd=0) == draws(odd=None)


def test_a_sample_that_is_bad_by_itself_has_no_vote():
    large = torch.zeros(1, 100_000)
    made = schema("time", id=int, audio=floats("channels time"))
    with pytest.raises(SampleError, match=r"Sample 0 of.*\n.*finite"):
        made.collate([(0, large.expand(2, -1) / 0), (1, large)])


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
@pytest.mark.parametrize("workers", [0, 1])
def test_the_sample_that_padding_runs_out_of_memory_for_is_named(workers):
    program = f"""
        import multiprocessing, resource, torch
        from tests.samples import Text
        from typedata import typed

        multiprocessing.set_start_method("fork")  # a fork server takes too few descriptors
        rows = [(i, torch.ones(5_000_000 if i == 77 else 9).long()) for i in range(256)]
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**31,) * 2)
        loader = typed(rows, Text).dataloader(256, on_error="skip", num_workers={workers})
        print([list(batch.tokens.shape) for batch in loader], *loader.errors)
    """
    command = [sys.executable, "-c", textwrap.dedent(program)]
    printed = subprocess.check_output(command, cwd=ROOT, text=True)
    assert printed.startswith("[[255, 9]] list[77] does not match Text\n  tokens: expected seq")
    assert "got 5000000" in printed
    assert "max_length" in printed


def holding_itself(*items):
    values = list(items)
    values += [values, values]
    return values


@pytest.mark.parametrize("value", [holding_itself(), holding_itself(1), holding_itself("a")])
@pytest.mark.parametrize(
    "annotation",
    [ints("n"), ints("n 2"), (ints("n"), field(classes=["a"])), int, list[int]],
)
def test_a_list_that_holds_itself_is_named(annotation, value):
    made = schema(x=annotation)
    with pytest.raises(SampleError, match=r"list\[0\]") as caught:
        list(typed([(value,)], made).dataloader(1))
    assert caught.value.field == "x"


def test_the_first_bad_sample_is_raised_wherever_its_fault_is_found():
    large = torch.zeros(1, 100_000)
    made = schema("time", id=int, audio=floats("channels time"))
    with pytest.raises(SampleError, match="Sample 1 of"):
        made.collate([(0, large), (1, large / 0), (2, None)])


def test_a_skipped_sample_leaves_no_size_to_an_optional_field():
    made = schema(x=floats("k") | None, y=(int, field(classes=2)))
    [batch] = typed([([1.0, 2.0], 9), (None, 0)], made).dataloader(2, on_error="skip")
    assert batch == made.collate([(None, 0)])
