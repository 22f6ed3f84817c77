"""Turns zero padding before a convolution into the convolution's own."""

from dataclasses import replace

from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.operation import Task
from vkq.backend.ir.sizes import lower_bound
from vkq.backend.ir.values import Value, empty
from vkq.backend.ir.views import memory_order, permute
from vkq.backend.operations.assembly import Pad
from vkq.backend.operations.blocks import Blocks
from vkq.backend.operations.conversion import Conversion, Dequantize, Quantize
from vkq.backend.operations.matmul import Matmul
from vkq.backend.operations.window import Mode, Window

_TO_CHANNELS_LAST, _TO_CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


def fold_padding(flow: Dataflow) -> None:
    """Spares the padded copy of an image. The quantize and dequantize may be absent.

        padded = pad(x, zeros)
        seen   = dequantize(quantize(padded))   ->      seen = dequantize(quantize(x))
        y      = conv(seen)                             y    = conv(seen, padding)

    Runs before absorb_quantized_inputs, which takes the dequantize into the convolution.
    """
    for task, matmul in flow.each(Matmul):
        _fold(flow, task, matmul)
    for task, window in flow.each(Window):
        if window.mode == Mode.DEPTHWISE:  # a pool does not read its own padding as zeros
            _fold(flow, task, window)


def _fold(flow: Dataflow, task: Task, convolution: Matmul | Window) -> None:
    geometry = convolution.geometry
    if geometry is None or geometry.transposed:
        return
    seen = permute(convolution.source, _TO_CHANNELS_FIRST)
    round_trip = _round_trip_behind(flow, seen)
    pad = flow.computed_by(round_trip[0][1].source if round_trip else seen, Pad)
    if pad is None or not _surrounds_image_with_zeros(pad):
        return
    # New tasks, since the padded results may have other readers, this convolution among them.
    x = pad.source
    for old, conversion in round_trip:
        unpadded = replace(conversion, source=x, blocks=Blocks.across(x.shape))
        result = empty(x.shape, old.result.dtype, memory_order(x))
        x = flow.insert_before(task, unpadded, result, old.origin)
    (top, _), (left, _) = pad.amounts[2:]
    geometry = replace(geometry, padding=(geometry.padding[0] + top, geometry.padding[1] + left))
    source = permute(x, _TO_CHANNELS_LAST)
    flow.replace(task, replace(convolution, source=source, geometry=geometry))


def _surrounds_image_with_zeros(pad: Pad) -> bool:
    images, channels, rows, columns = pad.amounts
    crops = any(lower_bound(amount) < 0 for amount in (*rows, *columns))
    return pad.fill == 0 and images == channels == (0, 0) and not crops


def _round_trip_behind(flow: Dataflow, x: Value) -> list[tuple[Task, Conversion]]:
    """The quantize and the dequantize that give x, if a zero comes through them as a zero."""
    dequantize = flow.computed_by(x, Dequantize)
    quantize = flow.computed_by(dequantize.source, Quantize) if dequantize else None
    if dequantize is None or quantize is None or not _keeps_zero(quantize, dequantize):
        return []
    codes = dequantize.source
    quantize_task, dequantize_task = flow.task_of(codes), flow.task_of(x)
    assert quantize_task is not None
    assert dequantize_task is not None
    # With other readers, both the padded and the unpadded image would be converted.
    if not (flow.only_reader(x) and flow.only_reader(codes)):
        return []
    return [(quantize_task, quantize), (dequantize_task, dequantize)]


def _keeps_zero(quantize: Quantize, dequantize: Dequantize) -> bool:
    if isinstance(quantize.scale, Value) or isinstance(dequantize.scale, Value):
        return False
    match quantize.zero_point, quantize.bounds:
        case int(zero), (int(low), int(high)):
            return low <= zero <= high and zero == dequantize.zero_point
    return False
