"""Keeps operators on the CPU, for checks of programs that vkq runs only in part."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from vkq.backend.frontend.registry import all_decompositions, all_lowerings


@contextmanager
def left_on_the_cpu(*operators: str) -> Iterator[None]:
    """Meanwhile, vkq does not know them."""
    tables: list[Any] = [all_lowerings(), all_decompositions()]
    with ExitStack() as undo:
        for table in tables:
            undo.enter_context(patch.dict(table))
            for operator in operators:
                table.pop(operator, None)
        yield
