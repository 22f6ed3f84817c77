"""Writes a task as one elementwise formula, where that is exact."""

from vkq.backend.ir.operation import Task
from vkq.backend.ir.terms import Term, call
from vkq.backend.ir.values import Value
from vkq.backend.operations.conversion import Conversion, Dequantize, Quantize, Rounding
from vkq.backend.operations.pointwise import Pointwise
from vkq.backend.operations.qparams import may_be_extreme


def formula_of(task: Task) -> Term | None:
    """Of a pointwise operation, or of a quantize or a dequantize with one constant scale."""
    operation = task.operation
    if isinstance(operation, Pointwise):
        return operation.term
    if not isinstance(operation, Conversion):
        return None
    scale, zero = operation.scale, operation.zero_point
    if isinstance(scale, Value) or isinstance(zero, Value):
        return None
    # The conversion kernels take special care of subnormals and of integers that fp32 rounds.
    if may_be_extreme(scale) or abs(zero) > 1 << 16:
        return None
    x = operation.source
    if isinstance(operation, Dequantize) and _is_exact_in_fp32(x, task.result):
        return call("mul", call("sub", call("to_float", x), float(zero)), float(scale))
    if isinstance(operation, Quantize) and _is_exact_in_fp32(task.result, x):
        return _quantized(operation, float(zero))
    return None


def _is_exact_in_fp32(codes: Value, floats: Value) -> bool:
    return codes.format.is_integer and codes.format.bits <= 16 and not floats.format.is_integer


def _quantized(quantize: Quantize, zero: float) -> Term | None:
    (low, high), inverse = quantize.bounds, quantize.inverse()
    if isinstance(low, Value) or isinstance(high, Value) or not isinstance(inverse, float):
        return None
    if not zero.is_integer():  # eager then truncates the code, and `to_code` would round it
        return None
    scaled = call("mul", quantize.source, inverse)
    if quantize.rounding == Rounding.ZERO_BEFORE:
        rounded = call("round", call("add", scaled, zero))
    else:
        rounded = call("add", call("round", scaled), zero)
    return call("to_code", rounded, float(low), float(high))
