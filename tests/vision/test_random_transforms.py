"""albumentations and MONAI draw differently in each worker and epoch, or repeatably if asked."""

import albumentations
import numpy as np
import pytest
import torch
import webdataset as wds
from jaxtyping import Float32
from monai import transforms
from monai.data import ArrayDataset, MetaTensor
from torch import Tensor
from torch.utils.data import DataLoader

from typedata import Schema, TypedLoader, check, field, typed

# WebDataset leaves each shard's file to the garbage collector.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)

PIXELS = np.full((4, 4, 1), 0.5, np.float32)


class Noisy(Schema):
    image: Float32[Tensor, "4 4 1"]
    id: int


def with_albumentations(seed=None):
    augment = albumentations.Compose([albumentations.GaussNoise((0.1, 0.1), p=1)], seed=seed)
    return lambda i: (augment(image=PIXELS)["image"], i)


def with_monai():
    augment = transforms.Compose([transforms.RandGaussianNoise(prob=1)])
    return lambda i: (augment(PIXELS), i)


def with_one_monai_transform():
    augment = transforms.RandGaussianNoise(prob=1)
    return lambda i: (augment(PIXELS), i)


def monais_own_dataset(_):
    noise = transforms.RandGaussianNoise(prob=1)
    return typed(ArrayDataset([PIXELS] * 4, noise, labels=range(4)), Noisy)


def shards(folder):
    paths = [str(folder / f"{number}.tar") for number in range(2)]
    for number, path in enumerate(paths):
        with open(path, "wb") as file, wds.TarWriter(file) as writer:
            for index in (2 * number, 2 * number + 1):
                writer.write({"__key__": str(index), "txt": ""})
    return wds.WebDataset(paths, shardshuffle=False).map(lambda item: int(item["__key__"]))


DATASETS = {
    "albumentations": lambda _: typed(range(4), Noisy, with_albumentations()),
    "albumentations with a seed": lambda _: typed(range(4), Noisy, with_albumentations(1)),
    "MONAI": lambda _: typed(range(4), Noisy, with_monai()),
    "MONAI without Compose": lambda _: typed(range(4), Noisy, with_one_monai_transform()),
    "MONAI's ArrayDataset": monais_own_dataset,
}
STREAMS = {
    "in the pipeline": lambda folder: typed(
        shards(folder).map(with_albumentations(1)), Noisy, splits_workers=True
    ),
    "in typed": lambda folder: typed(
        shards(folder), Noisy, with_albumentations(1), splits_workers=True
    ),
}


def epoch(loader):
    return sorted((batch.id.item(), batch.image.numpy().tobytes()) for batch in loader)


@pytest.mark.parametrize("name", DATASETS | STREAMS)
@pytest.mark.parametrize("loader_type", [TypedLoader, DataLoader])
@pytest.mark.parametrize("persistent", [False, True])
def test_each_sample_comes_once_with_other_draws_in_each_worker_and_epoch(
    name, loader_type, persistent, tmp_path
):
    # GaussNoise has only 65,536 different draws, so unseeded runs would now and then repeat one.
    torch.manual_seed(0)
    data = (DATASETS | STREAMS)[name](tmp_path)
    options = {"persistent_workers": persistent, "multiprocessing_context": "fork"}
    loader = loader_type(data, num_workers=2, **options)
    numbers, draws = zip(*epoch(loader), *epoch(loader), strict=True)
    assert numbers == (0, 1, 2, 3) * 2
    assert len(set(draws)) == 8


@pytest.mark.parametrize("name", DATASETS)
def test_reproducible_draws_are_the_same_for_any_workers(name):
    def two_epochs(workers):
        loader = DATASETS[name](None).dataloader(num_workers=workers, seed=0, reproducible=True)
        return epoch(loader) + epoch(loader)

    assert two_epochs(0) == two_epochs(2)
    assert len({draw for _, draw in two_epochs(0)}) == 8


@pytest.mark.parametrize("options", [{"num_workers": 1}, {"reproducible": True}])
def test_the_steps_of_a_compose_stay_independent(options):
    flips = albumentations.Compose([albumentations.HorizontalFlip(), albumentations.VerticalFlip()])
    ramp = np.arange(16, dtype=np.float32).reshape(4, 4, 1)
    data = typed(range(64), Noisy, lambda i: (flips(image=ramp)["image"], i))
    [batch] = data.dataloader(64, seed=0, **options)
    assert set(batch.image[:, 0, 0, 0].tolist()) == {0, 3, 12, 15}


@pytest.mark.parametrize("name", DATASETS)
def test_check_has_no_warning_for_what_workers_seed(name):
    assert not check(DATASETS[name](None)).warnings


def test_check_warns_where_stacking_loses_an_affine():
    def warnings(array_type=Tensor, **options):
        class Scan(Schema):
            image: Float32[array_type, "1 2"] = field(**options)

        scan = MetaTensor(torch.ones(1, 2), affine=torch.diag(torch.tensor([2.0, 2, 2, 1])))
        return [(each.kind, each.field) for each in check([(scan,)], schema=Scan).warnings]

    assert warnings() == [("affine", "image")]
    assert warnings(MetaTensor) == warnings(collate="list") == []


def builds_its_transform_late(i):
    return transforms.RandGaussianNoise(prob=1)(PIXELS), i


@pytest.mark.parametrize("loader_type", [TypedLoader, DataLoader])
def test_a_transform_that_is_built_while_a_sample_is_read_draws_anew_too(loader_type):
    data = typed(range(4), Noisy, builds_its_transform_late)
    loader = loader_type(data, num_workers=2, multiprocessing_context="fork")
    assert len({float(batch.image.sum()) for _ in range(2) for batch in loader}) == 8
