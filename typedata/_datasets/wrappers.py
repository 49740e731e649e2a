"""`typed`: the same checks for a dataset, list or stream that exists already."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from typedata._datasets.dataset import TypedDataset
from typedata._datasets.stream import TypedIterableDataset
from typedata._errors import TypedataError, read_error
from typedata._files.load import find_schema
from typedata._frames import user_frames
from typedata._sources.composed import typed_parts


def typed(
    dataset: Any,
    schema: type | str | os.PathLike[str],
    transform: Callable[[Any], Any] | None = None,
    *,
    splits_workers: bool | None = None,
    splits_ranks: bool | None = None,
) -> Any:
    """Check every sample of `dataset` against `schema`, a class or a schema file's path.

    ```python
    train = typed(load_dataset("squad", split="train"), Answer, transform=tokenize)
    ```

    `transform` runs before the check. A stream gives a `TypedIterableDataset`, where the last two
    arguments are explained; anything with a length and indices gives a `TypedDataset`.
    """
    schema = find_schema(schema, next(user_frames()).f_globals.get("__name__"))
    if isinstance(dataset, type):
        raise TypeError(f"typed takes a dataset, not its class: call {dataset.__name__}() first.")
    if isinstance(dataset, DataLoader):
        raise TypeError("typed checks samples, and a DataLoader yields batches: pass its .dataset.")
    indexed = hasattr(dataset, "__getitem__") and not isinstance(dataset, IterableDataset)
    if indexed and (hasattr(dataset, "__len__") or not hasattr(dataset, "__iter__")):
        if not hasattr(dataset, "__len__"):
            raise TypeError(f"This {type(dataset).__name__} has indices but no __len__.")
        batched = callable(getattr(dataset, "__getitems__", None))
        return (WrappedBatches if batched else Wrapped)(dataset, schema, transform)
    if not hasattr(dataset, "__iter__"):
        raise TypeError(
            f"typed takes a dataset, a list or a stream, not a {type(dataset).__name__}."
        )
    if splits_workers is False and type(dataset).__module__.startswith("datasets."):
        raise TypedataError(
            "A Hugging Face stream splits itself among workers: say splits_workers=True."
        )
    stream = WrappedStream(dataset, schema, transform)
    stream.splits_workers, stream.splits_ranks = splits_workers, splits_ranks
    return stream


class _Wrapper:
    """No attribute is forwarded: one such as `__getitems__` would bypass the check."""

    def __init__(self, dataset: Any, schema: Any, transform: Callable[[Any], Any] | None) -> None:
        self.dataset, self.schema, self.transform = dataset, schema, transform

    @property
    def _typedata_name(self) -> str:
        return str(getattr(self.dataset, "_typedata_name", type(self.dataset).__name__))

    def __repr__(self) -> str:
        return f"typed({self._typedata_name}, {self.schema.__name__})"

    def __len__(self) -> int:
        return len(self.dataset)

    def set_epoch(self, epoch: int) -> None:
        for inner in (
            [self.dataset] if hasattr(self.dataset, "set_epoch") else typed_parts(self.dataset)
        ):
            inner.set_epoch(epoch)


class Wrapped(_Wrapper, TypedDataset[Any]):
    def __getitem__(self, index: Any) -> Any:
        sample = self.dataset[index]
        return sample if self.transform is None else self.transform(sample)

    def _raw_reader(self) -> Callable[[Any], object]:
        read = super()._raw_reader()
        if self.transform is None:  # spares a Python call for each sample
            return self.dataset.__getitem__
        return read


class WrappedBatches(Wrapped):
    def __getitems__(self, indices: list[Any]) -> Any:
        samples = self.dataset.__getitems__(indices)
        return samples if self.transform is None else list(map(self.transform, samples))


class WrappedStream(_Wrapper, TypedIterableDataset[Any]):
    _spent = False

    def __iter__(self) -> Iterator[Any]:
        if self._spent:
            raise TypedataError("an iterator gives one epoch only. Wrap an object with __iter__.")
        items: Iterator[Any] = iter(self.dataset)
        self._spent = items is self.dataset and not isinstance(items, IterableDataset)
        return items

    def __bool__(self) -> bool:
        return True

    def _stateful(self) -> Any:
        return TypedIterableDataset._stateful(self.dataset)

    def _transformed(self, item: object, position: int) -> object:
        try:
            return item if self.transform is None else self.transform(item)
        except Exception as error:
            return read_error(self._origin(position), error)
