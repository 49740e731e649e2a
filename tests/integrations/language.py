"""A real tokenizer with a chat template, made offline, and a tiny Llama and chats for it."""

import numpy as np
import torch

WORDS = [f"w{number}" for number in range(30)]
SPECIAL = ["<pad>", "<unk>", "<end>", "<user>", "<assistant>", "<image>"]
VOCABULARY = len(SPECIAL) + len(WORDS)
TEMPLATE = (
    "{% for message in messages %}<{{ message.role }}> "
    "{% if message.role == 'assistant' %}"
    "{% generation %}{{ message.content }} <end> {% endgeneration %}"
    "{% else %}{{ message.content }} <end> {% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<assistant> {% endif %}"
)
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}


def tokenizer():
    import tokenizers
    from transformers import PreTrainedTokenizerFast

    ids = {token: number for number, token in enumerate(SPECIAL + WORDS)}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, "<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="<pad>",
        eos_token="<end>",
        unk_token="<unk>",
        chat_template=TEMPLATE,
    )


def llama_config(**options):
    from transformers import LlamaConfig

    # Large weights make attention across documents show in the loss.
    return LlamaConfig(
        vocab_size=VOCABULARY, num_hidden_layers=1, initializer_range=0.5, **SIZES, **options
    )


def llama(**options):
    from transformers import LlamaForCausalLM

    torch.manual_seed(0)
    return LlamaForCausalLM(llama_config(**options))


def chats(count, seed=0):
    rng = np.random.default_rng(seed)

    def turn(role):
        return {"role": role, "content": " ".join(rng.choice(WORDS, rng.integers(1, 9)))}

    return [{"messages": [turn("user"), turn("assistant")]} for _ in range(count)]


def tokenized(count):
    """Chats whose answers are the labels."""
    rows, encoder = [], tokenizer()
    for chat in chats(count):
        tokens = encoder.apply_chat_template(chat["messages"], return_assistant_tokens_mask=True)
        pairs = zip(tokens["input_ids"], tokens["assistant_masks"], strict=True)
        labels = [token if is_answer else -100 for token, is_answer in pairs]
        rows.append({"input_ids": tokens["input_ids"], "labels": labels})
    return rows
