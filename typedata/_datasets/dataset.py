"""`TypedDataset`: a map-style dataset whose every sample is checked."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from types import MethodType
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, cast

from torch.utils.data import Dataset

from typedata._check.convert.many import as_item
from typedata._check.convert.tuples import as_tuple
from typedata._collate.samples import checked_samples
from typedata._datasets.base import TypedBase, unwrapped, wrap
from typedata._datasets.sources.indexed import CheckedSource, TypedSource, as_samples
from typedata._datasets.sources.source import IndexedSource, Key, MakesSource
from typedata._datasets.unmoved_annotations import watched

S = TypeVar("S", covariant=True)

FEW_SAMPLES = 8
"""The number of samples below which they are checked faster one by one than as columns."""


class TypedDataset(TypedBase[S], MakesSource, Dataset[S | Any]):
    """Subclass this, and what `__getitem__` returns is checked against the schema.

    ```python
    class Pascal(TypedDataset[Scene]):  # or (TypedDataset, schema="schemas/scene.yaml")
        def __len__(self): ...
        def __getitem__(self, i): ...   # a Scene, a mapping, a dataclass or a tuple

    scene = Pascal()[0]
    loader = Pascal().dataloader(batch_size=16, shuffle=True)
    ```

    Args:
        schema: A class keyword, in place of `TypedDataset[Scene]`: a `Schema` class, or the path of
            a schema file. If it is known only at run time, set `self.schema` in `__init__`.
        output: A class keyword. With `"tuple"`, samples are named tuples in field order, and
            loaders give tuples too.
        many: A class keyword. True if an item is a list of samples, which all go into the batch.
        name: A class keyword. What errors and `batch.sample_sources` call this dataset.
        root: A class keyword. The folder from which the paths of images and audio are sought, and
            which they may not leave. Without it, they are sought from the working folder.
    """

    __module__ = "typedata"

    _source_type: ClassVar[type[TypedSource]] = TypedSource
    _read_one: ClassVar[Callable[..., object] | None] = None
    _read_many: ClassVar[Callable[..., Sequence[object]] | None] = None

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls._read_one, place = unwrapped(cls, "__getitem__")
        cls._read_many, many_place = unwrapped(cls, "__getitems__")
        if many_place > place:  # from a base class, it knows nothing of a subclass's __getitem__
            cls._read_many = None
        wrap(cls, "__getitem__", _get_item)
        wrap(cls, "__getitems__", _get_items)
        wrap(cls, "__iter__", _iterate)

    if TYPE_CHECKING:
        # With `Any`, a subclass may return a dict, and a misspelt field is still a type error.
        def __getitem__(self, index: Key) -> S | Any: ...
        def __iter__(self) -> Iterator[S]: ...

    def _make_source(self, name: str | None = None, schema: type | None = None) -> IndexedSource:
        kind = self._source_type if schema in (None, self.schema) else CheckedSource
        return kind(cast(Any, self), name)  # a subclass gives it a length

    def _raw_reader(self) -> Callable[[Key], object]:
        """The function that reads raw samples for one batch.

        It lasts no longer, so a subclass may take a short cut that a change would outdate.
        """
        return self._lasting_reader()

    def _lasting_reader(self) -> Callable[[Key], object]:
        """The user's own `__getitem__`, in the epoch that is being read."""
        read = type(self)._read_one
        if read is None:
            raise NotImplementedError(f"{self._typedata_name} must define __getitem__")
        self._follow_epoch()
        if self._typedata_options.many:
            return self._reader_of(lambda key: as_item(read(self, key)))
        return self._reader_of(MethodType(read, self))

    def _raw_batch_reader(self) -> Callable[[list[Key]], Sequence[object]] | None:
        read = type(self)._read_many
        if read is None:
            return None
        self._follow_epoch()
        if self._typedata_options.many:
            return self._reader_of(lambda keys: list(map(as_item, read(self, keys))), many=True)
        return self._reader_of(MethodType(read, self), many=True)

    def _reader_of(self, read: Callable[[Any], Any], *, many: bool = False) -> Callable[[Any], Any]:
        """`read`, with its transforms watched and its paths rooted. `many` is for a batch's."""
        read = watched(self, read, gives_list=many)
        if (rooting := self._rooting()) is None:
            return read
        if many:
            return lambda keys: list(map(rooting.sample, as_samples(rooting.during(read, keys))))
        return lambda key: rooting.sample(rooting.during(read, key))


def _get_item(dataset: TypedDataset[Any], _: object, key: Key) -> object:
    source, index = dataset._make_source().locate(key)
    [raw] = source.read_each([index])
    return dataset._checked_item(raw, source.id_at(index))


def _get_items(dataset: TypedDataset[Any], _: object, keys: Iterable[Key]) -> list[Any]:
    rows, options = dataset._make_source().read(list(keys)), dataset._typedata_options
    if len(rows.samples) < FEW_SAMPLES or options.many:
        return [dataset._checked_item(*pair) for pair in zip(rows.samples, rows.ids, strict=True)]
    screening = dataset._typedata_schema.__compiled__.screen.check(rows)
    if screening.bad:
        raise min(screening.bad).error
    if options.output == "tuple":
        return list(map(as_tuple, checked_samples(screening)))
    return checked_samples(screening)


def _iterate(dataset: Any, _: object) -> Iterator[object]:
    # By index, even past a base class's __iter__, so that each sample is checked and named.
    return (dataset[index] for index in range(len(dataset)))
