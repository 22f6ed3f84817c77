"""Tables on standard output, and progress on standard error."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    ProgressColumn,
    SpinnerColumn,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.table import Table

# What a command found: printed as JSON, or given to its `show`.
Result: TypeAlias = dict[str, Any]

# The real stream, since a command runs with sys.stderr silenced.
_errors = Console(file=sys.__stderr__, markup=False, highlight=False, soft_wrap=True)


class CommandError(Exception):
    """Its message is all that the user needs."""


@contextlib.contextmanager
def stage(doing: str) -> Iterator[None]:
    if _errors.is_terminal:
        with _live(doing, TimeElapsedColumn()):
            yield
    else:
        _errors.print(f"{doing}...")
        yield


@contextlib.contextmanager
def progress_bar(doing: str) -> Iterator[Callable[[int, int], None]]:
    """A stage that knows how far it is. A log gets a line for each quarter."""
    if _errors.is_terminal:
        with _live(doing, BarColumn(), TimeRemainingColumn()) as (progress, task):
            yield lambda done, total: progress.update(task, completed=done, total=total)
        return
    _errors.print(f"{doing}...")
    quarters = {0}

    def log(done: int, total: int) -> None:
        if (quarter := 4 * done // total) not in quarters:
            quarters.add(quarter)
            _errors.print(f"  {done / total:.0%}")

    yield log


@contextlib.contextmanager
def _live(doing: str, *more: ProgressColumn) -> Iterator[tuple[Progress, TaskID]]:
    start = time.perf_counter()
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), *more
    with Progress(
        *columns, console=_errors, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as progress:
        yield progress, progress.add_task(doing, total=None)
    _errors.print(f"{doing}: {time.perf_counter() - start:.1f} s", style="dim")


def note(text: str, end: str = "\n") -> None:
    _errors.print(text, end=end, emoji=False)


def stream(text: str) -> None:
    """To the real standard output, while the command runs."""
    with writing_standard_output():
        print(text, end="", file=sys.__stdout__, flush=True)


@contextlib.contextmanager
def writing_standard_output() -> Iterator[None]:
    """Names standard output in the error if it cannot be written, as on a full disk."""
    try:
        yield
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python tries again as it exits
        error.filename = "standard output"
        raise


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
