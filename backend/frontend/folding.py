"""Computes at export what depends only on constants."""

from typing import Any

import torch
from torch.fx.node import map_aggregate

from vkq.backend.frontend.registry import operator_name
from vkq.backend.ir.formats import FLOAT32_MAX, integer_range
from vkq.backend.ir.reals import Real
from vkq.backend.ir.sizes import Expression
from vkq.backend.ir.values import Value, constant
from vkq.backend.ir.views import unbroadcast
from vkq.backend.operations.layouts import FOLDING_ALLOWANCE


def folded(target: Any, arguments: Any, result: Value) -> Value:
    """The result as a constant, or else as it is."""
    leaves: list[Any] = []
    map_aggregate(arguments, leaves.append)
    values = [leaf for leaf in leaves if isinstance(leaf, Value)]
    if result.storage.data is not None or any(isinstance(n, Expression | Real) for n in leaves):
        return result
    if any(value.known() is None for value in values) or not isinstance(result.count, int):
        return result
    if any(isinstance(leaf, float) and abs(leaf) > FLOAT32_MAX for leaf in leaves):
        return result  # beside fp64, the lowering has kept it finite, and eager in fp32 would not
    # A quantized weight is never expanded to floats.
    name = operator_name(target)
    coded = "fake_quantize" in name or any(_holds_codes(value, name) for value in values)
    given = sum(unbroadcast(value).count * value.format.bits // 8 for value in values)
    grows = result.count * result.dtype.itemsize > given + FOLDING_ALLOWANCE  # type: ignore[operator]
    if grows or (coded and result.dtype.is_floating_point):
        return result
    args, kwargs = map_aggregate(arguments, _as_eager)
    try:
        tensor = getattr(target, "_op", target)(*args, **kwargs)
    except (RuntimeError, IndexError, AssertionError, NotImplementedError):
        return result  # the kernel handles what eager cannot, or reports it at the call
    if tensor.shape != result.shape or not _fits(tensor):
        return result
    return constant(tensor.to(result.dtype))


def _holds_codes(value: Value, reader: str) -> bool:
    """What a dequantize reads may be narrow codes in a wide dtype."""
    if value.rank < 2 or value.dtype == torch.bool:
        return False
    known = value.known()
    if value.format.bits > 8 and value.format.is_integer and "dequantize" in reader:
        low, high = (0, 0) if known is None else integer_range(known)
        return high - low <= 255
    return value.format.bits <= 8


def _as_eager(argument: Any) -> Any:
    tensor = argument.known() if isinstance(argument, Value) else None
    if tensor is None:
        return argument
    wide = argument.dtype.is_floating_point and argument.dtype.itemsize > 1
    return tensor.to(torch.float32 if wide else argument.dtype).contiguous()


def _fits(tensor: torch.Tensor) -> bool:
    return tensor.dtype != torch.int64 or bool((tensor == tensor.int()).all())
