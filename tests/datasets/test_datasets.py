import copy
import pickle
import traceback

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset

from tests.samples import WORKERS, Draws, Text, Texts, ids, text
from typedata import SampleError, SchemaError, TypedDataset, TypedLoader, dump_schema, typed

ROUTES = {
    "index": lambda data: data[3],
    "negative index": lambda data: data[-2],
    "numpy index": lambda data: data[np.int64(3)],
    "iteration": list,
    "getitems": lambda data: data.__getitems__([0, 3]),
    "subset": lambda data: Subset(data, [3])[0],
    "concat": lambda data: ConcatDataset([Texts(2), data])[5],
    "stock loader": lambda data: list(DataLoader(data, batch_size=2)),
    "loader": lambda data: list(data.dataloader(batch_size=2)),
    "loader of a subset": lambda data: list(TypedLoader(Subset(data, [4, 3]), num_workers=1)),
    "loader of a concat": lambda data: list(TypedLoader(ConcatDataset([Texts(2), data]), 3)),
    "own collate": lambda data: list(data.dataloader(collate_fn=len)),
}


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_names_the_sample_by_its_own_index(route):
    with pytest.raises(SampleError, match=r"Texts\[3\] does not match Text") as caught:
        ROUTES[route](Texts(5, bad=[3]))
    assert (caught.value.index, caught.value.field) == (3, "tokens")


def test_only_an_index_outside_the_dataset_is_an_index_error():
    data = Texts(3)
    assert [sample.id for sample in data] == [0, 1, 2]
    for index in (3, -4):
        with pytest.raises(IndexError, match="has 3 samples"):
            data[index]
    with pytest.raises(TypeError, match="Subset"):
        data[:2]


def normalise(mean):
    return mean[0]


class Transformed(Texts):
    def __getitem__(self, i):
        normalise(() if i == 2 else (0.5,))
        return super().__getitem__(i)


@pytest.mark.parametrize("workers", WORKERS)
def test_an_exception_in_getitem_keeps_its_message_and_traceback(workers):
    with pytest.raises(SampleError, match=r"Transformed\[2\] could not be read") as caught:
        list(Transformed().dataloader(batch_size=4, **workers))
    assert caught.value.index == 2
    assert isinstance(caught.value.__cause__, IndexError)
    assert "IndexError: tuple index out of range" in str(caught.value)
    assert "in normalise: return mean[0]" in str(caught.value)
    assert "in normalise" in "".join(traceback.format_exception(caught.value.__cause__))


def test_a_for_loop_does_not_take_an_index_error_for_the_end():
    with pytest.raises(SampleError, match=r"Transformed\[2\]"):
        list(Transformed())


def test_class_and_text_survive_a_stock_loaders_worker():
    with pytest.raises(SampleError, match=r"(?s)Transformed\[2\].*tuple index out of range"):
        list(DataLoader(Transformed(), batch_size=4, num_workers=1))


def test_a_filtered_series_gets_the_iloc_hint():
    series = pd.Series([0, 1, 2])
    data = typed(series[series > 0], Text, transform=text)
    with pytest.raises(SampleError, match=r"(?s)Series\[0\].*KeyError: 0.*iloc"):
        data[0]


def test_an_error_of_the_users_own_validate_gains_the_index():
    class Own(Texts):
        def __getitem__(self, i):
            return Text(id=i, tokens=[0.5])

    with pytest.raises(SampleError, match=r"^Own\[4\] does not match Text\n  tokens:") as caught:
        Own()[4]
    assert (caught.value.index, caught.value.field) == (4, "tokens")


@pytest.mark.long
def test_super_gives_raw_data_and_only_the_outermost_call_checks():
    class Mended(Texts):
        def __getitem__(self, i):
            raw = super().__getitem__(i)
            assert type(raw) is dict
            return {**raw, "tokens": [abs(token) for token in raw["tokens"]]}

    class Child(Mended):
        pass

    assert Child(bad=[0])[0].tokens.tolist() == [1]


@pytest.mark.parametrize("base", [object, Dataset])
@pytest.mark.parametrize("typed_first", [True, False])
def test_an_inherited_getitem_is_checked(base, typed_first):
    class Legacy(base):
        def __len__(self):
            return 2

        def __getitem__(self, i):
            return {"id": i, "tokens": [-i]}

        def __iter__(self):
            yield "unchecked"

    class Before(TypedDataset[Text], Legacy): ...

    class After(Legacy, TypedDataset[Text]): ...

    data = Before() if typed_first else After()
    assert isinstance(data[0], Text)
    with pytest.raises(SampleError, match=r"\[1\]"):
        list(data)


class Batched(Texts):
    calls = 0

    def __getitems__(self, indices):
        self.calls += 1
        return [Texts.__getitem__(self, i) for i in indices]


def test_a_users_getitems_is_used_and_checked():
    data = Batched(6, bad=[4])
    assert next(iter(data.dataloader(batch_size=3))).id.tolist() == [0, 1, 2]
    assert data.calls == 1
    for read in (lambda: data.__getitems__([4]), lambda: list(typed(data, Text).dataloader(3))):
        with pytest.raises(SampleError, match=r"Batched\[4\]"):
            read()
    with pytest.raises(SampleError, match=r"(?s)Batched\[1\].*file 1 is gone"):
        Batched(6, unreadable=[1]).__getitems__([0, 1, 2])


def test_a_base_class_getitems_does_not_bypass_a_new_getitem():
    class Shifted(Batched):
        def __getitem__(self, i):
            return text(i + 10)

    assert ids(Shifted(2).dataloader(batch_size=2)) == [[10, 11]]


def test_a_getitems_that_loses_samples_is_refused():
    class Lossy(Texts):
        def __getitems__(self, indices):
            return [text(i) for i in indices[1:]]

    with pytest.raises(ValueError, match="gave 1 samples for 2 indices"):
        list(Lossy().dataloader(batch_size=2))


def test_a_cached_sample_that_was_edited_in_place_is_checked_again():
    samples = [Text.validate(text(i)) for i in range(2)]
    samples[1].tokens[0] = -5
    with pytest.raises(SampleError, match=r"list\[1\]"):
        list(typed(samples, Text).dataloader(batch_size=2))


def test_a_relative_schema_path_is_sought_upward_from_the_module(tmp_path, monkeypatch):
    (tmp_path / "schemas").mkdir()
    (tmp_path / "src").mkdir()
    dump_schema(Text, tmp_path / "schemas" / "text.yaml")
    (tmp_path / "src" / "filed.py").write_text(
        "from typedata import TypedDataset, typed\n"
        "class Filed(TypedDataset, schema='schemas/text.yaml'): ...\n"
        "wrapped = typed([(1, [2])], 'schemas/text.yaml')\n"
    )
    monkeypatch.syspath_prepend(tmp_path / "src")
    import filed

    assert filed.Filed.schema is filed.wrapped.schema
    assert filed.wrapped[0] == Text(id=1, tokens=[2])
    with pytest.raises(SchemaError, match="no such schema file"):
        typed([], "schemas/none.yaml")


def test_a_schema_can_be_set_at_run_time_and_none_is_an_error():
    class Late(TypedDataset):
        def __len__(self):
            return 2

        def __getitem__(self, i):
            return text(i)

    data = Late()
    with pytest.raises(SchemaError, match=r"Late\(TypedDataset\[MySchema\]\)"):
        data[0]
    data.schema = Text.replace(fields={"tokens": {"pad": 9}})
    assert next(iter(data.dataloader(batch_size=2))).tokens[0, -1] == 9


def test_a_class_or_a_loader_in_place_of_a_dataset_is_refused():
    with pytest.raises(TypeError, match=r"call Texts\(\) first"):
        typed(Texts, Text)
    with pytest.raises(TypeError, match=r"pass its \.dataset"):
        typed(DataLoader(Texts()), Text)


def test_the_parent_reads_no_sample_unasked():
    data = Texts()
    loader = data.dataloader(max_tokens=30, num_workers=1)
    assert len(list(loader)) == len(loader)
    assert data.reads == []


def draws(loader):
    return {
        int(i): tuple(row) for b in loader for i, row in zip(b.id, b.tokens.tolist(), strict=True)
    }


def test_rng_is_fixed_by_seed_epoch_and_index_whatever_the_workers():
    runs = []
    for workers in WORKERS:
        loader = Draws().dataloader(batch_size=3, shuffle=True, seed=5, **workers)
        runs.append([draws(loader), draws(loader)])
    assert runs[0] == runs[1] == runs[2]
    other_seed = draws(Draws().dataloader(seed=6))
    assert len({row[1] for epoch in (*runs[0], other_seed) for row in epoch.values()}) == 24


@pytest.mark.parametrize("where", ["nowhere", "loader", "sampler", "dataset"])
@pytest.mark.parametrize("method", ["process", "thread"])
def test_epochs_reach_persistent_workers(where, method):
    data = Draws()
    loader = data.dataloader(4, num_workers=2, persistent_workers=True, worker_method=method)
    for epoch in (0, 1, 2) if where == "nowhere" else (0, 7, 7, 2):
        if where != "nowhere":
            {"loader": loader, "sampler": loader.sampler, "dataset": data}[where].set_epoch(epoch)
        assert {row[0] for row in draws(loader).values()} == {epoch}


@pytest.mark.long
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_a_datasets_epoch_reaches_a_stock_loaders_persistent_workers(context):
    data = typed(Draws(), Text)
    loader = DataLoader(
        data, 4, num_workers=1, persistent_workers=True, multiprocessing_context=context
    )
    seen = []
    for epoch in range(3):
        data.set_epoch(epoch)
        seen.append(draws(loader)[0])
    assert [row[0] for row in seen] == [0, 1, 2]
    assert len({row[1] for row in seen}) == 3


def test_two_loaders_on_one_dataset_keep_their_own_epochs():
    data = Draws()
    train = TypedLoader(Subset(data, range(4)), seed=0)
    valid = TypedLoader(Subset(data, range(4, 8)), seed=0)
    train.set_epoch(5)
    told = []
    for batch in train:
        told.append(int(batch.tokens[0, 0]))
        list(valid)
    assert told == [5] * 4
    assert draws(train)[0][0] == 6


def test_a_loader_over_a_wrapper_does_not_set_the_epoch_of_another():
    data = Draws()
    train = data.dataloader(8)
    for epoch in range(3):
        assert draws(train)[0][0] == epoch
        list(typed(Subset(data, [0]), Text).dataloader())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda data: pickle.loads(pickle.dumps(data))])
def test_a_copied_dataset_has_an_epoch_of_its_own(clone):
    data = Draws()
    data.set_epoch(3)
    copied = clone(data)
    assert torch.equal(copied[0].tokens, data[0].tokens)
    copied.set_epoch(4)
    assert data[0].tokens[0] == 3


def test_typed_shows_the_wrapped_datasets_data_and_hides_its_methods():
    class Folder(list):
        classes = ["cat", "dog"]

    data = typed(Folder([text(0)]), Text)
    assert data.classes == ["cat", "dog"]
    with pytest.raises(AttributeError, match=r"unchecked data\. Use \.dataset\.pop"):
        data.pop()
    assert not hasattr(data, "targets")
