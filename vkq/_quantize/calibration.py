"""Shows each linear layer its inputs, in the float model and in the model as it is by then.

The first call of the model records the float inputs, in a temporary folder. In the second, a layer
is quantized just before it runs, from the whole batch at once. So only one layer's statistics exist
at a time, and a later layer sees the errors of those before it.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import Linear, Module

from vkq._quantize.gptq import InputStatistics
from vkq._quantize.preserved_state import preserved_state
from vkq._quantize.spill import Spill, Spilled, temporary_spill

# One batch: the model's only argument, a tuple of its arguments, or its keyword arguments.
# A model with several parts may get a function instead, which runs each of them once.
Batch: TypeAlias = Tensor | tuple[Any, ...] | Mapping[str, Any] | Callable[[], object]
Visit: TypeAlias = Callable[[Linear, InputStatistics | None], None]

_STRANGE = 0.7  # the distance, relative to its length, at which a row is another one
_MOST_STRANGERS = 0.15  # of the rows


class _AllVisited(Exception):
    """Ends the call early. A language model's logits would be its largest tensor."""


def visit_in_running_order(
    model: Module, batch: Batch, layers: Collection[Linear], visit: Visit
) -> None:
    """Visits each layer once. One that is not called, or not with a plain tensor, is left out."""
    with temporary_spill() as spill:
        inputs = _Inputs(spill)
        _on_first_calls(model, batch, layers, inputs.record)
        _on_first_calls(
            model, batch, layers, lambda each, x: visit(each, inputs.statistics(each, x))
        )


def _on_first_calls(
    model: Module, batch: Batch, layers: Collection[Linear], see: Callable[[Linear, Tensor], None]
) -> None:
    args, kwargs = ((), {}) if callable(batch) else arguments_in(batch)
    run = batch if callable(batch) else model
    waiting = set(layers)

    def before_layer(layer: Linear, given: tuple[Any, ...]) -> None:
        if layer in waiting and given and _are_rows_for(layer, given[0]):
            waiting.remove(layer)
            see(layer, given[0])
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


class _Inputs:
    """The query, key and value projections read one tensor, and share its file and statistics."""

    def __init__(self, spill: Spill) -> None:
        self._spill = spill
        self._files: dict[Linear, Spilled] = {}
        self._latest: Tensor | None = None
        self._file: Spilled | None = None  # of the latest inputs
        self._statistics: InputStatistics | None = None

    def record(self, layer: Linear, inputs: Tensor) -> None:
        if self._is_new(inputs) or self._file is None:
            self._file = self._spill.keep(_rows(inputs).bfloat16())
        self._files[layer] = self._file

    def statistics(self, layer: Linear, inputs: Tensor) -> InputStatistics | None:
        file = self._files.get(layer)
        if self._is_new(inputs) or file != self._file or self._statistics is None:
            self._file, self._statistics = file, None  # frees the last ones first
            rows = _rows(inputs)
            self._statistics = InputStatistics.of(rows, _if_drifted(file, rows))
        return self._statistics

    def _is_new(self, inputs: Tensor) -> bool:
        if self._latest is not None and torch.equal(inputs, self._latest):
            return False
        self._latest = inputs.clone()
        return True


def _if_drifted(file: Spilled | None, rows: Tensor) -> Tensor | None:
    """Returns the float model's rows, unless they are these, or do not correspond to them."""
    floats = file.load() if file else None
    if floats is None or floats.shape != rows.shape or floats.equal(rows.bfloat16()):
        return None
    # A detector picks and orders its queries by scores, which the earlier layers have changed.
    are_strangers = (floats - rows).norm(dim=1) > _STRANGE * rows.norm(dim=1)
    return None if are_strangers.float().mean() > _MOST_STRANGERS else floats


def _rows(inputs: Tensor) -> Tensor:
    return inputs.float().reshape(-1, inputs.shape[-1])
