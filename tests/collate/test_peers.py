"""The collates that users know are oracles for ours."""

import warnings

import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.conftest import ROOT
from tests.declaring import floats, ints, schema
from typedata import Ragged, computed, field, load_schema

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # of their own use of torch
    from torch_geometric.data import Batch, Data
    from transformers import (
        DataCollatorForSeq2Seq,
        DataCollatorWithFlattening,
        PreTrainedTokenizerFast,
    )

PAIRS = [("a b c", "c"), ("b", "a a b b c"), ("c a b a c b a", "b a")]


def tokenizer(side):
    core = Tokenizer(models.WordLevel({"a": 0, "b": 1, "c": 2, "<pad>": 3}))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    return PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<pad>", padding_side=side)


@pytest.mark.parametrize("seed", range(3))
def test_packed_graphs_equal_pygs(seed):
    made = schema(
        Ragged("nodes edges", pack=True),
        x=floats("nodes 3"),
        edge_index=(ints("2 edges"), field(index_into="nodes")),
        edge_attr=floats("edges 2"),
        y=ints(""),
    )
    samples = [made.example(seed * 9 + k) for k in range(8)] + [made.example(edges=0)]
    graphs = [Data(**sample) for sample in samples]
    ours, theirs = made.collate(graphs), Batch.from_data_list(graphs)
    for key in ("x", "edge_index", "edge_attr", "y"):
        assert torch.equal(ours[key], theirs[key])
    assert torch.equal(ours.segments_of("nodes"), theirs.batch)
    assert ours.offsets_of("nodes").tolist() == theirs.ptr.tolist()


@pytest.mark.parametrize("multiple", [None, 4])
@pytest.mark.parametrize("side", ["right", "left"])
def test_padded_tokens_equal_the_seq2seq_collators(side, multiple):
    layout = {"padding_side": side, "pad_to_multiple_of": multiple}
    made = schema(
        [Ragged("source", **layout), Ragged("target", lengths=False, **layout)],
        input_ids=(ints("source"), field(pad=3)),
        attention_mask=(ints("source"), computed(mask_of="source")),
        labels=(ints("target"), field(ignore_index=-100)),
    )
    encode = tokenizer(side)
    samples = [encode(text, text_target=to, return_token_type_ids=False) for text, to in PAIRS]
    ours = made.collate(samples)
    assert ours == DataCollatorForSeq2Seq(encode, pad_to_multiple_of=multiple)(samples)


def test_packed_tokens_equal_the_flattening_collators():
    made = load_schema(ROOT / "schemas" / "causal_lm_packed.yaml")
    documents = tokenizer("right")([text for text, _ in PAIRS]).input_ids
    samples = [{"input_ids": ids, "labels": ids} for ids in documents]
    assert made.collate(samples) == DataCollatorWithFlattening()(samples)

    batch = made.replace(ragged={"seq": {"lengths": True}}).collate(samples)
    theirs = DataCollatorWithFlattening(return_flash_attn_kwargs=True, return_seq_idx=True)(samples)
    assert torch.equal(batch.offsets_of("seq"), theirs["cu_seq_lens_q"])
    assert batch.segments_of("seq").tolist() == theirs["seq_idx"].tolist()
