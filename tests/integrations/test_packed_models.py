"""What a model makes of packed rows and of micro-batches."""

import pytest
import torch
from jaxtyping import Int32, Int64
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention

from tests.integrations.language import VOCABULARY, llama, tokenized
from typedata import Ragged, Schema, computed, field, typed

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("default:::transformers")]


class Padded(Schema, ragged="seq"):
    input_ids: Int64[Tensor, "seq"]
    labels: Int64[Tensor, "seq"] = field(ignore_index=-100)
    attention_mask: Int64[Tensor, "seq"] = computed(mask_of="seq")


class Rows(Schema, ragged=Ragged("seq", pack="row", pad_to=40)):
    input_ids: Int64[Tensor, "seq"]
    labels: Int64[Tensor, "seq"] = field(ignore_index=-100, ignore_first=True)
    position_ids: Int64[Tensor, "seq"] = computed(positions_of="seq")
    seq_idx: Int32[Tensor, "seq"] = computed(segments_of="seq")
    cu_seq_lens_q: Int32[Tensor, "_"] = computed(offsets_of="seq")
    cu_seq_lens_k: Int32[Tensor, "_"] = computed(offsets_of="seq")
    max_length_q: int = computed(max_length_of="seq")
    max_length_k: int = computed(max_length_of="seq")


def documents(count):
    """Every token is a label, so that a loss across documents would show."""
    return [{**row, "labels": row["input_ids"]} for row in tokenized(count)]


def loss_and_gradients(batches, attention="sdpa"):
    model = llama(attn_implementation=attention)
    labels = sum((batch.labels[:, 1:] != -100).sum() for batch in batches)
    loss = sum(model(**batch, use_cache=False, num_items_in_batch=labels).loss for batch in batches)
    return loss, torch.autograd.grad(loss, list(model.parameters()))


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_packed_rows_give_the_padded_loss_and_gradients(attention):
    rows = documents(9)
    batch = Rows.collate(rows)
    assert 1 < len(batch.input_ids) < 9 and not batch.mask_of("seq").all()
    due = loss_and_gradients([Padded.collate(rows)], attention)
    torch.testing.assert_close(loss_and_gradients([batch], attention), due)
    del batch["position_ids"]
    assert not torch.isclose(loss_and_gradients([batch], attention)[0], due[0], rtol=1e-3)


@pytest.mark.parametrize("schema", [Padded, Rows])
def test_micro_batches_give_the_whole_batchs_gradient(schema):
    batch = schema.collate(documents(9))
    torch.testing.assert_close(loss_and_gradients(batch.split(4)), loss_and_gradients([batch]))


def test_one_run_equals_the_flattening_collator():
    from transformers import DataCollatorWithFlattening

    rows = documents(5)
    due = DataCollatorWithFlattening(return_flash_attn_kwargs=True, return_seq_idx=True)(rows)
    one_run = Rows.replace(ragged={"seq": {"pad_to": None, "lengths": False}})
    assert one_run.collate(rows) == due


def test_the_offsets_of_rows_are_those_that_transformers_derives():
    from transformers.modeling_flash_attention_utils import prepare_fa_kwargs_from_position_ids

    batch = Rows.collate(documents(9))
    (offsets, _), (longest, _) = prepare_fa_kwargs_from_position_ids(batch.position_ids)
    assert torch.equal(batch.cu_seq_lens_q, offsets) and batch.max_length_q == longest


@pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")
def test_segments_make_a_flex_attention_mask():
    batch = Rows.collate(documents(9))
    segments = batch.segments_of("seq")
    rows, size = segments.shape

    def same_document(row, head, query, key):
        return (segments[row, query] == segments[row, key]) & (key <= query)

    mask = create_block_mask(same_document, rows, None, size, size, device="cpu")
    states = torch.randn(rows, 2, size, 16, generator=torch.Generator().manual_seed(0))
    attended = flex_attention(states, states, states, block_mask=mask)
    pieces = zip(batch.unpad(attended, "_ seq _"), batch.unpad(states, "_ seq _"), strict=True)
    for piece, alone in pieces:
        due = scaled_dot_product_attention(alone, alone, alone, is_causal=True)
        torch.testing.assert_close(piece, due)


def graphs_of(model, batches):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=False)
    for batch in batches:
        torch.testing.assert_close(compiled(batch), model(batch))
    return len(graphs)


def test_a_model_that_reads_the_rows_compiles_one_graph():
    embed = torch.nn.Embedding(VOCABULARY, 1)
    batches = list(typed(documents(80), Rows).dataloader(max_tokens=120, shuffle=True, seed=0))[:-1]
    assert len({batch.batch_size for batch in batches}) > 1

    def model(batch):
        return embed(batch.input_ids)[..., 0] * batch.position_ids * (batch.seq_idx >= 0)

    assert graphs_of(model, batches) == 1


def test_the_methods_of_rows_compile():
    def model(batch):
        return batch.segments_of("seq") + batch.positions_of("seq") * batch.mask_of("seq")

    assert graphs_of(model, [Rows.collate(documents(9))]) == 1
