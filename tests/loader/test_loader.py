import itertools
import os
import threading
from typing import Any

import pytest
import torch
from jaxtyping import Float32
from torch import Tensor
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    WeightedRandomSampler,
    get_worker_info,
)

from tests.samples import WORKERS, Images, Text, Texts, flat, ids, text
from typedata import (
    Batch,
    SampleError,
    Schema,
    TypedataError,
    TypedLoader,
    dump_schema,
    load_schema,
    typed,
)


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("data", [Texts(11), Images(11)], ids=["small", "large"])
def test_batches_equal_those_of_a_stock_loader(data, workers):
    loader = data.dataloader(batch_size=4, **workers)
    stock = DataLoader(data, batch_size=4, num_workers=workers.get("num_workers", 0))
    ours, theirs = list(loader), list(stock)
    assert isinstance(loader, DataLoader)
    assert len(loader) == len(iter(loader)) == 3
    assert ours == theirs
    assert {type(batch) for batch in ours} == {type(batch) for batch in theirs}
    assert ours[2].sample_indices == theirs[2].sample_indices == [8, 9, 10]


def local_schema(scale):
    class Local(Schema, ragged="n"):
        x: Float32[Tensor, "n"]

        def __post_init__(self):
            if self.x.sum() > scale:
                raise ValueError("too heavy")

    return Local


@pytest.mark.long
@pytest.mark.parametrize("context", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("source", ["file", "function"])
def test_schemas_without_an_importable_name_reach_workers(context, source, tmp_path):
    if source == "file":
        dump_schema(Text, tmp_path / "text.yaml")
        schema, loader_type = load_schema(tmp_path / "text.yaml"), DataLoader
        samples = [text(1), text(2), text(-3)]
    else:
        schema, loader_type = local_schema(10), TypedLoader
        samples = [([0.0] * 40_000,), ([2.0],), ([11.0],)]
    options = {"batch_size": 2, "num_workers": 1, "multiprocessing_context": context}
    batches = iter(loader_type(typed(samples, schema), **options))
    batch = next(batches)
    assert batch == schema.collate(samples[:2])
    assert isinstance(batch, Batch[schema])
    with pytest.raises(SampleError, match=r"list\[2\]"):
        next(batches)


@pytest.mark.parametrize("workers", WORKERS)
def test_a_seed_fixes_the_order_and_each_pass_is_a_new_epoch(workers):
    reference = Texts(20).dataloader(batch_size=4, shuffle=True, seed=3)
    epochs = [ids(reference), ids(reference)]
    loader = Texts(20).dataloader(batch_size=4, shuffle=True, seed=3, **workers)
    assert [ids(loader), ids(loader)] == epochs
    assert epochs[0] != epochs[1]
    assert sorted(flat(epochs[0])) == list(range(20))
    loader.set_epoch(0)
    next(iter(loader))
    loader.set_epoch(0)  # after a peek, the epoch starts over
    assert ids(loader) == epochs[0]


def test_without_a_seed_torchs_generators_decide():
    def order(**options):
        return ids(Texts(20).dataloader(batch_size=20, shuffle=True, **options))

    torch.manual_seed(1)
    first, second = order(), order()
    torch.manual_seed(1)
    assert order() == first != second
    assert order(generator=torch.Generator().manual_seed(2)) == order(
        generator=torch.Generator().manual_seed(2)
    )


def test_a_seed_fixes_a_users_sampler_and_leaves_the_global_generator_alone():
    def epoch():
        sampler = WeightedRandomSampler(torch.arange(10.0), 30)
        return ids(Texts().dataloader(batch_size=5, sampler=sampler, seed=1))

    before = torch.get_rng_state()
    first = epoch()
    assert torch.equal(before, torch.get_rng_state())
    torch.rand(3)
    assert epoch() == first
    assert 0 not in flat(first)


def test_all_of_a_stock_loaders_ways_to_batch():
    data = Texts(5)
    assert ids(TypedLoader(data, 2, drop_last=True)) == [[0, 1], [2, 3]]
    assert ids(TypedLoader(data, batch_sampler=[[4], [0, 2]])) == [[4], [0, 2]]
    assert ids(TypedLoader(data, batch_sampler=BatchSampler([3, 1, 2], 2, False))) == [[3, 1], [2]]
    assert list(TypedLoader(data, batch_size=None, num_workers=1)) == list(data)
    endless = TypedLoader(data, 3, sampler=itertools.cycle(range(5)))
    assert ids(itertools.islice(endless, 3)) == [[0, 1, 2], [3, 4, 0], [1, 2, 3]]
    assert list(TypedLoader(Texts(0))) == []


@pytest.mark.parametrize("workers", WORKERS)
def test_outputs_transform_and_device(workers):
    def mixup(batch):
        batch.mixed = batch.pixels.flip(0) * 0.5
        batch.pid = os.getpid()
        return batch

    def first(**options):
        return next(iter(Images(4).dataloader(4, **options, **workers)))

    mixed = first(batch_transform=mixup, output="dict")
    assert type(mixed) is dict
    assert mixed["mixed"][:, 0, 0, 0].tolist() == [1.5, 1.0, 0.5, 0.0]
    assert (mixed["pid"] != os.getpid()) == (workers == {"num_workers": 2})
    pixels, sample_ids = first(output="tuple", device="meta")
    assert (pixels.device.type, pixels.shape, sample_ids.device.type) == (
        "meta",
        (4, 3, 64, 64),
        "meta",
    )
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    assert first(device="auto").id.device.type == (accelerator.type if accelerator else "cpu")


def test_a_users_collate_gets_checked_samples_after_on_error():
    loader = Texts(4, bad=[1]).dataloader(2, collate_fn=list, on_error="skip", num_workers=1)
    batches = list(loader)
    assert batches == [[Text(text(0))], [Text(text(2)), Text(text(3))]]
    assert type(batches[0][0]) is Text


def test_workers_are_set_up_as_torchs_are():
    def initialise(worker):
        get_worker_info().dataset.size += worker

    def describe(batch):
        info = get_worker_info()
        return info.id, info.num_workers, info.dataset.size, torch.rand(()).item()

    loader = Texts(2).dataloader(num_workers=2, worker_init_fn=initialise, batch_transform=describe)
    epochs = [*loader, *loader]
    assert [each[:3] for each in epochs] == [(0, 2, 2), (1, 2, 3)] * 2
    assert len({each[3] for each in epochs}) == 4


@pytest.mark.parametrize("workers", WORKERS)
def test_a_pass_can_go_on_after_an_error(workers):
    batches = iter(Texts(6, bad=[2]).dataloader(2, **workers))
    assert next(batches).id.tolist() == [0, 1]
    with pytest.raises(SampleError) as caught:
        next(batches)
    assert [problem.field for problem in caught.value.problems] == ["tokens"]
    assert ids(batches) == [[4, 5]]


@pytest.mark.parametrize("workers", WORKERS)
def test_stop_iteration_in_a_transform_does_not_end_the_epoch_quietly(workers):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(Texts().dataloader(batch_transform=lambda batch: next(iter(())), **workers))


class Carrier(Schema):
    id: int
    extra: Any


def with_extra(number):
    return number, threading.Lock() if number else "fine"


@pytest.mark.parametrize("loader_type", [TypedLoader, DataLoader])
def test_an_object_that_cannot_leave_the_worker_is_named(loader_type):
    data = typed([0, 1], Carrier, transform=with_extra)
    with pytest.raises(SampleError, match=r"(?s)list\[1\].*extra: a lock cannot leave"):
        list(loader_type(data, batch_size=2, num_workers=1, timeout=20))


def test_a_transforms_result_that_cannot_leave_the_worker_raises():
    with pytest.raises(TypeError, match="cannot pickle"):
        list(Texts().dataloader(num_workers=1, batch_transform=lambda batch: threading.Lock()))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"on_error": "ignore"}, "on_error must be 'raise' or 'skip' or 'replace'"),
        ({"worker_method": "threads"}, "worker_method must be"),
        ({"output": "list"}, "output must be"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"bucket_by": "sq"}, "Did you mean 'seq'"),
        ({"max_tokens": 9, "batch_size": 4}, "only one"),
        ({"lengths": [1] * 10}, "no use without bucket_by"),
        ({"bucket_by": "seq", "batch_sampler": [[0]]}, "nothing to do"),
    ],
)
def test_bad_options_are_refused_at_once(options, words):
    with pytest.raises(TypedataError, match=words):
        Texts().dataloader(**options)


def test_a_dataset_without_a_schema_is_refused():
    with pytest.raises(TypeError, match=r"typed\(dataset, MySchema\)"):
        TypedLoader([text(0)])


def test_samplers_with_habits_of_their_own():
    class Refills:
        def __iter__(self):
            batch = []
            for index in torch.arange(4):
                batch.append(index)
                if len(batch) == 2:
                    yield batch
                    batch.clear()

    class Private:
        def set_epoch(self, epoch):
            self._epoch = epoch

        def __iter__(self):
            yield self._epoch

    assert ids(Texts().dataloader(batch_sampler=Refills())) == [[0, 1], [2, 3]]
    loader = Texts().dataloader(sampler=Private())
    loader.sampler.set_epoch(3)
    assert ids(loader) + ids(loader) == [[3], [4]]
    dropping = [DistributedSampler(range(5), 2, rank, False, drop_last=True) for rank in (0, 1)]
    assert [ids(Texts(5).dataloader(sampler=each)) for each in dropping] == [[[0], [2]], [[1], [3]]]


def test_batches_of_a_users_own_making():
    class Own:
        def to(self, device):
            return device.type

    def first(make, **options):
        return next(iter(Images(2, 128).dataloader(2, batch_transform=make, **options)))

    assert first(lambda batch: Own(), device="meta") == "meta"
    packed = first(lambda batch: torch.nn.utils.rnn.pack_sequence([batch.id]), device="meta")
    assert (packed.data.device.type, packed.batch_sizes.tolist()) == ("meta", [1, 1])
    last = first(lambda batch: batch.pixels.to(memory_format=torch.channels_last), num_workers=1)
    assert last.is_contiguous(memory_format=torch.channels_last)
    assert last[:, 2, 5, 7].tolist() == [0, 1]
    loader = Texts(2).dataloader(2)
    loader.collate_fn = len
    assert list(loader) == [2]
