"""Undoes what running a model on calibration data has done to its state."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.nn import Module
from torch.utils._pytree import tree_leaves

from vkq._quantize.saved_attributes import SavedAttributes, attributes_of


class SavedValues:
    """The values of the tensors in which a model may keep a state, as they are now."""

    def __init__(self, model: Module) -> None:
        tensors = [tensor for module in model.modules() for tensor in _states_of(module)]
        tensors = list(filter(_is_dense, tensors))
        self._values = [(tensor, tensor.detach().clone()) for tensor in tensors]
        wholes = (tensor if tensor._base is None else tensor._base for tensor in tensors)
        self._without_history = [each for each in wholes if not each.requires_grad]

    @torch.no_grad()
    def restore(self) -> None:
        for tensor in self._without_history:
            if tensor.grad_fn is not None:  # from a write in place while gradients were on
                tensor.detach_()
        for tensor, values in self._values:
            if not _are_equal(tensor, values):
                tensor.copy_(values)


def _states_of(module: Module) -> list[torch.Tensor]:
    """Its buffers, the tensors in its attributes, and frozen parameters that are no layer's own."""
    held = [each for each in tree_leaves(attributes_of(module)) if type(each) is torch.Tensor]
    frozen = [
        parameter
        for name, parameter in module.named_parameters(recurse=False)
        if not parameter.requires_grad and name not in ("weight", "bias")
    ]
    return [*{id(each): each for each in [*module.buffers(recurse=False), *held, *frozen]}.values()]


def _is_dense(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_meta


def _are_equal(a: torch.Tensor, b: torch.Tensor) -> bool:
    return torch.equal(a, b) or bool(((a == b) | (a.isnan() & b.isnan())).all())


@contextmanager
def preserved_state(model: Module) -> Iterator[SavedAttributes]:
    """At its end, the model's modules have the buffers and attributes that they had before."""
    values, attributes = SavedValues(model), SavedAttributes(model)
    buffers = {module: dict(module._buffers) for module in model.modules()}
    try:
        yield attributes
    finally:
        values.restore()
        attributes.restore()
        for module, saved in buffers.items():
            module._buffers = saved
