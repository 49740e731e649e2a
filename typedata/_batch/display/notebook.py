"""The page that a notebook shows for a sample or a batch."""

from collections.abc import Sequence
from typing import Any

from typedata._batch.display import html
from typedata._batch.display.pictures import picture_of
from typedata._schema.errors import TypedataError, key_text

SHOWN = 8
"""The number of a batch's samples that are drawn."""


def sample_page(sample: Any) -> str | None:
    """The page of a sample. With nothing to draw it is `None`, and a notebook shows the `repr`."""
    return _page(sample, [sample], [type(sample).__name__])


def batch_page(batch: Any) -> str | None:
    """The page of a batch, or `None` if it has nothing to draw."""
    try:
        samples = batch.to("cpu").unbatch()[:SHOWN]
    except (TypedataError, NotImplementedError):  # its keys were changed, or it is on "meta"
        return None
    indices = batch.sample_indices or [None] * len(samples)
    titles = [
        f"Position {position}" if index is None else f"Sample {key_text(index)}"
        for position, index in enumerate(indices[:SHOWN])
    ]
    return _page(batch, samples, titles)


def _page(whole: object, samples: Sequence[Any], titles: Sequence[str]) -> str | None:
    try:
        pictures = [picture_of(type(each).__compiled__.checker.plan, each) for each in samples]
    except TypedataError:  # a record that names the dims of the schema around it
        return None
    figures = [
        html.figure(picture._replace(title=title))
        for title, picture in zip(titles, pictures, strict=True)
        if picture is not None
    ]
    if not figures:
        return None
    body = f'<pre>{html.text(repr(whole))}</pre><div class="grid">{"".join(figures)}</div>'
    return html.framed(html.page(type(whole).__name__, body))
