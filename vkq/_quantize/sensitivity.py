"""Estimates how far each quantized layer moves a model's result, for all layers in one pass.

To first order, a layer's error `e` moves the result by `J @ e`, where `J` is the Jacobian of what
follows. For random signs `v`, the mean of `(v @ J @ e) ** 2` is that movement's squared length, and
`v @ J` is the gradient that one backward pass brings to every layer.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_map_only
from torch.utils.checkpoint import checkpoint

from vkq._quantize.float_copy import FloatCopy

# Runs the model on a sample, and returns the values whose squared change matters.
Probe: TypeAlias = Callable[[], Tensor]


def layer_costs(
    model: Module, copies: Iterable[FloatCopy], probes: Iterable[Probe]
) -> dict[Module, float]:
    """Returns each layer's share of the squared error, in no particular unit.

    A layer that is not called, or whose result reaches the probes by no gradient, costs 0.
    """
    # Every layer's result depends on it, so its gradient takes the backward pass to them all.
    anchor, generator = torch.zeros((), requires_grad=True), torch.Generator().manual_seed(0)
    watches = [_Watch(each, anchor) for each in copies]
    with ExitStack() as undo, _frozen(model), torch.enable_grad():
        for watch in watches:
            layer = watch.copy.layer
            undo.enter_context(
                layer.register_forward_pre_hook(watch.before, prepend=True, with_kwargs=True)
            )
            undo.enter_context(layer.register_forward_hook(watch.after))
        for probe in probes:
            # Models change tensors in place, which backward would otherwise refuse.
            with torch.autograd.graph.saved_tensors_hooks(_copy_of, lambda saved: saved):
                result = probe()
            if result.requires_grad:
                signs = torch.randint(2, result.shape, generator=generator) * 2.0 - 1
                torch.autograd.grad(result, anchor, signs.to(result.dtype), allow_unused=True)
    return {watch.copy.layer: watch.cost for watch in watches}


def _copy_of(tensor: Tensor) -> Tensor:
    return tensor.detach().clone()


class _Watch:
    """Gives the model the float layer's result, and weighs the quantized one's error."""

    def __init__(self, copy: FloatCopy, anchor: Tensor) -> None:
        self.copy, self._anchor, self.cost = copy, anchor, 0.0

    def before(self, _layer: Module, args: Any, kwargs: Any) -> Any:
        self._call = args, kwargs
        return tree_map_only(Tensor, Tensor.detach, self._call)

    def after(self, _layer: Module, _args: Any, quantized: Any) -> Any:
        (args, kwargs), self._call = self._call, ((), {})
        # Run again for the backward pass, so that only one float weight exists at a time.
        exact = checkpoint(self.copy, *args, use_reentrant=False, **kwargs)
        if not isinstance(exact, Tensor):
            return exact
        error, watched = quantized - exact.detach(), exact + self._anchor

        def weigh(gradient: Tensor) -> None:
            by_row = (gradient * error).sum(-1)  # the rows' errors are independent
            self.cost += float(by_row.square().sum().nan_to_num(0, 0))

        if watched.requires_grad:
            watched.register_hook(weigh)
        return watched.clone()


@contextmanager
def _frozen(model: Module) -> Iterator[None]:
    learning = [each.requires_grad_(False) for each in model.parameters() if each.requires_grad]
    try:
        yield
    finally:
        for each in learning:
            each.requires_grad_(True)
