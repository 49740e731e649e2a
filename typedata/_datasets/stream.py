"""`TypedIterableDataset`: a stream whose every sample is checked, dealt over workers and ranks."""

import warnings
from collections.abc import Iterator
from itertools import count, islice
from typing import TYPE_CHECKING, Any, TypeVar

from torch.utils.data import IterableDataset, get_worker_info

from typedata._datasets.base import TypedBase, unwrapped, wrap
from typedata._errors import SampleError, SampleId, TypedataError, read_error
from typedata._frames import user_frames
from typedata._loader import ranks
from typedata._placement import placement_of_axes

S = TypeVar("S", covariant=True)
_END = object()


class TypedIterableDataset(TypedBase, IterableDataset[S]):
    """Subclass this, and what `__iter__` yields is checked against the schema.

    ```python
    class Corpus(TypedIterableDataset[Text], splits_workers=False, splits_ranks=False):
        def __iter__(self): ...
    ```

    With several workers or ranks it must say who deals the samples out: True if the stream takes
    its own part, and False if every copy yields the whole stream and typedata should.
    """

    __module__ = "typedata"

    splits_workers: bool | None = None
    splits_ranks: bool | None = None

    def __init_subclass__(
        cls,
        *,
        splits_workers: bool | None = None,
        splits_ranks: bool | None = None,
        **keywords: Any,
    ) -> None:
        super().__init_subclass__(**keywords)
        cls.splits_workers = cls.splits_workers if splits_workers is None else splits_workers
        cls.splits_ranks = cls.splits_ranks if splits_ranks is None else splits_ranks
        wrap(cls, "__iter__", _iterate)

    if TYPE_CHECKING:

        def __iter__(self) -> Iterator[Any]: ...

    def _share(self, place: tuple[int, int], option: str, among: str) -> tuple[int, int]:
        splits = getattr(self, option)
        if place[1] > 1 and splits is None:
            raise TypedataError(
                f"{self._typedata_name} is read by {place[1]} {among}, and a guess would repeat or "
                f"lose data. Say {option}=True if the stream takes its own part, or {option}=False "
                "to have it dealt out: as a class keyword, or as an argument of typed()."
            )
        return (0, 1) if splits else place

    def _share_of_workers(self, place: tuple[int, int]) -> tuple[int, int]:
        return self._share(place, "splits_workers", "workers")

    def _share_of_ranks(self, place: tuple[int, int]) -> tuple[int, int]:
        return self._share(place, "splits_ranks", "ranks")

    def _origin(self, position: int) -> SampleId:
        parts, info = [], get_worker_info()
        if self.splits_workers and info is not None and info.num_workers > 1:
            parts.append(f"worker {info.id}")
        if self.splits_ranks and (place := self._typedata_epoch.place())[1] > 1:
            parts.append(f"rank {place[0]}")
        remark = f" (in the part of {', '.join(parts)})" if parts else ""
        return SampleId(self._typedata_name, position, remark)

    def _raw_items(self, start: int) -> Iterator[Any]:
        """What the user's `__iter__` yields. Errors count its items from `start`."""
        iterate = unwrapped(type(self), "__iter__")[0]
        if iterate is None:
            raise NotImplementedError(f"{self._typedata_name} must define __iter__")
        items = None
        for position in count(start):
            try:
                items = iterate(self) if items is None else items
                item = next(items, _END)
            except Exception as error:
                raise read_error(self._origin(position), error) from error
            if item is _END:
                return
            yield item

    def _stateful(self) -> Any:
        """Whatever has the stream's own `state_dict`, if it has one."""
        return self if hasattr(self, "state_dict") and hasattr(self, "load_state_dict") else None

    def _transformed(self, item: object, position: int) -> object:
        """The raw sample that an item of the stream stands for, or a `SampleError`."""
        return item


def _warn_if_sliced(stream: Any) -> None:
    """accelerate cuts every tensor of a stream's batch to the batch size, packed or not."""
    fields = stream._typedata_schema.__compiled__.layout.fields
    cut = [
        f.name
        for f in fields
        if f.kind == "tensor" and (f.listed or not placement_of_axes(f.axes).lead)
    ]
    if cut and any("DataLoaderDispatcher" in f.f_code.co_qualname for f in user_frames()):
        warnings.warn(
            f"accelerate slices the batches of a stream along axis 0, which cuts off part of "
            f"{', '.join(cut)}. Set dispatch_batches=False in its dataloader_config, or in the "
            "Trainer's accelerator_config.",
            stacklevel=2,
        )


def _iterate(stream: Any, _: Any) -> Iterator[Any]:
    info = get_worker_info()
    rank, world = stream._share_of_ranks(stream._typedata_epoch.place())
    worker, workers = stream._share_of_workers((info.id, info.num_workers) if info else (0, 1))
    if world > 1 and ranks.accelerate_deals():
        raise TypedataError(
            "accelerate deals out a prepared loader's stream, and so would splits_ranks=False: "
            f"most of {stream._typedata_name} would be lost. Say splits_ranks=True, or use a "
            "TypedLoader with distributed=True and leave it out of prepare."
        )
    _warn_if_sliced(stream)
    stream._follow_epoch()
    validate = stream._typedata_schema.__compiled__.checker.validate

    def checked(position: int, item: Any) -> Any:
        sample = stream._transformed(item, position)
        if type(sample) is SampleError:
            raise sample
        return validate(sample, stream._origin(position))

    ours = islice(enumerate(stream._raw_items(0)), rank + worker * world, None, world * workers)
    return (checked(position, item) for position, item in ours)
