"""Works out the shape of a stand-in's result once for each set of arguments.

ExecuTorch traces a program again in every pass. With dynamic shapes, running a composite operator
on fake tensors takes milliseconds of algebra, and a model's layers all ask the same question.
"""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch._guards import active_fake_mode
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.fx.node import map_aggregate
from torch.utils._pytree import tree_map_only


def with_remembered_shapes(operator: Callable[..., Any]) -> Callable[..., Any]:
    """A fake kernel for the operator."""
    # A symbol such as s0 has its meaning within one fake mode.
    by_mode: WeakKeyDictionary[object, dict[str, Any]] = WeakKeyDictionary()

    def fake_kernel(*args: Any, **kwargs: Any) -> Any:
        mode = active_fake_mode()
        remembered = {} if mode is None else by_mode.setdefault(mode, {})
        key = repr(map_aggregate((args, kwargs), describe_traced))
        if key in remembered:
            return tree_map_only(_Layout, _Layout.empty, remembered[key])
        result = operator(*args, **kwargs)
        if not free_unbacked_symbols(result):  # such a size is new in each call
            remembered[key] = tree_map_only(torch.Tensor, _Layout, result)
        return result

    return fake_kernel


def describe_traced(traced: Any) -> str:
    """All that tracing knows of a value."""
    if isinstance(traced, torch.Tensor):
        return repr([traced.dtype, traced.shape, traced.stride()])
    return repr(traced)


class _Layout:
    """Stands for a fake tensor, which would keep its mode alive."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._shape, self._strides, self._dtype = tensor.shape, tensor.stride(), tensor.dtype

    def empty(self) -> torch.Tensor:
        return torch.empty_strided(self._shape, self._strides, dtype=self._dtype)
