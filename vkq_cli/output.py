"""Tables on standard output, and progress on standard error."""

import contextlib
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

# What a command found: printed as JSON, or given to its `show`.
Result: TypeAlias = dict[str, Any]

# The real stream, since a command runs with sys.stderr silenced.
_errors = Console(file=sys.__stderr__, markup=False, highlight=False, soft_wrap=True)


class CommandError(Exception):
    """Its message is all that the user needs."""


@contextlib.contextmanager
def stage(doing: str) -> Iterator[None]:
    start = time.perf_counter()
    if not _errors.is_terminal:
        _errors.print(f"{doing}...")
        yield
        return
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(
        *columns, console=_errors, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as progress:
        progress.add_task(doing, total=None)
        yield
    _errors.print(f"{doing}: {time.perf_counter() - start:.1f} s", style="dim")


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A header that starts with ">" marks a column of numbers."""
    grid = Table(box=SIMPLE_HEAD, show_edge=False)
    for header in headers:
        numbers = header.startswith(">")
        grid.add_column(header.lstrip(">"), justify="right" if numbers else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row))
    if grid.row_count:
        width = None if sys.stdout.isatty() else 1000  # a file or a pipe gets whole lines
        console = Console(markup=False, highlight=False, emoji=False, width=width)
        with console.capture() as text:
            console.print(grid)
        print("", *map(str.rstrip, text.get().splitlines()), sep="\n")


def size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 1000:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.2f} GB"
