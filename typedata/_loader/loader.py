"""`TypedLoader`: a `DataLoader` on the outside, so that every trainer takes it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

import torch
from torch.utils.data import BatchSampler, DataLoader, IterableDataset

from typedata._errors import SampleError, TypedataError
from typedata._loader.adapters import Collation, EpochSampler, PlanSampler, is_read_ahead
from typedata._loader.buckets import Buckets
from typedata._loader.clock import Clock
from typedata._loader.engine import Engine, Pass, Setup
from typedata._loader.fetch import Fetcher
from typedata._loader.map_engine import MapEngine
from typedata._loader.options import Options
from typedata._loader.order import InOrder, Shuffled
from typedata._loader.plan import BucketPlan, GivenPlan, Plan
from typedata._loader.policy import Stats
from typedata._loader.stream_engine import StreamEngine
from typedata._loader.streams import StreamFetcher
from typedata._sources.composed import typed_parts


class TypedLoader(DataLoader[Any]):
    """A `DataLoader` for a typed dataset. It takes all of a `DataLoader`'s arguments, and:

    Args:
        device: `None`, `"auto"` or a device. On CUDA, batches are copied one step ahead.
        worker_method: `"process"`, or `"thread"` for a dataset that is safe to read from threads.
        output: `"batch"`, `"dict"`, `"tuple"` or a subclass of `Batch`.
        batch_transform: Runs in the worker, on the collated batch. Its result is not checked.
        seed: Fixes the order and `dataset.rng`. Each pass is the next epoch, with a new order.
        on_error: `"raise"`, `"skip"` or `"replace"` a bad sample.
        max_errors: The bad samples in an epoch past which it raises all the same.
        bucket_by: The ragged dim, or dims, on which a batch's samples should be alike.
        max_tokens: A budget of padded or packed elements for a batch, in place of `batch_size`.
        lengths: Each sample's size on those dims. Without it, one scan finds them.
        distributed: Deal batches out over the ranks of `torch.distributed`.
        even_batches: Give all ranks as many steps. False gives each sample exactly once.
    """

    __module__ = "typedata"

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        *arguments: Any,
        device: str | int | torch.device | None = None,
        worker_method: str = "process",
        output: str | type = "batch",
        batch_transform: Callable[[Any], Any] | None = None,
        seed: Any = None,
        on_error: str = "raise",
        max_errors: int | None = 100,
        bucket_by: str | Sequence[str] | None = None,
        max_tokens: int | None = None,
        lengths: Any = None,
        distributed: bool = False,
        even_batches: bool = True,
        **keywords: Any,
    ) -> None:
        options = Options(
            device, worker_method, output, batch_transform, seed, on_error, max_errors,
            bucket_by, max_tokens, lengths, distributed, even_batches,
        )  # fmt: skip
        parts = list(typed_parts(dataset))
        is_stream = isinstance(dataset, IterableDataset)
        if not parts or (is_stream and parts[0] is not dataset):
            name = type(dataset).__name__
            raise TypeError(f"This {name} has no schema. Wrap it last: typed(dataset, MySchema).")
        schema = parts[0]._typedata_schema
        options.check(schema)
        if isinstance(collate_fn, Collation):  # Lightning passes our own attribute back
            collate_fn = collate_fn.collate_fn
        collate_fn = None if collate_fn == schema.collate else collate_fn
        super().__init__(
            dataset, batch_size, shuffle, sampler, batch_sampler, num_workers, collate_fn,
            *arguments, **keywords,
        )  # fmt: skip
        if max_tokens is not None and batch_size not in (1, None):
            raise TypedataError("Batches are sized by batch_size or by max_tokens: give only one.")
        if options.bucket_by is not None and batch_size is None and max_tokens is None:
            raise TypedataError("bucket_by needs a batch_size or max_tokens.")

        layout = schema.__compiled__.layout
        buckets = Buckets(layout, bucket_by, options.max_tokens) if options.bucketed else None
        single = batch_size is None and max_tokens is None
        fetcher = Fetcher(
            dataset, schema, collate_fn, batch_transform, on_error != "raise", buckets, single
        )
        if is_stream:
            self._engine, ours = self._for_stream(fetcher, options)
        else:
            default = Shuffled(dataset, generator=self.generator) if shuffle else InOrder(dataset)
            chosen = default if sampler is None else sampler
            self._engine, ours = self._for_map(fetcher, options, parts, chosen, batch_sampler)
        lost = [] if isinstance(ours["batch_sampler"], PlanSampler) else options.lost_outside()
        lost += ["bucket_by and max_tokens"] * (is_stream and options.bucketed)
        collation = Collation(schema, collate_fn, batch_transform, output, single, lost)
        # Lightning rebuilds a loader from the public attributes that are named as its arguments.
        vars(self).update(vars(options), **ours, collate_fn=collation)

    def _setup(self) -> Setup:
        return Setup(*(getattr(self, each.name) for each in fields(Setup)))

    def _for_stream(self, fetcher: Fetcher, options: Options) -> tuple[Engine, dict[str, Any]]:
        if options.lengths is not None:
            raise TypedataError("A stream is measured as it is read, so it takes no lengths.")
        stream_fetcher = StreamFetcher(
            **vars(fetcher),
            batch_size=None if options.max_tokens else self.batch_size or 1,
            drop_last=self.drop_last,
            replace=options.on_error == "replace",
        )
        engine = StreamEngine(stream_fetcher, options, self._setup(), Clock([], [self.dataset]))
        engine.lanes()
        sampler = EpochSampler(self.sampler, engine.clock.set_epoch)
        return engine, {"sampler": sampler, "batch_sampler": self.batch_sampler}

    def _for_map(
        self, fetcher: Fetcher, options: Options, parts: list[Any], sampler: Any, given: Any
    ) -> tuple[Engine, dict[str, Any]]:
        inner = getattr(given, "_batch_sampler", given)  # Lightning wraps it to predict
        fresh = type(inner) is PlanSampler and inner.engine is None
        batching = inner if fresh or type(given) is BatchSampler else self
        batch_size = None if options.max_tokens else batching.batch_size or 1
        plan: Plan
        if given is not None and batching is self:
            if options.bucketed:
                raise TypedataError(
                    "A batch_sampler makes the batches, so bucket_by has nothing to do."
                )
            plan = GivenPlan(given)
        else:
            sampler = sampler if batching is self else inner.sampler
            arguments = sampler, batch_size, batching.drop_last
            plan = BucketPlan(*arguments, fetcher.buckets) if fetcher.buckets else Plan(*arguments)
        setup = self._setup()
        setup = replace(
            setup, generator=setup.generator or getattr(plan.sampler, "generator", None)
        )
        samplers = [plan.sampler, given] if isinstance(plan, GivenPlan) else [plan.sampler]
        wrapper = given if fresh and given is not inner else None
        engine = MapEngine(fetcher, options, setup, Clock(samplers, parts), plan, wrapper)
        if not isinstance(plan, GivenPlan) and not fetcher.single:
            inner = inner if fresh else PlanSampler(sampler, batch_size, batching.drop_last)
            inner.attach(engine)
            given = inner if wrapper is None else wrapper
        size = None if options.max_tokens else self.batch_size
        return engine, {"sampler": sampler, "batch_sampler": given, "batch_size": size}

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        if not isinstance(self.collate_fn, Collation):  # it was assigned after we were made
            self._engine.fetcher.collate_fn = self.collate_fn
        generator = self._engine.setup.generator
        self._engine.setup = replace(self._setup(), generator=generator)
        return Pass(self._engine)

    def __len__(self) -> int:
        return self._engine.count()

    @property
    def errors(self) -> list[SampleError]:
        """The bad samples that this epoch has skipped or replaced so far."""
        return self._engine.ledger.errors

    @property
    def stats(self) -> Stats:
        """This epoch's samples, padding, skips, repairs and truncations, and time waited."""
        return self._engine.ledger.stats

    def set_epoch(self, epoch: int) -> None:
        """Make `epoch` the next pass. It reaches the sampler, `dataset.rng` and `set_epoch`."""
        self._engine.clock.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Plain data from which a loader resumes after the last batch that this one yielded."""
        engine = self._engine
        if engine.lent_out:
            raise TypedataError(
                "Another loader, such as the one from accelerator.prepare, is reading these "
                "batches, so this one does not know how far it has come."
            )
        return engine.clock.state(engine.fits(), list(engine.seeds), is_read_ahead(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Resume from `state`. That of another dataset, batch size or world size is refused."""
        self._engine.seeds = self._engine.clock.load(state, self._engine.fits())
