"""Pictures as HTML, and the page around them, which has no script and fetches nothing."""

import base64
from html import escape
from importlib import resources

import numpy as np

from typedata._batch.display.pictures import Canvas, Picture
from typedata._schema.text import printable

_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>typedata: {title}</title>
<style>{style}</style>
{body}
</html>
"""
_FRAME = (
    '<iframe sandbox title="typedata" srcdoc="{}" '
    'style="width:100%;height:36rem;border:0;resize:vertical"></iframe>'
)


def page(title: str, body: str) -> str:
    style = resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    return _PAGE.format(title=text(title), style=style, body=body)


def framed(whole: str) -> str:
    """A page in an iframe, for a notebook, whose styles and the page's must not meet."""
    return _FRAME.format(escape(whole))


def text(given: str) -> str:
    """Text from a user's data, as HTML that shows just that text."""
    return escape(printable(given))


def figure(picture: Picture) -> str:
    images = "".join(map(_canvas, picture.images))
    if len(picture.images) > 1:
        images = f'<div class="frames">{images}</div>'
    caption = f"<figcaption><b>{text(picture.title)}</b><br>{text(picture.caption)}</figcaption>"
    return f"<figure>{images}{''.join(map(_line, picture.lines))}{caption}</figure>"


def _line(bounds: np.ndarray) -> str:
    """The band between the least and the greatest values, on a scale of its own."""
    steps = np.flatnonzero(~np.isnan(bounds[0]))
    halves = bounds / 2  # whose span cannot overflow
    span = np.ptp(halves[:, steps]) if len(steps) else 0
    heights = (np.nanmax(halves) - halves) / span if span else np.full(halves.shape, 0.5)
    path = ""
    for run in filter(len, np.split(steps, np.flatnonzero(np.diff(steps) > 1) + 1)):
        points = zip([*run, *run[::-1]], [*heights[1, run], *heights[0, run[::-1]]], strict=True)
        path += "M" + "L".join(f"{x} {y:.3f}" for x, y in points) + "Z"
    frame = f'viewBox="0 -0.05 {bounds.shape[1] - 1} 1.1" preserveAspectRatio="none"'
    return f'<svg class="curve" {frame} role="img"><path d="{path}"/></svg>'


def _canvas(canvas: Canvas) -> str:
    width, height = canvas.width, canvas.height
    margin = max(width, height) / 16  # so that a box which sticks out shows
    shapes = []
    for (corners, bad), label in canvas.outlines:
        points = np.clip(np.reshape(corners, (-1, 2)), -margin, [width + margin, height + margin])
        shapes += _shapes(points, "bad" if bad else "good", margin)
        if label:
            x, y = points.min(0)
            place = f'x="{x + margin / 10:g}" y="{y + margin * 0.7:g}" font-size="{margin * 0.7:g}"'
            shapes.append(f"<text {place}>{text(label)}</text>")
    frame = f"{-margin:g} {-margin:g} {width + 2 * margin:g} {height + 2 * margin:g}"
    data = base64.b64encode(canvas.png()).decode()
    return (
        f'<svg viewBox="{frame}" role="img"><image width="{width}" height="{height}" '
        f'preserveAspectRatio="none" href="data:image/png;base64,{data}"/>{"".join(shapes)}</svg>'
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
