"""Fine-tunes a language model on chats: checked, tokenized once, and packed in full rows.

    python examples/chat_finetuning.py CHATS.jsonl FOLDER [--model NAME]

Each line of CHATS.jsonl is {"messages": [{"role": "user", "content": "..."}, ...]}. FOLDER gets
the tokens and the checkpoints. Run it again, and it resumes.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Literal

import transformers
from jaxtyping import Int64
from torch import Tensor

from typedata import Ragged, Schema, computed, field, save_dataset, typed, typed_trainer


class Message(Schema):
    role: Literal["system", "user", "assistant"]
    content: str


class Chat(Schema, ragged=Ragged("turns", min_length=2), extra="ignore"):
    messages: list[Message] = field(along="turns")


class Tokens(Schema, ragged=Ragged("seq", pack="row", lengths=False)):
    input_ids: Int64[Tensor, "seq"]
    labels: Int64[Tensor, "seq"] = field(ignore_index=-100, ignore_first=True, min_labels=1)
    position_ids: Int64[Tensor, "seq"] = computed(positions_of="seq")


def tokenize(tokenizer, chat):
    """Only the assistant's turns are labels."""
    messages = [dict(message) for message in chat.messages]
    encode = partial(tokenizer.apply_chat_template, return_dict=False)
    input_ids = encode(messages)
    labels = [-100] * len(input_ids)
    for turn, message in enumerate(messages):
        if turn and message["role"] == "assistant":
            start = len(encode(messages[:turn], add_generation_prompt=True))
            end = len(encode(messages[: turn + 1]))
            labels[start:end] = input_ids[start:end]
    return {"input_ids": input_ids, "labels": labels}


def main(chats, folder, model, row=1024, rows=4, epochs=2, learning_rate=5e-5):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    schema = Tokens.replace(
        ragged={"seq": {"pad_to": row, "max_length": row, "truncate": "right"}},
        fields={"input_ids": {"classes": len(tokenizer)}},
    )
    saved, checkpoints = Path(folder, "tokens"), Path(folder, "checkpoints")
    if not saved.exists():
        tokens = typed(typed(chats, Chat), schema, partial(tokenize, tokenizer), name="tokens")
        save_dataset(tokens, saved, on_error="skip")  # it logs the chats that it leaves out

    arguments = transformers.TrainingArguments(
        checkpoints,
        num_train_epochs=epochs,
        learning_rate=learning_rate,
        logging_steps=1,
        save_strategy="epoch",
        dataloader_pin_memory=False,
    )
    trainer = typed_trainer(transformers.Trainer, schema, max_tokens=rows * row)(
        transformers.AutoModelForCausalLM.from_pretrained(model),
        arguments,
        train_dataset=typed(saved, schema),
    )
    trainer.train(resume_from_checkpoint=any(checkpoints.glob("checkpoint-*")))
    stats = trainer.train_loader.stats
    print(
        f"last epoch: {stats.samples} chats with {stats.labels} labels in {stats.batches} steps, "
        f"{stats.padding_share:.1%} padding"
    )
    return trainer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chats", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--row", type=int, default=1024, help="tokens in a row")
    parser.add_argument("--rows", type=int, default=4, help="rows in a step")
    parser.add_argument("--epochs", type=int, default=2)
    main(**vars(parser.parse_args()))
