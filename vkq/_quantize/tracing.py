"""Traces a user's module, where torch.export alone would give a wrong program with no error.

It follows writes to buffers, but takes any other attribute for a constant, and keeps a buffer's
dtype. So a program may be right on its first call and wrong ever after.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.export import ExportedProgram, ShapesCollection
from torch.nn import Module
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from vkq._quantize.preserved_state import preserved_state
from vkq._quantize.saved_attributes import SavedAttributes

Call: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]

_TRIAL_CALLS = 10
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
    # Most such attributes are caches, or results that are kept for a plot. A trial tells.
    if changed and _has_hidden_state(model, example):
        raise ValueError(
            f"forward changes {', '.join(changed)}, and its later calls depend on that. Export "
            "keeps a state only in a buffer: register one, of the dtype that it is to hold"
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
    dtypes, in_trace = _buffer_dtypes(model), []

    def start(*_: object) -> None:
        in_trace.append(SavedAttributes(model))  # by now, the trace's own tensors stand there

    def finish(*_: object) -> None:
        changed.extend(in_trace.pop().changed())
        changed.extend(n for n, now in _buffer_dtypes(model).items() if dtypes.get(n, now) != now)

    with ExitStack() as undo:
        undo.callback(SavedAttributes(model).restore)
        undo.enter_context(model.register_forward_pre_hook(start, prepend=True))
        undo.enter_context(model.register_forward_hook(finish))
        yield changed


def _buffer_dtypes(model: Module) -> dict[str, torch.dtype]:
    return {name: buffer.dtype for name, buffer in model.named_buffers()}


def _has_hidden_state(model: Module, example: Call) -> bool:
    """Whether the module answers differently if it forgets what its program would."""
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        calls = [tree_map_only(Tensor, _varied, example) for _ in range(_TRIAL_CALLS)]
        try:
            expected = _results(model, calls, forgets=False)
        except Exception:  # the module has its own rules for its inputs, which the example keeps
            calls = [example] * _TRIAL_CALLS
            expected = _results(model, calls, forgets=False)
        actual = _results(model, calls, forgets=True)
    return len(actual) != len(expected) or not all(map(_is_close, actual, expected))


def _varied(example: Tensor) -> Tensor:
    """An example of zeros would leave a state as it was, and equal calls may hide one."""
    if example.dtype in (torch.int32, torch.int64):
        return example + torch.randint(2, ()).item()
    if example.is_floating_point() and example.itemsize > 1:
        return (example + torch.rand_like(example)) / 2
    return example


def _results(model: Module, calls: list[Call], forgets: bool) -> list[Tensor]:
    results: list[Tensor] = []
    attributes, dtypes = SavedAttributes(model), _buffer_dtypes(model)
    with preserved_state(model):
        for seed, (args, kwargs) in enumerate(tree_map_only(Tensor, Tensor.clone, calls)):
            torch.manual_seed(seed)
            leaves = tree_leaves(model(*args, **kwargs))
            numbers = (each for each in leaves if isinstance(each, Tensor | int | float))
            results += [torch.as_tensor(each).clone() for each in numbers]
            if forgets:
                attributes.restore()
                _cast_buffers(model, dtypes)
    return results


def _cast_buffers(model: Module, dtypes: Mapping[str, torch.dtype]) -> None:
    for name, buffer in list(model.named_buffers()):
        path, _, own_name = name.rpartition(".")
        setattr(model.get_submodule(path), own_name, buffer.to(dtypes.get(name, buffer.dtype)))


def _is_close(actual: Tensor, expected: Tensor) -> bool:
    """A cache that is filled anew on each call may change a result's last bits."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    if not expected.is_floating_point() or expected.numel() == 0:
        return torch.equal(actual, expected)
    tolerance = max(1e-4, 4 * torch.finfo(expected.dtype).eps)
    actual, expected = actual.double(), expected.double()
    size = float(expected.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(actual, expected, rtol=0, atol=tolerance * size, equal_nan=True)
