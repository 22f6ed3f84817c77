"""Undoes what running a model on calibration data has done to its state."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn import Module
from torch.utils._pytree import tree_leaves

# Parameters, submodules and hooks are what quantizing changes on purpose.
_BOOKKEEPING = set(vars(Module())) - {"_buffers", "training"}


class SavedValues:
    """The values of the tensors in which a model may keep a state, as they are now."""

    def __init__(self, model: Module) -> None:
        tensors = [tensor for module in model.modules() for tensor in _states_of(module)]
        self._values = [(tensor, tensor.detach().clone()) for tensor in tensors]
        wholes = (tensor if tensor._base is None else tensor._base for tensor in tensors)
        self._without_history = [each for each in wholes if not each.requires_grad]

    @torch.no_grad()
    def restore(self) -> None:
        for tensor in self._without_history:
            if tensor.grad_fn is not None:  # from a write in place while gradients were on
                tensor.detach_()
        for tensor, values in self._values:
            if not torch.equal(tensor, values):
                tensor.copy_(values)


def _states_of(module: Module) -> list[torch.Tensor]:
    """Its buffers, the tensors in its attributes, and frozen parameters that are no layer's own."""
    held = [each for each in tree_leaves(_attributes_of(module)) if type(each) is torch.Tensor]
    frozen = [
        parameter
        for name, parameter in module.named_parameters(recurse=False)
        if not parameter.requires_grad and name not in ("weight", "bias")
    ]
    return [*{id(each): each for each in [*module.buffers(recurse=False), *held, *frozen]}.values()]


@contextmanager
def preserved_state(model: Module) -> Iterator[None]:
    """At its end, the model's modules have the buffers and attributes that they had before."""
    values = SavedValues(model)
    attributes = {module: _attributes_of(module) for module in model.modules()}
    try:
        yield
    finally:
        values.restore()
        for module, saved in attributes.items():
            for added in _attributes_of(module).keys() - saved.keys():
                del vars(module)[added]
            vars(module).update(saved)


def _attributes_of(module: Module) -> dict[str, Any]:
    """A list or a dictionary is copied, since a call may add to it."""
    own = {name: value for name, value in vars(module).items() if name not in _BOOKKEEPING}
    return {name: copy.copy(v) if isinstance(v, list | dict) else v for name, v in own.items()}
