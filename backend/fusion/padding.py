"""Turns zero padding before a convolution into the convolution's own."""

from dataclasses import replace

from vkq.backend.fusion.dataflow import Dataflow
from vkq.backend.ir.operation import Task
from vkq.backend.ir.sizes import lower
from vkq.backend.ir.values import Value, empty
from vkq.backend.ir.views import memory_order, permute, same_places
from vkq.backend.operations.assembly import Pad
from vkq.backend.operations.blocks import Blocks
from vkq.backend.operations.conversion import Conversion, Dequantize, Quantize
from vkq.backend.operations.matmul import Matmul
from vkq.backend.operations.window import Mode, Window

_TO_CHANNELS_LAST, _TO_CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


def _round_trip(flow: Dataflow, x: Value) -> list[tuple[Task, Conversion]]:
    """The quantize and dequantize that give x, if they keep a zero and nothing else reads them."""
    back = flow.producer(x, Dequantize)
    there = flow.producer(back[1].source, Quantize) if back else None
    if not back or not there or not (flow.only_reader(x) and flow.only_reader(back[1].source)):
        return []
    zero, (low, high) = there[1].zero_point, there[1].bounds
    whole = same_places(x, back[0].result) and same_places(back[1].source, there[0].result)
    literal = not isinstance(there[1].scale, Value) and not isinstance(back[1].scale, Value)
    fixed = (
        isinstance(zero, int)
        and isinstance(low, int)
        and isinstance(high, int)
        and low <= zero <= high
    )
    return [there, back] if whole and literal and fixed and zero == back[1].zero_point else []


def fold_padding(flow: Dataflow) -> None:
    readers: list[tuple[Task, Matmul | Window]] = [*flow.each(Matmul), *flow.each(Window)]
    for task, operation in readers:
        geometry = operation.geometry
        pooling = isinstance(operation, Window) and operation.mode != Mode.DEPTHWISE
        if geometry is None or geometry.transposed or pooling:
            continue
        x = permute(operation.source, _TO_CHANNELS_FIRST)
        conversions = _round_trip(flow, x)
        padded = conversions[0][1].source if conversions else x
        found = flow.producer(padded, Pad)
        if not found or not same_places(padded, found[0].result) or found[1].fill != 0:
            continue
        x, (*others, rows, columns) = found[1].source, found[1].amounts
        if others != [(0, 0)] * 2 or min(map(lower, (*rows, *columns))) < 0:
            continue
        for step, conversion in conversions:
            result = empty(x.shape, step.result.dtype, memory_order(x))
            flow.replace(step, replace(conversion, source=x, blocks=Blocks.across(x.shape)), result)
            x = result
        padding = geometry.padding[0] + rows[0], geometry.padding[1] + columns[0]
        source = permute(x, _TO_CHANNELS_LAST)
        flow.replace(
            task, replace(operation, source=source, geometry=replace(geometry, padding=padding))
        )
