"""Merges chains of elementwise operations, per-tensor quantize and dequantize among them."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

from vkq.backend.fusion.epilogues import epilogue_hosts
from vkq.backend.fusion.formulas import formula_of
from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.operation import Operation, Origin, Task
from vkq.backend.ir.terms import COORDINATES, Computed, Term, as_stored, loads, nodes, substitute
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import regroup, see_through, unbroadcast
from vkq.backend.operations.assembly import Concatenate
from vkq.backend.operations.conversion import Dequantize, Quantize
from vkq.backend.operations.pointwise import Elementwise, Pointwise, can_fault, is_small_enough

_CHEAP_PARTS = 4  # a formula of coordinates up to this size costs less than a load


def fuse_elementwise(flow: Dataflow) -> None:
    """Inlines formulas into their readers, and then moves each into the kernel before it.

        a = Matmul(x, weight)
        b = a + skip            ->      y = Matmul(x, weight, epilogue=quantize(relu(_ + skip)))
        c = relu(b)
        y = quantize(c)

    Runs after every pass that looks for a pattern of single operations, which it would hide.
    """
    # A dequantize first goes to its readers if it can, so that what lies in memory is codes.
    for task, operation in flow.each(Operation):
        if not isinstance(operation, Dequantize):
            _fuse(flow, task)
    for task, _ in flow.each(Dequantize):
        _fuse(flow, task)


def _fuse(flow: Dataflow, task: Task) -> None:
    if joined := _quantized_in_parts(flow, task):
        flow.replace(task, joined)
        return
    while merged := _with_an_operand_inlined(flow, task):
        flow.replace(task, merged)
    if term := formula_of(task):
        _move_into_epilogue(flow, task, term)


def _quantized_in_parts(flow: Dataflow, task: Task) -> Concatenate | None:
    """quantize(cat(a, b)) as cat(quantize(a), quantize(b)), which spares the floats in between."""
    term = formula_of(task)
    if term is None or not isinstance(task.operation, Quantize):
        return None
    floats = task.operation.source
    joined = flow.computed_by(floats, Concatenate)
    if joined is None or flow.only_reader(floats) is not task:
        return None
    parts = [substitute(term, {floats: as_stored(part, floats.format)}) for part in joined.parts]
    return replace(joined, parts=tuple(parts)) if all(map(is_small_enough, parts)) else None


def _with_an_operand_inlined(flow: Dataflow, task: Task) -> Operation | None:
    operation = task.operation
    if isinstance(operation, Concatenate):
        parts = list(operation.parts)
        for i, part in enumerate(parts):
            if merged := _inline_one(flow, task, part, is_small_enough):
                parts[i] = merged
                fused = {
                    **operation.fused,
                    i: _fused_into(flow, part, merged, operation.fused.get(i)),
                }
                return replace(operation, parts=tuple(parts), fused=fused)
        return None
    if isinstance(operation, Elementwise):
        merged = _inline_one(flow, task, operation.term, operation.accepts)
        return operation.with_term(merged) if merged else None
    term = formula_of(task)
    merged = _inline_one(flow, task, term, is_small_enough) if term else None
    return Pointwise(merged) if merged else None


def _fused_into(flow: Dataflow, before: Term, after: Term, so_far: Origin | None) -> Origin:
    """Returns the nodes that a part of a concatenation computes, once it has become `after`."""
    still_loaded = {each.storage for each in loads(after)}
    inlined = (flow.task_of(each) for each in loads(before) if each.storage not in still_loaded)
    return reduce(Origin.joined, (task.origin for task in inlined if task), so_far or Origin())


def _inline_one(
    flow: Dataflow, task: Task, term: Term, accepts: Callable[[Term], bool]
) -> Term | None:
    """The term with one storage's views computed on the spot, and no longer loaded."""
    for operand in loads(term):
        producer = flow.task_of(operand)
        formula = formula_of(producer) if producer else None
        if producer is None or formula is None:
            continue
        views = [view for view in loads(term) if view.storage is operand.storage]
        # A broadcast, like a second reader, would compute each element again.
        is_broadcast = any(unbroadcast(view).shape != view.shape for view in views)
        computed_once = flow.only_reader(operand) is task and not is_broadcast
        if not computed_once and not _is_cheaper_than_a_load(producer, formula):
            continue
        formulas: dict[Term, Term] = {
            view: moved for view in views if (moved := _as_seen(formula, producer.result, view))
        }
        if len(formulas) == len(views) and accepts(merged := substitute(term, formulas)):
            return merged
    return None


def _is_cheaper_than_a_load(producer: Task, formula: Term) -> bool:
    if isinstance(producer.operation, Dequantize):
        return True
    loads_nothing = all(source.storage is COORDINATES for source in loads(formula))
    return loads_nothing and len(nodes(formula)) <= _CHEAP_PARTS


def _as_seen(formula: Term, result: Value, view: Value) -> Term | None:
    """A formula for a view of the result that `formula` gives."""
    # What can fail the call must see exactly the elements that it sees in eager. Through a padded
    # view it would see more, and through a slice fewer.
    move = regroup if can_fault(formula) else see_through
    sources = loads(formula)
    moved = move(view, result, sources)
    if moved is None:
        return None
    return substitute(as_stored(formula, result.format), dict(zip(sources, moved, strict=True)))


def _move_into_epilogue(flow: Dataflow, task: Task, term: Term) -> None:
    for host in epilogue_hosts(flow, task, term):
        so_far = as_stored(host.operation.epilogue, host.task.result.format)
        epilogue = substitute(host.term, {Computed(): so_far})
        if is_small_enough(epilogue, host.operation.epilogue_loads) and not can_fault(epilogue):
            flow.replace(task, replace(host.operation, epilogue=epilogue), host.result)
            return
