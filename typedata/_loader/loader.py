"""`TypedLoader`: a `DataLoader` on the outside, so that every trainer takes it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from functools import partial
from multiprocessing.context import BaseContext
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypeVar, Unpack, overload

import torch
from torch.distributed import ProcessGroup
from torch.utils.data import BatchSampler, DataLoader, Dataset, IterableDataset, default_collate

from typedata._batch.batch import Batch
from typedata._datasets.options import options_of
from typedata._datasets.protocols import Typed
from typedata._datasets.sources.agreement import require_agreement
from typedata._datasets.sources.composed import typed_parts
from typedata._loader import lightning
from typedata._loader.arguments import AllOptions, LoaderOptions
from typedata._loader.combined import as_typed_stream, is_stacked, no_schema
from typedata._loader.config import Config, as_output, whole_number
from typedata._loader.iterator import BatchIterator
from typedata._loader.map_runner import MapRunner
from typedata._loader.order.samplers import InOrder, Shuffled
from typedata._loader.passes.error_policy import ErrorLog, Stats
from typedata._loader.rebuilt_loaders import EpochSampler, LoaderBatchSampler, LoaderCollate
from typedata._loader.resuming.peers import name_on_all_ranks
from typedata._loader.resuming.under_lightning import UnderLightning
from typedata._loader.runner import Runner
from typedata._loader.stream_runner import StreamRunner
from typedata._schema.errors import SampleError, TypedataError
from typedata._schema.schema import Schema

if TYPE_CHECKING:
    import typing_extensions

    B = typing_extensions.TypeVar("B", covariant=True, default=Any)
else:
    B = TypeVar("B", covariant=True)  # Python 3.11 knows no default
S = TypeVar("S")
Output = TypeVar("Output", bound=Batch[Any])


class _Default(str):
    """An argument that was left out, which is not the same as one that was given this value."""


_AS_THE_DATASET = _Default("batch")


class TypedLoader(DataLoader[B]):
    """A `DataLoader` for a typed dataset. `dataset.dataloader(...)` makes one too.

    ```python
    loader = TypedLoader(train, batch_size=32, shuffle=True, num_workers=4, on_error="skip")
    for batch in loader:
        loss = model(batch.image, batch.label)
    ```

    Each argument is an attribute too. One that is set takes effect at the next pass, which is the
    next `for` loop over the loader.

    Args:
        dataset: A typed dataset or stream; a `Subset`, `ConcatDataset` or `StackDataset` of typed
            datasets; or a sum of typed streams.
        batch_size: The samples in a batch. `None` yields checked samples one by one.
        shuffle: Give each epoch a new random order.
        sampler: Gives the indices, in place of `shuffle`. With a `DistributedSampler`, batches are
            dealt out over its ranks.
        batch_sampler: Gives each batch's indices, in place of `batch_size`, `shuffle`, `sampler`
            and `drop_last`.
        num_workers: How many workers read and collate. With 0, the caller does.
        collate_fn: Makes a batch from a list of checked samples, in place of the schema's collate.
        pin_memory: Put batches in pinned memory. A CUDA `device` does not need it.
        drop_last: Leave out the epoch's last batch if it is short.
        timeout: The seconds to wait for a worker before `next` raises. 0 waits for ever.
        worker_init_fn: Called in each worker with its number, before it reads.
        multiprocessing_context: `"fork"`, `"spawn"`, `"forkserver"` or a context: how worker
            processes start.
        generator: Without `seed`, the order and the workers' seeds are drawn from it, in place of
            torch's global generator.
        prefetch_factor: The batches that each worker makes ahead. The default is 2.
        persistent_workers: Keep the workers from one pass to the next.
        pin_memory_device: Ignored, as it is by `DataLoader`.
        in_order: Ignored: batches always come in order, which resuming needs.
        device: Where batches arrive: `None` to leave them, `"auto"`, or a device.
        worker_method: `"process"`, or `"thread"` for a dataset that is safe to read from threads.
        output: `"batch"`, `"dict"`, `"tuple"` or a subclass of `Batch`: what is yielded. For a
            dataset that gives tuples, the default is `"tuple"`.
        batch_transform: Runs in the worker, on the collated batch. Its result is not checked.
        seed: Fixes the order, `dataset.rng` and the workers' seeds. Each epoch still has its own.
        reproducible: Seed the generators of torch, numpy and Python, and those of MONAI's and
            albumentations' transforms, for each read and each batch. Any augmentation is then the
            same for any number of workers, and after a resume.
        on_error: `"raise"`, `"skip"` or `"replace"` a bad sample.
        max_errors: The bad samples in an epoch past which it raises all the same. `None` sets no
            limit.
        bucket_by: The ragged dim, or dims, on which a batch's samples should be alike.
        max_tokens: A budget of padded or packed elements for a batch, in place of `batch_size`.
        lengths: Each sample's size on those dims: `[samples]`, `[samples, dims]`, or a dict by dim.
            Without it, one scan finds them.
        distributed: Deal batches out over the ranks of `torch.distributed`. It may also be the
            data-parallel process group: ranks with the same place in theirs get the same batches
            and the same draws.
        even_batches: Give all ranks as many steps. False gives each sample exactly once.
        **keywords: Passed on to `DataLoader`, for any argument that a newer torch has added.
    """

    __module__ = "typedata"

    if TYPE_CHECKING:

        @overload
        def __init__(
            self: "TypedLoader[Batch[S]]",
            dataset: Dataset[S],
            batch_size: int = 1,
            shuffle: bool | None = None,
            *,
            output: Literal["batch"] = "batch",
            **options: Unpack[LoaderOptions],
        ) -> None: ...
        @overload
        def __init__(
            self: "TypedLoader[dict[str, Any]]",
            dataset: Dataset[Any],
            batch_size: int = 1,
            shuffle: bool | None = None,
            *,
            output: Literal["dict"],
            **options: Unpack[LoaderOptions],
        ) -> None: ...
        @overload
        def __init__(
            self: "TypedLoader[tuple[Any, ...]]",
            dataset: Dataset[Any],
            batch_size: int = 1,
            shuffle: bool | None = None,
            *,
            output: Literal["tuple"],
            **options: Unpack[LoaderOptions],
        ) -> None: ...
        @overload
        def __init__(
            self: "TypedLoader[Output]",
            dataset: Dataset[Any],
            batch_size: int = 1,
            shuffle: bool | None = None,
            *,
            output: type[Output],
            **options: Unpack[LoaderOptions],
        ) -> None: ...
        @overload
        def __init__(
            self: "TypedLoader[Any]",
            dataset: object,
            batch_size: int | None = 1,
            shuffle: bool | None = None,
            *arguments: Any,
            **options: Unpack[AllOptions],
        ) -> None: ...

    def __init__(  # type: ignore[misc]  # the overloads are stricter, and take positions as `Any`
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        multiprocessing_context: BaseContext | str | None = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        device: torch.device | str | int | None = None,
        worker_method: str = "process",
        output: str | type = _AS_THE_DATASET,
        batch_transform: Callable[[Any], Any] | None = None,
        seed: SupportsIndex | None = None,
        reproducible: bool = False,
        on_error: str = "raise",
        max_errors: int | None = 100,
        bucket_by: str | Sequence[str] | None = None,
        max_tokens: int | None = None,
        lengths: object = None,
        distributed: bool | ProcessGroup = False,
        even_batches: bool = True,
        **keywords: object,
    ) -> None:
        parts = list(typed_parts(dataset))
        if not parts:
            raise no_schema(dataset)
        require_agreement(dataset)
        if output is _AS_THE_DATASET:
            output = "tuple" if options_of(parts[0]).output == "tuple" else "batch"
        super().__init__(
            dataset,
            batch_size,
            shuffle,
            sampler,
            batch_sampler,
            num_workers,
            collate_fn,
            pin_memory,
            drop_last,
            timeout,
            worker_init_fn,
            multiprocessing_context,
            generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            in_order=in_order,
            **keywords,
        )
        _require_one_size(batch_size, max_tokens)
        # Not by setattr, which `DataLoader` refuses for some, and trainers record for the rest.
        vars(self).update(
            collate_fn=collate_fn,
            device=device,
            worker_method=worker_method,
            output=output,
            batch_transform=batch_transform,
            seed=seed,
            reproducible=reproducible,
            on_error=on_error,
            max_errors=max_errors,
            bucket_by=bucket_by,
            max_tokens=max_tokens,
            lengths=lengths,
            distributed=distributed,
            even_batches=even_batches,
        )
        schema = parts[0]._typedata_schema
        if isinstance(dataset, IterableDataset):
            self._set_up_stream(schema)
        else:
            if sampler is None:
                sampler = _default_sampler(dataset, shuffle, generator)
            self._set_up_map(schema, parts, sampler, batch_sampler)
        vars(self).update(_under_lightning=UnderLightning(self._runner))
        vars(self).update(collate_fn=self._collate_for_another_loader(self._read_config()))

    _every_step = False
    _runner: Runner
    _under_lightning: UnderLightning
    _batching: "_Batching"
    if TYPE_CHECKING:
        device: torch.device | str | int | None
        worker_method: str
        output: str | type
        batch_transform: Callable[[Any], Any] | None
        seed: int | None
        reproducible: bool
        on_error: str
        max_errors: int | None
        bucket_by: str | Sequence[str] | None
        max_tokens: int | None
        lengths: object
        distributed: bool | ProcessGroup
        even_batches: bool

    def _set_up_stream(self, schema: type[Schema]) -> None:
        name = name_on_all_ranks(f"{schema.__name__} stream")
        runner = StreamRunner(self.dataset, schema, as_typed_stream(self.dataset), name)
        sampler = EpochSampler(self.sampler, runner.epochs.set_epoch)
        vars(self).update(_runner=runner, _batching=_Batching(self.batch_sampler), sampler=sampler)

    def _set_up_map(
        self, schema: type[Schema], parts: list[Typed], sampler: Iterable[Any], given: object
    ) -> None:
        """Make the runner and the samplers for a map-style dataset.

        `given` is the `batch_sampler` argument.
        """
        ours, recorder = lightning.rebuilt_batch_sampler(given)
        stock = None
        if type(given) is BatchSampler:
            stock = given
            ours = LoaderBatchSampler(stock.sampler, stock.batch_size, stock.drop_last)
        elif given is None and (self.batch_size or self.max_tokens):
            ours = LoaderBatchSampler(sampler, self.batch_size, self.drop_last)
        batched = ours is None and given is not None
        if ours is not None:
            sampler = ours.sampler
        runner = MapRunner(
            self.dataset,
            schema,
            parts,
            given if batched else sampler,
            batched=batched,
            generator=self.generator,
            recorder=recorder,
            name=name_on_all_ranks(f"{schema.__name__} {type(sampler)} {bool(self.distributed)}"),
        )
        vars(self).update(_runner=runner, _batching=_Batching(ours, stock), sampler=sampler)
        if ours is None:
            return
        ours.attach(runner, runner.epochs.set_epoch)
        if recorder is None:
            vars(self).update(batch_sampler=ours)
        if self.max_tokens is not None:
            vars(ours).update(batch_size=None)
            vars(self).update(batch_size=None)

    def _read_config(self) -> Config:
        """The settings as they are now."""
        runner = self._runner
        collate_fn: Callable[[Any], Any] | None = self.collate_fn
        if isinstance(collate_fn, LoaderCollate):
            collate_fn = collate_fn.own_collate_fn
        if collate_fn == runner.schema.collate:
            collate_fn = None
        max_tokens = whole_number("max_tokens", self.max_tokens, least=1)
        batch_size, drop_last = self._batching.read()
        _require_one_size(batch_size, max_tokens)
        special = {
            "batch_size": None if max_tokens else batch_size,
            "drop_last": drop_last,
            "unbatched": self.batch_sampler is None and max_tokens is None,
            "collate_fn": collate_fn,
            "seed": whole_number("seed", self.seed, least=0),
            "max_errors": whole_number("max_errors", self.max_errors, least=0),
            "max_tokens": max_tokens,
            "every_step": self._every_step,
            "stops_at_len": self._every_step,
        }
        names = [each.name for each in fields(Config) if each.name not in special]
        config = Config(**special, **{name: getattr(self, name) for name in names})  # type: ignore[arg-type]
        runner.check(config)
        runner.config = config
        return config

    def _collate_for_another_loader(self, config: Config) -> LoaderCollate:
        stages: list[Callable[[Any], Any]] = []
        if config.collate_fn is not None:
            stages.append(config.collate_fn)
        elif is_stacked(self.dataset) and not config.unbatched:
            stages.append(default_collate)
        elif not config.unbatched:
            stages.append(self._runner.schema.collate)
        if config.batch_transform is not None:
            stages.append(config.batch_transform)
        stages.append(partial(as_output, output=config.output))
        dropped = []
        if not isinstance(self.batch_sampler, LoaderBatchSampler):
            dropped = config.options_of_ours()
        deals_stream = False
        if isinstance(self._runner, StreamRunner):
            deals_stream = config.num_workers > 1 and not self._runner.stream.splits_workers
            if config.bucketed:
                dropped.append("bucket_by and max_tokens")
        return LoaderCollate(config.collate_fn, stages, dropped, deals_stream)

    def __iter__(self) -> Iterator[B]:  # type: ignore[override]
        config = self._read_config()
        if fit := lightning.FitLoop.calling(self):
            return self._under_lightning.iterate(fit, config)
        return BatchIterator(self._runner, config, partial(self._runner.begin, config))

    def __len__(self) -> int:
        return self._runner.count(self._read_config())

    def _log(self) -> ErrorLog:
        current = self._runner.epochs.current
        if current is None:
            return ErrorLog()
        return current.log

    @property
    def errors(self) -> list[SampleError]:
        """The bad samples that were skipped or replaced so far, in the pass that yielded last."""
        return self._log().errors

    @property
    def stats(self) -> Stats:
        """The counts of the loop that yielded last, such as its skipped samples and padding."""
        return self._log().stats

    def set_epoch(self, epoch: SupportsIndex) -> None:
        """Choose the epoch of the next pass. Without this, each pass is the next epoch.

        ```python
        for epoch in range(first_epoch, 10):
            loader.set_epoch(epoch)
            train(loader)
        ```

        Args:
            epoch: It fixes the order, and reaches the sampler, `dataset.rng` and the dataset's own
                `set_epoch`. Naming the epoch of a state that was just loaded keeps its position.
        """
        self._runner.epochs.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Plain data from which a loader resumes after the last batch that this one yielded.

        ```python
        torch.save({"model": model.state_dict(), "loader": loader.state_dict()}, "run.pt")
        ```
        """
        config = self._read_config()
        if fit := lightning.FitLoop.calling(self):
            return self._under_lightning.save(fit, config)
        return self._runner.save(config, self._runner.epochs.to_save())

    def load_state_dict(self, state: dict[str, Any], strict: bool = True) -> None:
        """Have the next pass go on where a checkpoint was taken.

        ```python
        loader.load_state_dict(torch.load("run.pt")["loader"])
        ```

        Args:
            state: What `state_dict` gave, with any number of workers and on any rank. A
                map-style dataset may also have another number of ranks, `batch_size` or
                `max_tokens`. Other data or another kind of batching is refused, with the cause.
                Another order shows, and is refused, at the first batch.
            strict: False goes on by the count of batches, even if the data, the sampler's keys or
                a stream's replay differ from what was read before. It is for augmentation inside a
                stream that draws from a generator of its own.
        """
        self._runner.restore(self._read_config(), state, strict=strict)
        self._under_lightning.note_loaded(state, strict)


class _Batching:
    """Reads the batch size off `loader.batch_sampler`, where a program may set it."""

    def __init__(self, own: Any, replaced: BatchSampler | None = None) -> None:
        """`replaced` is the stock sampler that `own` stands for. Its maker may set it too."""
        self._own, self._replaced = own, replaced
        self._seen = _sizing(replaced)

    def read(self) -> tuple[int | None, bool]:
        if _sizing(self._replaced) != self._seen:
            self._seen = self._own.batch_size, self._own.drop_last = _sizing(self._replaced)
        batch_size, drop_last = _sizing(self._own)
        return whole_number("batch_size", batch_size, least=1), drop_last


def _sizing(batch_sampler: BatchSampler | None) -> tuple[int | None, bool]:
    if batch_sampler is None:
        return None, False
    return batch_sampler.batch_size, batch_sampler.drop_last


def _default_sampler(
    dataset: Any, shuffle: bool | None, generator: torch.Generator | None
) -> Iterable[int]:
    if shuffle:
        return Shuffled(dataset, generator=generator)
    return InOrder(dataset)


def _require_one_size(batch_size: int | None, max_tokens: int | None) -> None:
    if max_tokens is not None and batch_size not in (1, None):
        raise TypedataError("Batches are sized by batch_size or by max_tokens: give only one.")
