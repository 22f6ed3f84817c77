"""Shows each linear layer its inputs, in a single call of the model.

A layer is quantized just before it runs, from the whole batch at once. So only one layer's
statistics exist at a time, and a later layer sees the errors of those before it.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import Linear, Module

from vkq._quantize.gptq import InputStatistics
from vkq._quantize.preserved_state import preserved_state

# One batch: the model's only argument, a tuple of its arguments, or its keyword arguments.
# A model with several parts may get a function instead, which runs each of them once.
Batch: TypeAlias = Tensor | tuple[Any, ...] | Mapping[str, Any] | Callable[[], object]
Visit: TypeAlias = Callable[[Linear, InputStatistics | None], None]


class _AllVisited(Exception):
    """Ends the call early. A language model's logits would be its largest tensor."""


def visit_in_running_order(
    model: Module, batch: Batch, layers: Collection[Linear], visit: Visit
) -> None:
    """Visits each layer once. One that is not called, or not with a plain tensor, is left out."""
    args, kwargs = ((), {}) if callable(batch) else arguments_in(batch)
    run = batch if callable(batch) else model
    waiting, statistics_of = set(layers), _LatestStatistics()

    def before_layer(layer: Linear, given: tuple[Any, ...]) -> None:
        if layer in waiting and given and _are_rows_for(layer, given[0]):
            waiting.remove(layer)
            visit(layer, statistics_of(given[0]))
            if not waiting:
                raise _AllVisited

    with preserved_state(model), ExitStack() as undo, torch.no_grad(), suppress(_AllVisited):
        for layer in layers:
            undo.enter_context(layer.register_forward_pre_hook(before_layer))
        model.eval()  # dropout would add noise, and a batch norm would learn
        run(*args, **kwargs)


def arguments_in(batch: Batch) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Returns a batch as the positional and the keyword arguments of a call."""
    if isinstance(batch, Mapping):
        return (), dict(batch)
    if isinstance(batch, Tensor | tuple):
        return batch if isinstance(batch, tuple) else (batch,), {}
    raise TypeError(
        "a batch to calibrate on must be a tensor, a tuple of arguments or a dict of keyword "
        f"arguments, not a {type(batch).__name__}. calibration_tokens() makes one of text"
    )


def _are_rows_for(layer: Linear, x: object) -> bool:
    is_plain = isinstance(x, Tensor) and not x.is_nested
    return is_plain and isinstance(x, Tensor) and x.shape[-1:] == layer.weight.shape[1:]


class _LatestStatistics:
    """The query, key and value projections read one tensor, and share the work."""

    def __init__(self) -> None:
        self._inputs: Tensor | None = None
        self._statistics: InputStatistics | None = None

    def __call__(self, inputs: Tensor) -> InputStatistics | None:
        if self._inputs is None or not torch.equal(inputs, self._inputs):
            self._inputs, self._statistics = inputs.clone(), None  # frees the last ones first
            self._statistics = InputStatistics.of(inputs.float().reshape(-1, inputs.shape[-1]))
        return self._statistics
