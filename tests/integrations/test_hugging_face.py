"""The Trainer on tiny random models. Each loss is held against the usual hand-written collator."""

import copy

import numpy as np
import pytest
import torch
from jaxtyping import Float32, Int64
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from typedata import Ragged, Schema, computed, field, typed

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("default:::transformers")]

FORMATS = [None, "numpy", "torch", "streaming"]
VOCABULARY = 40


class Text(Schema, ragged="seq"):
    input_ids: Int64[Tensor, "seq"] = field(classes=VOCABULARY)
    attention_mask: Int64[Tensor, "seq"] = computed(mask_of="seq")
    labels: Int64[Tensor, "seq"] = field(classes=VOCABULARY, ignore_index=-100)


class PackedText(Schema, ragged=Ragged("seq", pack="row", lengths=False), extra="ignore"):
    input_ids: Int64[Tensor, "seq"]
    labels: Int64[Tensor, "seq"] = field(ignore_index=-100, ignore_first=True)
    position_ids: Int64[Tensor, "seq"] = computed(positions_of="seq")


class Speech(Schema, ragged=["time", Ragged("text", lengths=False)]):
    input_features: Float32[Tensor, "time 8"]
    attention_mask: Int64[Tensor, "time"] = computed(mask_of="time")
    labels: Int64[Tensor, "text"] = field(classes=VOCABULARY, ignore_index=-100)


class Objects(Schema, ragged="n"):
    class_labels: Int64[Tensor, "n"] = field(classes=3)
    boxes: Float32[Tensor, "n 4"] = field(boxes="cxcywh", normalized=True)


class Detection(Schema, ragged="h w"):
    pixel_values: Float32[Tensor, "3 h w"]
    pixel_mask: Int64[Tensor, "h w"] = computed(mask_of="h w")
    labels: Objects = field(collate="list")


def source(rows, form):
    import datasets

    data = datasets.Dataset.from_list(rows)
    return data.to_iterable_dataset(num_shards=2) if form == "streaming" else data.with_format(form)


def run(model, data, collator, folder, seq2seq=False):
    """Train a copy of `model`. Returns its trainer, and the losses of steps and evaluation."""
    import transformers as hf

    arguments = (hf.Seq2SeqTrainingArguments if seq2seq else hf.TrainingArguments)(
        folder,
        max_steps=3,
        per_device_train_batch_size=4,
        per_device_eval_batch_size=4,
        learning_rate=1e-3,
        logging_steps=1,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        use_cpu=True,
        accelerator_config={"dispatch_batches": False},
        **({"predict_with_generate": True, "generation_max_length": 5} if seq2seq else {}),
    )
    trainer = (hf.Seq2SeqTrainer if seq2seq else hf.Trainer)(
        copy.deepcopy(model), arguments, collator, data, data
    )
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    assert len(losses) == 3
    return trainer, [*losses, trainer.evaluate()["eval_loss"]]


def padded(rows, key, value=0):
    return pad_sequence([torch.tensor(np.asarray(row[key])) for row in rows], True, value)


def ones(rows, key):
    return pad_sequence([torch.ones(len(row[key]), dtype=torch.long) for row in rows], True)


def text_rows():
    rng = np.random.default_rng(0)
    sequences = [rng.integers(1, VOCABULARY, rng.integers(3, 12)).tolist() for _ in range(12)]
    return [{"input_ids": s, "attention_mask": [1] * len(s), "labels": s} for s in sequences]


def text_by_hand(rows):
    return {
        "input_ids": padded(rows, "input_ids"),
        "attention_mask": ones(rows, "input_ids"),
        "labels": padded(rows, "labels", -100),
    }


def language_model():
    import transformers as hf

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    # Large weights make attention across documents show in the loss.
    config = hf.LlamaConfig(
        vocab_size=VOCABULARY, num_hidden_layers=1, use_cache=False, initializer_range=0.5, **sizes
    )
    return hf.LlamaForCausalLM(config)


@pytest.mark.parametrize("form", FORMATS)
def test_a_causal_lm_padded_and_packed(form, tmp_path):
    import transformers as hf

    model, data = language_model(), source(text_rows(), form)
    _, due = run(model, data, text_by_hand, tmp_path)
    _, losses = run(model, typed(data, Text), Text.collate, tmp_path)
    assert losses == pytest.approx(due, rel=1e-5)
    _, flattened = run(
        model,
        source(text_rows(), form if form == "streaming" else None),
        hf.DataCollatorWithFlattening(),
        tmp_path,
    )
    _, packed = run(model, typed(data, PackedText), PackedText.collate, tmp_path)
    assert packed == pytest.approx(flattened, rel=1e-5)
    assert packed[:3] == pytest.approx(due[:3], rel=1e-4)


@pytest.mark.parametrize("form", FORMATS)
def test_speech_to_text_with_generate(form, tmp_path):
    import transformers as hf

    rng = np.random.default_rng(0)
    rows = [
        {
            "input_features": rng.normal(size=(rng.integers(20, 40), 8)).astype("f").tolist(),
            "labels": rng.integers(3, VOCABULARY, rng.integers(2, 7)).tolist(),
        }
        for _ in range(12)
    ]

    def by_hand(rows):
        rows = [
            {**row, "input_features": np.stack(row["input_features"]).astype("f")} for row in rows
        ]
        return {
            "input_features": padded(rows, "input_features"),
            "attention_mask": ones(rows, "input_features"),
            "labels": padded(rows, "labels", -100),
        }

    layers = {f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in TINY.items()}
    config = hf.Speech2TextConfig(
        vocab_size=VOCABULARY, d_model=16, conv_channels=16, input_feat_per_channel=8, **layers
    )
    model, data = hf.Speech2TextForConditionalGeneration(config), source(rows, form)
    theirs, due = run(model, data, by_hand, tmp_path, seq2seq=True)
    ours, losses = run(model, typed(data, Speech), Speech.collate, tmp_path, seq2seq=True)
    assert losses == pytest.approx(due, rel=1e-5)
    generated = ours.predict(ours.eval_dataset).predictions
    assert generated.shape[0] == 12
    assert np.array_equal(generated, theirs.predict(data).predictions)


TINY = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}


@pytest.mark.parametrize("form", FORMATS)
def test_detr(form, tmp_path):
    import transformers as hf

    rng = np.random.default_rng(0)
    rows = [
        {
            "pixel_values": rng.random((3, *rng.integers(17, 33, 2)), "f").tolist(),
            "labels": {
                "class_labels": rng.integers(0, 3, i % 3 * 3).tolist(),
                "boxes": rng.uniform(0.3, 0.5, (i % 3 * 3, 4)).astype("f").tolist(),
            },
        }
        for i in range(12)
    ]

    def by_hand(rows):
        images = [torch.tensor(np.asarray(row["pixel_values"], "f")) for row in rows]
        size = [max(image.shape[axis] for image in images) for axis in (1, 2)]
        pixels, mask = torch.zeros(len(rows), 3, *size), torch.zeros(len(rows), *size).long()
        for k, image in enumerate(images):
            pixels[k, :, : image.shape[1], : image.shape[2]] = image
            mask[k, : image.shape[1], : image.shape[2]] = 1
        labels = [
            {
                "class_labels": torch.tensor(np.asarray(row["labels"]["class_labels"], int)),
                "boxes": torch.tensor(np.asarray(row["labels"]["boxes"], "f")).reshape(-1, 4),
            }
            for row in rows
        ]
        return {"pixel_values": pixels, "pixel_mask": mask, "labels": labels}

    backbone = hf.ResNetConfig(
        embedding_size=8, hidden_sizes=[8], depths=[1], out_features=["stage1"]
    )
    layers = {f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in TINY.items()}
    config = hf.DetrConfig(
        backbone_config=backbone, d_model=16, num_queries=8, num_labels=3, **layers
    )
    model, data = hf.DetrForObjectDetection(config), source(rows, form)
    _, due = run(model, data, by_hand, tmp_path)
    _, losses = run(model, typed(data, Detection), Detection.collate, tmp_path)
    assert losses == pytest.approx(due, rel=1e-5)


def test_a_stream_splits_itself_and_resumes_from_its_own_state():
    stream = source(
        [{**row, "labels": [i] * len(row["labels"])} for i, row in enumerate(text_rows())],
        "streaming",
    )

    def loader():
        return typed(stream, Text, splits_workers=True).dataloader(2, num_workers=2)

    running = loader()
    batches = iter(running)
    head = [next(batches) for _ in range(3)]
    resumed = loader()
    resumed.load_state_dict(running.state_dict())
    rest = list(resumed)
    assert rest == list(batches)
    assert sorted(i for batch in head + rest for i in batch.labels[:, 0].tolist()) == list(
        range(12)
    )
    with pytest.raises(ValueError, match="splits itself"):
        typed(stream, Text, splits_workers=False)
