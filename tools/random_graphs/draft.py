"""Grows a program line by line, and keeps only lines whose results rounding cannot upset."""

import random
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from tools.random_graphs.program import Program, agree

ROWS_IN_EACH_CALL = (5, 9, 2)  # where the first dimension is dynamic
_NOISE = 1e-5  # more than the device's rounding
_STEADY = 2e-4  # how far that noise may move a result
_MAX_ELEMENTS = 4096


class Unsuitable(Exception):
    """The line does not run in eager, or its result is too large or too sensitive."""


class Draft:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self._numbers = torch.Generator().manual_seed(seed)
        is_dynamic = self.random.random() < 0.3
        rank = self.random.choice([2, 3, 3, 4, 4])
        shape = [self.random.choice([1, 2, 3, 4, 4, 8]) for _ in range(rank - 1)]
        shape.append(self.random.choice([4, 5, 8, 8, 16]))
        rows = ROWS_IN_EACH_CALL if is_dynamic else [shape[0]] * 2
        calls = [{name: self._floats([n, *shape[1:]]) for name in "xy"} for n in rows]
        self.program = Program(calls, is_dynamic)
        self.values = ["y", "x"]
        self._tensors = calls[0]

    def add(self, expression: str) -> str:
        """Returns the name of its value."""
        name = f"v{len(self.program.lines)}"
        self.run(f"{name} = {expression}")
        self.values.append(name)
        return name

    def run(self, line: str) -> None:
        self.program.lines.append(line)
        try:
            self._tensors = self._steady_results()
        except (
            Unsuitable,
            RuntimeError,
            IndexError,
            ValueError,
            TypeError,
            AssertionError,
        ) as error:
            self.program.lines.pop()
            raise Unsuitable from error

    def _steady_results(self) -> dict[str, Tensor]:
        results = self.program.in_eager()
        for tensor in (each for scope in results for each in scope.values()):
            if not 0 < tensor.numel() <= _MAX_ELEMENTS or not tensor.double().abs().max() < 1e4:
                raise Unsuitable
        # The same noise with both signs, so that a value next to a tie crosses it in one of them.
        for size in (_NOISE, -_NOISE):
            noisy = self.program.in_eager(
                partial(_disturbed, size, torch.Generator().manual_seed(0))
            )
            for scope, other in zip(results, noisy, strict=True):
                if not all(agree(other[name], scope[name], _STEADY) for name in scope):
                    raise Unsuitable
        return results[0]

    def pick(self, ranks: Sequence[int] = range(1, 6), floats: bool = True) -> str:
        """Usually the latest value, so that chains form."""
        fitting = [
            name
            for name in self.values
            if len(self.shape(name)) in ranks
            and (self._tensors[name].is_floating_point() or not floats)
        ]
        if not fitting:
            raise Unsuitable
        return fitting[-1] if self.random.random() < 0.65 else self.random.choice(fitting)

    def shape(self, name: str) -> list[int]:
        """In the first call."""
        return list(self._tensors[name].shape)

    def axis(self, name: str) -> int:
        return self.random.randrange(len(self.shape(name)))

    def floats(self, *shape: int) -> str:
        return self._buffer(self._floats(shape))

    def integers(self, shape: Sequence[int], low: int, high: int, dtype: torch.dtype) -> str:
        return self._buffer(torch.randint(low, high, shape, generator=self._numbers).to(dtype))

    def _floats(self, shape: Sequence[int]) -> Tensor:
        return torch.randn(shape, generator=self._numbers)

    def _buffer(self, tensor: Tensor) -> str:
        name = f"b{len(self.program.buffers)}"
        self.program.buffers[name] = tensor
        return name


def _disturbed(size: float, numbers: torch.Generator, tensor: Tensor) -> Tensor:
    if not tensor.is_floating_point():
        return tensor
    signs = torch.randint(2, tensor.shape, generator=numbers) * 2 - 1
    return tensor + size * signs * (tensor.abs() + 0.1 * tensor.abs().mean()) * (tensor != 0)
