"""What a dataset is called, and that our options capture no name that a user has."""

import pytest
from torch.utils.data import ConcatDataset, DataLoader, Subset

from tests.datasets.test_tuples import Rows
from tests.samples import Text, Texts, text
from typedata import SampleError, Schema, TypedataError, TypedLoader, check, typed


class Chat(Texts, name="chat"): ...


@pytest.mark.parametrize("loader", [TypedLoader, DataLoader])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_batch_says_which_dataset_each_sample_is_from(loader, workers):
    data = ConcatDataset([Chat(3), typed([text(0)] * 2, Text, name="code"), Texts(1)])
    batches = list(loader(data, 2, num_workers=workers))
    sources = [batch.to("cpu").sample_sources for batch in batches]
    assert sources == [["chat", "chat"], ["chat", "code"], ["code", "Texts"]]


def test_sources_follow_skips_and_sums_of_streams_and_are_none_without_a_dataset():
    [batch] = TypedLoader(ConcatDataset([Chat(2, bad=[0]), Texts(1)]), 3, on_error="skip")
    assert batch.sample_sources == ["chat", "Texts"]
    first, second = (typed(Rows([text(0)]), Text, name=name) for name in "ab")
    assert next(iter(TypedLoader(first + second, 2))).sample_sources == ["a", "b"]
    assert Text.collate([text(0)]).sample_sources is None


def test_a_field_wins_over_sample_sources():
    class Cited(Schema):
        sample_sources: str

    assert Cited.collate([("a",)]).sample_sources == ["a"]


def test_errors_and_reports_have_the_name():
    with pytest.raises(SampleError, match=r"^chat\[1\]"):
        Chat(bad=[1])[1]
    assert str(check(Chat(bad=[1])).errors[0]).startswith("chat[1]")
    with pytest.raises(TypedataError, match="name must be a string"):
        typed([], Text, name="")


def test_parts_of_one_name_are_told_apart_by_their_position():
    twice = Chat(1)
    data = ConcatDataset([Texts(1), ConcatDataset([twice, Texts(2, bad=[1])]), Subset(twice, [0])])
    loader = TypedLoader(data, 5, on_error="skip")
    [batch] = loader
    assert batch.sample_sources == ["part 0: Texts", "chat", "part 1.1: Texts", "chat"]
    assert str(loader.errors[0]).startswith("part 1.1: Texts[1] does not match")
    assert str(check(data).errors[0]) == str(loader.errors[0])


def test_a_datasets_own_attributes_are_no_options():
    class Own(Texts):
        name, output, many = "mine", "tuple", True

    for data in (Own(bad=[1]), typed(Own(bad=[1]), Text)):
        assert (data.name, data.output, data.many) == ("mine", "tuple", True)
        assert isinstance(data[0], Text)
        with pytest.raises(SampleError, match=r"^Own\[1\]"):
            data[1]


class TakesParameter:
    def __init_subclass__(cls, output=None, **keywords):
        super().__init_subclass__(**keywords)
        cls.taken = output


@pytest.mark.parametrize("order", [1, -1])
def test_a_class_keyword_still_reaches_another_base_that_takes_it(order):
    class Both(*(Texts, TakesParameter)[::order], output="logits", name="both"): ...

    assert Both.taken == "logits"
    assert next(iter(Both().dataloader())).sample_sources == ["both"]


def test_an_object_that_the_dataset_holds_shows_through_even_if_it_is_callable():
    class Tokenizer:
        def __call__(self, words): ...

    inner = Texts()
    inner.tokenizer = Tokenizer()
    data = typed(inner, Text)
    assert data.tokenizer is inner.tokenizer
    assert {"tokenizer", "size", "dataloader"} <= set(dir(data))
