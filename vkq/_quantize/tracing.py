"""Traces a user's module, where torch.export alone would give a wrong program with no error.

It follows writes to buffers, but takes any other attribute for a constant, and keeps a buffer's
dtype. So a program may be right on its first call and wrong ever after.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram, ShapesCollection
from torch.nn import Module
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from vkq._quantize.lost_state import Call, buffer_dtypes, has_lost_state
from vkq._quantize.saved_attributes import SavedAttributes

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
    with _RefusingDataAssignment(), _noting_changes(model) as changed:
        program = torch.export.export(model, *example, dynamic_shapes=dynamic_shapes)
    if changed and has_lost_state(model, example):
        raise ValueError(
            f"forward changes {', '.join(dict.fromkeys(changed))}, and its later calls depend on "
            "that. Export keeps a state only in a buffer: register one, of the dtype that it is "
            "to hold"
        )
    return program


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


@contextmanager
def _noting_changes(model: Module) -> Iterator[list[str]]:
    """Gives a list for what the traced call changes, and undoes those changes at its end."""
    changed: list[str] = []
    dtypes, in_trace = buffer_dtypes(model), []

    def start(*_: object) -> None:
        in_trace.append(SavedAttributes(model))  # by now, the trace's own tensors stand there

    def finish(*_: object) -> None:
        changed.extend(each.attribute for each in in_trace.pop().changes())
        changed.extend(n for n, now in buffer_dtypes(model).items() if dtypes.get(n, now) != now)

    with ExitStack() as undo:
        undo.callback(SavedAttributes(model).restore)
        undo.enter_context(model.register_forward_pre_hook(start, prepend=True))
        undo.enter_context(model.register_forward_hook(finish))
        yield changed
