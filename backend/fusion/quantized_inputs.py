"""Lets kernels read quantized activations as 8-bit codes."""

from dataclasses import dataclass, replace

from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.operation import Task
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import expand, reshaped, see_through, select
from vkq.backend.operations.blocks import Blocks
from vkq.backend.operations.conversion import Dequantize, dtype_bounds
from vkq.backend.operations.matmul import Matmul
from vkq.backend.operations.qparams import QParam
from vkq.backend.operations.reduce import Reduce
from vkq.backend.operations.window import Window
from vkq.backend.weights.matrix import Matrix


def absorb_quantized_inputs(flow: Dataflow) -> None:
    """Takes a dequantize into the product, window or reduction that reads its result.

        x = dequantize(codes, scale, zero)
        y = Matmul(x, weight)           ->      y = Matmul(codes, weight, scaling=(scale, zero))

    A product may have a scale and a zero point for each row; the others take one constant pair.
    Runs after absorb_weights: a product corrects for zero points with sums of constant weights.
    """
    for task, matmul in flow.each(Matmul):
        _absorb_into_product(flow, task, matmul)
    for task, window in flow.each(Window):
        _absorb_per_tensor(flow, task, window)
    for task, reduce in flow.each(Reduce):
        _absorb_per_tensor(flow, task, reduce)


@dataclass(frozen=True)
class _Quantized:
    """A float view as (codes - zero) * scale. Each part has the view's shape, or is a number."""

    codes: Value
    scale: QParam
    zero: QParam


def _absorb_into_product(flow: Dataflow, task: Task, matmul: Matmul) -> None:
    if not isinstance(matmul.weight, Matrix) or matmul.weight.rounding:
        return  # a rounded weight is no multiple of its scale
    source = _quantized_behind(flow, matmul.source)
    if source is None:
        return
    # A convolution fills its padding with the code that stands for zero.
    if matmul.geometry and (isinstance(source.scale, Value) or not _zero_is_a_code(source)):
        return
    scale, zero = _per_row(source.scale), _per_row(source.zero)
    if scale is not None and zero is not None:
        flow.replace(task, replace(matmul, source=source.codes, scaling=(scale, zero)))


def _absorb_per_tensor(flow: Dataflow, task: Task, operation: Window | Reduce) -> None:
    source = _quantized_behind(flow, operation.source)
    if source is None or not source.codes.format.is_integer:
        return
    scale, zero = source.scale, source.zero
    # Under a negative scale, the largest code would not be the largest value.
    if not isinstance(scale, Value) and not isinstance(zero, Value) and scale > 0:
        flow.replace(task, replace(operation, source=source.codes, scaling=(scale, zero)))


def _per_row(qparam: QParam) -> QParam | None:
    """From [batch, M, K] to [batch, M], if it does not change along K."""
    if not isinstance(qparam, Value):
        return qparam
    k, stride = qparam.axes[2]
    return select(qparam, 2, 0) if stride == 0 or k == 1 else None


def _zero_is_a_code(source: _Quantized) -> bool:
    dtype = source.codes.dtype
    is_byte = dtype.itemsize == 1 and source.codes.format.is_integer
    low, high = dtype_bounds(dtype) if is_byte else (0, 0)
    return isinstance(source.zero, int) and low <= source.zero <= high


def _quantized_behind(flow: Dataflow, view: Value) -> _Quantized | None:
    """If it is a view of dequantized 8-bit codes."""
    found = flow.producer(view, Dequantize)
    if found is None or found[1].source.format.bits != 8 or view.is_widened:
        return None
    task, dequantize = found

    def as_seen(qparam: QParam) -> QParam | None:
        if not isinstance(qparam, Value):
            return qparam
        spread = _for_each_element(qparam, dequantize.blocks, task.result)
        seen = see_through(view, task.result, [spread]) if spread else None
        return seen[0] if seen else None

    codes = see_through(view, task.result, [dequantize.source])
    scale, zero = as_seen(dequantize.scale), as_seen(dequantize.zero_point)
    if codes is None or scale is None or zero is None:
        return None
    return _Quantized(codes[0], scale, zero)


def _for_each_element(qparam: Value, blocks: Blocks, tensor: Value) -> Value | None:
    """Broadcast to the tensor's shape. No view does that for several blocks of several elements."""
    if qparam.count == 1:
        return qparam.view(tensor.shape, [0] * tensor.rank)
    if any(count != 1 and size != 1 for count, size in zip(blocks.grid, blocks.block, strict=True)):
        return None
    grid = reshaped(qparam, blocks.grid)
    return expand(grid, tensor.shape) if grid else None
