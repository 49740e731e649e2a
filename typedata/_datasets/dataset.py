"""`TypedDataset`: a map-style dataset whose every sample is checked."""

import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from torch.utils.data import Dataset

from typedata._collate.collator import Origins
from typedata._datasets.base import TypedBase, unwrapped, wrap
from typedata._errors import SampleError, read_error
from typedata._loader.sources import Reads

S = TypeVar("S", covariant=True)


class TypedDataset(TypedBase, Dataset[S]):
    """Subclass this, and `__getitem__` is checked against the schema.

    ```python
    class Pascal(TypedDataset[Scene]):  # or (TypedDataset, schema="schemas/scene.yaml")
        def __len__(self): ...
        def __getitem__(self, i): ...   # a Scene, a mapping, a dataclass or a tuple
    ```
    """

    __module__ = "typedata"

    _read_one: ClassVar[Any] = None
    _read_many: ClassVar[Any] = None

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls._read_one, place = unwrapped(cls, "__getitem__")
        many, many_place = unwrapped(cls, "__getitems__")
        # A __getitems__ from a base class knows nothing of a subclass's __getitem__.
        cls._read_many = many if many_place <= place else None
        wrap(cls, "__getitem__", _get_item)
        wrap(cls, "__getitems__", _get_items)
        wrap(cls, "__iter__", _iterate)

    if TYPE_CHECKING:

        def __getitem__(self, index: Any) -> Any: ...
        def __iter__(self) -> Iterator[S]: ...

    def _own_indices(self, indices: Sequence[Any]) -> Sequence[Any]:
        """Plain ints from 0. Other keys, as some samplers give, pass as they are."""
        if not hasattr(type(self), "__len__"):
            return indices
        size = len(self)  # type: ignore[arg-type]
        if set(map(type, indices)) == {int} and min(indices) >= 0 and max(indices) < size:
            return indices
        own = []
        for index in indices:
            if isinstance(index, slice):
                raise TypeError(
                    "A typed dataset gives one sample at a time. For a part, use Subset."
                )
            if hasattr(index, "__index__"):
                if not -size <= (index := operator.index(index)) < size:
                    name = self._typedata_name
                    raise IndexError(f"{name} has {size} samples, so it has no index {index}")
                index = int(index) % size
            own.append(index)
        return own

    def _read_raw(self, indices: Sequence[Any], *, together: bool = True) -> Reads:
        name, read = self._typedata_name, type(self)._read_one
        if read is None:
            raise NotImplementedError(f"{name} must define __getitem__")
        indices = self._own_indices(indices)
        origins = Origins(name, indices)
        self._follow_epoch()
        failure = None
        if together and type(self)._read_many is not None:
            try:
                samples = list(type(self)._read_many(self, list(indices)))
                if len(samples) == len(indices):
                    return Reads(samples, origins)
                raise ValueError(
                    f"__getitems__ gave {len(samples)} samples for {len(indices)} indices"
                )
            except Exception as error:  # reading them one by one will tell which it was
                failure = error
        samples = []
        for index in indices:
            try:
                samples.append(read(self, index))
            except Exception as error:
                samples.append(read_error((name, index, ""), error))
        if failure is not None and SampleError not in map(type, samples):
            raise failure
        return Reads(samples, origins)


def _checked(dataset: TypedDataset[Any], reads: Reads) -> list[Any]:
    validate, checked = dataset._typedata_schema.__compiled__.checker.validate, []
    for sample, origin in zip(*reads, strict=True):
        if type(sample) is SampleError:
            raise sample
        checked.append(validate(sample, origin))
    return checked


def _get_item(dataset: TypedDataset[Any], _: Any, index: Any) -> Any:
    return _checked(dataset, dataset._read_raw([index], together=False))[0]


def _get_items(dataset: TypedDataset[Any], _: Any, indices: Sequence[Any]) -> list[Any]:
    return _checked(dataset, dataset._read_raw(indices))


def _iterate(dataset: Any, _: Any) -> Iterator[Any]:
    # By index, even past a base class's __iter__, so that each sample is checked and named.
    return (dataset[index] for index in range(len(dataset)))
