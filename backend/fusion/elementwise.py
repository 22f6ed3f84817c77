"""Merges chains of elementwise operations, per-tensor quantize and dequantize among them."""

from collections.abc import Callable
from dataclasses import replace

from vkq.backend.fusion.dataflow import Dataflow
from vkq.backend.fusion.epilogues import absorb_epilogue
from vkq.backend.ir.operation import Operation, Task
from vkq.backend.ir.terms import COORDINATES, Term, as_stored, call, loads, nodes, substitute
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import same_places, see_through, unbroadcast
from vkq.backend.operations.assembly import Concatenate
from vkq.backend.operations.conversion import Conversion, Dequantize, Quantize, Rounding
from vkq.backend.operations.pointwise import Elementwise, Pointwise, is_small_enough
from vkq.backend.operations.qparams import may_be_extreme


def _formula(task: Task) -> Term | None:
    operation = task.operation
    if isinstance(operation, Pointwise):
        return operation.term
    if not isinstance(operation, Conversion) or may_be_extreme(operation.scale):
        return None
    x, scale, zero = operation.source, operation.scale, operation.zero_point
    codes, floats = (task.result, x) if isinstance(operation, Quantize) else (x, task.result)
    narrow = codes.format.is_integer and codes.format.bits <= 16 and not floats.format.is_integer
    if not narrow or isinstance(scale, Value) or isinstance(zero, Value) or abs(zero) > 1 << 16:
        return None
    if not isinstance(operation, Quantize):
        return call("mul", call("sub", call("to_float", x), float(zero)), float(scale))
    (low, high), inverse = operation.bounds, operation.inverse()
    if isinstance(low, Value) or isinstance(high, Value) or not isinstance(inverse, float):
        return None
    scaled = call("mul", x, inverse)
    if operation.rounding == Rounding.ZERO_BEFORE:
        return call(
            "to_code", call("round", call("add", scaled, float(zero))), float(low), float(high)
        )
    return call("to_code", call("add", call("round", scaled), float(zero)), float(low), float(high))


def _inlined(
    flow: Dataflow, task: Task, term: Term, accepts: Callable[[Term], bool]
) -> Term | None:
    """The term with one of its operands computed on the spot."""
    operands = loads(term)
    for operand in operands:
        producer = flow.task_of(operand)
        inner = _formula(producer) if producer else None
        if producer is None or inner is None:
            continue
        views, sources = [v for v in operands if v.storage is operand.storage], loads(inner)
        once = flow.only_reader(operand) is task and all(
            unbroadcast(v).shape == v.shape for v in views
        )
        free = all(source.storage is COORDINATES for source in sources) and len(nodes(inner)) <= 4
        if not (once or free or isinstance(producer.operation, Dequantize)):
            continue
        stored = as_stored(inner, producer.result.format)
        seen = {view: see_through(view, producer.result, sources) for view in views}
        replacements: dict[Term, Term] = {
            view: substitute(stored, dict(zip(sources, moved, strict=True)))
            for view, moved in seen.items()
            if moved is not None
        }
        if len(replacements) == len(views) and accepts(merged := substitute(term, replacements)):
            return merged
    return None


def _inline(flow: Dataflow, task: Task) -> Operation | None:
    operation = task.operation
    if isinstance(operation, Concatenate):
        for i, part in enumerate(operation.parts):
            if merged := _inlined(flow, task, part, is_small_enough):
                return replace(
                    operation, parts=(*operation.parts[:i], merged, *operation.parts[i + 1 :])
                )
    elif isinstance(operation, Elementwise):
        merged = _inlined(flow, task, operation.term, operation.accepts)
        return operation.with_term(merged) if merged else None
    elif (term := _formula(task)) and (merged := _inlined(flow, task, term, is_small_enough)):
        return Pointwise(merged)
    return None


def _quantize_parts(flow: Dataflow, task: Task, term: Term) -> bool:
    """Quantizing each part of a concatenation spares the floats in between."""
    joined = loads(term)[0]
    found = flow.producer(joined, Concatenate)
    if (
        not found
        or flow.only_reader(joined) is not task
        or not same_places(joined, found[0].result)
    ):
        return False
    parts = tuple(
        substitute(term, {joined: as_stored(part, joined.format)}) for part in found[1].parts
    )
    if fits := all(map(is_small_enough, parts)):
        flow.replace(task, replace(found[1], parts=parts))
    return fits


def _fuse(flow: Dataflow, task: Task) -> None:
    term = _formula(task)
    if term and isinstance(task.operation, Quantize) and _quantize_parts(flow, task, term):
        return
    while merged := _inline(flow, task):
        flow.replace(task, merged)
    if term := _formula(task):
        absorb_epilogue(flow, task, term)


def fuse_elementwise(flow: Dataflow) -> None:
    # A dequantize goes to its readers if it can, so that what lies in memory is codes.
    for task, operation in flow.each(Operation):
        if not isinstance(operation, Dequantize):
            _fuse(flow, task)
    for task, _ in flow.each(Dequantize):
        _fuse(flow, task)
