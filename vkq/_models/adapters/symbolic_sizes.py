"""Keeps a size dynamic where a model's code calls `int` on it, as Depth Anything's does."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch


class _LikeInt(type):
    def __call__(cls, value: Any = 0, *base: int) -> Any:
        is_symbolic = isinstance(value, torch.SymInt | torch.SymFloat)
        return torch.sym_int(value) if is_symbolic else int(value, *base)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, int)


class _SymbolicInt(metaclass=_LikeInt):
    """Stands for `int`, but leaves a symbolic size symbolic."""


@contextmanager
def keeping_sizes_symbolic(model: torch.nn.Module) -> Iterator[None]:
    """Within it, the files of transformers that define the model's layers have that `int`."""
    files = {type(each).__module__ for each in model.modules()}
    with ExitStack() as undo:
        for name in files:
            if name.startswith("transformers.models."):
                undo.enter_context(patch.dict(vars(sys.modules[name]), int=_SymbolicInt))
        yield
