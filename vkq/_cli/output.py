"""Tables on standard output, and notes on standard error."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any, TypeAlias

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table

from vkq._models.options import ExportOptions

# What a command found: printed as JSON, or given to its `show`.
Result: TypeAlias = dict[str, Any]

_FLAGS = (
    *(each.name for each in fields(ExportOptions)),
    *("tokenizer", "system", "image", "language", "max_new_tokens"),
    *("temperature", "top_k", "top_p", "repetition_penalty"),
)
_OPTION = re.compile(rf'`({"|".join(_FLAGS)})(?:="?([\w.]+)"?)?`')


def with_flags(message: str) -> str:
    """Respells the options that the library names: `scheme="8w"` becomes --scheme 8w."""

    def as_flag(option: re.Match[str]) -> str:
        value = "" if option[2] in (None, "True") else f" {option[2]}"
        return f"--{option[1].replace('_', '-')}{value}"

    return _OPTION.sub(as_flag, message)


def note(text: str, end: str = "\n") -> None:
    """Writes to the real standard error, since a command runs with sys.stderr silenced."""
    print(with_flags(text), end=end, file=sys.__stderr__, flush=True)


def stream(text: str) -> None:
    """Writes to the real standard output, while the command runs."""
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
