"""A report as one HTML page, with no script and nothing to fetch."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

import numpy as np

from typedata._audit.report.excerpts import Excerpt
from typedata._audit.report.summary import Summary, TextTable
from typedata._batch.display import html
from typedata._batch.display.pictures import Picture
from typedata._schema.errors import key_text
from typedata._schema.text import printable

BINS = 32
CLASS_BARS = 20


class Finding(NamedTuple):
    """An error or a warning, as a report shows it."""

    level: str
    """How grave the finding is: `"error"` or `"warning"`."""
    title: str
    text: str
    excerpts: Sequence[Excerpt] = ()

    def lines(self) -> list[str]:
        """The text, and then a line for each sample that is shown."""
        shown = [each for each in self.excerpts if each.text]
        samples = [printable(f"[{key_text(each.index)}] {each.text}") for each in shown]
        return [*self.text.splitlines(), *samples]


def body(verdict: str, level: str, sections: list[str]) -> str:
    header = f'<header><p>typedata</p><h1 class="{level}">{html.text(verdict)}</h1></header>'
    return "\n".join([header, *filter(None, sections)])


def findings(found: list[Finding]) -> str:
    return _section("Findings", "findings", [_finding(*each) for each in found])


def notes(lines: list[str]) -> str:
    return _section("Notes", "notes", [f"<p>{html.text(line)}</p>" for line in lines])


def pictures(title: str, shown: list[Picture]) -> str:
    return _section(title, "grid", list(map(html.figure, shown)))


def charts(summary: Summary) -> str:
    drawn = [_histogram(name, lengths) for name, lengths in summary.lengths.items()]
    for name, figures in summary.fields.items():
        if counts := figures.get("classes"):
            drawn.append(_bars(name, counts))
    return _section("Sizes and classes", "grid", drawn)


def table(shown: TextTable) -> str:
    return _section(shown.title, "table", [_table(shown)])


def _section(title: str, kind: str, items: list[str]) -> str:
    body = "\n".join(items)
    if not body:
        return ""
    return f'<section><h2>{escape(title)}</h2><div class="{kind}">\n{body}\n</div></section>'


def _finding(level: str, title: str, text: str, excerpts: Sequence[Excerpt]) -> str:
    body = f"<h3>{escape(title)}</h3><pre>{escape(text)}</pre>"
    if excerpts:
        body += f'<div class="grid">{"".join(map(_excerpt, excerpts))}</div>'
    return f'<article class="{level}">{body}</article>'


def _excerpt(excerpt: Excerpt) -> str:
    picture = excerpt.picture or Picture("", "", [], [])
    title = picture.title or f"Sample {key_text(excerpt.index)}"
    return html.figure(picture._replace(title=title, caption=excerpt.text or picture.caption))


def _table(table: TextTable) -> str:
    def row(cells: list[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    return f"<table>{row(table.header, 'th')}{''.join(row(r, 'td') for r in table.rows)}</table>"


def _histogram(name: str, lengths: np.ndarray) -> str:
    low, high = int(lengths.min()), int(lengths.max())
    step = -(-(high - low + 1) // BINS)
    counts = np.bincount((lengths - low) // step)
    bars = "".join(
        f'<i style="height:{count / counts.max():.1%}" '
        f'title="from {low + number * step:,}: {count / len(lengths):.1%}"></i>'
        for number, count in enumerate(counts.tolist())
    )
    return (
        f"<figure><figcaption><b>{escape(name)}</b> samples by size</figcaption>"
        f'<div class="histogram">{bars}</div>'
        f'<div class="ends"><span>{low:,}</span><span>{high:,}</span></div></figure>'
    )


def _bars(name: str, counts: dict[str, int]) -> str:
    common = sorted(counts.items(), key=lambda item: -item[1])[:CLASS_BARS]
    rows = "".join(
        f"<span>{html.text(label)}</span>"
        f'<i style="width:{count / common[0][1]:.1%}"></i><span>{count:,}</span>'
        for label, count in common
    )
    which = "by class"
    if len(counts) > CLASS_BARS:
        which = f"the {CLASS_BARS} commonest of {len(counts):,}"
    return (
        f"<figure><figcaption><b>{html.text(name)}</b> {which}</figcaption>"
        f'<div class="bars">{rows}</div></figure>'
    )
