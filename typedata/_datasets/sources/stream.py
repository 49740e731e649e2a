"""The source of a stream, whose keys are positions that only grow."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Protocol, runtime_checkable

from typedata._collate.columns.rows import Rows, SampleIds
from typedata._datasets.sources.source import Source
from typedata._schema.errors import SampleId

Transform = Callable[[object, int], object]
"""A function from an item and its position to a raw sample, or a `SampleError`."""


@runtime_checkable
class RawStream(Protocol):
    """A typed stream, beneath its checks."""

    def _raw_items(self, start: int) -> Iterator[object]: ...
    def _origin(self, position: int) -> SampleId: ...
    def _transform(self) -> Transform | None: ...


class StreamSource(Source):
    """Reads one pass of a stream.

    An exception in the stream itself ends the pass, and is raised as a `SampleError`.
    """

    dataset: RawStream

    def __init__(self, dataset: RawStream, start: int = 0) -> None:
        """`start` is the position of the first item, for a stream that has resumed by itself."""
        super().__init__(dataset)
        self.position = start
        """The position of the next item."""
        self.items = dataset._raw_items(start)
        """The items still to come. A reader may put an iterator here that looks at them first."""

    def id_of(self, key: int) -> SampleId:
        return self.dataset._origin(key)

    def up_to(self, position: int) -> Iterator[object]:
        """The items before `position`, as they are."""
        for item in islice(self.items, max(0, position - self.position)):
            self.position += 1
            yield item

    def skip_to(self, position: int) -> bool:
        """Pass over the items before `position`. Returns whether there were that many."""
        if self.position < position:
            for _ in islice(self.items, position - self.position):
                self.position += 1
        return self.position >= position

    def read(
        self, keys: Sequence[int], around: Callable[[Transform], Transform] | None = None
    ) -> Rows:
        """The rows at these positions.

        There are fewer rows than keys if the stream ends. `around` may wrap the transform.
        """
        transform = self.dataset._transform()
        if transform is not None and around is not None:
            transform = around(transform)
        if type(keys) is range and keys.step == 1 and keys.start == self.position:
            items = islice(self.items, len(keys))
            samples = list(items if transform is None else map(transform, items, keys))
            self.position += len(samples)
        else:
            samples = self._read_each(keys, transform)
        name, _, remark = self.id_of(0)
        return Rows(samples, SampleIds.in_dataset(name, keys[: len(samples)], remark))

    def _read_each(self, keys: Sequence[int], transform: Transform | None) -> list[object]:
        samples: list[object] = []
        for key in keys:
            if key > self.position and not self.skip_to(key):
                break
            item = next(self.items, self)
            if item is self:
                break
            self.position += 1
            samples.append(item if transform is None else transform(item, key))
        return samples
