"""Setting an attribute of what `typed` returns."""

import json

import pytest
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from tests.samples import Text, flat, ids, text
from typedata import TypedLoader, typed


class Windows:
    context, transform = 1, None

    def __len__(self):
        return 2

    def __getitem__(self, i):
        return self.load(i + self.context)

    def load(self, i):
        return text(i)


class Flowing(Windows, IterableDataset):
    def __iter__(self):
        return map(self.__getitem__, range(2))


WRAPPERS = {
    "dataset": lambda: typed(Windows(), Text),
    "with a transform": lambda: typed(Windows(), Text, dict),
    "stream": lambda: typed(Flowing(), Text),
    "wrapped twice": lambda: typed(typed(Windows(), Text), Text),
}


@pytest.mark.parametrize("name", ["context", "transform", "load"])
@pytest.mark.parametrize("kind", WRAPPERS)
def test_an_attribute_of_the_wrapped_dataset_is_refused(kind, name):
    data = WRAPPERS[kind]()
    with pytest.raises(AttributeError, match=rf"Set \.dataset\.{name}\."):
        setattr(data, name, 5)
    assert flat(ids(data.dataloader())) == [1, 2]


def test_following_the_error_has_the_effect():
    data = typed(Windows(), Text)
    data.dataset.context = 5
    assert (data.context, data[0].id) == (5, 5)


def test_any_other_attribute_stays_on_the_wrapper(tmp_path):
    (tmp_path / "rows.jsonl").write_text(json.dumps(text(1)))
    for data in (typed([text(1)], Text), typed(str(tmp_path / "rows.jsonl"), Text)):
        data.split = "train"  # a path has a method of that name
        data.transform = lambda row: text(row["id"] + 1)
        assert (data.split, data[0].id) == ("train", 2)


def set_context(_):
    get_worker_info().dataset.context = 5


@pytest.mark.parametrize("loader_type", [TypedLoader, DataLoader])
def test_in_a_worker_it_goes_to_the_wrapped_dataset(loader_type):
    loader = loader_type(typed(Windows(), Text), num_workers=1, worker_init_fn=set_context)
    assert flat(ids(loader)) == [5, 6]
