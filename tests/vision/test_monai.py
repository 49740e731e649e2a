"""MONAI's pipelines give the same results with our loader as with its own."""

import nibabel
import numpy as np
import pytest
import torch
from jaxtyping import Float32, UInt8
from monai import transforms
from monai.data import (
    CacheDataset,
    DataLoader,
    Dataset,
    MetaTensor,
    decollate_batch,
    list_data_collate,
)
from monai.losses import DiceCELoss
from monai.networks.nets import UNet

from typedata import Schema, TypedLoader, field, typed

KEYS = ["image", "label"]
AFFINE = np.array([[-1.5, 0, 0, 30], [0, 1, 0, -12], [0, 0, 2, 7], [0, 0, 0, 1]])


class Scan(Schema, ragged="x y z"):
    image: Float32[MetaTensor, "1 x y z"]
    label: UInt8[MetaTensor, "1 x y z"] = field(classes=2, cast=True)


class Patch(Schema):
    image: Float32[MetaTensor, "1 8 8 8"]
    label: Float32[MetaTensor, "1 8 8 8"] = field(min=0, max=1)


@pytest.fixture
def files(tmp_path):
    rng, found = np.random.default_rng(0), []
    for number in range(4):
        label = np.zeros((14 + 2 * number, 18, 12), np.uint8)
        label[3:9, 4 + number : 11, 2:7] = 1
        arrays = {"image": (label + rng.normal(0, 0.1, label.shape)).astype("f"), "label": label}
        found.append({key: str(tmp_path / f"{key}{number}.nii.gz") for key in KEYS})
        for key, array in arrays.items():
            nibabel.save(nibabel.Nifti1Image(array, AFFINE), found[-1][key])
    return found


def prepare(*more):
    return transforms.Compose(
        [
            transforms.LoadImaged(KEYS, ensure_channel_first=True),
            transforms.Orientationd(KEYS, axcodes="RAS", labels=None),
            transforms.Spacingd(KEYS, pixdim=(1.25, 1.25, 1.25), mode=("bilinear", "nearest")),
            *more,
        ]
    )


def crops():
    return transforms.RandCropByPosNegLabeld(KEYS, "label", (8, 8, 8), num_samples=3)


def test_a_batch_of_crops_is_the_one_that_monais_collate_gives(files):
    def dataset():
        return Dataset(files, prepare(crops()).set_random_state(0))

    items = dataset()
    theirs = list_data_collate([items[0], items[1]])
    ours = next(iter(TypedLoader(typed(dataset(), Patch, many=True), batch_size=2)))
    for key in KEYS:
        assert ours[key].is_batch and ours[key].shape == (6, 1, 8, 8, 8)
        assert ours[key].spatial_ndim == theirs[key].spatial_ndim
        assert torch.equal(ours[key], theirs[key])
        assert torch.equal(ours[key].affine, theirs[key].affine)
        assert ours[key].meta.keys() == theirs[key].meta.keys()
        assert list(map(len, ours[key].applied_operations)) == [3] * 6


def test_a_unet_learns_from_crops(files):
    torch.manual_seed(0)
    dataset = CacheDataset(files, prepare(crops()).set_random_state(0), progress=False)
    loader = TypedLoader(typed(dataset, Patch, many=True), batch_size=2, num_workers=2)
    model = UNet(3, 1, 2, channels=(4, 8), strides=(2,))
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    loss_of, losses = DiceCELoss(to_onehot_y=True, softmax=True), []
    for _ in range(10):
        for batch in loader:
            loss = loss_of(model(batch.image), batch.label)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    assert np.mean(losses[-4:]) < 0.7 * np.mean(losses[:4])


def saved(samples, steps, folder):
    """Each sample's prediction, taken back to its scan's space and read from its file."""
    invert = transforms.Invertd("pred", steps, orig_keys="image")
    save = transforms.SaveImaged(
        "pred", output_dir=folder, resample=False, separate_folder=False, print_log=False
    )
    for sample in samples:
        save(invert({**sample, "pred": (sample["image"] > 0.5).float()}))
    return [nibabel.load(path) for path in sorted(folder.iterdir())]


def assert_like_the_scans(ours, theirs):
    assert [each.shape for each in ours] == [(14 + 2 * number, 18, 12) for number in range(4)]
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one.affine, AFFINE, atol=1e-6)
        np.testing.assert_array_equal(one.affine, other.affine)
        np.testing.assert_array_equal(one.get_fdata(), other.get_fdata())


def decollated(loader):
    return [sample for batch in loader for sample in decollate_batch(batch)]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("loader", [TypedLoader, torch.utils.data.DataLoader])
def test_a_prediction_is_inverted_and_saved_as_with_monais_loader(files, tmp_path, loader, workers):
    steps = prepare(transforms.ResizeWithPadOrCropd(KEYS, (16, 16, 16)))
    dataset = Dataset(files, steps)
    theirs = decollated(DataLoader(dataset, batch_size=2))
    ours = decollated(loader(typed(dataset, Scan), batch_size=2, num_workers=workers))
    assert_like_the_scans(saved(ours, steps, tmp_path / "a"), saved(theirs, steps, tmp_path / "b"))


def test_unbatch_takes_the_padding_off_scans_of_different_sizes(files, tmp_path):
    steps = prepare()
    dataset = Dataset(files, steps)
    theirs = decollated(DataLoader(dataset, batch_size=1))
    [batch] = TypedLoader(typed(dataset, Scan), batch_size=4)
    ours = batch.to("cpu", torch.float32).unbatch()
    assert_like_the_scans(saved(ours, steps, tmp_path / "a"), saved(theirs, steps, tmp_path / "b"))


def test_parts_of_a_batch_keep_each_scans_affine_and_history(files, tmp_path):
    steps = prepare()
    dataset = Dataset(files, steps)
    theirs = decollated(DataLoader(dataset, batch_size=1))
    [batch] = TypedLoader(typed(dataset, Scan), batch_size=4)
    backwards = batch.select(slice(None, None, -1))
    ours = Scan.concat(backwards.split(1)[::-1]).unbatch()
    assert_like_the_scans(saved(ours, steps, tmp_path / "a"), saved(theirs, steps, tmp_path / "b"))


def test_plain_input_and_headers_that_do_not_stack_are_batched():
    def scan(**meta):
        return MetaTensor(torch.zeros(1, 2, 2, 2), torch.tensor(AFFINE), meta), np.zeros(
            (1, 2, 2, 2)
        )

    batch = Scan.collate([scan(slices=np.arange(2)), scan(slices=np.arange(3))])
    assert batch.label.affine.tolist() == [np.eye(4).tolist()] * 2
    assert batch.image.affine.tolist() == [AFFINE.tolist()] * 2
    assert [len(each) for each in batch.image.meta["slices"]] == [2, 3]
