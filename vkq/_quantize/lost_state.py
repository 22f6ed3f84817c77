"""Finds whether a module's answers depend on what its calls change outside buffers.

Most such attributes are no state, and there are two kinds:

    A cache stops changing. It is harmless if forgetting it leaves the answers as they are.
    A log or a counter changes on every call. It is harmless if no answer and no branch reads it.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_leaves, tree_map_only

from vkq._quantize.preserved_state import preserved_state
from vkq._quantize.saved_attributes import Change, SavedAttributes
from vkq._quantize.unknown import Unknown

Call: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]

_TRIAL_CALLS = 4  # what the last of them still changes is no cache


def has_lost_state(model: Module, example: Call) -> bool:
    """Whether the module would ever answer differently from a program that keeps only buffers."""
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        calls = [tree_map_only(Tensor, partial(_varied, i), example) for i in range(_TRIAL_CALLS)]
        try:
            expected = _answers(model, calls, forgets=False)
        except Exception:  # the module has its own rules for its inputs, which the example keeps
            calls = [example] * _TRIAL_CALLS
            expected = _answers(model, calls, forgets=False)
        actual = _answers(model, calls, forgets=True)
        agrees = len(actual) == len(expected) and all(map(_is_close, actual, expected))
        return not agrees or _reads_what_keeps_changing(model, calls)


def buffer_dtypes(model: Module) -> dict[str, torch.dtype]:
    return {name: buffer.dtype for name, buffer in model.named_buffers()}


def _varied(index: int, example: Tensor) -> Tensor:
    """An example of zeros would leave a state as it was, and equal calls may hide one."""
    if example.is_floating_point() and example.itemsize > 1:
        return (example + torch.rand_like(example)) / 2
    if index % 2 == 0 or example.is_floating_point():
        return example
    return ~example if example.dtype == torch.bool else example + 1


def _call(model: Module, call: Call, seed: int) -> list[Any]:
    args, kwargs = tree_map_only(Tensor, Tensor.clone, call)
    torch.manual_seed(seed)
    return tree_leaves(model(*args, **kwargs))


def _answers(model: Module, calls: Iterable[Call], forgets: bool) -> list[Tensor]:
    answers: list[Tensor] = []
    dtypes = buffer_dtypes(model)
    with preserved_state(model) as attributes:
        for seed, call in enumerate(calls):
            numbers = (x for x in _call(model, call, seed) if isinstance(x, Tensor | int | float))
            answers += [torch.as_tensor(each).clone() for each in numbers]
            if forgets:
                attributes.restore()
                for name, buffers, key in _retyped_buffers(model, dtypes):
                    buffers[key] = buffers[key].to(dtypes[name])
    return answers


def _reads_what_keeps_changing(model: Module, calls: list[Call]) -> bool:
    """Makes unknown what the last call has changed, and calls once more.

    If that call can do without it, then so can all later ones, however many there are.
    """
    dtypes = buffer_dtypes(model)
    with preserved_state(model):
        for seed, call in enumerate(calls[:-1]):
            _call(model, call, seed)
        changes = _changes_by(model, calls[-1], dtypes)
        if not all(each.keeps_type for each in changes):  # `is None` would read it unnoticed
            return True
        for each in changes:
            each.container[each.key] = Unknown()
        try:
            return any(isinstance(each, Unknown) for each in _call(model, calls[-1], seed=0))
        except Exception:  # it has just run, so it needs one of those values
            return True


def _changes_by(model: Module, call: Call, dtypes: Mapping[str, torch.dtype]) -> list[Change]:
    attributes, before = SavedAttributes(model), dict(model.named_buffers())
    _call(model, call, seed=0)
    replaced_buffers = [
        Change(name, buffers, key, keeps_type=True)
        for name, buffers, key in _retyped_buffers(model, dtypes)
        if buffers[key] is not before.get(name)
    ]
    return [*attributes.changes(), *replaced_buffers]


def _retyped_buffers(
    model: Module, dtypes: Mapping[str, torch.dtype]
) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Yields the name of each buffer that has left its dtype, its module's buffers, and its key."""
    for name, dtype in buffer_dtypes(model).items():
        if dtypes.get(name, dtype) != dtype:
            path, _, key = name.rpartition(".")
            yield name, model.get_submodule(path)._buffers, key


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
