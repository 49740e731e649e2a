"""`typed_trainer`, and the factory that makes the loaders of its trainer."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypeVar

from torch.utils.data import IterableDataset

from typedata._check.rules import has_rule
from typedata._check.rules.padded_labels import PaddedLabels
from typedata._datasets import hugging_face
from typedata._datasets.options import options_of
from typedata._datasets.sources.composed import typed_parts
from typedata._datasets.typed import typed
from typedata._integrations.trainer.evaluation import (
    DatasetEvaluation,
    EvaluationLoader,
    StreamEvaluation,
)
from typedata._integrations.trainer.transformers import (
    TRL_LENGTHS,
    Collator,
    Options,
    TypedTrainer,
    refuse_packed_row,
    require_trainer,
)
from typedata._loader.loader import TypedLoader
from typedata._schema.call_stack import user_frames
from typedata._schema.errors import TypedataError
from typedata._schema.files.load import find_schema
from typedata._schema.schema import Schema, derive
from typedata._schema.spec.models import FieldSpec
from typedata._schema.text import brief, suggest

T = TypeVar("T")
if TYPE_CHECKING:
    Collate = Literal["schema", "trainer"]
else:
    Collate = str

ROW = "row_as_given"
"""The field in which a checked sample carries its row, for the trainer's own collator."""
FIRST_ROWS = 100
"""How many rows are looked at before training, to see whether TRL has packed them."""
_ORDERING = {
    *("batch_size", "shuffle", "sampler", "batch_sampler", "drop_last"),
    *("bucket_by", "max_tokens", "lengths", "even_batches"),
}
"""Loader options that are for training alone: evaluation keeps the dataset's order."""


def typed_trainer(
    trainer: type[T],
    schema: type[Schema] | str | os.PathLike[str],
    *,
    collate: Collate = "schema",
    **loader_options: object,
) -> type[T]:
    """A subclass of a Hugging Face trainer that reads through `TypedLoader`s.

    ```python
    Checked = typed_trainer(SFTTrainer, Chat, max_tokens=8 * 4096, on_error="skip")
    trainer = Checked(model, args, train_dataset=dataset)
    trainer.train(resume_from_checkpoint=True)
    trainer.train_loader.errors
    ```

    Batch size, workers and seed come from the trainer's arguments. A run resumes exactly, on any
    number of ranks. Evaluation keeps the dataset's order, and `predict` leaves no sample out.

    Args:
        trainer: `Trainer`, `SFTTrainer`, `DPOTrainer` or a subclass, without a sampler of its own.
        schema: A `Schema` class, or the path of a schema file. It describes a row of
            `trainer.train_dataset`, as the trainer has prepared it. Other columns are ignored.
        collate: With `"schema"`, the schema makes the batches. `"trainer"` hands the good rows, as
            the dataset gave them, to the trainer's own collator, which DPO needs.
        **loader_options: Arguments of `TypedLoader`, such as `max_tokens` and `on_error`.
    """
    require_trainer(trainer)
    if collate not in ("schema", "trainer"):
        raise TypedataError(f"collate must be 'schema' or 'trainer', not {brief(collate)}.")
    _check_names(loader_options)
    found = find_schema(schema, next(user_frames()).f_globals.get("__name__"))
    loaders = _TypedLoaderFactory(found, collate == "trainer", loader_options)
    bases = (trainer,) if issubclass(trainer, TypedTrainer) else (TypedTrainer, trainer)
    return type(trainer.__name__, bases, {"_loaders": loaders, "__doc__": trainer.__doc__})


def _check_names(options: Options) -> None:
    known = set(inspect.signature(TypedLoader).parameters) - {"dataset", "keywords"}
    for name in options:
        if name == "collate_fn":
            raise TypedataError("Give the trainer a data_collator, and say collate='trainer'.")
        if name not in known:
            raise TypedataError(f"A TypedLoader has no option {name!r}. {suggest(name, known)}")


class TrainingLoader(TypedLoader[Any]):
    """The loader of `train`.

    A trainer finds its place from its count of steps, so every batch of the plan must come.
    """

    _every_step = True
    _saved: dict[str, Any] | None = None
    _to_skip = 0
    _epochs_ahead = 0
    """The epochs to add to the trainer's, which counts no epochs of a stream when it resumes."""

    def resume_from(self, state: dict[str, Any]) -> None:
        self._saved = state

    def skip(self, batches: int) -> None:
        """Leave out so many batches of the epoch that is set next, without reading them."""
        self._to_skip = batches

    def set_epoch(self, epoch: SupportsIndex) -> None:
        saved, to_skip = self._saved, self._to_skip
        self._saved, self._to_skip = None, 0
        if saved is not None and to_skip:
            self._load(saved)
            if not self._has_length():
                self._epochs_ahead, to_skip = saved["epoch"] - int(epoch), saved["position"]
        if saved is not None and self._has_length():
            self._require_same_place(saved, int(epoch), to_skip)
        super().set_epoch(int(epoch) + self._epochs_ahead)
        if to_skip and (state := self.state_dict())["position"] != to_skip:
            self.load_state_dict(state | {"position": to_skip, "stream": None})

    def _require_same_place(self, saved: dict[str, Any], epoch: int, position: int) -> None:
        """Raise unless the trainer resumes where the checkpoint was taken.

        The trainer finds its place from its steps, as if they had always been of one size.
        """
        fits, place = saved["fits"], (saved["epoch"], saved["position"])
        batches = -(-fits["batches"] // fits["world_size"]) if fits.get("batches") else len(self)
        if place[1] >= batches:
            place = place[0] + 1, 0
        if place != (epoch, position):
            raise TypedataError(
                f"The checkpoint is from batch {place[1]} of epoch {place[0]}, and the trainer "
                f"would go on from batch {position} of epoch {epoch}, so samples would be lost or "
                "repeated. Resume with the gradient_accumulation_steps and the batch size that it "
                "was saved with. ignore_data_skip=True starts an epoch afresh."
            )

    def _load(self, state: dict[str, Any]) -> None:
        try:
            self.load_state_dict(state)
        except TypedataError as error:
            error.add_note("In a trainer, ignore_data_skip=True starts the epoch afresh.")
            raise

    def _has_length(self) -> bool:
        try:
            len(self)
        except TypeError:
            return False
        return True


class _TypedLoaderFactory:
    """Makes a trainer's loaders from the arguments of `typed_trainer`."""

    def __init__(self, schema: type[Schema], keeps_collator: bool, options: Options) -> None:
        self.declared, self.keeps_collator, self.options = schema, keeps_collator, options
        self.layout = schema.__compiled__.layout
        fields = dict(schema.__spec__.fields)
        if keeps_collator:
            # The schema pads nothing, so it need not say what the padding of its labels is.
            undecided = [each for each in self.layout.all_fields if has_rule(each, PaddedLabels)]
            checking = schema.replace(fields={each.name: {"pad": 0} for each in undecided})
            fields = dict(checking.__spec__.fields)
            fields[ROW] = FieldSpec.of({"type": "Any"})
            if schema.__compiled__.checker.adjusts:
                raise TypedataError(
                    f"{schema.__name__} truncates or repairs samples, and with collate='trainer' "
                    "rows stay as they are. Leave that to the trainer, or say collate='schema'."
                )
        changes = {"fields": fields, "extra": "ignore"}
        self.schema = derive(schema, schema.__spec__.model_copy(update=changes))

    def for_training(self, dataset: object, collator: Collator, options: Options) -> TrainingLoader:
        if {"max_tokens", "batch_sampler"} & {k for k, v in self.options.items() if v is not None}:
            del options["batch_size"]
        checked = self._typed(dataset)
        has_own_order = bool({"sampler", "batch_sampler"} & self.options.keys())
        if has_own_order or isinstance(checked, IterableDataset):
            del options["shuffle"]
        return TrainingLoader(checked, **options | self._collating(collator) | self.options)

    def for_evaluation(
        self, dataset: object, collator: Collator, options: Options
    ) -> EvaluationLoader:
        options = self._in_order(collator, options)
        if options.get("on_error") == "replace":  # a sample would count twice
            options["on_error"] = "skip"
        return self._evaluation_loader(dataset, options)

    def for_prediction(
        self, dataset: object, collator: Collator, options: Options
    ) -> EvaluationLoader:
        """The loader of `predict`.

        Predictions are matched with samples by their order, so none may be skipped.
        """
        options = self._in_order(collator, options) | {"on_error": "raise", "drop_last": False}
        return self._evaluation_loader(dataset, options)

    def _evaluation_loader(self, dataset: object, options: Options) -> EvaluationLoader:
        checked = self._typed(dataset)
        part = next(typed_parts(checked))
        if isinstance(checked, IterableDataset):
            return StreamEvaluation(checked, options, part._typedata_schema.collate)
        packs = any(field.packed for field in self.layout.batched.fields)
        row_per_sample = not (packs or self.keeps_collator or options_of(part).many)
        return DatasetEvaluation(checked, options, row_per_sample=row_per_sample)

    def _in_order(self, collator: Collator, options: Options) -> Options:
        own = {name: value for name, value in self.options.items() if name not in _ORDERING}
        return options | self._collating(collator) | own | {"persistent_workers": False}

    def _collating(self, collator: Collator) -> Options:
        if self.keeps_collator:
            return {"collate_fn": _CollateRows(collator)}
        return {}

    def _typed(self, dataset: object) -> Any:
        parts = list(typed_parts(dataset))
        has_schema = all(part._typedata_schema.__spec__ == self.declared.__spec__ for part in parts)
        if parts and has_schema and not self.keeps_collator:
            return dataset
        transform = _with_row if self.keeps_collator else self._guard_against_packed_rows(dataset)
        if hugging_face.is_stream(dataset):
            return typed(dataset, self.schema, transform, splits_workers=True, splits_ranks=False)
        return typed(dataset, self.schema, transform)

    def _guard_against_packed_rows(self, dataset: Any) -> Callable[[Any], Any] | None:
        """A transform that refuses rows which TRL has packed.

        It is `None` if the dataset's columns show that there are none.
        """
        fields = self.layout.root.spec.fields
        has_own_positions = "position_ids" in fields and not fields["position_ids"].computed
        if "input_ids" not in fields or (has_own_positions and "attention_mask" not in fields):
            return None
        columns = getattr(dataset, "column_names", None)
        if columns is not None and TRL_LENGTHS not in columns:
            return None
        if isinstance(dataset, list) or (columns and hugging_face.is_dataset(dataset)):
            for row in islice(dataset, FIRST_ROWS):  # so that no loader takes them for bad rows
                refuse_packed_row(row)
        return refuse_packed_row


def _with_row(row: Any) -> dict[str, Any]:
    return {**row, ROW: row}


@dataclass
class _CollateRows:
    """Hands the original rows of checked samples to the trainer's own collator."""

    collator: Collator

    def __call__(self, samples: list[Schema]) -> Any:
        rows = [sample[ROW] for sample in samples]
        batch = self.collator(rows)
        if isinstance(batch, Mapping) and "input_ids" in batch and "position_ids" not in batch:
            for row in rows:
                refuse_packed_row(row)
        return batch
