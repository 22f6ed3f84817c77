"""Undoes what running a model, on calibration data or in a trial, has done to its state."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from vkq._tracing.saved_attributes import SavedAttributes


class SavedValues:
    """The values of the tensors in which a model may keep a state, as they are now.

    Those are its buffers, the tensors in its attributes, and frozen parameters that are no layer's
    own. `with_weights` adds all other parameters.
    """

    def __init__(
        self, model: Module, in_attributes: Iterable[Tensor] = (), with_weights: bool = False
    ) -> None:
        held = [each for each in in_attributes if type(each) is Tensor]
        parameters = [
            parameter
            for name, parameter in model.named_parameters()
            if type(parameter) is Parameter and (with_weights or _may_be_a_state(name, parameter))
        ]
        distinct = {id(each): each for each in [*model.buffers(), *held, *parameters]}
        tensors = list(filter(_is_dense, distinct.values()))
        self._values = [(tensor, tensor.detach().clone()) for tensor in tensors]
        wholes = (tensor if tensor._base is None else tensor._base for tensor in tensors)
        self._without_history = [each for each in wholes if not each.requires_grad]

    @torch.no_grad()
    def restore(self) -> None:
        for tensor in self._without_history:
            if tensor.grad_fn is not None:  # from a write in place while gradients were on
                tensor.detach_()
        for tensor, values in self._values:
            if tensor.shape != values.shape:  # as an observer's range is resized
                tensor.resize_as_(values).copy_(values)
            elif not _are_equal(tensor, values):
                tensor.copy_(values)


def _may_be_a_state(name: str, parameter: Parameter) -> bool:
    return not parameter.requires_grad and name.rpartition(".")[2] not in ("weight", "bias")


def _is_dense(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_nested)


def _are_equal(a: Tensor, b: Tensor) -> bool:
    if a.dtype == torch.float4_e2m1fn_x2:  # PyTorch cannot compare it
        a, b = a.view(torch.uint8), b.view(torch.uint8)
    return torch.equal(a, b) or bool(((a == b) | (a.isnan() & b.isnan())).all())


@contextmanager
def preserved_state(model: Module, whole: bool = False) -> Iterator[SavedAttributes]:
    """At its end, the model's modules have the buffers and attributes that they had before.

    With `whole`, they also have their weights and submodules.
    """
    attributes = SavedAttributes(model, whole)
    values = SavedValues(model, attributes.tensors, with_weights=whole)
    try:
        yield attributes
    finally:
        values.restore()
        attributes.restore()
