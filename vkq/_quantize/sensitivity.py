"""Estimates how far each rounding moves a model's result, for all layers in one pass.

To first order, a layer's error `e` moves the result by `J @ e`, where `J` is the Jacobian of what
follows. For random signs `v`, the mean of `(v @ J @ e) ** 2` is that movement's squared length, and
`v @ J` is the gradient that one backward pass brings to every layer.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_map, tree_map_only
from torch.utils.checkpoint import checkpoint

from vkq._quantize.float_copy import FloatCopy

# Runs the model on a sample, and returns the values whose squared change matters.
Probe: TypeAlias = Callable[[], Tensor]


class Sensitivity:
    """Adds up each rounding's share of the squared error, in no particular unit.

    One that is not watched, or whose result reaches the probes by no gradient, costs 0.
    """

    def __init__(self) -> None:
        self.costs: dict[Hashable, float] = defaultdict(float)
        # Every watched tensor depends on it, so its gradient takes the backward pass to them all.
        self._anchor = torch.zeros((), requires_grad=True)

    def watched(self, key: Hashable, exact: Tensor, rounded: Tensor) -> Tensor:
        """Returns the exact tensor for the model to go on with, and weighs the other's error."""
        error, watched = rounded.detach() - exact.detach(), exact + self._anchor

        def weigh(gradient: Tensor | None) -> None:
            if gradient is not None:
                by_row = (gradient * error).sum(-1)  # the rows' errors are independent
                self.costs[key] += float(by_row.square().sum().nan_to_num(0, 0))

        if watched.requires_grad:
            watched.register_hook(weigh)
        return watched.clone()

    def run(self, model: Module, probes: Iterable[Probe]) -> None:
        generator = torch.Generator().manual_seed(0)
        with _frozen(model), torch.enable_grad():
            for probe in probes:
                # Models change tensors in place, which backward would otherwise refuse.
                with torch.autograd.graph.saved_tensors_hooks(_copy_of, lambda saved: saved):
                    result = probe()
                if result.requires_grad:
                    signs = torch.randint(2, result.shape, generator=generator) * 2.0 - 1
                    signs = signs.to(result.dtype)
                    torch.autograd.grad(result, self._anchor, signs, allow_unused=True)


def layer_costs(
    model: Module, copies: Iterable[FloatCopy], probes: Iterable[Probe]
) -> dict[Hashable, float]:
    """Returns the cost of each layer whose weights are quantized."""
    sensitivity = Sensitivity()
    with ExitStack() as undo:
        for copy in copies:
            watch, layer = _Watch(copy, sensitivity), copy.layer
            undo.enter_context(
                layer.register_forward_pre_hook(watch.before, prepend=True, with_kwargs=True)
            )
            undo.enter_context(layer.register_forward_hook(watch.after))
        sensitivity.run(model, probes)
    return sensitivity.costs


def _copy_of(tensor: Tensor) -> Tensor:
    return tensor.detach().clone()


class _Watch:
    """Gives the model the float layer's results, in place of the quantized one's."""

    def __init__(self, copy: FloatCopy, sensitivity: Sensitivity) -> None:
        self._copy, self._sensitivity = copy, sensitivity

    def before(self, _layer: Module, args: Any, kwargs: Any) -> Any:
        self._call = args, kwargs
        return tree_map_only(Tensor, Tensor.detach, self._call)

    def after(self, layer: Module, _args: Any, quantized: Any) -> Any:
        (args, kwargs), self._call = self._call, ((), {})

        def watched(exact: Any, rounded: Any) -> Any:
            is_float = isinstance(exact, Tensor) and exact.is_floating_point()
            return self._sensitivity.watched(layer, exact, rounded) if is_float else exact

        # Run again for the backward pass, so that only one float weight exists at a time.
        exact = checkpoint(self._copy, *args, use_reentrant=False, **kwargs)
        return tree_map(watched, exact, quantized)


@contextmanager
def _frozen(model: Module) -> Iterator[None]:
    learning = [each.requires_grad_(False) for each in model.parameters() if each.requires_grad]
    try:
        yield
    finally:
        for each in learning:
            each.requires_grad_(True)
