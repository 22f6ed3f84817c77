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
        if history and (turn := _attempt(reply_to, [*history, message])) is None:
            note("The chat starts again.")
            history = []
        if not history:
            turn = _attempt(reply_to, [message])
        if turn is not None:
            turns.append(turn)
            if has_memory:
                history += [message, {"role": "assistant", "content": turn["text"]}]
    return turns


def _attempt(reply_to: Callable[[Any], Result], messages: list[dict[str, str]]) -> Result | None:
    try:
        return reply_to(messages)
    except ContextFull as error:
        note(f"{error}.")
        return None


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
