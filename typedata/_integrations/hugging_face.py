"""Hugging Face's `datasets`."""

from typedata._errors import TypedataError

FORMATS_NARROW = (
    "Hugging Face's torch and numpy formats cast to float32. Read this column without a format."
)


def refuse_dealing(stream: object) -> None:
    """For a stream that the user wants dealt out among workers."""
    if type(stream).__module__.startswith("datasets."):
        raise TypedataError(
            "A Hugging Face stream splits itself among workers: say splits_workers=True."
        )


def class_names(dataset: object, column: str) -> list[str] | None:
    """Those of a column whose feature is a `ClassLabel`, or a list of them."""
    features = getattr(dataset, "features", None)
    if not type(features).__module__.startswith("datasets."):
        return None
    feature = features.get(column)  # type: ignore[union-attr]
    return getattr(getattr(feature, "feature", feature), "names", None)
