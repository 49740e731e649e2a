"""No input crashes the process, or makes the kernel write outside the batch's memory."""

import gc
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode

from tests.collate.kernel.oracle import as_bits, assert_alike, collated
from tests.declaring import floats, ints, schema
from typedata import Ragged, SampleError, field, typed
from typedata._collate.kernel.fields import make_kernel
from typedata._loader.order.buckets import Buckets

Tokens = schema("n", x=ints("n"))
Frames = schema("n", x=floats("n 2"))


def kernel_of(made):
    [(declared, check)] = made.__compiled__.checker.plan.fields.items()
    return make_kernel(check.converter, check.rules, declared.spec.dtypes[0], len(declared.axes))


class Meddling:
    """An array that runs `action` when it is converted: after earlier fields are measured."""

    def __init__(self, action):
        self.action = action

    def __array__(self, dtype=None, copy=None):
        action, self.action = self.action, lambda: None
        action()
        return np.zeros(1, "float32")


@pytest.mark.parametrize(
    "change", [list.clear, list.pop, lambda ids: ids.extend([7] * 999), list.reverse]
)
def test_a_list_that_changes_before_it_is_written_gets_its_new_length(change):
    ids, made = [1, 2, 3], schema("n", x=ints("n"), y=floats("1"))
    samples = [([4], torch.zeros(1)), (ids, Meddling(lambda: change(ids)))]
    batch = collated(made, samples, with_kernel=True).batch
    assert ids != [1, 2, 3]
    assert batch.unbatch()[1].x.tolist() == ids


class OnEachCall(TorchFunctionMode):
    def __init__(self, action):
        super().__init__()
        self.action = action

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.action()
        return func(*args, **kwargs or {})


def test_values_that_python_code_resizes_or_drops_during_a_write_are_not_read():
    kernel, values = kernel_of(Tokens), [torch.ones(3).long(), [1, 2, 3], torch.ones(3).long()]
    sizes, _ = kernel.measure(values)
    first, ids = values[:2]
    calls = iter(range(9))

    def meddle():
        if next(calls) == 3:  # in the last question about the last tensor
            first.resize_(100_000), ids.clear(), values.clear()

    with OnEachCall(meddle):
        assert kernel.write(values, sizes, np.empty((3, 3), "int64"), None) == (3, [], [0, 1])


def test_a_list_that_another_thread_keeps_changing_gives_one_of_its_states():
    ids, stop = [], threading.Event()
    made = schema(Ragged("n", pad_to=40_000), x=ints("n"))  # so large that the GIL is released

    def change():
        while not stop.is_set():
            for length in (5, 300, 0, 50):
                ids[:] = [length + 1000] * length

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    thread = threading.Thread(target=change)
    thread.start()
    try:
        for _ in range(100):
            batch, _, bad = collated(made, [(ids,), ([],)], with_kernel=True)
            length = int(batch.n_lengths[0])
            assert bad or batch.x[0, : length + 1].tolist() == [length + 1000] * length + [0]
    finally:
        stop.set()
        thread.join()
        sys.setswitchinterval(interval)


def test_threads_collate_at_once():
    generator = torch.Generator().manual_seed(0)
    jobs = [
        [(torch.rand(size + k, 2, generator=generator).double(),) for k in range(8)]
        for size in (1, 30, 9000, 20_000)
    ]
    jobs[2][3][0][5, 1] = torch.nan
    due = [collated(Frames, samples, with_kernel=False) for samples in jobs]

    def load(number):
        [batch] = loader = typed(jobs[number % 4], Frames).dataloader(8, on_error="skip")
        return as_bits(batch), [error.index for error in loader.errors]

    with ThreadPoolExecutor(4) as pool:
        for number, result in enumerate(pool.map(load, range(40))):
            batch, _, bad = due[number % 4]
            assert result == (as_bits(batch), [position for position, _ in bad])


@pytest.mark.parametrize("length", [2**40, 2**60])
def test_a_value_too_large_for_any_memory_is_named_before_it_is_read(length):
    made = schema(Ragged("n", max_length=8), x=ints("n"))
    with pytest.raises(SampleError, match="Sample 1 of"):
        made.collate([([1],), (torch.ones(1).long().expand(length // 8),)])


def test_lists_whose_size_overflows_are_declined():
    nested = 0
    for _ in range(5):
        nested = [nested] * 2**13
    assert kernel_of(schema("a b c d e", x=ints("a b c d e"))).measure([nested])[1] == [0]
    kernel, fewer = kernel_of(schema("a b c d", x=ints("a b c d"))), [nested[0]]
    assert kernel.write(fewer, kernel.measure(fewer)[0], None, None) == (0, [], [0])


def test_a_list_that_holds_itself_is_named():
    endless = []
    endless.append(endless)
    assert "Sample 0 of" in assert_alike(Tokens, [(endless,)])


def without_memory():
    tensor = torch.ones(3, 2)
    tensor.untyped_storage().resize_(0)
    return tensor


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make",
    [
        without_memory,
        lambda: torch._efficientzerotensor(3, 2),
        lambda: torch.ones(3, 2).to_sparse(),
        lambda: torch.ones(3, 2).to_sparse_csr(),
        lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(2)]),
        lambda: torch.ones(3, 2, device="meta"),
        lambda: torch.ones(3, 2).to(torch.float8_e5m2),
        lambda: torch.ones(3, 2, dtype=torch.complex64),
        lambda: np.ones((3, 2), np.longdouble),
        lambda: np.ones((3, 2), "datetime64[s]"),
        lambda: np.ones((3, 2), object),
        lambda: np.ones((3, 2), "f4,f4"),
        lambda: memoryview(np.ones((3, 2), "f4")),
    ],
)
def test_what_has_no_plain_numbers_in_memory_is_declined(make):
    kernel, values = kernel_of(Frames), [make()]
    assert kernel.measure(values)[1] == [0]
    assert kernel.write(values, [[3]], np.empty((1, 3, 2), "f"), None)[2] == [0]


@pytest.mark.parametrize("spoilt", [[], [9], [0.5]])
@pytest.mark.parametrize("where", [1, 2])
def test_a_batch_over_max_tokens_loses_the_same_samples(spoilt, where):
    made = schema("n", x=(ints("n"), field(classes=3)))
    samples = [([1] * length,) for length in (2, 30, 3, 9)]
    samples[where][0].extend(spoilt)
    budget = Buckets(made.__compiled__.layout, "n", max_tokens=20).over_budget
    assert ("max_tokens=20" in assert_alike(made, samples, budget)) == (not spoilt)


INDICES = st.lists(st.integers(-2, 9) | st.sampled_from([-(2**63), 2**62, 2**63 - 1]), max_size=3)


@settings(max_examples=300)
@given(
    places=INDICES,
    lengths=st.none() | INDICES,
    owners=st.none() | INDICES,
    starts=st.none() | INDICES,
    shape=st.lists(st.integers(0, 3), max_size=3),
    pack=st.booleans(),
)
def test_wrong_arguments_raise_or_decline(places, lengths, owners, starts, shape, pack):
    kernel = PACKED if pack else kernel_of(Tokens)
    count = len(places)
    arrays = [
        None if each is None else np.resize(np.array(each or [0], "int64"), count)
        for each in (owners, places, lengths, starts)
    ]
    memory = np.full(8 + int(np.prod(shape)) + 8, -7)
    out, segment = memory[8:-8].reshape(shape), np.full(10, -9)[1:-1]
    segment[...] = 1
    calls = [
        lambda: kernel.write_table("int64", (segment,), *arrays[:3], (), out, arrays[3]),
        lambda: kernel.write([[1, 1]] * count, [[2] * count], out, arrays[3]),
    ]
    for call in calls:
        try:
            written, _, declined = call()
        except ValueError:
            continue
        assert written <= out.size * count and set(declined) <= set(range(count))
    assert set(memory[:8]) == set(memory[-8:]) == {-7}
    assert -9 not in memory


PACKED = kernel_of(schema(Ragged("n", pack=True), x=ints("n")))


@pytest.mark.long
@pytest.mark.parametrize(("shape", "place"), [("", -1), ("", 8), ("2", -1), ("2", 7)])
def test_a_place_outside_a_tables_memory_is_declined(shape, place):
    kernel, item_shape = kernel_of(schema(x=ints(shape))), (2,) * len(shape)
    location = "int64", (np.ones(10, "int64")[1:-1],), None, np.array([0, place]), None, item_shape
    assert kernel.write_table(*location, np.empty((2, *item_shape), "int64"), None)[2] == [1]


def test_it_keeps_no_reference():
    kernel, values = kernel_of(Frames), [torch.ones(1, 2), np.ones((2, 2)), [[1.5, 2.5]], "a"]
    out = np.empty((4, 2, 2), "f")

    def counts():
        for _ in range(50):
            kernel.measure(values)
            kernel.write(values, [[1, 2, 1, 0]], out, None)
        gc.collect()
        return [sys.getrefcount(each) for each in (*values, values, out)], len(gc.get_objects())

    counts()
    before, after = counts(), counts()
    assert after[0] == before[0] and after[1] < before[1] + 25


def test_a_schema_that_has_used_it_still_pickles():
    batch = Tokens.collate([([1],)])
    assert pickle.loads(pickle.dumps(Tokens)).collate([([1],)]) == batch
