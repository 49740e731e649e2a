"""Packed rows give a trainer the loss of padded ones, or are refused."""

import random
import warnings
from itertools import product

import numpy as np
import pytest
import torch

from tests.integrations.language import VOCABULARY, chats, llama, tokenized, tokenizer
from tests.integrations.test_trainer import Padded, Rows, arguments, in_order, run, table
from tests.ranks import join, on_two_ranks
from typedata import TypedataError, typed_trainer

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("default:::(transformers|trl)")]

OWN_OPTIONS = {
    "mixtral": {"num_local_experts": 4},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
}
LEAKS = "does not keep packed documents apart"


def tiny(kind, **options):
    """With the usual small weights, so that a leak moves the logits only a little."""
    import transformers as hf

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    tokens = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    options |= sizes | heads | tokens | OWN_OPTIONS.get(kind, {})
    torch.manual_seed(0)
    return hf.AutoModelForCausalLM.from_config(hf.AutoConfig.for_model(kind, **options))


def trainer_of(model, schema, folder, collator=None, rows=None, **options):
    from transformers import Trainer

    cls = typed_trainer(Trainer, schema, collate="trainer" if collator else "schema")
    data = table(tokenized(12)) if rows is None else rows
    return cls(model, in_order(folder, **options), collator, data, data)


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        *product(["bloom", "mpt", "mamba"], [torch.float32, torch.bfloat16]),
        ("lfm2", torch.float32),  # its attention keeps them apart, and its convolution does not
    ],
)
def test_a_model_that_attends_across_documents_is_refused(kind, dtype, tmp_path):
    with pytest.raises(TypedataError, match=LEAKS):
        trainer_of(tiny(kind).to(dtype), Rows, tmp_path)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kind", ["gpt2", "mixtral"])
def test_one_that_does_not_gives_the_loss_of_padded_rows(kind, dtype, tmp_path):
    packed, padded = (
        trainer_of(tiny(kind).to(dtype), schema, tmp_path).evaluate()["eval_loss"]
        for schema in (Rows, Padded)
    )
    assert packed == pytest.approx(padded, rel=1e-5 if dtype is torch.float32 else 1e-2)


def test_rows_that_the_collator_packs_are_tried_too_and_padded_ones_are_not(tmp_path):
    from transformers import DataCollatorWithFlattening
    from trl import SFTTrainer

    with pytest.raises(TypedataError, match=LEAKS):
        trainer_of(tiny("bloom"), Padded, tmp_path, DataCollatorWithFlattening()).train()
    config = arguments(tmp_path, "SFTConfig", packing=True, max_length=64)
    cls = typed_trainer(SFTTrainer, Padded, collate="trainer")
    with pytest.raises(TypedataError, match=LEAKS):
        cls(tiny("bloom"), config, None, table(chats(12)), processing_class=tokenizer()).train()
    one_in_each_row = Rows.replace(ragged={"seq": {"pack": False}})
    for schema in (Padded, one_in_each_row):
        assert trainer_of(tiny("bloom"), schema, tmp_path).train().global_step == 3


def test_labels_need_ignore_first_just_where_the_loss_shifts_them(tmp_path):
    import transformers as hf

    crossing = Rows.replace(fields={"labels": {"ignore_first": False}})
    with pytest.raises(TypedataError, match="needs ignore_first"):
        trainer_of(tiny("gpt2"), crossing, tmp_path)
    tagger = hf.LlamaForTokenClassification(tiny("llama", num_labels=VOCABULARY).config)
    assert trainer_of(tagger, crossing, tmp_path).train().global_step == 3


class Opaque(torch.utils.data.Dataset):
    """Shows no columns."""

    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]


def test_rows_that_trl_has_packed_need_its_collator(tmp_path):
    from transformers import DataCollatorForSeq2Seq
    from trl import SFTTrainer, pack_dataset

    packed = pack_dataset(table(tokenized(24)), 40, "bfd")
    for rows in (packed, packed.to_iterable_dataset(), list(packed), Opaque(packed)):
        for schema in (Padded, Rows):
            with pytest.raises(TypedataError, match="packed already"):
                trainer_of(llama(), schema, tmp_path, rows=rows).train()
    with pytest.raises(TypedataError, match="packed already"):
        trainer_of(llama(), Padded, tmp_path, DataCollatorForSeq2Seq(tokenizer()), packed).train()

    def sft(cls):
        config = in_order(tmp_path, "SFTConfig")
        return run(cls(llama(), config, None, packed, packed, processing_class=tokenizer()))

    with pytest.raises(TypedataError, match="packed already"):
        sft(typed_trainer(SFTTrainer, Padded))
    assert sft(typed_trainer(SFTTrainer, Padded, collate="trainer")) == sft(SFTTrainer)
    unpacked = table([{**row, "seq_lengths": len(row["labels"])} for row in tokenized(12)])
    assert trainer_of(llama(), Padded, tmp_path, rows=unpacked).train().global_step == 3


def test_a_trainers_collator_pads_labels_that_declare_no_ignore_index(tmp_path):
    from transformers import DataCollatorForSeq2Seq

    undeclared = {"classes": None, "ignore_index": None, "min_labels": None}
    bare, collator = (
        Padded.replace(fields={"labels": undeclared}),
        DataCollatorForSeq2Seq(tokenizer()),
    )
    due = run(trainer_of(llama(), Padded, tmp_path, collator))
    assert run(trainer_of(llama(), bare, tmp_path, collator)) == due


def draws():
    return random.random(), np.random.random(), torch.rand(()).item()


def test_the_trial_leaves_the_model_and_the_generators_as_they_were(tmp_path):
    model, modes = llama(attention_dropout=0.5).train(), []
    model.lm_head.eval()
    model.register_forward_pre_hook(lambda module, _: modes.append((module.training, draws())))
    trainer_of(llama(), Padded, tmp_path)  # a trainer seeds them
    due = draws()
    trainer_of(model, Rows, tmp_path)
    assert draws() == due
    assert modes and not any(training for training, _ in modes)
    assert model.model.training and not model.lm_head.training


def test_a_trial_that_cannot_run_warns_once(tmp_path):
    def refuse_short_rows(module, arguments, keywords):
        assert keywords["input_ids"].shape[1] == 40, "a row of 40"

    model = llama()
    model.register_forward_pre_hook(refuse_short_rows, with_kwargs=True)
    with pytest.warns(UserWarning, match="could not try.*a row of 40") as caught:
        assert trainer_of(model, Rows, tmp_path).train().global_step == 3
    assert sum("could not try" in str(each.message) for each in caught) == 1


def on_each_rank(folder):
    from transformers import DataCollatorWithFlattening

    join()
    warnings.simplefilter("ignore")
    outcomes = []
    for kind in ("gpt2", "mamba"):
        for schema, collator in [(Rows, None), (Padded, DataCollatorWithFlattening())]:
            try:
                outcomes.append(
                    trainer_of(tiny(kind), schema, folder, collator).train().global_step
                )
            except TypedataError as error:
                outcomes.append(LEAKS in str(error))
    return outcomes


def test_every_rank_comes_to_the_same_verdict(tmp_path):
    assert on_two_ranks(on_each_rank, tmp_path) == [[3, 3, True, True]] * 2
