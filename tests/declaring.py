"""Short ways to declare a schema, and to assert that a bad sample is named by every route."""

import types

import pytest
from jaxtyping import Float32, Int64
from torch import Tensor
from torch.utils.data import DataLoader

from tests.conftest import ROOT
from typedata import SampleError, Schema, TypedDataset, TypedLoader

BAD_INDEX = 5
ALL_SCHEMAS = sorted(ROOT.glob("schemas/*.yaml"))
READY_SCHEMAS = [path for path in ALL_SCHEMAS if "array_type" not in path.read_text("utf-8")]
"""Those that need no library beyond torch."""


def floats(shape):
    return Float32[Tensor, shape]


def ints(shape):
    return Int64[Tensor, shape]


def schema(ragged=(), /, **fields):
    """A schema named Made. Each field is an annotation, or a pair of that and its options."""
    pairs = {key: each for key, each in fields.items() if type(each) is tuple}
    body = {key: options for key, (_, options) in pairs.items()}
    body["__annotations__"] = fields | {key: annotation for key, (annotation, _) in pairs.items()}
    body["__module__"] = __name__
    return types.new_class("Made", (Schema,), {"ragged": ragged}, lambda made: made.update(body))


def collate(made, *values):
    """Batch the values of a schema's first field."""
    return made.collate([(value,) for value in values])


def as_lists(batch):
    return {key: value.tolist() if type(value) is Tensor else value for key, value in batch.items()}


class Rows(TypedDataset):
    def __init__(self, made, rows):
        self.schema, self.rows = made, rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, i):
        return self.rows[i]


def assert_named(made, good, bad, field, *terms):
    """`bad` is refused alone and first in its batch, by both loaders, with and without a worker."""
    dataset = Rows(made, [good] * BAD_INDEX + [bad, good])
    with pytest.raises(SampleError) as direct:
        dataset[BAD_INDEX]
    message = str(direct.value)
    assert (direct.value.index, direct.value.field) == (BAD_INDEX, field)
    assert message.startswith(f"Rows[{BAD_INDEX}] does not match {made.__name__}\n")
    assert [term for term in terms if term not in message] == [], message
    for loader in (TypedLoader, DataLoader):
        for size, workers in [(1, 0), (3, 0), (3, 1)]:
            order = [0, 1, 2, BAD_INDEX, 3, 6]
            batches = iter(loader(dataset, batch_size=size, sampler=order, num_workers=workers))
            with pytest.raises(SampleError) as raised:
                list(batches)
            assert message in str(raised.value)
            if loader is TypedLoader:
                assert (raised.value.index, raised.value.problems) == (
                    BAD_INDEX,
                    direct.value.problems,
                )
            elif workers:  # left to the garbage collector, a stock loader waits 5 s for its worker
                batches._shutdown_workers()
