"""`typed_trainer` around the real trainers, held against what they do on their own."""

import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from jaxtyping import Float32, Int64
from torch import Tensor

from tests.integrations.language import (
    SIZES,
    SPECIAL,
    VOCABULARY,
    chats,
    llama,
    llama_config,
    tokenized,
    tokenizer,
)
from tests.ranks import join, on_two_ranks
from typedata import (
    Ragged,
    SampleError,
    Schema,
    TypedataError,
    computed,
    field,
    typed,
    typed_trainer,
)

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("default:::(transformers|trl)")]

BAD = 7


class Padded(Schema, ragged="seq"):
    input_ids: Int64[Tensor, "seq"] = field(classes=VOCABULARY)
    attention_mask: Int64[Tensor, "seq"] = computed(mask_of="seq")
    labels: Int64[Tensor, "seq"] = field(classes=VOCABULARY, ignore_index=-100, min_labels=1)


class Rows(Schema, ragged=Ragged("seq", pack="row", pad_to=40)):
    input_ids: Int64[Tensor, "seq"] = field(classes=VOCABULARY)
    labels: Int64[Tensor, "seq"] = field(ignore_index=-100, ignore_first=True, min_labels=1)
    position_ids: Int64[Tensor, "seq"] = computed(positions_of="seq")


class Pair(Schema, ragged=Ragged("prompt chosen rejected", min_length=1)):
    prompt_ids: Int64[Tensor, "prompt"] = field(classes=VOCABULARY)
    chosen_ids: Int64[Tensor, "chosen"] = field(classes=VOCABULARY)
    rejected_ids: Int64[Tensor, "rejected"] = field(classes=VOCABULARY)


def table(rows):
    import datasets

    return datasets.Dataset.from_list(rows)


def with_bad_row(count):
    rows = tokenized(count)
    rows[BAD]["labels"] = [-100] * len(rows[BAD]["labels"])
    return rows


def pairs(count):
    both = zip(chats(count), chats(count, seed=1), strict=True)
    return [
        {"prompt": a["messages"][:1], "chosen": a["messages"][1:], "rejected": b["messages"][1:]}
        for a, b in both
    ]


def arguments(folder, kind="TrainingArguments", **options):
    import transformers
    import trl

    defaults = {
        "max_steps": 3,
        "per_device_train_batch_size": 4,
        "per_device_eval_batch_size": 4,
        "learning_rate": 1e-2,
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": [],
        "disable_tqdm": True,
        "use_cpu": True,
        "bf16": False,
    }
    cls = getattr(transformers if kind == "TrainingArguments" else trl, kind)
    return cls(str(folder), **defaults | options)


def losses_of(trainer):
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def run(trainer):
    """The losses of its steps, and of an evaluation."""
    trainer.train()
    return [*losses_of(trainer), trainer.evaluate()["eval_loss"]]


def in_order(folder, kind="TrainingArguments", **options):
    return arguments(folder, kind, train_sampling_strategy="sequential", **options)


def test_the_trainers_loss_is_that_with_its_own_collator(tmp_path):
    from transformers import DataCollatorForSeq2Seq, Trainer

    data = table([{**row, "note": "no field"} for row in tokenized(14)])
    collator = DataCollatorForSeq2Seq(tokenizer())
    due = run(Trainer(llama(), in_order(tmp_path), collator, data, data))
    assert len(due) == 4
    for schema in (Padded, Rows):
        ours = typed_trainer(Trainer, schema)(llama(), in_order(tmp_path), None, data, data)
        assert run(ours) == pytest.approx(due, rel=1e-4)
    kept = typed_trainer(Trainer, Padded, collate="trainer")
    assert run(kept(llama(), in_order(tmp_path), collator, data, data)) == due


def sft(cls, folder, **options):
    data = table(chats(14))
    config = in_order(folder, "SFTConfig", assistant_only_loss=True, **options)
    return cls(llama(), config, train_dataset=data, eval_dataset=data, processing_class=tokenizer())


def test_the_sft_trainers_loss_is_that_with_its_own_collator(tmp_path):
    from trl import SFTTrainer

    due = run(sft(SFTTrainer, tmp_path))
    for schema in (Padded, Rows):
        assert run(sft(typed_trainer(SFTTrainer, schema), tmp_path)) == pytest.approx(due, rel=1e-4)


def test_trls_own_packing_needs_its_own_collator(tmp_path):
    from trl import SFTTrainer

    packing = {"packing": True, "max_length": 32, "per_device_train_batch_size": 2}
    with pytest.raises(TypedataError, match="would attend to each other"):
        sft(typed_trainer(SFTTrainer, Padded), tmp_path, **packing)
    kept = typed_trainer(SFTTrainer, Padded, collate="trainer")
    assert run(sft(kept, tmp_path, **packing)) == run(sft(SFTTrainer, tmp_path, **packing))


def dpo(cls, config):
    data = table(pairs(14))
    return cls(
        llama(),
        llama(),
        config,
        train_dataset=data,
        eval_dataset=data,
        processing_class=tokenizer(),
    )


def test_the_dpo_trainers_loss_is_that_with_its_own_collator(tmp_path):
    from trl import DPOTrainer

    due = run(dpo(DPOTrainer, in_order(tmp_path, "DPOConfig")))
    kept = typed_trainer(DPOTrainer, Pair, collate="trainer")
    assert run(dpo(kept, in_order(tmp_path, "DPOConfig"))) == due
    assert len(set(due)) == 4
    with pytest.raises(TypedataError, match="collate='trainer'"):
        dpo(typed_trainer(DPOTrainer, Pair), in_order(tmp_path, "DPOConfig"))


def stopped_and_resumed(make, folder, share=0.5):
    """An unbroken run of three epochs, and one that resumes from the middle of its second."""
    unbroken = make(folder / "unbroken")
    unbroken.train()
    unbroken.accelerator.wait_for_everyone()
    steps = unbroken.state.global_step
    resumed = make(folder / "resumed")
    resumed.train(str(folder / "unbroken" / f"checkpoint-{int(steps * share)}"))
    weights = zip(unbroken.model.parameters(), resumed.model.parameters(), strict=True)
    errors = unbroken.callback_handler.train_dataloader.errors
    return {
        "steps": (steps, resumed.state.global_step),
        "losses": (losses_of(unbroken), losses_of(resumed)),
        "same_weights": all(torch.equal(*pair) for pair in weights),
        "bad": [error.index for error in errors],
    }


def assert_resumed(result):
    assert result["steps"][0] == result["steps"][1] >= 9
    assert result["losses"][0] == result["losses"][1]
    assert result["same_weights"]


THREE_EPOCHS = {"max_steps": -1, "num_train_epochs": 3, "save_strategy": "steps", "save_steps": 1}


def budgeted_trainer(folder):
    from transformers import Trainer

    cls = typed_trainer(Trainer, Rows, max_tokens=80, on_error="skip")
    config = arguments(folder, gradient_accumulation_steps=2, **THREE_EPOCHS)
    return cls(llama(attention_dropout=0.1), config, train_dataset=table(with_bad_row(70)))


def budgeted_sft(folder):
    from trl import SFTTrainer

    rows = tokenized(40)
    rows[BAD]["input_ids"][0] = VOCABULARY
    cls = typed_trainer(SFTTrainer, Rows, max_tokens=80, on_error="replace")
    config = arguments(folder, "SFTConfig", **THREE_EPOCHS)
    return cls(llama(), config, train_dataset=table(rows), processing_class=tokenizer())


def budgeted_dpo(folder):
    from trl import DPOTrainer

    rows = pairs(30)
    rows[BAD]["chosen"][0]["content"] = "w0 " * 50
    schema = Pair.replace(ragged={"chosen": {"max_length": 20}})
    budget = {"max_tokens": 100, "bucket_by": "prompt chosen rejected"}
    cls = typed_trainer(DPOTrainer, schema, collate="trainer", on_error="skip", **budget)
    config = arguments(folder, "DPOConfig", **THREE_EPOCHS)
    return cls(llama(), llama(), config, train_dataset=table(rows), processing_class=tokenizer())


def single_samples(folder):
    """The bad row is a whole batch."""
    from transformers import Trainer

    config = arguments(folder, per_device_train_batch_size=1, **THREE_EPOCHS)
    cls = typed_trainer(Trainer, Padded, on_error="skip")
    return cls(llama(), config, train_dataset=table(with_bad_row(9)))


def stream(folder):
    from transformers import Trainer

    data = table(with_bad_row(22)).to_iterable_dataset(2).shuffle(seed=0, buffer_size=5)
    config = arguments(folder, **THREE_EPOCHS | {"max_steps": 16})
    return typed_trainer(Trainer, Padded, on_error="skip")(llama(), config, train_dataset=data)


def unprepared(folder, **options):
    from transformers import Trainer

    class Own(Trainer):
        def get_train_dataloader(self):
            return self.train_dataset.dataloader(
                max_tokens=80, shuffle=True, distributed=self.args.world_size > 1, **options
            )

    config = arguments(folder, **THREE_EPOCHS)
    return Own(llama(), config, train_dataset=typed(tokenized(40), Rows))


BUDGETED = [budgeted_trainer, budgeted_sft, budgeted_dpo]


@pytest.mark.parametrize("make", [*BUDGETED, single_samples, stream])
def test_a_run_with_a_bad_row_resumes_exactly(make, tmp_path):
    result = stopped_and_resumed(make, tmp_path)
    assert_resumed(result)
    assert make is stream or result["bad"] == [BAD]


def test_a_run_resumes_between_two_epochs(tmp_path):
    assert_resumed(stopped_and_resumed(budgeted_trainer, tmp_path, share=1 / 3))


def test_a_loader_that_the_trainer_is_handed_resumes_in_its_epoch(tmp_path):
    assert_resumed(stopped_and_resumed(lambda folder: unprepared(folder, seed=1), tmp_path))
    with pytest.raises(TypedataError, match="without seed= is resumed by skipping"):
        unprepared(tmp_path / "other").train(str(tmp_path / "unbroken" / "checkpoint-10"))


def test_a_checkpoint_of_other_batches_is_refused(tmp_path):
    from transformers import Trainer

    data = table(tokenized(20))

    def trainer(size, **options):
        saving = {"save_strategy": "steps", "save_steps": 2, "per_device_train_batch_size": 2}
        config = arguments(tmp_path, **saving, **options)
        return typed_trainer(Trainer, Padded, max_tokens=size)(llama(), config, None, data)

    first = trainer(60)
    first.train()
    assert first.train_loader.stats.batches == 3
    with pytest.raises(TypedataError, match="max_tokens was 60 and is now 50"):
        trainer(50).train(str(tmp_path / "checkpoint-2"))
    assert trainer(50, ignore_data_skip=True).train(str(tmp_path / "checkpoint-2")).global_step == 3


def test_another_gradient_accumulation_is_refused_unless_the_place_is_the_same(tmp_path):
    from transformers import Trainer

    def trainer(batch_size, accumulation):
        sizes = {"per_device_train_batch_size": batch_size}
        config = arguments(
            tmp_path, gradient_accumulation_steps=accumulation, **sizes | THREE_EPOCHS
        )
        return typed_trainer(Trainer, Padded)(llama(), config, None, table(tokenized(16)))

    trainer(2, 2).train()
    for step, accumulation in [(1, 1), (2, 4), (5, 1), (4, 1)]:
        with pytest.raises(TypedataError, match="Resume with the gradient_accumulation_steps"):
            trainer(2, accumulation).train(str(tmp_path / f"checkpoint-{step}"))
    assert trainer(1, 4).train(str(tmp_path / "checkpoint-8")).global_step == 12


def test_a_checkpoint_of_the_plain_trainer_resumes_by_its_steps(tmp_path):
    from transformers import Trainer

    data = typed(tokenized(20), Padded)
    config = in_order(tmp_path, **THREE_EPOCHS)
    plain = Trainer(llama(), config, Padded.collate, data)
    plain.train()
    ours = typed_trainer(Trainer, Padded, num_workers=1)(llama(), config, train_dataset=data)
    ours.train(str(tmp_path / "checkpoint-7"))
    assert losses_of(ours) == losses_of(plain)


def evaluated(cls, rows, folder, collator=None, **options):
    """The first label of each sample, as the metric gets them, and the loss."""
    seen = []

    def metric(prediction, compute_result=True):
        labels = np.asarray(prediction.label_ids)
        seen.extend(int(row[row >= 0][0]) for row in labels)
        return {"count": len(seen)} if compute_result else {}

    trainer = cls(llama(), arguments(folder, **options), collator, compute_metrics=metric)
    result = trainer.evaluate(table(rows))
    assert result["eval_count"] == len(seen)
    return seen, result["eval_loss"]


def evaluations(folder):
    from transformers import DataCollatorForSeq2Seq, Trainer

    ours = typed_trainer(Trainer, Padded, max_tokens=80, on_error="skip")
    rows = tokenized(11)
    return {
        "theirs": evaluated(Trainer, rows, folder, DataCollatorForSeq2Seq(tokenizer())),
        "ours": evaluated(ours, rows, folder),
        "by_batch": evaluated(ours, rows, folder, batch_eval_metrics=True),
        "bad": evaluated(ours, with_bad_row(11), folder),
        "bad_in_last_step": evaluated(ours, with_bad_row(11), folder, per_device_eval_batch_size=3),
    }


def assert_evaluated(found):
    labels, loss = found["theirs"]
    assert len(labels) == 11
    assert found["ours"] == found["by_batch"] == (labels, pytest.approx(loss, rel=1e-5))
    assert found["bad"][0] == found["bad_in_last_step"][0] == labels[:BAD] + labels[BAD + 1 :]


def test_evaluation_gives_each_good_sample_once_and_in_order(tmp_path):
    assert_evaluated(evaluations(tmp_path))


def test_predict_leaves_no_sample_out(tmp_path):
    from transformers import Trainer

    trainer = typed_trainer(Trainer, Padded, on_error="skip")(llama(), arguments(tmp_path))
    assert len(trainer.predict(table(tokenized(9))).predictions) == 9
    with pytest.raises(SampleError, match=rf"\[{BAD}\] does not match Padded\n  labels"):
        trainer.predict(table(with_bad_row(9)))


def on_each_rank(folder):
    join()
    warnings.simplefilter("ignore")
    makers = {make.__name__: make for make in [*BUDGETED, stream, unprepared]}
    results = {name: stopped_and_resumed(make, Path(folder, name)) for name, make in makers.items()}
    trainer = budgeted_trainer(Path(folder, "dealt"))
    results["world"] = trainer.args.world_size
    results["dealt"] = [batch.sample_indices for batch in trainer.get_train_dataloader()]
    return results | {"evaluations": evaluations(folder)}


def test_two_processes_share_an_epoch_resume_exactly_and_evaluate(tmp_path):
    first, second = on_two_ranks(on_each_rank, tmp_path)
    assert first["world"] == 2 and len(first["dealt"]) == len(second["dealt"])
    indices = [index for batch in first["dealt"] + second["dealt"] for index in batch]
    assert sorted(indices) == [index for index in range(70) if index != BAD]
    for results in (first, second):
        for make in [*BUDGETED, stream, unprepared]:
            assert_resumed(results[make.__name__])
        assert_evaluated(results["evaluations"])
    for make in BUDGETED:
        assert {*first[make.__name__]["bad"], *second[make.__name__]["bad"]} == {BAD}


def test_what_cannot_work_is_refused(tmp_path):
    from transformers import Trainer, default_data_collator
    from trl import GRPOTrainer, SFTTrainer

    def make(schema, collator=None, **options):
        return typed_trainer(Trainer, schema)(llama(), arguments(tmp_path, **options), collator)

    class WithMask(Rows):
        attention_mask: Int64[Tensor, "seq"] = computed(mask_of="seq")

    class Weighted(typed_trainer(Trainer, Padded)):
        def _get_train_sampler(self, dataset=None): ...

    cutting = Padded.replace(ragged={"seq": {"max_length": 4, "truncate": "right"}})
    refused = {
        "GRPOTrainer has a sampler of its own": lambda: typed_trainer(GRPOTrainer, Padded),
        "Weighted has a sampler of its own": lambda: Weighted(llama(), arguments(tmp_path)),
        "bucket_by": lambda: make(Padded, train_sampling_strategy="group_by_length"),
        "takes transformers.Trainer": lambda: typed_trainer(dict, Padded),
        "Did you mean 'max_tokens'": lambda: typed_trainer(Trainer, Padded, max_token=8),
        "'schema' or 'trainer'": lambda: typed_trainer(Trainer, Padded, collate="own"),
        "truncates or repairs": lambda: typed_trainer(Trainer, cutting, collate="trainer"),
        "data_collator would not be used": lambda: make(Padded, default_data_collator),
        "Pass the datasets.Dataset as it is": lambda: typed_trainer(SFTTrainer, Padded)(
            llama(), train_dataset=typed(table(tokenized(2)), Padded)
        ),
        "no attention_mask": lambda: make(WithMask),
        "needs position_ids": lambda: make(Rows.replace(fields={"position_ids": None})),
        "needs ignore_first": lambda: make(
            Rows.replace(fields={"labels": {"ignore_first": False}})
        ),
    }
    for message, attempt in refused.items():
        with pytest.raises(TypedataError, match=message):
            attempt()


class Seen(Padded, ragged=Ragged("images", pack=True, lengths=False)):
    pixel_values: Float32[Tensor, "images 3 8 8"] = field(default=[], none_if_empty=True)


def test_llava_takes_batches_with_and_without_images(tmp_path):
    import transformers as hf

    image = SPECIAL.index("<image>")
    vision = hf.CLIPVisionConfig(image_size=8, patch_size=4, num_hidden_layers=2, **SIZES)
    config = hf.LlavaConfig(
        vision_config=vision, text_config=llama_config(), image_token_index=image
    )
    rng, rows = np.random.default_rng(0), tokenized(6)
    for row, count in zip(rows, [0, 0, 2, 0, 1, 1], strict=True):
        row["input_ids"][:0], row["labels"][:0] = [image] * 4 * count, [-100] * 4 * count
        row["pixel_values"] = rng.random((count, 3, 8, 8), "f").tolist()

    def by_hand(rows):
        batch = dict(Padded.collate([{k: row[k] for k in ("input_ids", "labels")} for row in rows]))
        if images := [image for row in rows for image in row["pixel_values"]]:
            batch["pixel_values"] = torch.tensor(images)
        return batch

    def losses(cls, collator):
        torch.manual_seed(0)
        sizes = {"per_device_train_batch_size": 2, "per_device_eval_batch_size": 2}
        model, data = hf.LlavaForConditionalGeneration(config), table(rows)
        return run(cls(model, in_order(tmp_path, **sizes), collator, data, data))

    assert Seen.collate(rows[:2]).pixel_values is None
    assert Seen.collate(rows[2:]).pixel_values.shape == (4, 3, 8, 8)
    due = losses(hf.Trainer, by_hand)
    assert losses(typed_trainer(hf.Trainer, Seen), None) == pytest.approx(due, rel=1e-5)
