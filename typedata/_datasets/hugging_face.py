"""What we need to know of Hugging Face's `datasets`: class names, formats and saved folders."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from typedata._schema.errors import TypedataError, describe_exception
from typedata._schema.libraries import imported, is_instance
from typedata._schema.spec.models import spec_of

Classes = tuple[str, ...] | dict[str, Any] | None
"""The class names of a column, or for a record those of each of its columns."""

FORMATS_NARROW = (
    "Hugging Face's torch and numpy formats cast to float32. Read this column without a format."
)


def classes_of(dataset: object) -> Classes:
    """The names of each `ClassLabel` of a dataset or a stream, unless a transform runs after it."""
    if not (is_stream(dataset) or is_instance(dataset, "datasets.arrow_dataset", "Dataset")):
        return None
    own: Any = dataset
    if own.features is None or getattr(own, "_format_type", None) == "custom":
        return None
    return _classes_in(own.features.to_dict())


def classes_in(metadata: Mapping[bytes, bytes] | None) -> Classes:
    """The names of each `ClassLabel`, which `datasets` keeps in an Arrow or Parquet schema."""
    try:
        features = json.loads((metadata or {})[b"huggingface"])["info"]["features"]
    except (KeyError, TypeError, ValueError):
        return None
    return _classes_in(features)


def _classes_in(feature: object) -> Classes:
    """The class names in a feature. A list has the classes of its items."""
    if isinstance(feature, list) and feature:
        return _classes_in(feature[0])
    if not isinstance(feature, dict):
        return None
    if not isinstance(feature.get("_type"), str):
        return {key: _classes_in(inner) for key, inner in feature.items()}
    if feature["_type"] == "ClassLabel":
        return tuple(map(str, feature.get("names") or ())) or None
    return _classes_in(feature.get("feature"))


def is_dataset(value: object) -> bool:
    """Whether a value is a map-style `Dataset`.

    A subclass does not count, since it may make its rows in a way of its own.
    """
    return type(value) is imported("datasets.arrow_dataset", "Dataset")


def is_stream(value: object) -> bool:
    is_library = imported("datasets.arrow_dataset", "Dataset") is not None
    return is_library and is_instance(value, "datasets.iterable_dataset", "IterableDataset")


def gives_frames(value: Any) -> bool:
    """Whether a value is a dataset whose format makes a table of each row, and so no sample."""
    return is_dataset(value) and value.format["type"] in ("arrow", "polars")


def has_plain_format(dataset: Any) -> bool:
    """Whether a dataset gives Python's values, tensors, arrays or frames, with no transform."""
    form = dataset.format
    is_plain = form["type"] in (None, "torch", "numpy") and not form["format_kwargs"]
    return is_plain or gives_frames(dataset)


def version_of(dataset: Any) -> str:
    """A dataset's fingerprint, which changes with any change in place, such as `set_format`."""
    return dataset._fingerprint


def arrow_of(dataset: Any) -> tuple[Any, np.ndarray | None]:
    """A dataset's Arrow table, and each sample's row there unless that is its own index."""
    if dataset._indices is None:
        return dataset.data.table, None
    return dataset.data.table, dataset._indices.column(0).to_numpy()


def mapped_files(dataset: Any) -> set[Path]:
    return {Path(file["filename"]) for file in dataset.cache_files}


def shown_columns(dataset: Any) -> list[str]:
    if dataset.format["output_all_columns"]:
        return dataset.column_names
    return [name for name in dataset.column_names if name in dataset.format["columns"]]


def is_formatted(dataset: Any, column: str) -> bool:
    return dataset.format["type"] in ("torch", "numpy") and column in dataset.format["columns"]


def batches_differ(dataset: Any) -> bool:
    """Whether `__getitems__` may give other values than its rows have.

    In a batch, the numpy format rounds float64, and every format makes floats of a column's
    integers if one is null.
    """
    if not is_instance(dataset, "datasets.arrow_dataset", "Dataset"):
        return False
    if dataset.format["type"] == "torch":
        return any(column.null_count for column in dataset.data.columns)
    return dataset.format["type"] not in (None, "custom")


def decoded_columns(dataset: Any) -> frozenset[str]:
    """The columns that the dataset decodes as it reads, such as images and audio."""
    from datasets.features.features import require_decoding

    return frozenset(name for name, each in dataset.features.items() if require_decoding(each))


def with_audio_as_files(dataset: Any, schema: type | None) -> Any:
    """A dataset or stream that leaves undecoded the `Audio` columns of `sample_rate` fields.

    Its own decoding needs torchcodec and FFmpeg. With no schema, all such columns are left.
    """
    audio = imported("datasets.features.audio", "Audio")
    if audio is None or not (is_dataset(dataset) or is_stream(dataset)):
        return dataset
    fields = {} if schema is None else spec_of(schema).fields
    ours = {spec.source or key for key, spec in fields.items() if spec.sample_rate}
    for name, feature in dict(dataset.features or {}).items():
        if type(feature) is audio and feature.decode and (schema is None or name in ours):
            dataset = dataset.cast_column(name, audio(decode=False))
    return dataset


class ColumnRows:
    """One column, as the dataset's own rows give it."""

    def __init__(self, dataset: Any, column: str) -> None:
        kind = dataset.format["type"] if is_formatted(dataset, column) else None
        self._dataset, self._column = dataset.with_format(kind, [column]), column

    def __getitem__(self, row: int) -> object:
        return self._dataset[row][self._column]


def is_saved(folder: Path) -> bool:
    """Whether `save_to_disk` wrote this folder."""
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
