"""Samples as a source gives them, each with its name."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from operator import attrgetter, itemgetter
from typing import Any, Self

import numpy as np

from typedata._schema.errors import SampleId
from typedata._schema.sample import Origin, Sample, id_of

_ORIGIN = attrgetter("_origin")


class Indices(Sequence[int]):
    """Indices that stay an array, since thousands cost more to convert than their rows to read."""

    __slots__ = ("array", "bound")

    def __init__(self, array: np.ndarray, bound: float = math.inf) -> None:
        self.array = array
        self.bound = bound
        """If it is finite, all are known to lie in `range(bound)`."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the bytes: this runs for each batch of a worker, and an array is far slower."""
        return _from_bytes, (self.array.tobytes(), self.array.dtype.char, self.bound)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[int]:
        return iter(self.array.tolist())

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.array, dtype, copy=copy)

    def __contains__(self, index: object) -> bool:
        return index is not None and index in self.array

    def __getitem__(self, position: Any) -> Any:
        return self.array[position].tolist()


def _from_bytes(content: bytes, dtype: str, bound: float) -> Indices:
    return Indices(np.frombuffer(content, dtype), bound)


def as_array(indices: Sequence[int] | np.ndarray) -> np.ndarray:
    if type(indices) is range:  # numpy would read it number by number
        return np.arange(indices.start, indices.stop, indices.step)
    return np.asarray(indices, np.int64)


@lru_cache(maxsize=16)
def _repeated(text: str, count: int) -> tuple[str, ...]:
    return (text,) * count


class SampleIds:
    """The names of many samples. They are three lists, since a good batch needs only indices."""

    __slots__ = ("all_known", "datasets", "indices", "remarks")

    def __init__(
        self,
        datasets: Sequence[str | None],
        indices: Sequence[Any],
        remarks: Sequence[str],
        all_known: bool = False,
    ) -> None:
        self.all_known = all_known
        """True spares the search for a sample without an index."""
        self.datasets = datasets
        """Each sample's dataset, or `None` if it came from none that we know."""
        self.indices, self.remarks = indices, remarks

    @classmethod
    def in_dataset(cls, name: str, indices: Sequence[Any], remark: str = "") -> Self:
        count = len(indices)
        return cls(_repeated(name, count), indices, _repeated(remark, count), True)

    @classmethod
    def of(cls, ids: Iterable[Origin | None]) -> Self:
        known: list[Any] = list(ids)
        if not all(known):
            known = [each or (None, None, "") for each in known]
        datasets, indices, remarks = (list(map(itemgetter(place), known)) for place in range(3))
        return cls(datasets, indices, remarks)

    @classmethod
    def of_samples(cls, samples: Sequence[object]) -> Self:
        """The names that checked samples carry."""
        named = [Sample in kind.__mro__ for kind in set(map(type, samples))]
        if any(named):
            return cls.of(map(_ORIGIN if all(named) else id_of, samples))
        unknown = [None] * len(samples)
        return cls(unknown, unknown, [""] * len(samples))

    def known_indices(self) -> Sequence[Any] | None:
        """The indices for a batch to keep, unless some sample has none."""
        if self.all_known or type(self.indices) is Indices:
            return self.indices
        if None in self.indices:
            return None
        return list(self.indices)

    def select(self, positions: Sequence[int]) -> "SampleIds":
        return SampleIds(
            [self.datasets[position] for position in positions],
            [self.indices[position] for position in positions],
            [self.remarks[position] for position in positions],
            self.all_known,
        )

    def __getitem__(self, position: int) -> SampleId:
        dataset = self.datasets[position]
        if dataset is None:
            return SampleId(f"Sample {position} of the batch", None)
        return SampleId(dataset, self.indices[position], self.remarks[position])

    def __iter__(self) -> Iterator[SampleId]:
        return map(tuple.__new__, repeat(SampleId), self.origins())  # no Python call for each

    def origins(self) -> Iterator[Origin]:
        if not self.all_known and None in self.datasets:
            return map(self.__getitem__, range(len(self.indices)))
        return zip(self.datasets, self.indices, self.remarks, strict=True)  # type: ignore[arg-type]


class Rows:
    """Unchecked samples. Where reading one failed, its `SampleError` stands in its place."""

    __slots__ = ("ids", "samples", "trusted")

    def __init__(self, samples: Sequence[Any], ids: SampleIds, trusted: Sequence[int] = ()) -> None:
        self.samples, self.ids = samples, ids
        self.trusted = trusted
        """The positions at which an earlier check counts, if the sample has passed one.

        A typed dataset trusts none: it may keep checked samples, and edit them in place.
        """

    def select(self, positions: Sequence[int]) -> "Rows":
        trusted = set(self.trusted)
        return Rows(
            [self.samples[position] for position in positions],
            self.ids.select(positions),
            [new for new, old in enumerate(positions) if old in trusted],
        )
