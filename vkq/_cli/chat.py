"""A chat on standard input: each line is the next message."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

from vkq._cli.output import Result, note
from vkq._errors import ContextFull
from vkq._files.text import read_lines


def chat(reply_to: Callable[[Any], Result], first: str | None, has_memory: bool) -> list[Result]:
    """Returns each turn's result. When the context is full, the chat starts again."""
    turns: list[Result] = []
    history: list[dict[str, str]] = []
    for text in _messages(first):
        message = {"role": "user", "content": text}
        for earlier in [history, []] if history else [[]]:
            history = []
            try:
                turns.append(reply_to([*earlier, message]))
            except ContextFull as error:
                note("The context is full, so the chat starts again." if earlier else f"{error}.")
                continue
            if has_memory:
                history = [*earlier, message, {"role": "assistant", "content": turns[-1]["text"]}]
            break
    return turns


def _messages(first: str | None) -> Iterator[str]:
    if first:
        yield first
    lines = read_lines(sys.stdin, "standard input")
    while True:
        if sys.stdin.isatty():
            note("> ", end="")
        if (line := next(lines, None)) is None:
            return
        if line.strip():
            yield line.strip()
