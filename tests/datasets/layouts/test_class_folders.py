"""A folder of images or recordings is a dataset, and no file in it is passed over in silence."""

import numpy as np
import pytest
import soundfile
import torch
from jaxtyping import UInt8
from PIL import Image
from torch import Tensor

from tests.datasets.layouts.made import column, errors_of, photos, unread_in, write
from typedata import Schema, TypedataError, check, field, save_dataset, typed


@pytest.fixture
def pets(tmp_path):
    return photos(tmp_path / "pets", "dog/b.PNG", "dog/a.JPEG", "cat/young/z.png", "cat/é 1.jpg")


def test_each_folder_is_a_class(pets):
    dataset = typed(pets)
    assert column(dataset, "path") == ["cat/é 1.jpg", "cat/young/z.png", "dog/a.JPEG", "dog/b.PNG"]
    assert column(dataset, "label") == [0, 0, 1, 1] and dataset.classes == ["cat", "dog"]
    assert np.array_equal(dataset[3].image.permute(1, 2, 0), Image.open(pets / "dog/b.PNG"))


def test_without_folders_there_is_no_label(pets):
    dataset = typed(pets / "dog")
    assert list(dataset[0]) == ["image", "path"] and dataset.classes is None


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.long)])
def test_workers_give_the_same_batches_from_another_working_folder(pets, monkeypatch, method):
    monkeypatch.chdir(pets)
    dataset = typed(".")
    monkeypatch.undo()
    loader = dataset.dataloader(2, num_workers=1, multiprocessing_context=method)
    assert list(loader) == list(dataset.dataloader(2))


def test_a_schema_of_ones_own_gets_the_classes_by_name(pets):
    class Pet(Schema, extra="ignore"):
        image: UInt8[Tensor, "1 30 40"] = field(image_mode="L")
        label: int = field(classes=["fish", "dog", "cat"])

    dataset = typed(pets, Pet)
    assert column(dataset, "label") == [2, 2, 1, 1] and dataset.classes == ["fish", "dog", "cat"]
    assert check(pets, schema=Pet).ok and not check(dataset).warnings
    with pytest.raises(TypedataError, match=r"label has the classes \['cat', 'dog'\]"):
        typed(pets, Pet.replace(fields={"label": {"classes": ["cat", "fox"]}}))


def test_a_transform_gets_decoded_samples(pets):
    dataset = typed(pets, transform=lambda pet: {**pet, "image": pet.image.flip(-1)})
    assert torch.equal(dataset[0].image, typed(pets)[0].image.flip(-1))


def test_what_systems_leave_behind_is_no_data(pets):
    for name in [".DS_Store", "cat/._a.jpg", "dog/Thumbs.db", "README.txt", "__MACOSX/._cat"]:
        write(pets / name, "x")
    photos(pets, ".ipynb_checkpoints/a.png")
    (pets / "dog" / "up").symlink_to(pets)
    assert len(typed(pets)) == 4 and not unread_in(pets)


def test_a_file_of_another_kind_is_named(pets, caplog):
    write(pets / "dog/c.heic", "x")
    assert unread_in(pets) == ["1 file that no sample reads: dog/c.heic"]
    assert len(typed(pets)) == 4 and "dog/c.heic" in caplog.text


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("labels.csv", "labels.csv may hold labels"),
        ("loose.png", "loose.png lies beside the folders of classes"),
        ("dog/bark.wav", r"both images \(cat/.*\) and audio \(dog/bark.wav\)"),
    ],
)
def test_what_leaves_the_labels_in_doubt_is_refused_and_a_glob_chooses(pets, name, message):
    write(pets / name, "x")
    with pytest.raises(TypedataError, match=message):
        typed(pets)
    assert column(typed(pets / "*" / "*.*G"), "path") == ["dog/a.JPEG", "dog/b.PNG"]


@pytest.mark.parametrize("pair", ["image label", "imgs masks", "train/Images train/GT"])
def test_images_and_their_masks_are_not_two_classes(tmp_path, pair):
    with pytest.raises(TypedataError, match="look like images and their masks"):
        typed(photos(tmp_path, *(f"{folder}/0.png" for folder in pair.split())))


@pytest.mark.parametrize("around", ["PetImages", "a/b", "{split}/images", "{split}/{split}"])
def test_a_folder_around_all_the_classes_is_no_class(tmp_path, around):
    for split in ("train", "val"):
        photos(tmp_path / around.format(split=split), "cat/young/a.png", "dog/b.png")
    dataset = typed(tmp_path, split="val" if "split" in around else None)
    assert dataset.classes == ["cat", "dog"] and column(dataset, "label") == [0, 1]


def test_the_only_class_of_a_split_is_still_a_class(tmp_path):
    photos(tmp_path, "train/cat/a.png", "train/dog/b.png", "val/dog/young/c.png")
    assert column(typed(tmp_path, split="val"), "label") == [1]


def test_a_class_may_be_called_mask(tmp_path):
    assert typed(photos(tmp_path, "mask/0.png", "no_mask/0.png")).classes == ["mask", "no_mask"]


def test_a_class_stays_together_as_in_image_folder(tmp_path):
    paths = ["cat/a.png", "cat/young/b.png", "cat-like/c.png"]  # as text, - comes before /
    assert column(typed(photos(tmp_path, *paths)), "path") == paths


def test_a_table_beside_images_stays_a_table(pets):
    class Row(Schema):
        file: str

    write(pets / "rows.jsonl", {"file": "dog/b.PNG"})
    assert column(typed(pets, Row), "file") == ["dog/b.PNG"]


def test_an_exclude_file_finds_a_cut_image_after_others_were_added(pets, tmp_path):
    write(pets / "dog/b.PNG", (pets / "dog/b.PNG").read_bytes()[:200])
    assert list(errors_of(pets)) == ["dog/b.PNG"]
    check(pets).write_exclude(tmp_path / "bad.yaml")
    dataset = typed(photos(pets, "cat/a.png"), exclude=tmp_path / "bad.yaml")
    assert len(dataset) == 4 and check(dataset).ok


def test_it_can_be_saved(pets, tmp_path):
    assert list(save_dataset(typed(pets), tmp_path / "saved")) == list(typed(pets))


def test_a_checkpoint_knows_its_files(pets):
    loader = typed(pets).dataloader(1)
    next(iter(loader))
    state = loader.state_dict()
    (pets / "dog/b.PNG").rename(pets / "dog/c.png")
    resumed = typed(pets).dataloader(1)
    with pytest.raises(TypedataError, match="data"):
        resumed.load_state_dict(state)
        next(iter(resumed))


@pytest.mark.parametrize("channels", [1, 2])
def test_recordings_have_the_commonest_rate_and_another_is_an_error(tmp_path, channels):
    for name, rate in {"no/0.wav": 44100, "no/1.flac": 8000, "yes/0.WAV": 8000}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        soundfile.write(tmp_path / name, np.full((50, channels), 0.5), rate)
    [(name, error)] = errors_of(tmp_path).items()
    assert name == "no/0.wav" and "expected a sample rate of 8000, got 44100" in error
    sample = typed(tmp_path)[2]
    assert sample.label == 1 and sample.audio.shape == ((50,) if channels == 1 else (2, 50))


def test_the_spoken_digits_give_padded_batches(public_data):
    folder = public_data / "speech_fsdd"
    batch = next(iter(typed(folder).dataloader(16, shuffle=True, seed=0)))
    assert len(set(batch.time_lengths.tolist())) > 1
    for path, audio, length in zip(batch.path, batch.audio, batch.time_lengths, strict=True):
        assert np.array_equal(audio[:length], soundfile.read(folder / path, dtype="float32")[0])
        assert not audio[length:].any()
