"""A test, on a few tokens, of whether a model of transformers keeps packed documents apart.

Many models take `position_ids` and attend across documents all the same, and a list of their names
would go stale.
"""

import random
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from typedata._schema.errors import describe_exception

LENGTH = 4
"""The tokens in each of the trial's two documents."""
PLAIN_LEAK = 0.25
"""The share of a change's effect within one document that is never taken for rounding."""
CHANGES, ABOVE_ROUNDING = 8, 4
"""A smaller leak must show for each of so many changes, and be so many times the rounding."""


class Trial(NamedTuple):
    """What running a model on two packed documents has shown."""

    leaks: bool = False
    """Whether changing one document moved the logits of the next."""
    shifts_labels: bool = False
    """Whether the model's loss predicts each label from the token before."""
    failure: str = ""
    """Why the trial could not tell."""


def has_several_documents(positions: Tensor) -> bool:
    """Whether the positions of a row count up, and then from 0 again. Padding stays at 0."""
    starts = (positions[..., :-2] > 0) & (positions[..., 1:-1] == 0) & (positions[..., 2:] == 1)
    return bool(starts.any())


def try_packing(model: Any, keys: Collection[str]) -> Trial:
    """Run `model` on two tiny documents, and leave it and every generator as they were.

    `keys` are those of its batches. The trial has the same ones, where they mark documents.
    """
    try:
        row = _TwoDocuments(model, keys)
        with _eval_mode(model, row.device), torch.no_grad():
            if _leaks(row):
                return Trial(leaks=True)
            return Trial(shifts_labels="labels" in keys and _shifts_labels(row))
    except Exception as error:
        return Trial(failure=describe_exception(error))


class _TwoDocuments:
    """Runs a model on a row of two halves. A number stands for the tokens of each."""

    def __init__(self, model: Any, keys: Collection[str]) -> None:
        self.model, self.keys = model, keys
        embeddings = model.get_input_embeddings()
        self.device, self.vocabulary = embeddings.weight.device, embeddings.num_embeddings

    def run(self, first: int, second: int, documents: int = 2, **more: Tensor) -> Tensor:
        """The model's first output."""
        margin = self.vocabulary // 4  # special tokens lie at the ends of a vocabulary
        halves = [
            np.random.default_rng(seed).integers(margin, self.vocabulary - margin, LENGTH)
            for seed in (first, second)
        ]
        tokens = torch.from_numpy(np.concatenate(halves)[None])
        inputs = _boundaries(documents, self.keys, self.device) | more
        return self.model(input_ids=tokens.to(self.device), use_cache=False, **inputs)[0]

    def logits(self, first: int, second: int, documents: int = 2) -> Tensor:
        """The logits of each half of the row, as `[2, LENGTH, ...]`."""
        logits = self.run(first, second, documents)
        if logits.shape[:2] != (1, 2 * LENGTH) or not logits.isfinite().all():
            raise ValueError("its first output has no finite entry for each token")
        return logits[0].float().unflatten(0, (2, LENGTH))


def _leaks(row: _TwoDocuments) -> bool:
    """Whether changing the first document moves the logits of the second.

    Every rank runs the model equally often, whatever it sees, since it may be sharded.
    """
    before, others = row.logits(0, 1), range(2, 2 + CHANGES)
    across = [_distance(row.logits(other, 1)[1], before[1]) for other in others]
    within = _distance(row.logits(2, 1, documents=1)[1], row.logits(0, 1, documents=1)[1])
    # Logits may move a little without a leak, as when a change regroups a mixture's experts. A
    # causal model shows how much: its first document cannot depend on its second.
    rounding = [_distance(row.logits(0, other)[0], before[0]) for other in others]
    return median(across) > PLAIN_LEAK * within or min(across) > ABOVE_ROUNDING * max(rounding)


def _distance(a: Tensor, b: Tensor) -> float:
    return (a - b).abs().max().item()


def _shifts_labels(row: _TwoDocuments) -> bool:
    """Whether the model's loss shifts the labels by one token.

    A loss that does has nothing to predict from a label on the very first token.
    """
    labels = torch.full((1, 2 * LENGTH), -100, device=row.device)
    labels[0, 0] = 0
    return not row.run(0, 1, labels=labels) > 0


def _boundaries(documents: int, keys: Collection[str], device: torch.device) -> dict[str, Any]:
    """The keys by which transformers tells the documents of one row apart."""
    length = 2 * LENGTH // documents
    places = torch.arange(2 * LENGTH, device=device)[None]
    offsets = torch.arange(documents + 1, dtype=torch.int32, device=device) * length
    known: Mapping[str, Any] = {
        "position_ids": places % length,
        "seq_idx": (places // length).int(),
        **dict.fromkeys(["cu_seq_lens_q", "cu_seq_lens_k"], offsets),
        **dict.fromkeys(["max_length_q", "max_length_k"], length),
    }
    return {key: value for key, value in known.items() if key in keys}


@contextmanager
def _eval_mode(model: Any, device: torch.device) -> Iterator[None]:
    """Eval mode for the time of a `with`, after which training draws what it would have."""
    modes = [(module, module.training) for module in model.modules()]
    python, numpy = random.getstate(), np.random.get_state()
    devices = [] if device.type == "cpu" else [device]
    try:
        with torch.random.fork_rng(devices, device_type=device.type):
            model.eval()
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        for module, training in modes:
            if module.training != training:
                module.train(training)
