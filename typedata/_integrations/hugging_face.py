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
