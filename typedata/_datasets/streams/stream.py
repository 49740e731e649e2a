"""`TypedIterableDataset`: a stream whose every sample is checked, dealt over workers and ranks."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar

from torch.utils.data import IterableDataset, get_worker_info

from typedata._batch.memory.shared import in_worker_process
from typedata._batch.placement import placement_of_axes
from typedata._check.convert.many import as_item
from typedata._datasets import hugging_face, unmoved_annotations
from typedata._datasets.base import Method, TypedBase, _set_epoch, unwrapped, wrap
from typedata._datasets.epoch import STREAM_READING
from typedata._datasets.options import joint_options
from typedata._datasets.protocols import Stateful, Typed
from typedata._datasets.sources.stream import StreamSource, Transform
from typedata._datasets.streams import hugging_face_streams, litdata
from typedata._datasets.streams.shares import WorkerBoard, own_share
from typedata._schema.errors import SampleError, SampleId, TypedataError, read_error
from typedata._schema.schema import Schema
from typedata._workers import accelerate
from typedata._workers.fingerprints import attributes_of
from typedata._workers.ranks import ALONE, Share
from typedata._workers.torch_workers import watching_worker_info

S = TypeVar("S", covariant=True)
_END = object()


class TypedIterableDataset(TypedBase[S], IterableDataset[S | Any]):
    """Subclass this, and what `__iter__` yields is checked against the schema.

    ```python
    class Corpus(TypedIterableDataset[Text], splits_workers=False, splits_ranks=False):
        def __iter__(self): ...
    ```

    With several workers or ranks it must say who deals the samples out, since a guess would repeat
    or lose them. If it has `state_dict` and `load_state_dict`, a loader resumes it by those.

    Args:
        schema: A class keyword, in place of `TypedIterableDataset[Text]`: a `Schema` class, or the
            path of a schema file.
        splits_workers: A class keyword. True if the stream takes its own part, by
            `get_worker_info()`. False if each worker's copy yields the same whole stream, and
            typedata should deal it out. Copies that differ are refused, and so are parts that
            are the same.
        splits_ranks: A class keyword. Like `splits_workers`, for the ranks of `torch.distributed`.
        output: A class keyword. With `"tuple"`, samples are named tuples in field order, and
            loaders give tuples too.
        many: A class keyword. True if an item is a list of samples, which all go into the batch.
        name: A class keyword. What errors and `batch.sample_sources` call this dataset.
        root: A class keyword. The folder from which the paths of images and audio are sought.
    """

    __module__ = "typedata"

    splits_workers: bool | None = None
    splits_ranks: bool | None = None
    _typedata_board: WorkerBoard

    if not TYPE_CHECKING:

        def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
            stream = super().__new__(cls)
            vars(stream)["_typedata_board"] = WorkerBoard()
            return stream

    def __init_subclass__(
        cls,
        *,
        splits_workers: bool | None = None,
        splits_ranks: bool | None = None,
        **keywords: Any,
    ) -> None:
        super().__init_subclass__(**keywords)
        if splits_workers is not None:
            cls.splits_workers = splits_workers
        if splits_ranks is not None:
            cls.splits_ranks = splits_ranks
        wrap(cls, "__iter__", _iterate)
        wrap(cls, "set_epoch", _set_stream_epoch)

    if TYPE_CHECKING:

        def __iter__(self) -> Iterator[S | Any]: ...

    def _share(self, place: Share, option: str, among: str) -> Share:
        """The items that are ours to keep, of those that the stream yields at `place`."""
        splits = getattr(self, option)
        if place.count > 1 and splits is None:
            raise TypedataError(
                f"{self._typedata_name} is read by {place.count} {among}, and a guess would repeat "
                f"or lose data. Say {option}=True if the stream takes its own part, or "
                f"{option}=False to have it dealt out: as a class keyword, or as an argument of "
                "typed()."
            )
        if splits:
            return ALONE
        if place.count > 1 and self._known_splitting().get(option):
            raise self._splits_itself(option, among)
        return place

    def _share_of_workers(self, place: Share) -> Share:
        return self._share(place, "splits_workers", "workers")

    def _share_of_ranks(self, place: Share) -> Share:
        return self._share(place, "splits_ranks", "ranks")

    def _known_splitting(self) -> dict[str, bool]:
        """Whether the stream splits itself, by option, where that shows without reading it."""
        return {}

    def _splits_itself(self, option: str, among: str) -> TypedataError:
        return TypedataError(
            f"{self._typedata_name} looks at the number of {among}, as a stream does that takes "
            f"its own part. Dealt out again, most of it would be lost. Say {option}=True."
        )

    @contextmanager
    def _refusing_own_split(self) -> Iterator[None]:
        with watching_worker_info() as info:
            yield
        if info.count_was_read:
            raise self._splits_itself("splits_workers", "workers")

    def _origin(self, position: int) -> SampleId:
        worker, rank = worker_place(), self._typedata_epoch.place()
        owners = []
        if self.splits_workers and worker.count > 1:
            owners.append(f"worker {worker.number}")
        if self.splits_ranks and rank.count > 1:
            owners.append(f"rank {rank.number}")
        if not owners:
            return SampleId(self._typedata_name, position)
        return SampleId(self._typedata_name, position, f" (in the part of {', '.join(owners)})")

    def _raw_items(self, start: int) -> Iterator[object]:
        """What the user's `__iter__` yields. Errors count its items from `start`."""
        iterate = unwrapped(type(self), "__iter__")[0]
        if iterate is None:
            raise NotImplementedError(f"{self._typedata_name} must define __iter__")
        advance = unmoved_annotations.watched(self, next)
        if (rooting := self._rooting()) is not None:
            advance = partial(rooting.during, advance)
        advance_safely = self._typedata_buffers.around(advance)
        dealt = self.splits_workers is False and worker_place().count > 1 and in_worker_process()
        watched = dealt and not self._known_splitting()
        with self._refusing_own_split() if watched else nullcontext():
            try:
                items = iterate(self)
                item = advance_safely(items, _END)
            except Exception as error:
                raise read_error(self._origin(start), error) from error
        position = start
        try:
            while item is not _END:
                yield item
                position += 1
                if self._typedata_buffers.is_idle and advance is next:
                    for item in map(next, repeat(items)):  # `items` need have no `__iter__`
                        yield item
                        position += 1
                    return
                item = advance_safely(items, _END)
        except Exception as error:
            raise read_error(self._origin(position), error) from error

    def _source(self, start: int) -> StreamSource:
        return StreamSource(self, start)

    def _typed_parts(self) -> Sequence[Typed]:
        return [self]

    def _stateful(self) -> Stateful | None:
        """Whatever has the stream's own `state_dict`, if it has one."""
        return as_stateful(self)

    def _iterated(self) -> Sequence[object]:
        """What runs in every copy of the stream, for each item."""
        return [self]

    def _users_transform(self) -> Callable[[Any], object] | None:
        return None

    def _transform(self) -> Transform | None:
        """What makes raw samples of one batch's items.

        `None` if the items are raw samples already.
        """
        transform = self._users_transform()
        if transform is None and not self._typedata_options.many and self._rooting() is None:
            return None
        return partial(self._apply, transform)

    def _apply(
        self, transform: Callable[[Any], object] | None, item: object, position: int
    ) -> object:
        rooting = self._rooting()
        try:
            if transform is not None:
                item = transform(item) if rooting is None else rooting.during(transform, item)
            if self._typedata_options.many:
                item = as_item(item)
            return item if rooting is None else rooting.sample(item)
        except Exception as error:
            return read_error(self._origin(position), error)

    def _transformed(self, item: object, position: int) -> object:
        """The raw sample that an item of the stream stands for, or a `SampleError`."""
        return self._apply(self._users_transform(), item, position)


def as_stateful(stream: Any) -> Any:
    if not (hasattr(stream, "state_dict") and hasattr(stream, "load_state_dict")):
        return None
    if litdata.is_stream(stream):  # its `state_dict` is for its own loader
        return None
    inside = filter(hugging_face.is_stream, attributes_of(stream).values())
    return stream if all(map(hugging_face_streams.has_exact_state, inside)) else None


def worker_place() -> Share:
    info = get_worker_info()
    if info is None:
        return ALONE
    return Share(info.id, info.num_workers)


def _fields_without_batch_axis(schema: type[Schema]) -> list[str]:
    tensors = [field for field in schema.__compiled__.layout.fields if field.kind == "tensor"]
    return [each.name for each in tensors if each.listed or not placement_of_axes(each.axes).lead]


def _notice_accelerate(stream: Any, epoch: int) -> None:
    if accelerate.is_imported() and not STREAM_READING.get():
        fields = _fields_without_batch_axis(stream._typedata_schema) if stream.schema else []
        stream._typedata_epoch.prepared.notice_reader(epoch, fields)


def _set_stream_epoch(stream: Any, own: Method | None, epoch: SupportsIndex) -> None:
    """Set a stream's epoch, and notice whether accelerate is reading it.

    A loader that accelerate has prepared calls this as it begins, and in the main process.
    """
    _notice_accelerate(stream, operator.index(epoch))
    _set_epoch(stream, own, epoch)


def _iterate(stream: Any, _: object) -> Iterator[object]:
    """A stream's checked samples, for any reader but a `TypedLoader`."""
    rank = stream._share_of_ranks(stream._typedata_epoch.place())
    worker = stream._share_of_workers(worker_place())
    if rank.count > 1:
        accelerate.refuse_dealing_twice(stream._typedata_name)
    _notice_accelerate(stream, stream._typedata_epoch.get()[1])
    stream._follow_epoch()
    validate = stream._typedata_schema.__compiled__.checker.validate
    if joint_options([stream]) is not None:
        validate = stream._checked_item

    def checked(item: object, position: int) -> object:
        sample = stream._transformed(item, position)
        if type(sample) is SampleError:
            raise sample
        return validate(sample, stream._origin(position))

    return own_share(stream, rank, worker, checked)
