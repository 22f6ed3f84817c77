"""Shows how far a long job is: on a terminal, in a notebook, or as the lines of a log."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import TextIO, TypeAlias

from rich import progress as bars
from rich.console import Console

# Gets how much of the work is done, and how much there is.
Progress: TypeAlias = Callable[[int, int], None]

_stream: TextIO | None = None


def show_progress_on(stream: TextIO | None) -> None:
    """Sends progress there, even if it is no terminal. Otherwise a pipe or a file gets none."""
    global _stream
    _stream = stream


def stage(doing: str) -> AbstractContextManager[Progress]:
    """Shows a step of the work while it lasts. The step may say how far it is."""
    if _stream is None and "ipykernel" in sys.modules:
        return _in_a_notebook(doing)
    console = Console(file=_stream or sys.stderr, markup=False, highlight=False, soft_wrap=True)
    if console.is_terminal:
        return _on_a_terminal(doing, console)
    return _in_a_log(doing, _stream) if _stream else contextlib.nullcontext(lambda *_: None)


@contextlib.contextmanager
def _on_a_terminal(doing: str, console: Console) -> Iterator[Progress]:
    start = time.perf_counter()
    columns = (
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
    console.print(f"{doing}: {time.perf_counter() - start:.1f} s", style="dim", emoji=False)


@contextlib.contextmanager
def _in_a_notebook(doing: str) -> Iterator[Progress]:
    from tqdm.auto import tqdm  # unlike rich, it also draws where ipywidgets is missing

    with tqdm(desc=doing, total=1, bar_format="{l_bar}{bar}| {elapsed}") as bar:
        yield lambda done, total: bar.update(done / total - bar.n)
        bar.update(1 - bar.n)


@contextlib.contextmanager
def _in_a_log(doing: str, log: TextIO) -> Iterator[Progress]:
    print(f"{doing}...", file=log, flush=True)
    quarters = {0}

    def print_each_quarter(done: int, total: int) -> None:
        if (quarter := 4 * done // total) not in quarters:
            quarters.add(quarter)
            print(f"  {done / total:.0%}", file=log, flush=True)

    yield print_each_quarter
