"""transformers' `Trainer`, and TRL's trainers on top of it: where they make and resume loaders."""

import inspect
import operator
import sys
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar, Protocol, runtime_checkable

import torch

from typedata._integrations.trainer.packed_models import Trial, has_several_documents, try_packing
from typedata._schema.errors import TypedataError
from typedata._schema.libraries import imported
from typedata._schema.spec.layout import Layout
from typedata._workers import accelerate

Collator = Callable[[list[Any]], Any]
Options = dict[str, Any]
"""Arguments of `TypedLoader`."""

_SAMPLING_METHODS = ("get_train_dataloader", "_get_train_sampler", "_get_eval_sampler")
TRL_LENGTHS = "seq_lengths"
"""The column in which TRL lists the documents of a packed row."""
_ACROSS_DOCUMENTS = "or the model attends across documents"


class Resumable(Protocol):
    """A training loader, as a trainer saves and resumes it."""

    def state_dict(self) -> dict[str, Any]: ...
    def resume_from(self, state: dict[str, Any]) -> None: ...
    def skip(self, batches: int) -> None: ...


@runtime_checkable
class Evaluating(Protocol):
    """A loader of `evaluate` or `predict`."""

    new_samples: int
    fills_last_step: bool


class LoaderFactory(Protocol):
    """What makes a trainer's loaders. `collator` serves only if `keeps_collator`."""

    layout: Layout
    keeps_collator: bool
    options: Options

    def for_training(self, dataset: object, collator: Collator, options: Options) -> Any: ...
    def for_evaluation(self, dataset: object, collator: Collator, options: Options) -> Any: ...
    def for_prediction(self, dataset: object, collator: Collator, options: Options) -> Any: ...


def require_trainer(cls: object) -> None:
    """Raise unless `cls` is a trainer class whose order of samples we can stand in for."""
    trainer = imported("transformers.trainer", "Trainer")
    if not (trainer and isinstance(cls, type) and issubclass(cls, trainer)):
        raise TypedataError(
            f"typed_trainer takes transformers.Trainer or a subclass of it, not {cls!r}."
        )
    if not hasattr(cls, "get_resumed_dataloader"):
        raise TypedataError(
            f"The Trainer of transformers {version('transformers')} cannot resume a loader that "
            "is not its own. Upgrade transformers."
        )
    for name in _SAMPLING_METHODS:
        if getattr(cls, name) is not getattr(trainer, name):
            raise TypedataError(
                f"{cls.__name__} has a sampler of its own ({name}), whose order would be lost. "
                "Check its rows beforehand, with typedata.check."
            )


class TypedTrainer:
    """The mixin that `typed_trainer` puts before the trainer's class among the bases."""

    _loaders: ClassVar[LoaderFactory]

    train_loader: Any = None
    """The `TypedLoader` of the last call of `train`, with its `errors` and `stats`."""

    args: Any
    model: Any
    accelerator: Any
    data_collator: Collator
    gather_function: Callable[[Any], Any]
    place_model_on_device: bool

    _tried_model: Any = None
    """The model that `_packing_trial` is of. `model_init` makes another for each run."""
    _packing_trial = Trial()
    _gathers_loss_next = False

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        require_trainer(type(self))
        init = super().__init__
        given = inspect.signature(init).bind_partial(*arguments, **keywords).arguments | keywords
        if not self._loaders.keeps_collator:
            _refuse_own_batching(given.get("data_collator"), given.get("args"))
        _refuse_typed_for_trl(type(self), given.get("train_dataset"))
        init(*arguments, **keywords)
        self._refuse_settings()
        self._packs_text = not self._loaders.keeps_collator and self._check_packed_text()
        # Otherwise the first batch decides: the model is sharded later, or a mask may be added.
        is_ready = self.place_model_on_device and not self._loaders.options.get("batch_transform")
        if self._packs_text and is_ready:
            trial = try_packing(self.model, self._loaders.layout.root.keys)
            self._refuse_after(trial)
            if not trial.failure:
                self._tried_model = self.model
        if self.args.world_size > 1:
            accelerate.gather_unevenly(self.accelerator)

    def _refuse_settings(self) -> None:
        trainer: Any = self
        strategy = self.args.train_sampling_strategy
        if strategy not in ("random", "sequential"):
            raise TypedataError(
                f"train_sampling_strategy={strategy!r} is a sampler of the trainer's own. Leave it "
                "out, and give typed_trainer bucket_by= or max_tokens=."
            )
        if trainer.get_tp_size() * trainer.get_cp_size() * trainer.get_sp_size() > 1:
            raise TypedataError(
                "typed_trainer gives each rank batches of its own, and tensor, context and "
                "sequence parallelism need the same on several. Pass data_collator=Schema.collate "
                "to the plain trainer."
            )
        takes_pairs = type(self.data_collator).__name__.endswith("Preference")
        has_tokens = "input_ids" in self._loaders.layout.root.spec.fields
        if takes_pairs and not (self._loaders.keeps_collator or has_tokens):
            raise TypedataError(
                f"{type(self).__name__}'s collator joins each prompt with its answers. "
                "Keep it: typed_trainer(..., collate='trainer')."
            )

    def _check_packed_text(self) -> bool:
        """Whether a model of transformers gets packed tokens. Its mistakes then make no error."""
        fields = {field.key: field for field in self._loaders.layout.root.fields}
        tokens = fields.get("input_ids")
        if tokens is None or not tokens.packed or not hasattr(self.model, "config"):
            return False
        packs = f"{self._loaders.layout.name} packs input_ids, so"
        if "attention_mask" in fields:
            raise TypedataError(f"{packs} it must have no attention_mask, {_ACROSS_DOCUMENTS}.")
        if "position_ids" not in fields:
            positions = f"position_ids = computed(positions_of={tokens.axes[0].text!r})"
            raise TypedataError(f"{packs} it needs {positions}, {_ACROSS_DOCUMENTS}.")
        self._refuse_after(Trial(shifts_labels=getattr(self, "_loss_shifts_labels", False)))
        return True

    def _refuse_after(self, trial: Trial) -> None:
        """Raise if a model that behaves so would get a wrong loss from packed rows."""
        if trial.leaks:
            raise TypedataError(
                f"{type(self.model).__name__} does not keep packed documents apart: changing one "
                "moved the logits of the next, so its loss would be wrong. Give it padded rows "
                "with an attention_mask, and neither pack= nor TRL's packing or padding_free. "
                "typed_trainer's max_tokens= keeps the padding small."
            )
        layout = self._loaders.layout
        labels = next((field for field in layout.root.fields if field.key == "labels"), None)
        crosses = labels is not None and labels.packed and not labels.spec.ignore_first
        if trial.shifts_labels and crosses and not self._loaders.keeps_collator:
            raise TypedataError(
                f"{layout.name} packs input_ids, so labels needs ignore_first=True, or each "
                "document's last token learns to predict the next one's first."
            )

    def _require_documents_apart(self, inputs: Mapping[str, Any]) -> None:
        """Raise if the batch is packed and the model attends across its documents.

        Every rank comes here, so a sharded model can run.
        """
        if self._tried_model is not self.model:
            self._packing_trial = try_packing(self.model, list(inputs))
            self._tried_model = self.model
        trial = self._packing_trial
        if not self._packs_text:  # the rows are the collator's or the dataset's own
            if not (trial.leaks or trial.failure):
                return
            if not has_several_documents(inputs["position_ids"]):
                return
        self._refuse_after(trial)
        if trial.failure:
            self._packing_trial = Trial()
            warnings.warn(
                f"typed_trainer could not try whether {type(self.model).__name__} keeps packed "
                f"documents apart ({trial.failure}). If it does not, the loss is wrong. Compare "
                "it with the loss of padded rows.",
                stacklevel=2,
            )

    def _get_dataloader(
        self,
        dataset: object,
        description: str,
        batch_size: int,
        sampler_fn: object = None,
        is_training: bool = False,
        dataloader_key: str | None = None,
    ) -> Any:
        trainer: Any = self
        options = self._loader_options(batch_size)
        collator = trainer._get_collator_with_removed_columns(self.data_collator, description)
        if is_training:
            options["shuffle"] = self.args.train_sampling_strategy == "random"
            self.train_loader = self._loaders.for_training(dataset, collator, options)
            return self.train_loader
        if dataloader_key is None:
            return self._loaders.for_prediction(dataset, collator, options)
        return self._loaders.for_evaluation(dataset, collator, options)

    def _loader_options(self, batch_size: int) -> Options:
        args = self.args
        if self.accelerator.split_batches:
            batch_size //= args.world_size
        return {
            "batch_size": batch_size,
            "drop_last": args.dataloader_drop_last,
            "num_workers": args.dataloader_num_workers,
            "pin_memory": args.dataloader_pin_memory,
            "persistent_workers": args.dataloader_persistent_workers,
            "multiprocessing_context": args.dataloader_multiprocessing_context,
            "prefetch_factor": args.dataloader_prefetch_factor,
            "seed": args.seed if args.data_seed is None else args.data_seed,
            "distributed": args.world_size > 1,
        }

    def _prepare_inputs(self, inputs: Mapping[str, Any]) -> Any:
        prepared = super()._prepare_inputs(inputs)  # type: ignore[misc]
        marks_documents = "position_ids" in prepared and "attention_mask" not in prepared
        if marks_documents and "input_ids" in prepared and hasattr(self.model, "config"):
            self._require_documents_apart(prepared)
            # With a cache, positions do not keep documents apart.
            if self._packs_text or getattr(self.model.config, "use_cache", False):
                prepared["use_cache"] = False
        return prepared

    def evaluation_loop(self, dataloader: Any, *arguments: Any, **keywords: Any) -> Any:
        loop = partial(super().evaluation_loop, dataloader)  # type: ignore[misc]
        if not isinstance(dataloader, Evaluating):
            return loop(*arguments, **keywords)
        gather, averages = self.gather_function, self.args.average_tokens_across_devices
        self.gather_function = lambda outputs: gather(self._without_repeats(outputs, dataloader))
        # That average scales each rank's loss by its share of the step, which needs equal shares.
        self.args.average_tokens_across_devices = averages and dataloader.fills_last_step
        try:
            return loop(*arguments, **keywords)
        finally:
            self.gather_function, self.args.average_tokens_across_devices = gather, averages

    def prediction_step(self, *arguments: Any, **keywords: Any) -> Any:
        outputs = super().prediction_step(*arguments, **keywords)  # type: ignore[misc]
        self._gathers_loss_next = outputs[0] is not None
        return outputs

    def _without_repeats(self, outputs: Any, loader: Evaluating) -> Any:
        """A step's outputs, without those of the samples that only fill the step up.

        The loop gathers the loss first, repeated once for each sample of a full batch.
        """
        is_loss, self._gathers_loss_next = self._gathers_loss_next, False
        count = loader.new_samples
        if count and not is_loss:
            return outputs
        apply = sys.modules["accelerate.utils"].recursively_apply
        return apply(lambda tensor: tensor[:count] if tensor.ndim else tensor, outputs)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        loader: Resumable = dataloader
        loader.skip(num_batches)
        return loader

    def _state_file(self, checkpoint: str) -> Path:
        return Path(checkpoint, f"loader_state_{self.args.process_index}.pt")

    def _save_rng_state(self, output_dir: str) -> None:
        """Save the loader's state too.

        Each rank calls this for each checkpoint, once the folder is there.
        """
        super()._save_rng_state(output_dir)  # type: ignore[misc]
        if self.train_loader is not None:
            torch.save(self.train_loader.state_dict(), self._state_file(output_dir))

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)  # type: ignore[misc]
        if checkpoint is None or self.args.ignore_data_skip:
            return
        if (file := self._state_file(checkpoint)).is_file():
            self.train_loader.resume_from(torch.load(file, weights_only=True))


def _refuse_own_batching(collator: object, args: object) -> None:
    """With `collate="schema"`, raise if the trainer would pack or collate by itself.

    This runs before the trainer spends time on the dataset.
    """
    keep = "To keep its collator, say typed_trainer(..., collate='trainer')."
    if getattr(args, "packing", False) or getattr(args, "eval_packing", False):
        raise TypedataError(
            "With packing=True, TRL joins documents into rows that only its own collator keeps "
            "apart, so they would attend to each other. Leave it out, and declare "
            f"Ragged('seq', pack='row', pad_to=...) with max_tokens. {keep}"
        )
    if collator is not None and not hasattr(getattr(collator, "__self__", None), "__compiled__"):
        raise TypedataError(f"The schema collates, so data_collator would not be used. {keep}")


def refuse_packed_row(row: Any) -> Any:
    """The row, unless TRL's `pack_dataset` has joined several documents in it."""
    lengths = row.get(TRL_LENGTHS) if isinstance(row, Mapping) else None
    if operator.length_hint(lengths) > 1:
        raise TypedataError(
            f"These rows are packed already: {TRL_LENGTHS} lists several documents in one, and "
            "they would attend to each other. Pass the documents as they were before pack_dataset, "
            "and declare Ragged('seq', pack='row', pad_to=...) with max_tokens. Or keep the "
            "collator that reads that column: typed_trainer(SFTTrainer, ..., collate='trainer')."
        )
    return row


def _refuse_typed_for_trl(trainer: type, dataset: object) -> None:
    is_trl = any(base.__module__.startswith("trl.") for base in trainer.__mro__)
    if is_trl and hasattr(dataset, "_typedata_schema"):
        raise TypedataError(
            f"{trainer.__name__} prepares its rows itself, and they are checked after that. Pass "
            f"the datasets.Dataset as it is, and not {dataset!r}."
        )
