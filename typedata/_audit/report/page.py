"""A report as one HTML page, with no script and nothing to fetch."""

import base64
from collections.abc import Sequence
from html import escape
from importlib import resources
from typing import NamedTuple

import numpy as np

from typedata._audit.report.excerpts import Excerpt
from typedata._audit.report.pictures import Picture
from typedata._audit.report.summary import Summary, TextTable
from typedata._schema.errors import key_text
from typedata._schema.text import printable

BINS = 32
CLASS_BARS = 20

_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>typedata: {title}</title>
<style>{style}</style>
<header><p>typedata</p><h1 class="{level}">{verdict}</h1></header>
{sections}
</html>
"""
_FRAME = (
    '<iframe sandbox title="typedata report" srcdoc="{}" '
    'style="width:100%;height:36rem;border:0;resize:vertical"></iframe>'
)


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


def render(title: str, verdict: str, level: str, sections: list[str]) -> str:
    return _PAGE.format(
        title=_text(title),
        style=resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8"),
        level=level,
        verdict=_text(verdict),
        sections="\n".join(filter(None, sections)),
    )


def framed(page: str) -> str:
    """The page in an iframe, for a notebook, whose styles and the page's must not meet."""
    return _FRAME.format(escape(page))


def findings(found: list[Finding]) -> str:
    return _section("Findings", "findings", [_finding(*each) for each in found])


def notes(lines: list[str]) -> str:
    return _section("Notes", "notes", [f"<p>{_text(line)}</p>" for line in lines])


def pictures(title: str, shown: list[Picture]) -> str:
    return _section(title, "grid", list(map(_figure, shown)))


def charts(summary: Summary) -> str:
    drawn = [_histogram(name, lengths) for name, lengths in summary.lengths.items()]
    for name, figures in summary.fields.items():
        if counts := figures.get("classes"):
            drawn.append(_bars(name, counts))
    return _section("Sizes and classes", "grid", drawn)


def table(shown: TextTable) -> str:
    return _section(shown.title, "table", [_table(shown)])


def _text(text: str) -> str:
    return escape(printable(text))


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
    title = f"Sample {key_text(excerpt.index)}"
    if (picture := excerpt.picture) is not None:
        title, caption = picture.title or title, excerpt.text or picture.caption
        return _figure(picture._replace(title=title, caption=caption))
    drawn = "" if excerpt.curve is None else _curve(*excerpt.curve)
    return f"<figure>{drawn}{_caption(title, excerpt.text)}</figure>"


def _caption(title: str, text: str) -> str:
    return f"<figcaption><b>{_text(title)}</b><br>{_text(text)}</figcaption>"


def _curve(low: np.ndarray, high: np.ndarray) -> str:
    """The band between the least and the greatest values, on a scale of its own."""
    steps = np.arange(len(low))
    x, y = np.concatenate([steps, steps[::-1]]), np.concatenate([high, low[::-1]]) / 2
    y = (y.max() - y) / np.ptp(y) if np.ptp(y) else np.full(len(y), 0.5)
    path = "L".join(f"{each} {height:.3f}" for each, height in zip(x, y, strict=True))
    frame = f'viewBox="0 -0.05 {len(low) - 1} 1.1" preserveAspectRatio="none"'
    return f'<svg class="curve" {frame} role="img"><path d="M{path}Z"/></svg>'


def _table(table: TextTable) -> str:
    def row(cells: list[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    return f"<table>{row(table.header, 'th')}{''.join(row(r, 'td') for r in table.rows)}</table>"


def _figure(picture: Picture) -> str:
    width, height = picture.width, picture.height
    margin = max(width, height) / 16  # so that a box which sticks out shows
    shapes = []
    for (corners, bad), label in picture.outlines:
        points = np.clip(np.reshape(corners, (-1, 2)), -margin, [width + margin, height + margin])
        shapes += _shapes(points, "bad" if bad else "good", margin)
        if label:
            x, y = points.min(0)
            place = f'x="{x + margin / 10:g}" y="{y + margin * 0.7:g}" font-size="{margin * 0.7:g}"'
            shapes.append(f"<text {place}>{_text(label)}</text>")
    frame = f"{-margin:g} {-margin:g} {width + 2 * margin:g} {height + 2 * margin:g}"
    data = base64.b64encode(picture.png()).decode()
    return (
        f'<figure><svg viewBox="{frame}" role="img"><image width="{width}" height="{height}" '
        f'preserveAspectRatio="none" href="data:image/png;base64,{data}"/>{"".join(shapes)}</svg>'
        f"{_caption(picture.title, picture.caption)}</figure>"
    )


def _shapes(points: np.ndarray, kind: str, margin: float) -> list[str]:
    """The SVG shapes of one outline.

    Two points are opposite corners, or else one keypoint. More are a polygon.
    """
    (x1, y1), (x2, y2) = points.min(0), points.max(0)
    path = f"M{x1:g} {y1:g}H{x2:g}V{y2:g}H{x1:g}Z"
    if len(points) > 2:
        path = "M" + "L".join(f"{x:g} {y:g}" for x, y in points) + "Z"
    shapes = [f'<path class="{kind}" d="{path}"/>']
    centre = f'cx="{(x1 + x2) / 2:g}" cy="{(y1 + y2) / 2:g}"'
    if kind == "bad" and min(x2 - x1, y2 - y1) < margin / 2:  # too thin to be seen alone
        shapes.append(f'<circle class="bad" {centre} r="{margin * 0.75:g}"/>')
    elif (x1, y1) == (x2, y2):
        shapes.append(f'<circle class="good" {centre} r="{margin * 0.15:g}"/>')
    return shapes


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
        f"<span>{_text(label)}</span>"
        f'<i style="width:{count / common[0][1]:.1%}"></i><span>{count:,}</span>'
        for label, count in common
    )
    which = "by class"
    if len(counts) > CLASS_BARS:
        which = f"the {CLASS_BARS} commonest of {len(counts):,}"
    return (
        f"<figure><figcaption><b>{_text(name)}</b> {which}</figcaption>"
        f'<div class="bars">{rows}</div></figure>'
    )
