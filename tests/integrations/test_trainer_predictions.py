"""`predict` and `evaluate` give each sample once and in order, on any number of ranks."""

import warnings

import numpy as np
import pytest
from torch.utils.data import Subset

from tests.integrations.language import llama, tokenized, tokenizer
from tests.integrations.test_trainer import Padded, Rows, arguments, table
from tests.ranks import join, on_two_ranks
from typedata import typed, typed_trainer

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("default:::(transformers|trl)")]

SIZES = (2, 9, 13, 16)
"""With batches of 4 on two ranks, the last step is short in each way, or is full."""
BAD = (1, 4, 5, 6, 7)


def at_labels(output):
    """Each label, and the model's prediction at its place."""
    is_label = output.label_ids != -100
    return output.label_ids[is_label].tolist(), output.predictions[is_label]


def predictions(folder):
    from transformers import DataCollatorForSeq2Seq, DataCollatorWithFlattening, Trainer

    def make(schema, collator=None, **options):
        cls = typed_trainer(Trainer, schema, collate="trainer" if collator else "schema")
        return cls(llama(), arguments(folder, **options), collator)

    trainers = {
        "padded": make(Padded, dataloader_drop_last=True),
        "rows": make(Rows),
        "one row": make(Rows.replace(ragged={"seq": {"pad_to": None, "lengths": False}})),
        "padded by the trainer": make(Padded, DataCollatorForSeq2Seq(tokenizer())),
        "packed by the trainer": make(Padded, DataCollatorWithFlattening()),
    }
    found = {}
    for name, trainer in trainers.items():
        for size in SIZES:
            data = table(tokenized(size))
            for form, given in {"table": data, "stream": data.to_iterable_dataset()}.items():
                output = trainer.predict(given)
                found[name, size, form] = *at_labels(output), output.metrics["test_loss"]
    shards = table(tokenized(13)).to_iterable_dataset(4)
    output = make(Padded, dataloader_num_workers=2).predict(shards)
    return found | {("workers", 13, "stream"): (*at_labels(output), output.metrics["test_loss"])}


def evaluations(folder):
    """The labels that a metric gets, where one whole batch and one more sample are bad."""
    from transformers import Trainer

    rows, found = tokenized(13), {}
    for index in BAD:
        rows[index]["labels"] = [-100] * len(rows[index]["labels"])
    for name, schema in {"padded": Padded, "rows": Rows}.items():
        forms = {
            "table": table(rows),
            "stream": table(rows).to_iterable_dataset(),
            "subset": Subset(typed(rows[::-1], schema), range(12, -1, -1)),
        }
        for form, data in forms.items():

            def metric(output, key=(name, form)):
                found[key] = at_labels(output)[0]
                return {}

            cls = typed_trainer(Trainer, schema, on_error="skip")
            cls(llama(), arguments(folder), compute_metrics=metric).evaluate(data)
    return found


def on_each_rank(folder):
    join()
    warnings.simplefilter("ignore")
    return predictions(folder), evaluations(folder)


def test_one_rank_and_two_give_what_the_plain_trainer_gives(tmp_path):
    from transformers import DataCollatorForSeq2Seq, Trainer

    plain = Trainer(llama(), arguments(tmp_path), DataCollatorForSeq2Seq(tokenizer()))
    outputs = {size: plain.predict(table(tokenized(size))) for size in SIZES}
    good = [row for index, row in enumerate(tokenized(13)) if index not in BAD]
    good_labels = [label for row in good for label in row["labels"] if label != -100]
    alone = predictions(tmp_path), evaluations(tmp_path)
    for predicted, evaluated in [alone, *on_two_ranks(on_each_rank, tmp_path)]:
        wrong = [key for key, labels in evaluated.items() if labels != good_labels]
        for (name, size, form), (labels, logits, loss) in predicted.items():
            due_labels, due_logits = at_labels(outputs[size])
            is_right = labels == due_labels and np.allclose(logits, due_logits, atol=1e-4)
            # There accelerate's repeats count in the last step's loss, as for the plain trainer.
            if (name, form) != ("padded", "table"):
                is_right &= loss == pytest.approx(outputs[size].metrics["test_loss"], rel=1e-4)
            if not is_right:
                wrong.append((name, size, form))
        assert wrong == []
