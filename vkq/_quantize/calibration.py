"""Shows each linear layer its inputs, in the float model and in the model as it is by then.

Of one batch, the first call records the float inputs, in a temporary folder. In the second, a layer
is quantized just before it runs, from the whole batch at once. So only one layer's statistics exist
at a time, and a later layer sees the errors of those before it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import Linear, Module

from vkq._quantize.batches import Batch, arguments_in, examples_in, is_one_batch
from vkq._quantize.gptq import InputStatistics
from vkq._quantize.spill import Spill, Spilled, temporary_spill
from vkq._tracing.preserved_state import preserved_state

Visit: TypeAlias = Callable[[Linear, InputStatistics | None], None]

_MOST_ROWS = 1 << 16  # of several batches, for one layer
_STRANGE = 0.7  # the distance, relative to its length, at which a row is another one
_MOST_STRANGERS = 0.15  # of the rows


class _AllVisited(Exception):
    """Ends the call early. A language model's logits would be its largest tensor."""


def visit_with_inputs(
    model: Module, data: Batch | Iterable[Any], layers: Collection[Linear], visit: Visit
) -> None:
    """Visits each layer once. One that is not called, or not with a plain tensor, is left out."""
    if is_one_batch(data):
        _visit_in_running_order(model, data, layers, visit)
    else:
        _visit_after_all_batches(model, data, layers, visit)


def _visit_after_all_batches(
    model: Module, batches: Any, layers: Collection[Linear], visit: Visit
) -> None:
    """An iterable may run only once, so each layer gets the float model's inputs alone."""
    files: dict[Linear, list[Spilled]] = defaultdict(list)
    counts: Counter[Linear] = Counter()

    def record(layer: Linear, inputs: Tensor) -> None:
        rows = _rows(inputs)[: _MOST_ROWS - counts[layer]]
        if len(rows):
            files[layer].append(spill.keep(rows.bfloat16()))
            counts[layer] += len(rows)

    with temporary_spill() as spill:
        for example in examples_in(model, batches):
            _on_first_calls(model, partial(example.run, model), layers, record)
            if all(count == _MOST_ROWS for count in counts.values()):
                break
        for layer, own in files.items():
            rows = torch.cat([each.load() for each in own]).float()
            visit(layer, InputStatistics.of(rows, None))


def _visit_in_running_order(
    model: Module, batch: Any, layers: Collection[Linear], visit: Visit
) -> None:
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
