"""transformers' `Trainer`, and TRL's trainers on top of it: where they make and resume loaders."""

import inspect
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar, Protocol

import torch

from typedata._errors import TypedataError
from typedata._integrations import accelerate
from typedata._integrations.libraries import imported
from typedata._spec.layout import Layout

Collator = Callable[[list[Any]], Any]
Options = dict[str, Any]
"""Arguments of `TypedLoader`."""

_SAMPLING_METHODS = ("get_train_dataloader", "_get_train_sampler", "_get_eval_sampler")
_ACROSS_DOCUMENTS = "or the model attends across documents"


class Resumable(Protocol):
    def state_dict(self) -> dict[str, Any]: ...
    def resume_from(self, state: dict[str, Any]) -> None: ...
    def skip(self, batches: int) -> None: ...


class Loaders(Protocol):
    """What makes a trainer's loaders. `collator` serves only if `keeps_collator`."""

    layout: Layout
    keeps_collator: bool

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
    """Stands before the trainer's class among the bases of the one that `typed_trainer` makes."""

    _loaders: ClassVar[Loaders]

    train_loader: Any = None
    """The `TypedLoader` of the last call of `train`, with its `errors` and `stats`."""

    args: Any
    model: Any
    accelerator: Any
    data_collator: Collator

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
        labels = fields.get("labels")
        shifts = getattr(self, "_loss_shifts_labels", False)
        if shifts and labels is not None and labels.packed and not labels.spec.ignore_first:
            raise TypedataError(
                f"{packs} labels needs ignore_first=True, or each document's last token learns to "
                "predict the next one's first."
            )
        return True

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
        if self._packs_text:  # with a cache, positions do not keep documents apart
            prepared["use_cache"] = False
        return prepared

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        loader: Resumable = dataloader
        loader.skip(num_batches)
        return loader

    def _state_file(self, checkpoint: str) -> Path:
        return Path(checkpoint, f"loader_state_{self.args.process_index}.pt")

    def _save_rng_state(self, output_dir: str) -> None:
        """Each rank calls it for each checkpoint, once the folder is there."""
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
    """For `collate="schema"`, before the trainer spends time on the dataset."""
    keep = "To keep its collator, say typed_trainer(..., collate='trainer')."
    if getattr(args, "packing", False) or getattr(args, "eval_packing", False):
        raise TypedataError(
            "With packing=True, TRL joins documents into rows that only its own collator keeps "
            "apart, so they would attend to each other. Leave it out, and declare "
            f"Ragged('seq', pack='row', pad_to=...) with max_tokens. {keep}"
        )
    if collator is not None and not hasattr(getattr(collator, "__self__", None), "__compiled__"):
        raise TypedataError(f"The schema collates, so data_collator would not be used. {keep}")


def _refuse_typed_for_trl(trainer: type, dataset: object) -> None:
    is_trl = any(base.__module__.startswith("trl.") for base in trainer.__mro__)
    if is_trl and hasattr(dataset, "_typedata_schema"):
        raise TypedataError(
            f"{trainer.__name__} prepares its rows itself, and they are checked after that. Pass "
            f"the datasets.Dataset as it is, and not {dataset!r}."
        )
