"""`save_dataset`: read and check once, and write what a table can load."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from torch.utils.data import Dataset, IterableDataset

from typedata._check.convert.files import is_url
from typedata._datasets.options import DatasetOptions, options_of
from typedata._datasets.saved.folder import PartialFolder, Written
from typedata._datasets.saved.manifest import Skipped
from typedata._datasets.sources.composed import typed_parts
from typedata._datasets.sources.source import name_of
from typedata._datasets.tables.extra import require_tables_extra
from typedata._datasets.tables.table import SCANNING, scanning
from typedata._datasets.wrapped_table import open_path
from typedata._datasets.wrappers import Wrapped
from typedata._loader.loader import TypedLoader
from typedata._schema.errors import SampleError, TypedataError
from typedata._workers import ranks
from typedata._workers.progress_bar import progress_bar

S = TypeVar("S")

STREAM_BATCH = 16
TASK_BYTES = 4 * 1024 * 1024
TASK_SAMPLES = 1024
"""With `TASK_BYTES`, the limit on the samples that are read and encoded together."""


def save_dataset(
    dataset: Dataset[S],
    folder: str | os.PathLike[str],
    *,
    workers: int = 0,
    on_error: Literal["raise", "skip"] = "raise",
    overwrite: bool = False,
    distributed: bool = False,
) -> Wrapped[S]:
    """Read a typed dataset or stream once, and save its checked samples as Arrow files.

    ```python
    save_dataset(typed(texts, Tokens, transform=tokenize), "tokens", workers=8)
    train = typed("tokens")  # in any later run, at the speed of a table
    ```

    The folder appears whole or not at all. This needs `pip install 'typedata[tables]'`.

    Args:
        dataset: A typed dataset or stream, or a `Subset` or `ConcatDataset` of such.
        folder: Where to save it. It must not exist yet, or be empty.
        workers: Read in so many processes. The samples keep their order.
        on_error: With `"skip"`, bad samples are left out, and listed in the folder's manifest.
        overwrite: Replace the folder, if it is one that this function wrote.
        distributed: Share the work among the ranks of `torch.distributed`. All must call this, with
            a folder that all can reach.

    Returns:
        The saved dataset, as `typed(folder)` gives it.
    """
    if on_error not in ("raise", "skip"):
        raise TypedataError(f"on_error must be 'raise' or 'skip' here, not {on_error!r}.")
    if is_url(os.fspath(folder)):
        raise TypedataError(f"{folder} is a URL. Save to a local folder, and copy that there.")
    require_tables_extra("save_dataset")
    require_tables_extra("save_dataset", "xxhash")
    parts = list(typed_parts(dataset))
    if not parts:
        raise TypedataError("save_dataset takes a typed dataset. Pass typed(dataset, MySchema).")
    schema = parts[0]._typedata_schema
    share = ranks.place() if distributed else ranks.ALONE
    write = partial(_write_share, dataset, schema, share, workers, on_error)
    with _shared_partial_folder(Path(folder), overwrite, share) as partial_folder:
        written = ranks.on_each(share, partial(write, partial_folder))
        ranks.on_first(share, partial(partial_folder.finish, schema, written))
    options = DatasetOptions(options_of(parts[0]).output)
    return open_path(folder, schema, None, options)


@contextmanager
def _shared_partial_folder(
    folder: Path, overwrite: bool, share: ranks.Share
) -> Iterator[PartialFolder]:
    partial_folder = ranks.on_first(share, partial(PartialFolder, folder, overwrite))
    try:
        yield partial_folder
    finally:
        if share.number == 0:
            partial_folder.discard()


def _write_share(
    dataset: Any,
    schema: Any,
    share: ranks.Share,
    workers: int,
    on_error: Literal["raise", "skip"],
    partial_folder: PartialFolder,
) -> Written:
    from typedata._datasets.saved.writer import encoded, write_parts

    options: dict[str, Any] = {"batch_size": STREAM_BATCH, "distributed": share.count > 1}
    tasks = None
    if not isinstance(dataset, IterableDataset):
        tasks = _Tasks(len(dataset), share)
        options = {"batch_sampler": tasks}
    loader: TypedLoader[Any] = TypedLoader(
        dataset,
        num_workers=workers,
        collate_fn=partial(encoded, schema),
        worker_init_fn=_scan_in_worker,
        on_error=on_error,
        max_errors=None,
        even_batches=False,
        output="batch",
        **options,
    )
    total = None if tasks is None else len(tasks.indices)
    unsaveable: list[SampleError] = []

    def batches() -> Iterator[Any]:
        with progress_bar(f"Saving {name_of(dataset)}", total, shown=share.number == 0) as advance:
            for batch, errors in loader if tasks is None else _unless_all_bad(loader):
                if errors and on_error == "raise":
                    raise errors[0]
                unsaveable.extend(errors)
                advance(batch.num_rows)
                if tasks is not None:
                    tasks.learn(batch.num_rows, batch.nbytes)
                yield batch

    encoded(schema, [])  # a field of a type that Arrow lacks is refused before any sample is read
    with scanning():
        files = write_parts(batches(), partial_folder.paths_of_rank(share.number))
    errors = [*loader.errors, *unsaveable]
    return files, [Skipped(index=_as_json(error.index), error=str(error)) for error in errors]


def _unless_all_bad(loader: TypedLoader[Any]) -> Iterator[Any]:
    """The loader's batches, without an error if this rank's indices hold no good sample.

    Whether no rank has any is judged in the end.
    """
    try:
        yield from loader
    except SampleError:
        if loader.stats.batches or not loader.errors:
            raise


def _scan_in_worker(_: int) -> None:
    SCANNING.set(True)


def _as_json(index: object) -> int | str:
    return index if type(index) is int else repr(index)


class _Tasks:
    """A rank's run of indices, in batches that grow for as long as their samples are small."""

    def __init__(self, count: int, share: ranks.Share) -> None:
        rank, world = share
        self.indices = range(count * rank // world, count * (rank + 1) // world)
        self._size = 1

    def __iter__(self) -> Iterator[list[int]]:
        left = self.indices
        while left:
            taken, left = left[: self._size], left[self._size :]
            yield list(taken)

    def learn(self, samples: int, size: int) -> None:
        fitting = samples * TASK_BYTES // max(size, 1)
        self._size = max(1, min(fitting, 2 * self._size, TASK_SAMPLES))
