"""A bar on standard error, for a pass over a whole dataset."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from typedata._schema.text import printable


@contextmanager
def progress_bar(title: str, total: int | None, *, shown: bool) -> Iterator[Callable[[int], None]]:
    """Show a bar, and give the function that counts samples as done."""
    if not shown:
        yield lambda count: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    console = Console(stderr=True, emoji=False)
    with Progress(*columns, console=console, redirect_stdout=False) as bar:
        yield partial(bar.advance, bar.add_task(escape(printable(title)), total=total))
