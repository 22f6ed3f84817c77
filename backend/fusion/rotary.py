"""Reads rotary embedding's cat(-x2, x1) straight from x, as a view that runs over the halves."""

from dataclasses import replace

import torch

from vkq.backend.fusion.dataflow import Dataflow
from vkq.backend.ir.operation import Task
from vkq.backend.ir.terms import Call, Term, call, loads, substitute
from vkq.backend.ir.values import Value, constant
from vkq.backend.ir.views import see_through, split, unsqueeze
from vkq.backend.operations.assembly import Concatenate, Scatter
from vkq.backend.operations.pointwise import Elementwise, Pointwise

_SIGNS = {(a, b): constant(torch.tensor([a, b])) for a in (-1.0, 1.0) for b in (-1.0, 1.0)}


def _signed(part: Term) -> tuple[Term, float]:
    negated = isinstance(part, Call) and part.function == "neg"
    return (part.arguments[0], -1.0) if negated and isinstance(part, Call) else (part, 1.0)


def _as_product(joined: Concatenate) -> list[Value] | None:
    """The halves and their signs, with the joined dimension split as [2, length]."""
    if len(joined.parts) != 2:
        return None
    (a, first_sign), (b, second_sign) = map(_signed, joined.parts)
    if not (isinstance(a, Value) and isinstance(b, Value) and not a.format.is_integer):
        return None
    distance, d = b.offset - a.offset, joined.dimension
    if (a.storage, a.axes) != (b.storage, b.axes) or not isinstance(distance, int):
        return None
    shape = unsqueeze(a, d, 2).shape
    signs = _SIGNS[first_sign, second_sign].view(shape, [int(i == d) for i in range(len(shape))])
    return [a.view(shape, [*a.strides[:d], distance, *a.strides[d:]]), signs]


def _fuse(flow: Dataflow, task: Task, operation: Pointwise | Scatter, view: Value) -> bool:
    found = flow.producer(view, Concatenate)
    factors = _as_product(found[1]) if found and flow.only_reader(view) is task else None
    if not found or not factors or view.format.bits < factors[0].format.bits:
        return False
    whole, joined = found[0].result, found[1]
    if whole.axes[joined.dimension] not in view.axes:
        return False
    dimension = view.axes.index(whole.axes[joined.dimension])

    def halved(value: Value, along: int = dimension) -> Value:
        return split(value, along, 2, joined.lengths[0])

    seen = see_through(halved(view), halved(whole, joined.dimension), factors)
    if seen is None:
        return False
    moved: dict[Term, Term] = {value: halved(value) for value in loads(operation.term)}
    term = substitute(operation.term, moved | {view: call("mul", *seen)})
    if not operation.accepts(term):
        return False
    if isinstance(operation, Pointwise):
        flow.replace(task, Pointwise(term), halved(task.result))
    else:
        index = operation.index and replace(
            operation.index, positions=halved(operation.index.positions)
        )
        flow.replace(
            task, replace(operation, term=term, places=halved(operation.places), index=index)
        )
    return True


def fuse_halves(flow: Dataflow) -> None:
    for task, operation in flow.each(Elementwise):
        if isinstance(operation, Pointwise | Scatter):
            any(_fuse(flow, task, operation, view) for view in loads(operation.term))
