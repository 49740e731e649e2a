"""Tables and progress. All goes through `Text`, so nothing from the data is read as markup."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from rich import progress as bars
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from typedata._audit.report import Report
from typedata._text import printable
from typedata._tools.diff import Change

REDRAW_SECONDS = 0.1
PIPED_WIDTH = 160
_STYLES = {"error": "bold red", "warning": "bold yellow"}


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    return console


def _table(
    console: Console, title: str, rows: list[list[str]], header: list[str] | None = None
) -> None:
    table = Table(box=None, pad_edge=False, show_header=bool(header), header_style="dim")
    for name in header or rows[0]:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console.print(Text(printable(title), "bold"))
    for line in console.render_lines(Padding.indent(table, 2), pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text, soft_wrap=True)
    console.print()


def print_report(report: Report) -> None:
    """Figures first and the verdict last, where a terminal leaves it in view."""
    console = _console()
    for table in report._summary.tables() if len(report.errors) < report.samples else ():
        _table(console, table.title, table.rows, table.header)
    for level, title, text in report._findings():
        console.print(Text(title, _STYLES[level]))
        console.print(Text("".join(f"  {line}\n" for line in text.splitlines())), soft_wrap=True)
    for note in report._summary.notes():
        console.print(Text(note))
    style = "bold green" if report.ok else "bold red"
    console.print(Text(report._verdict(), style), soft_wrap=True)


def print_layout(path: str, layout: dict[str, Any]) -> None:
    def rows(entries: dict[str, dict[str, Any]]) -> list[list[str]]:
        return [[name, each.get("type", ""), _options(each)] for name, each in entries.items()]

    console = _console()
    _table(console, f"{path}: a sample of {layout['name']}", rows(layout["sample"]))
    if ragged := layout["ragged"]:
        _table(console, "Ragged dims", [[name, _options(each)] for name, each in ragged.items()])
    _table(console, "A batch", rows(layout["batch"]))


def _options(options: dict[str, Any]) -> str:
    def spelled(name: str, value: Any) -> str:
        if isinstance(value, list) and len(value) > 8:
            value = f"[{', '.join(map(str, value[:3]))}, ... {len(value)} in all]"
        return (
            str(value)
            if name in ("remark", "doc")
            else name
            if value is True
            else f"{name}={value}"
        )

    return ", ".join(spelled(name, value) for name, value in options.items() if name != "type")


def print_changes(changes: list[Change]) -> None:
    console = _console()
    breaking = [change for change in changes if change.breaks]
    compatible = [change for change in changes if not change.breaks]
    if breaking:
        rows = [
            [c.subject, c.text, f"breaks {' and '.join(sorted(c.breaks, reverse=True))}"]
            for c in breaking
        ]
        _table(console, "Breaking", rows)
    if compatible:
        _table(console, "Compatible", [[change.subject, change.text] for change in compatible])
    verdict = f"{len(breaking)} breaking, {len(compatible)} compatible" if changes else "No changes"
    console.print(Text(verdict, "bold red" if breaking else "bold green"))


@contextlib.contextmanager
def progress_bar(total: int | None, shown: bool = True) -> Iterator[Callable[[int, int], None]]:
    """On a terminal only. Its caller redraws it: a thread of its own would not fork safely."""
    console = _console(stderr=True)
    display = bars.Progress(
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("{task.description}", style="red"),
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not (shown and console.is_terminal),
    )
    task, drawn = display.add_task("", total=total), 0.0

    def advance(samples: int, bad: int) -> None:
        nonlocal drawn
        if (now := time.monotonic()) > drawn + REDRAW_SECONDS:
            description = f"{bad:,} bad" if bad else ""
            display.update(task, completed=samples, description=description, refresh=True)
            drawn = now

    with contextlib.nullcontext() if display.disable else display:
        yield advance
