"""Lets kernels read quantized activations as codes, and quantizes rows in one kernel."""

from dataclasses import replace

import torch

from vkq.backend.codegen.binding import is_multiple
from vkq.backend.fusion.dataflow import Dataflow
from vkq.backend.ir.operation import Task
from vkq.backend.ir.sizes import product, upper
from vkq.backend.ir.terms import Call
from vkq.backend.ir.values import Value, empty
from vkq.backend.ir.views import expand, reshaped, same_places, see_through, select
from vkq.backend.operations.blocks import Blocks
from vkq.backend.operations.choose import Choose
from vkq.backend.operations.conversion import Dequantize, Quantize, Rounding, dtype_bounds
from vkq.backend.operations.matmul import Matmul
from vkq.backend.operations.normalize import MAX_COLUMNS, Norm, Normalize
from vkq.backend.operations.pointwise import Pointwise
from vkq.backend.operations.qparams import Parameter
from vkq.backend.operations.reduce import Reduce
from vkq.backend.operations.window import Window
from vkq.backend.weights.matrix import Matrix


def _spread(parameter: Parameter, blocks: Blocks, like: Value) -> Value | None:
    """A parameter as a view with the tensor's shape. A number gets a stand-in."""
    if not isinstance(parameter, Value) or parameter.count == 1:
        return (parameter if isinstance(parameter, Value) else like).view(
            like.shape, [0] * like.rank
        )
    if any(count != 1 and size != 1 for count, size in zip(blocks.grid, blocks.block, strict=True)):
        return None
    grid = reshaped(parameter, blocks.grid)
    return grid and expand(grid, like.shape)


def _codes_behind(flow: Dataflow, source: Value) -> tuple[Value, Parameter, Parameter] | None:
    """The 8-bit codes of a dequantized view, with its parameters seen the same way."""
    found = flow.producer(source, Dequantize)
    if found is None or found[1].source.format.bits != 8:
        return None
    task, operation = found
    parameters = operation.scale, operation.zero_point
    spread = [view for p in parameters if (view := _spread(p, operation.blocks, task.result))]
    seen = (
        see_through(source, task.result, [operation.source, *spread]) if len(spread) == 2 else None
    )
    if seen is None:
        return None
    scale, zero = (
        v if isinstance(p, Value) else p for v, p in zip(seen[1:], parameters, strict=True)
    )
    return seen[0], scale, zero


def _is_code(zero: Parameter, codes: Value) -> bool:
    """Whether padding can be written as a code."""
    low, high = (
        dtype_bounds(codes.dtype)
        if codes.dtype.itemsize == 1 and codes.format.is_integer
        else (0, 0)
    )
    return isinstance(zero, int) and low <= zero <= high


def absorb_activations(flow: Dataflow) -> None:
    for task, matmul in flow.each(Matmul):
        if isinstance(matmul.weight, Matrix) and (found := _codes_behind(flow, matmul.source)):
            codes, *parameters = found
            varying = [p for p in parameters if isinstance(p, Value)]
            if matmul.geometry and (varying or not _is_code(parameters[1], codes)):
                continue
            if all(p.strides[2] == 0 or p.shape[2] == 1 for p in varying):
                scale, zero = (select(p, 2, 0) if isinstance(p, Value) else p for p in parameters)
                flow.replace(task, replace(matmul, source=codes, scaling=(scale, zero)))
    readers: list[tuple[Task, Window | Reduce]] = [*flow.each(Window), *flow.each(Reduce)]
    for task, operation in readers:
        if (found := _codes_behind(flow, operation.source)) and found[0].format.is_integer:
            codes, scale, zero = found
            if not isinstance(scale, Value) and not isinstance(zero, Value) and scale > 0:
                flow.replace(task, replace(operation, source=codes, scaling=(scale, zero)))


def _chooser(flow: Dataflow, parameter: Parameter, which: int) -> Task | None:
    """The task that chose these scales (0) or zero points (1), before any cast."""
    if not isinstance(parameter, Value):
        return None
    if cast := flow.producer(parameter, Pointwise):
        term = cast[1].term
        term = term.arguments[0] if isinstance(term, Call) and term.function == "to_float" else term
        return (
            _chooser(flow, term, which) if isinstance(term, Value) and _in_sequence(term) else None
        )
    chosen = flow.producer(parameter, Choose)
    return chosen[0] if chosen and chosen[0].results[which].storage is parameter.storage else None


def _in_sequence(parameter: Parameter) -> bool:
    whole = isinstance(parameter, Value) and parameter.count == parameter.storage.count
    return whole and isinstance(parameter, Value) and parameter.has_order(range(parameter.rank))


def _row_quantizer(flow: Dataflow, task: Task, quantize: Quantize) -> Normalize | None:
    chooser, shape = _chooser(flow, quantize.scale, 0), task.result.shape
    if chooser is None or chooser is not _chooser(flow, quantize.zero_point, 1) or not shape:
        return None
    choose = chooser.operation
    assert isinstance(choose, Choose)
    rows = reshaped(quantize.source, [product(shape[:-1]), shape[-1]])
    suits = (
        same_places(choose.source, quantize.source)
        and choose.blocks == quantize.blocks == Blocks.across(shape, range(len(shape) - 1))
        and _in_sequence(quantize.scale)
        and _in_sequence(quantize.zero_point)
        and quantize.bounds == (choose.rule.quant_min, choose.rule.quant_max)
        and quantize.rounding != Rounding.QUOTIENT
        and task.result.dtype in (torch.int8, torch.uint8)
        and task.result.has_order(range(len(shape)))
        and is_multiple(shape[-1], 4)
        and upper(shape[-1]) <= MAX_COLUMNS
    )
    if rows is None or not suits:
        return None
    before = quantize.rounding == Rounding.ZERO_BEFORE
    return Normalize(rows, Norm.NONE, rule=choose.rule, zero_before_rounding=before)


def quantize_rows(flow: Dataflow) -> None:
    """Choosing, quantizing and any norm before them become one kernel, if only products read it."""
    for task, quantize in flow.each(Quantize):
        fused = _row_quantizer(flow, task, quantize)
        if fused is None or flow.is_kept(task.result):
            continue
        assert isinstance(fused.term, Value)
        rows, columns = fused.term.shape
        codes, pairs = (
            task.result.view([rows, columns], [columns, 1]),
            empty([rows, 2], torch.float32),
        )
        readers = {
            reader: _reading(reader, quantize, codes, pairs) for reader in flow.readers(codes)
        }
        if not all(readers.values()):
            continue
        flow.replace(task, fused, codes, pairs)
        for reader, operation in readers.items():
            assert operation is not None
            flow.replace(reader, operation, heir=task)
        norm = flow.producer(fused.term, Normalize)
        if norm and norm[1].rule is None and same_places(norm[0].result, fused.term):
            both = replace(
                norm[1], rule=fused.rule, zero_before_rounding=fused.zero_before_rounding
            )
            floats = norm[0].result
            flow.replace(norm[0], both, floats, codes, pairs)
            if not flow.is_read(floats):
                flow.replace(norm[0], both, codes, pairs)


def _reading(reader: Task, quantize: Quantize, codes: Value, pairs: Value) -> Matmul | None:
    """The product with its parameters taken from `pairs`, if it has the quantizer's."""
    matmul = reader.operation
    if not isinstance(matmul, Matmul) or matmul.scaling is None or matmul.geometry:
        return None
    seen = []
    for i, (own, chosen) in enumerate(
        zip(matmul.scaling, (quantize.scale, quantize.zero_point), strict=True)
    ):
        assert isinstance(chosen, Value)
        per_row = [chosen.view(codes.shape, [1, 0]), pairs.view(codes.shape, [2, 0], i)]
        views = see_through(matmul.source, codes, per_row)
        if (
            views is None
            or not isinstance(own, Value)
            or not same_places(own, select(views[0], 2, 0))
        ):
            return None
        seen.append(select(views[1], 2, 0))
    return replace(matmul, scaling=(seen[0], seen[1]))
