"""Traces a user's module, where torch.export alone would give a wrong program with no error.

It follows writes to buffers, but takes any other attribute for a constant, and keeps a buffer's
dtype and shape. So a program may be right on its first call and wrong ever after.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram, ShapesCollection
from torch.nn import Module
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from vkq._tracing.lost_state import Call, refuse_lost_state
from vkq._tracing.saved_attributes import SavedAttributes

_SET_DATA = vars(torch._C.TensorBase)["data"].__set__


def traced(
    model: Module, args: tuple[Any, ...], kwargs: Mapping[str, Any], dynamic_shapes: Any
) -> ExportedProgram:
    """Returns what `torch.export.export` does.

    Raises:
        ValueError: The module's answers depend on a state that the program does not have.
    """
    if isinstance(dynamic_shapes, ShapesCollection):  # it knows a tensor by its identity
        dynamic_shapes = dynamic_shapes.dynamic_shapes(model, args, kwargs)
    example = _with_distinct_tensors((args, dict(kwargs)))
    with _RefusingDataAssignment():
        refuse_lost_state(model, example)
        attributes = SavedAttributes(model, whole=True)
        try:
            return torch.export.export(model, *example, dynamic_shapes=dynamic_shapes)
        finally:
            attributes.restore()  # a cache or a log would keep the trace's fake tensors


def _with_distinct_tensors(example: Call) -> Call:
    """Of arguments that are one tensor, the program would read only the last."""
    seen: set[int] = set()

    def distinct(tensor: Tensor) -> Tensor:
        is_repeated = id(tensor) in seen
        seen.add(id(tensor))
        return tensor.detach().clone() if is_repeated else tensor

    result: Call = tree_map_only(Tensor, distinct, example)
    return result


class _RefusingDataAssignment(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function == _SET_DATA:
            raise ValueError(
                "forward assigns to a tensor's `.data`, which torch.export does not follow. "
                "Write `tensor.copy_(value)`"
            )
        return function(*args, **(kwargs or {}))
