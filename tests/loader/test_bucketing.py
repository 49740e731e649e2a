import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from jaxtyping import Int64, UInt8
from torch import Tensor
from torch.utils.data import Subset, WeightedRandomSampler

from tests.samples import Text, Texts, flat, ids, length_of
from typedata import Ragged, SampleError, Schema, TypedataError, TypedLoader, typed


def texts(lengths, schema=Text):
    return typed([(i, [1] * n) for i, n in enumerate(lengths)], schema)


LAYOUTS = [{}, {"pad_to_multiple_of": 4}, {"pad_to": [8, 32]}, {"pack": True}, {"pack": "row"}]
LAYOUTS += [{"max_length": 5, "truncate": "left"}]


@given(
    lengths=st.lists(st.integers(0, 30), min_size=1, max_size=60),
    budget=st.integers(32, 100),
    layout=st.sampled_from(LAYOUTS),
    shuffle=st.booleans(),
)
def test_the_budget_holds_and_len_is_the_same_every_epoch(lengths, budget, layout, shuffle):
    data = texts(lengths, Text.replace(ragged={"seq": layout}))
    loader = data.dataloader(max_tokens=budget, lengths=lengths, shuffle=shuffle, seed=0)
    for _ in range(3):
        batches = list(loader)
        assert len(batches) == len(loader)
        assert max(batch.tokens.numel() for batch in batches) <= budget
        assert sorted(flat(ids(batches))) == list(range(len(lengths)))


def assert_bucketing_pays(lengths):
    loader = texts(lengths).dataloader(32, shuffle=True, bucket_by="seq", seed=0)
    first = {frozenset(batch) for batch in ids(loader)}
    assert loader.stats.padding_share <= 0.10
    assert len(first & {frozenset(batch) for batch in ids(loader)}) < len(first) / 10

    loader = texts(lengths).dataloader(max_tokens=512, shuffle=True, seed=0)
    for _ in range(2):
        sizes = [batch.tokens.numel() for batch in loader]
        assert max(sizes) <= 512
        assert sum(lengths) >= 0.85 * 512 * len(sizes)


def test_little_padding_and_new_batches_each_epoch():
    assert_bucketing_pays(np.random.default_rng(0).gamma(1.6, 8, 2000).astype(int) + 1)


def test_little_padding_and_new_batches_on_real_sentences(public_data):
    [file] = (public_data / "text_ud_ewt").glob("*.conllu")
    sentences = file.read_text(encoding="utf-8").strip().split("\n\n")
    lengths = [sum(row.split("\t")[0].isdigit() for row in s.split("\n")) for s in sentences]
    assert (len(lengths), sum(lengths)) == (2001, 25147)
    assert_bucketing_pays(lengths)


def test_batches_change_even_when_no_two_lengths_are_equal():
    loader = texts(range(1000, 1400)).dataloader(8, shuffle=True, bucket_by="seq", seed=0)
    assert len(set(map(frozenset, ids(loader))) & set(map(frozenset, ids(loader)))) < 5


def test_samples_of_one_length_fill_the_budget():
    loader = texts([512] * 400).dataloader(max_tokens=2048, shuffle=True, lengths=[512] * 400)
    assert len(loader) <= 101


@pytest.mark.parametrize("size", [{"batch_size": 8, "bucket_by": "seq"}, {"max_tokens": 40}])
def test_on_top_of_a_weighted_sampler(size):
    sampler = WeightedRandomSampler([0.0] * 50 + [1.0] * 25 + [9.0] * 25, 600)
    loader = Texts(100).dataloader(sampler=sampler, seed=0, **size)
    for _ in range(5):
        batches = ids(loader)
        drawn = np.array(flat(batches))
        assert (len(batches), len(drawn)) == (len(loader), 600)
        assert drawn.min() >= 50
        assert 0.85 < (drawn >= 75).mean() < 0.95
        assert loader.stats.padding_share < 0.15


def test_drop_last_does_not_always_drop_the_longest():
    loader = Texts(11).dataloader(2, shuffle=True, bucket_by="seq", drop_last=True, seed=0)
    dropped = {i for _ in range(10) for i in set(range(11)) - set(flat(ids(loader)))}
    assert len(dropped) > 3


class Picture(Schema, ragged=[Ragged("h w", pad_to_multiple_of=2), "words"]):
    image: UInt8[Tensor, "h w"]
    caption: Int64[Tensor, "words"]


def test_dims_of_one_field_multiply_and_those_of_others_add():
    sizes = np.random.default_rng(0).integers(4, 40, (600, 3))
    data = typed([(torch.zeros(h, w, dtype=torch.uint8), [0] * n) for h, w, n in sizes], Picture)
    plain = data.dataloader(8, shuffle=True, seed=0)
    bucketed = data.dataloader(8, shuffle=True, seed=0, bucket_by="h w")
    list(plain), list(bucketed)
    assert bucketed.stats.padding_share < plain.stats.padding_share / 2
    loader = data.dataloader(shuffle=True, seed=0, bucket_by=["h", "w", "words"], max_tokens=5000)
    costs = [batch.image.numel() + batch.caption.numel() for batch in loader]
    assert (len(costs), loader.stats.samples) == (len(loader), 600)
    assert 3500 < np.mean(costs) <= max(costs) <= 5000
    with pytest.raises(TypedataError, match="max_tokens needs bucket_by"):
        data.dataloader(max_tokens=5000)


def test_one_scan_finds_the_lengths_and_shows_progress(capsys):
    data = Texts(30)
    loader = data.dataloader(max_tokens=40)
    assert len(loader) == len(loader) > 0
    assert data.reads == list(range(30))
    assert "Measuring 30 samples" in capsys.readouterr().err
    data.reads.clear()
    assert len(data.dataloader(max_tokens=40, lengths=list(map(length_of, range(30))))) == len(
        loader
    )
    assert data.reads == []


def test_a_sample_larger_than_the_budget_is_named_or_skipped():
    data = Subset(texts([3, 2, 9, 3]), [1, 2, 3])
    with pytest.raises(SampleError, match=r"(?s)list\[2\].*max_tokens=8 elements, got 9"):
        list(TypedLoader(data, max_tokens=8))
    loader = TypedLoader(data, max_tokens=8, on_error="skip")
    assert sorted(flat(ids(loader))) == [1, 3]
    assert [error.index for error in loader.errors] == [2]


def test_wrong_lengths_never_break_the_budget():
    with pytest.raises(SampleError, match=r"(?s)list\[1\].*longer than planned"):
        list(texts([2, 7, 2]).dataloader(max_tokens=8, lengths=[2, 2, 2]))
    with pytest.raises(SampleError, match=r"(?s)list\[1\].*longer than planned"):
        list(texts([2, 7, 2]).dataloader(max_tokens=8, lengths=[2, 2, 2], collate_fn=list))
    with pytest.raises(TypedataError, match="each of the dataset's 3 samples"):
        len(texts([2, 7, 2]).dataloader(max_tokens=8, lengths=[2, 2]))


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_bad_samples_do_not_stop_the_scan_or_break_the_budget(on_error):
    data = Texts(40, bad=[5], unreadable=[1, 2, 3])
    loader = data.dataloader(max_tokens=24, shuffle=True, seed=0, on_error=on_error)
    batches = list(loader)
    assert set(flat(ids(batches))) == set(range(40)) - {1, 2, 3, 5}
    assert max(batch.tokens.numel() for batch in batches) <= 24
    assert sorted(error.index for error in loader.errors) == [1, 2, 3, 5]


class Curriculum:
    """Short samples in the first epoch, and long ones after it."""

    def set_epoch(self, epoch):
        self.start = 8 * (epoch > 0)

    def __len__(self):
        return 8

    def __iter__(self):
        return iter(range(self.start, self.start + 8))


def longer_each_epoch():
    lengths = [1] * 8 + [8] * 8
    return texts(lengths).dataloader(sampler=Curriculum(), max_tokens=8, lengths=lengths)


def test_a_loop_that_stops_at_a_len_that_the_epoch_has_outgrown_is_refused():
    loader = longer_each_epoch()
    assert [len(flat(ids(loader))) for _ in range(3)] == [8, 8, 8]
    assert len(ids(itertools.islice(loader, len(loader)))) == 1
    with pytest.raises(TypedataError, match=r"8 batches .* len\(loader\) counts 1\. The last pass"):
        next(iter(loader))
