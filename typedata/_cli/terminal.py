"""Tables and progress. All goes through `Text`, so nothing from the data is read as markup."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

from rich import progress as bars
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from typedata._audit.report.outcome import Outcome
from typedata._cli.tools.diff import Change
from typedata._schema.text import printable

REDRAW_SECONDS = 0.1
PIPED_WIDTH = 160
LONGEST_LIST = 8
GAP = "  "
"""The space before each column of a table."""
_STYLES = {"error": "bold red", "warning": "bold yellow"}


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    return console


def _table(
    console: Console, title: str, rows: list[list[str]], header: list[str] | None = None
) -> None:
    console.print(Text(printable(title), "bold"))
    cells = [[printable(cell) for cell in row] for row in rows]
    if header:
        cells.insert(0, header)
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    widths = _narrowed(widths, console.width - len(GAP) * len(widths))
    for number, row in enumerate(cells):
        style = Style(dim=True) if header and number == 0 else None
        lines = [Segment(f"{line}\n", style) for line in _row_lines(console, row, widths)]
        console.print(Segments(lines), soft_wrap=True)
    console.print()


def _narrowed(widths: list[int], room: int) -> list[int]:
    """Column widths that together fit `room`. The widest give way first."""
    limit = max(room, 1)
    while limit > 1 and sum(min(width, limit) for width in widths) > room:
        limit -= 1
    return [min(width, limit) for width in widths]


def _row_lines(console: Console, row: list[str], widths: list[int]) -> Iterator[str]:
    """The lines of one row of a table.

    rich's own tables take half a millisecond a row, and a schema may have 10,000 fields.
    """
    columns = [_wrapped(console, cell, width) for cell, width in zip(row, widths, strict=True)]
    for pieces in itertools.zip_longest(*columns, fillvalue=""):
        padded = map(set_cell_size, pieces, widths)
        yield (GAP + GAP.join(padded)).rstrip()


def _wrapped(console: Console, cell: str, width: int) -> list[str]:
    if cell_len(cell) <= width:
        return [cell]
    return [line.plain for line in Text(cell).wrap(console, width, overflow="fold")]


def _verdict(console: Console, text: str, is_good: bool) -> None:
    style = "bold green" if is_good else "bold red"
    console.print(Text(text, style), soft_wrap=True)


def print_report(report: Outcome) -> None:
    """Print a report, with the figures first and the verdict last, where it stays in view."""
    console = _console()
    for title, part in report._parts():
        console.print(Text(printable(f"== {title} =="), "bold"), end="\n\n")
        print_report(part)
        console.print()
    for table in report._tables():
        _table(console, table.title, table.rows, table.header)
    for finding in report._findings():
        console.print(Text(finding.title, _STYLES[finding.level]))
        console.print(Text("".join(f"  {line}\n" for line in finding.lines())), soft_wrap=True)
    if preface := report._preface():
        console.print(Text("".join(f"{printable(line)}\n" for line in preface)), soft_wrap=True)
    for note in report._notes():
        console.print(Text(note))
    _verdict(console, report._verdict(), report.ok)


def print_layout(path: str, layout: dict[str, Any]) -> None:
    def rows(entries: dict[str, dict[str, Any]]) -> list[list[str]]:
        return [[name, each.get("type", ""), _options(each)] for name, each in entries.items()]

    console = _console()
    _table(console, f"{path}: a sample of {layout['name']}", rows(layout["sample"]))
    if ragged := layout["ragged"]:
        _table(console, "Ragged dims", [[name, _options(each)] for name, each in ragged.items()])
    if required := layout.get("require"):
        _table(console, "Each sample must meet", [[text] for text in required])
    _table(console, "A batch", rows(layout["batch"]))


def _options(options: dict[str, Any]) -> str:
    return ", ".join(_option(name, value) for name, value in options.items() if name != "type")


def _option(name: str, value: object) -> str:
    if name in ("remark", "doc"):
        return str(value)
    if value is True:
        return name
    if isinstance(value, list) and len(value) > LONGEST_LIST:
        first = ", ".join(map(str, value[:3]))
        return f"{name}=[{first}, ... {len(value)} in all]"
    return f"{name}={value}"


def print_changes(changes: list[Change]) -> None:
    console = _console()
    if not changes:
        _verdict(console, "No changes", is_good=True)
        return
    breaking = []
    compatible = []
    for subject, text, broken in changes:
        if broken:
            whom = " and ".join(sorted(broken, reverse=True))
            breaking.append([subject, text, f"breaks {whom}"])
        else:
            compatible.append([subject, text])
    if breaking:
        _table(console, "Breaking", breaking)
    if compatible:
        _table(console, "Compatible", compatible)
    counts = f"{len(breaking)} breaking, {len(compatible)} compatible"
    _verdict(console, counts, is_good=not breaking)


@contextlib.contextmanager
def progress_bar(total: int | None, shown: bool = True) -> Iterator[Callable[[int, int], None]]:
    """Show a progress bar, on a terminal only.

    Its caller redraws it: a thread of its own would not fork safely.
    """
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
    task = display.add_task("", total=total)
    drawn = 0.0

    def advance(samples: int, bad: int) -> None:
        nonlocal drawn
        if (now := time.monotonic()) > drawn + REDRAW_SECONDS:
            description = f"{bad:,} bad" if bad else ""
            display.update(task, completed=samples, description=description, refresh=True)
            drawn = now

    with contextlib.ExitStack() as stack:
        if not display.disable:  # or it would print an empty line when it stops
            stack.enter_context(display)
        yield advance
