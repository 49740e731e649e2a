"""Hugging Face's `datasets`."""

from pathlib import Path
from typing import Any

import numpy as np

from typedata._errors import TypedataError, describe_exception
from typedata._integrations.libraries import imported, is_instance

FORMATS_NARROW = (
    "Hugging Face's torch and numpy formats cast to float32. Read this column without a format."
)


def refuse_dealing(stream: object) -> None:
    """For a stream that the user wants dealt out among workers."""
    if is_stream(stream):
        raise TypedataError(
            "A Hugging Face stream splits itself among workers: say splits_workers=True."
        )


def class_names(dataset: object, column: str) -> list[str] | None:
    """Those of a column whose feature is a `ClassLabel`, or a list of them."""
    features = getattr(dataset, "features", None)
    if not is_instance(features, "datasets.features.features", "Features"):
        return None
    feature = features.get(column)  # type: ignore[union-attr]
    return getattr(getattr(feature, "feature", feature), "names", None)


def is_dataset(value: object) -> bool:
    """A map-style one. A subclass may make its rows in a way of its own."""
    return type(value) is imported("datasets.arrow_dataset", "Dataset")


def is_stream(value: object) -> bool:
    is_library = imported("datasets.arrow_dataset", "Dataset") is not None
    return is_library and is_instance(value, "datasets.iterable_dataset", "IterableDataset")


def gives_frames(value: Any) -> bool:
    """Whether it is a dataset whose format makes a table of each row, and so no sample."""
    return is_dataset(value) and value.format["type"] in ("arrow", "polars")


def has_plain_format(dataset: Any) -> bool:
    """One that gives Python's values, tensors, arrays or frames, and runs no transform."""
    form = dataset.format
    is_plain = form["type"] in (None, "torch", "numpy") and not form["format_kwargs"]
    return is_plain or gives_frames(dataset)


def version_of(dataset: Any) -> str:
    """It changes with whatever changes a dataset in place, such as `set_format`."""
    return dataset._fingerprint


def arrow_of(dataset: Any) -> tuple[Any, np.ndarray | None]:
    """Its Arrow table, and each sample's row there unless that is its own index."""
    if dataset._indices is None:
        return dataset.data.table, None
    return dataset.data.table, dataset._indices.column(0).to_numpy()


def shown_columns(dataset: Any) -> list[str]:
    if dataset.format["output_all_columns"]:
        return dataset.column_names
    return [name for name in dataset.column_names if name in dataset.format["columns"]]


def is_formatted(dataset: Any, column: str) -> bool:
    return dataset.format["type"] in ("torch", "numpy") and column in dataset.format["columns"]


def decoded_columns(dataset: Any) -> frozenset[str]:
    """Those such as images and audio."""
    from datasets.features.features import require_decoding

    return frozenset(name for name, each in dataset.features.items() if require_decoding(each))


class ColumnRows:
    """One column, as the dataset's own rows give it."""

    def __init__(self, dataset: Any, column: str) -> None:
        kind = dataset.format["type"] if is_formatted(dataset, column) else None
        self._dataset, self._column = dataset.with_format(kind, [column]), column

    def __getitem__(self, row: int) -> object:
        return self._dataset[row][self._column]

    def many(self, rows: list[int]) -> list[object]:
        return list(self._dataset[rows][self._column])


def is_saved(folder: Path) -> bool:
    """Whether `save_to_disk` wrote it."""
    has_state = (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()
    return has_state or (folder / "dataset_dict.json").is_file()


def load_saved(folder: Path) -> object:
    try:
        from datasets.load import load_from_disk
    except ImportError:
        raise TypedataError(
            f"{folder} was saved by Hugging Face: pip install datasets. If your project has a "
            "package of that name, it hides the library: pass a glob of the folder's Arrow files."
        ) from None
    try:
        loaded = load_from_disk(str(folder.absolute()))
    except (OSError, ValueError, KeyError) as error:
        reason = f"one of its files is missing, cut short or damaged ({describe_exception(error)})"
        raise TypedataError(f"{folder} cannot be opened: {reason}") from None
    if isinstance(loaded, dict):
        splits = ", ".join(str(folder / name) for name in loaded)
        raise TypedataError(f"{folder} holds several splits. Choose one: {splits}")
    return loaded
