"""`typed`: the same checks for a dataset, list or stream that exists already."""

import logging
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, overload

from torch.utils.data import DataLoader, IterableDataset

from typedata._datasets import hugging_face, layouts
from typedata._datasets.excluding.exclusion import NO_STREAMS, exclusion_of
from typedata._datasets.layouts.splits import SplitPath
from typedata._datasets.meaning import meaning_kept
from typedata._datasets.mistaken import refuse_mistaken
from typedata._datasets.options import DatasetOptions
from typedata._datasets.sources.agreement import refuse_masks
from typedata._datasets.streams import litdata
from typedata._datasets.streams.wrapped_hugging_face import HuggingFaceStream
from typedata._datasets.streams.wrapped_litdata import LitDataStream
from typedata._datasets.tables import is_path
from typedata._datasets.wrapped_table import (
    WrappedTable,
    is_table,
    open_path,
    reads_batches,
    require_schema,
)
from typedata._datasets.wrappers import Transform, Wrapped, WrappedBatches, WrappedStream
from typedata._schema.call_stack import user_frames
from typedata._schema.errors import TypedataError
from typedata._schema.files.load import find_schema
from typedata._schema.schema import Schema
from typedata._schema.text import printable

if TYPE_CHECKING:
    Row = TypeVar("Row", bound=Schema)

    class Indexable(Protocol):
        def __len__(self) -> int: ...
        def __getitem__(self, index: Any, /) -> object: ...

    class ExportsArrow(Protocol):
        def __arrow_c_stream__(self) -> object: ...


if TYPE_CHECKING:

    @overload
    def typed(
        dataset: IterableDataset[Any],
        schema: type[Row],
        transform: Transform | None = None,
        *,
        splits_workers: bool | None = None,
        splits_ranks: bool | None = None,
        name: str | None = None,
        root: str | os.PathLike[str] | None = None,
    ) -> "WrappedStream[Row]": ...
    @overload
    def typed(
        dataset: Indexable | os.PathLike[str] | ExportsArrow,
        schema: type[Row],
        transform: Transform | None = None,
        *,
        name: str | None = None,
        split: str | None = None,
        root: str | os.PathLike[str] | None = None,
        exclude: str | os.PathLike[str] | None = None,
    ) -> "Wrapped[Row]": ...
    @overload
    def typed(
        dataset: Iterable[object],
        schema: type[Row],
        transform: Transform | None = None,
        *,
        splits_workers: bool | None = None,
        splits_ranks: bool | None = None,
        name: str | None = None,
        root: str | os.PathLike[str] | None = None,
    ) -> "WrappedStream[Row]": ...
    @overload
    def typed(
        dataset: object,
        schema: type | str | os.PathLike[str] | None = None,
        transform: Transform | None = None,
        *,
        splits_workers: bool | None = None,
        splits_ranks: bool | None = None,
        output: Literal["sample", "tuple"] = "sample",
        many: bool = False,
        name: str | None = None,
        split: str | None = None,
        root: str | os.PathLike[str] | None = None,
        exclude: str | os.PathLike[str] | None = None,
    ) -> Any: ...


def typed(
    dataset: Any,
    schema: type | str | os.PathLike[str] | None = None,
    transform: Transform | None = None,
    *,
    splits_workers: bool | None = None,
    splits_ranks: bool | None = None,
    output: str = "sample",
    many: bool = False,
    name: str | None = None,
    split: str | None = None,
    root: str | os.PathLike[str] | None = None,
    exclude: str | os.PathLike[str] | None = None,
) -> Any:
    """Check every sample of a dataset, table, data file or stream that exists already.

    ```python
    train = typed(load_dataset("squad", split="train"), Answer, transform=tokenize)
    answer = train[0]
    loader = train.dataloader(batch_size=32)

    ratings = typed("ratings.parquet", Rating)  # a table is read by column
    ```

    The result keeps the original as `.dataset`, and shows its data attributes, such as `classes`.

    Args:
        dataset: Anything with a length and indices, which gives a `TypedDataset`; or anything else
            that can be iterated, which gives a `TypedIterableDataset`. A table may be a data frame,
            anything else that exports Arrow, or a dict of equally long arrays. A path may be a
            Parquet, Arrow or JSON Lines file, a folder or a glob of them, or a saved dataset. It
            may also be a folder of images or audio, or a COCO, YOLO or Pascal VOC dataset. A
            string may be a URL that fsspec opens.
        schema: A `Schema` class, or the path of a schema file. A folder that `save_dataset` wrote
            has its own, and so have those four layouts.
        transform: Makes a sample from an item of `dataset`. It runs before the check.
        splits_workers: For a stream. True if it takes its own part in each worker. False if each
            worker's copy yields the same whole stream, and typedata should deal it out. A Hugging
            Face stream, a LitData stream and a WebDataset need not say.
        splits_ranks: Like `splits_workers`, for the ranks of `torch.distributed`.
        output: With `"tuple"`, samples are named tuples in field order, so `x, y = train[0]` works,
            and loaders give tuples too.
        many: True if an item is a list of samples, such as the crops of one scan. All go into the
            batch, and `batch_size` counts items.
        name: What errors and `batch.sample_sources` call this dataset, in place of its class.
        split: For a path that holds several splits, the one to read, such as `"train"`.
        root: The folder from which the paths of images and audio are sought, and which they may
            not leave. For a data file it is that file's folder. Without either, they are sought
            from the working folder.
        exclude: An exclude file, as `typedata check --write-exclude` writes. Its samples are left
            out. Errors and `batch.sample_indices` keep the indices of the whole dataset.
    """
    if schema is not None:
        schema = find_schema(schema, next(user_frames()).f_globals.get("__name__"))
    options = DatasetOptions(output, many, name, root)
    if is_path(dataset):
        wrapped = _opened(layouts.chosen(dataset, split, root), schema, transform, options)
    elif split is None:
        wrapped = _wrapped(dataset, schema, transform, options)
    else:
        raise TypedataError(f"split is for a path. Of a {type(dataset).__name__}, pass the part.")
    if isinstance(wrapped, WrappedStream):
        if exclude is not None:
            raise TypedataError(NO_STREAMS)
        wrapped._set_splitting(splits_workers, splits_ranks)
    elif exclude is not None:
        wrapped._typedata_exclusion = exclusion_of(wrapped, exclude, wrapped.schema)
    return wrapped


def _opened(
    path: SplitPath, schema: type | None, transform: Transform | None, options: DatasetOptions
) -> Any:
    if schema is None:
        require_schema(path)
    for warning in () if path.table is None else path.table.warnings:
        logging.getLogger("typedata").warning("%s: %s", printable(path.name), warning)
    return open_path(path, schema, transform, options)


def _wrapped(
    dataset: Any, schema: type | None, transform: Transform | None, options: DatasetOptions
) -> Any:
    if schema is None:
        raise TypeError("typed needs a schema. infer_schema(dataset) makes one to start from.")
    refuse_mistaken(dataset, has_transform=transform is not None)
    refuse_masks(dataset)
    if is_table(dataset, schema):
        return WrappedTable(dataset, schema, transform, options)
    if isinstance(dataset, type):
        raise TypeError(f"typed takes a dataset, not its class: call {dataset.__name__}() first.")
    if isinstance(dataset, DataLoader):
        raise TypeError("typed checks samples, and a DataLoader yields batches: pass its .dataset.")
    transform = meaning_kept(dataset, schema, transform)
    indexed = hasattr(dataset, "__getitem__") and not isinstance(dataset, IterableDataset)
    if indexed and (hasattr(dataset, "__len__") or not hasattr(dataset, "__iter__")):
        if not hasattr(dataset, "__len__"):
            raise TypeError(f"This {type(dataset).__name__} has indices but no __len__.")
        if reads_batches(dataset):
            return WrappedBatches(dataset, schema, transform, options)
        return Wrapped(dataset, schema, transform, options)
    if not hasattr(dataset, "__iter__"):
        raise TypeError(
            f"typed takes a dataset, a list or a stream, not a {type(dataset).__name__}."
        )
    if litdata.is_stream(dataset):
        return LitDataStream(dataset, schema, transform, options)
    kind = HuggingFaceStream if hugging_face.is_stream(dataset) else WrappedStream
    if transform is None:
        dataset = hugging_face.with_audio_as_files(dataset, schema)
    return kind(dataset, schema, transform, options)
