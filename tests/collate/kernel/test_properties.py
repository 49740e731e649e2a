"""For drawn fields and drawn values, the kernel and the collate in Python agree.

TYPEDATA_EXAMPLES sets how many are drawn for each property.
"""

import copy
import itertools
import math

import jaxtyping
import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from tests.collate.kernel.oracle import assert_alike, written_by_kernel
from tests.collate.test_properties import EXAMPLES, Case, for_any_schema, mutate
from tests.declaring import schema
from tests.generated.samples import pick
from typedata import Ragged, SchemaError, field, typed
from typedata._collate.kernel.fields import DTYPES
from typedata._schema.spec.dtypes import FLOATS, kind_of, range_of

ANNOTATIONS = {
    name.lower(): each
    for name, each in vars(jaxtyping).items()
    if name.lower() in (*DTYPES, "float", "int", "real")
}
SHAPES = ["", "3", "2 3", "n", "n 3", "3 n", "n m", "2 n m", "n 2 m", "n d", "d", "n n", "... n"]
LAYOUTS = [
    {},
    {"padding_side": "left"},
    {"pad_to_multiple_of": 4},
    {"pad_to": [2, 5]},
    {"min_length": 1, "max_length": 3},
    {"max_length": 2, "truncate": "left"},
    {"max_length": 2, "truncate": "right", "padding_side": "left"},
    {"pack": True},
    {"pack": True, "pad_to_multiple_of": 4},
    {"pack": True, "pad_to": 9},
    {"pack": "row", "max_length": 2, "truncate": "left"},
    {"pack": "row", "pad_to": 4},
]
OPTIONS = [
    *({}, {}, {"finite": False}, {"cast": True}, {"pad": 1}, {"optional": True}),
    *({"min": 0}, {"max": 2.5}, {"min": -0.1, "max": 3, "finite": False}, {"min": 0.5, "max": 0.7}),
    *({"classes": 4}, {"classes": 4, "ignore_index": -100}, {"max": 3, "ignore_index": 127}),
    {"classes": 4, "ignore_index": -100, "ignore_first": True},
]
EDGES = [
    *(-100, -1, 2, 4, 127, 128, 255, 256, -129, 2**15, 2**16, 2**31, 2**32, -(2**31) - 1),
    *(2**24 + 1, 2**53 + 1, 2**54 + 2**30 + 1, 2**63 - 1, -(2**63), 2**63, 2**64 - 1, 2**64),
    *(-0.0, 0.1, -0.1, 0.5, 2.5, 1e-8, 1e-40, 65519.9, 65520.0, 3.39e38, 3.4028235e38, 3.5e38),
    *(math.nan, math.inf, -math.inf),
]


def declared(dtype, shape, options=(), layouts=({}, {})):
    options = dict(options)
    annotation = ANNOTATIONS[dtype][torch.Tensor, shape]
    if options.pop("optional", False):
        annotation = annotation | None
    names = [name for name in "nm" if name in shape.split()]
    ragged = [Ragged(name, **layout) for name, layout in zip(names, layouts, strict=False)]
    made = schema(ragged, x=(annotation, field(**options)))
    assert made.__compiled__.layout
    return made


@st.composite
def fields(draw):
    dtype, shape = draw(st.sampled_from(sorted(ANNOTATIONS))), draw(st.sampled_from(SHAPES))
    layouts = [draw(st.sampled_from(LAYOUTS)) for _ in "nm"]
    try:
        return declared(dtype, shape, draw(st.sampled_from(OPTIONS)), layouts), shape
    except SchemaError:
        reject()


def numbers(rng, sizes, dtype):
    """Small ones, and sometimes one that lies at the edge of a dtype or of a rule."""
    array = np.asarray(rng.integers(0, 4, sizes)).astype(dtype.replace("bfloat16", "float32"))
    edge, (least, greatest) = pick(rng, EDGES), range_of(dtype)
    if array.size and rng.random() < 0.25 and (dtype in FLOATS or least <= edge <= greatest):
        with np.errstate(over="ignore"):
            array.flat[rng.integers(array.size)] = edge
    return array


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def spaced(array, step):
    wider = np.zeros([size * step for size in array.shape], array.dtype)
    view = wider[(*[slice(None, None, step)] * array.ndim, ...)]
    view[...] = array
    return view


STRIDES = [
    lambda array: array,
    lambda array: array.T.copy().T,
    lambda array: spaced(array, 2),
    lambda array: spaced(array, 3),
]
ONLY_IN_NUMPY = [
    unaligned,
    lambda array: np.flip(np.flip(array).copy()),
    lambda array: np.broadcast_to(array.flat[0], array.shape) if array.size else array,
    lambda array: array.astype(array.dtype.newbyteorder()),
    lambda array: array[()],
]


def irregular(rng, lists):
    """With one list, at any depth, made longer, empty or a tuple, or with an odd item in it."""
    if type(lists) is not list:
        return lists
    if not lists or rng.random() < 0.3:
        odd = pick(rng, [True, 1.0, 0.5, None, "1", [1], np.int8(1), 2**70])
        return pick(rng, [[], tuple(lists), [*lists, odd], [*lists[:-1], odd], [odd, *lists[1:]]])
    place = rng.integers(len(lists))
    return [*lists[:place], irregular(rng, lists[place]), *lists[place + 1 :]]


def in_some_form(rng, array, dtype, form):
    if form == "list":
        return array.tolist() if rng.random() < 0.85 else irregular(rng, array.tolist())
    if form == "array":
        return pick(rng, STRIDES + ONLY_IN_NUMPY)(array)
    return torch.from_numpy(pick(rng, STRIDES)(array)).to(getattr(torch, dtype))


def drawn_arrays(rng, made, shape):
    """Most have the same dtype, of the field's kind, and the declared shape."""
    own = made.__spec__.fields["x"].dtypes
    usual = pick(rng, [name for name in DTYPES if kind_of(name) == kind_of(own[0])])
    usual = pick(rng, [usual, pick(rng, own), pick(rng, own), pick(rng, DTYPES)])
    for _ in range(rng.integers(1, 6)):
        dims = {"n": rng.integers(5), "m": rng.integers(4), "d": 2, "...": 2}
        sizes = [int(dims.get(name, name)) for name in shape.split()]
        if rng.random() < 0.05:
            sizes = pick(rng, [sizes[1:], [*sizes, 1], [size + 1 for size in sizes]])
        dtype = usual if rng.random() < 0.9 else pick(rng, DTYPES)
        yield numbers(rng, sizes, dtype), dtype


FORMS = ["tensor", "array", "list"]


def for_any_field(test):
    drawn = given(declaration=fields(), seed=st.integers(0, 2**32))(test)
    return settings(max_examples=2 * EXAMPLES)(drawn)


@for_any_field
def test_values_in_any_form(declaration, seed):
    (made, shape), rng = declaration, np.random.default_rng(seed)
    for forms in [FORMS, *zip(FORMS)]:
        arrays = drawn_arrays(rng, made, shape)
        values = [in_some_form(rng, *each, pick(rng, forms)) for each in arrays]
        assert_alike(made, [{"x": value if rng.random() < 0.95 else None} for value in values])


def as_tables(arrays):
    """Arrays with one shape, lists of lists, and lists of items, in one chunk and in several."""
    first = arrays[0]
    if all(array.shape == first.shape for array in arrays):
        stacked = np.stack(arrays)
        yield from ({"x": each(stacked)} for each in (torch.from_numpy, *STRIDES, unaligned))
    nested = fixed = pa.from_numpy_dtype(first.dtype)
    for axis in reversed(range(first.ndim)):
        nested, fixed = pa.list_(nested), pa.list_(fixed, first.shape[axis] if axis else -1)
    for kind in (nested, fixed):
        try:
            chunks = [pa.array([array.tolist()], kind) for array in arrays]
        except (pa.ArrowException, TypeError):
            continue
        yield pa.table({"x": pa.chunked_array(chunks)})
        yield pa.table({"x": pa.concat_arrays(chunks)})


@for_any_field
def test_tables(declaration, seed):
    (made, shape), rng = declaration, np.random.default_rng(seed)
    arrays = [array for array, _ in drawn_arrays(rng, made, shape)]
    arrays = [array for array in arrays if array.dtype == arrays[0].dtype]
    for table in as_tables(arrays):
        assert_alike(made, typed(table, made))


@for_any_schema
def test_whole_schemas_with_some_samples_spoilt(root, seed):
    case = Case(root, seed)
    assert_alike(case.schema, case.raws)
    truths = [pick(case.rng, range(len(case.raws))) for _ in range(6)]
    raws = [copy.deepcopy(case.raws[number]) for number in truths]
    for raw, number in zip(raws[::3], truths[::3], strict=True):
        if case.truths[number].values:
            mutate(case, raw, case.truths[number])
    assert_alike(case.schema, raws)


@pytest.mark.long
@pytest.mark.parametrize("target", DTYPES)
def test_each_cast_at_each_edge(target):
    made = declared(target, "2", {"cast": True, "finite": False})
    for source, (least, greatest) in zip(DTYPES, map(range_of, DTYPES), strict=True):
        held = [edge for edge in EDGES if source in FLOATS or least <= edge <= greatest]
        with np.errstate(over="ignore"):
            arrays = [np.array([1, edge], source.replace("bfloat16", "float32")) for edge in held]
        tensors = [torch.from_numpy(array).to(getattr(torch, source)) for array in arrays]
        assert_alike(made, [(tensor,) for tensor in tensors])
        is_cast = target in FLOATS or source not in FLOATS
        ones = torch.ones(2, dtype=getattr(torch, source))
        assert not is_cast or written_by_kernel(made, [(ones,)])
    assert_alike(made, [(pair,) for edge in EDGES for pair in ([1, edge], [edge, 1.0])])


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(FLOATS, 2)))
def test_every_float_of_16_bits_and_each_tie_between_two_is_rounded_alike(source, target):
    words = torch.arange(-(2**15), 2**15).short()
    exact = torch.cat([words.view(torch.float16).double(), words.view(torch.bfloat16).double()])
    ties = (exact[1:] + exact[:-1]) / 2
    near = [ties.nextafter(ties * 2), ties.nextafter(ties / 2), ties * (1 + 2**-23)]
    values = torch.cat([exact, ties, *near]).to(getattr(torch, source))
    values = values[values.double().abs() <= range_of(target)[1]]
    made = declared(target, "n")
    assert written_by_kernel(made, [(values,)])
    assert_alike(made, [(values,)])


@pytest.mark.long
@pytest.mark.parametrize("dtype", [name for name in DTYPES if name != "bool"])
@pytest.mark.parametrize("options", [{"max": 3}, {"min": 0, "max": 2, "ignore_index": 1}, {}])
def test_a_fault_is_found_at_each_place_of_a_long_run(dtype, options):
    made, size = declared(dtype, "n", options), 1100
    bad = math.inf if dtype in FLOATS else 4
    places = [*range(0, 70, 3), 511, 512, *range(size - 70, size, 3)]
    values = torch.ones(len(places), size, dtype=torch.float64)
    values[range(len(places)), places] = bad
    values = values.to(getattr(torch, dtype))
    for rows in (values, values.T.contiguous().T):
        result = assert_alike(made, [(row,) for row in rows])
        assert isinstance(result, str) == bool(options or dtype in FLOATS)
