"""Finds RMS norm in its decomposition: weight * (x * rsqrt(mean(x * x) + eps))."""

from dataclasses import replace

from vkq.backend.codegen.binding import is_multiple
from vkq.backend.fusion.dataflow import Dataflow
from vkq.backend.ir.formats import FLOAT32
from vkq.backend.ir.operation import Task
from vkq.backend.ir.sizes import product
from vkq.backend.ir.terms import Call, Literal, Term, constant_of, literal
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import (
    memory_order,
    permute,
    regroup,
    reshaped,
    same_places,
    select,
    unbroadcast,
)
from vkq.backend.operations.normalize import MAX_COLUMNS, Norm, Normalize
from vkq.backend.operations.pointwise import Pointwise
from vkq.backend.operations.reduce import Reduce


def _arguments(flow: Dataflow, value: Term, function: str) -> tuple[Term, ...]:
    """Those of the call that computes exactly this view, or none."""
    found = flow.producer(value, Pointwise) if isinstance(value, Value) else None
    if found and isinstance(value, Value) and same_places(found[0].result, value):
        term = found[1].term
        return term.arguments if isinstance(term, Call) and term.function == function else ()
    return ()


def _eps(flow: Dataflow, x: Value, factor: Value) -> float | None:
    """If `factor` is rsqrt(mean(x * x) + eps) over the last dimension."""
    per_row = factor.view([*factor.shape[:-1], 1], factor.strides)
    for shifted in _arguments(flow, per_row, "rsqrt") if factor.strides[-1] == 0 else ():
        mean, eps = _arguments(flow, shifted, "add") or (x, x)
        total, count = _arguments(flow, mean, "div") or (x, x)
        summed = flow.producer(total, Reduce) if isinstance(total, Value) else None
        if not (summed and isinstance(total, Value) and isinstance(eps, Literal)):
            return None
        source, squared = summed[1].source, flow.producer(summed[1].source, Pointwise)
        view = squared and reshaped(squared[0].result, source.shape)
        if squared and view and same_places(view, source) and total.has_order(range(total.rank)):
            factors = _arguments(flow, squared[0].result, "mul")
            of_x = bool(factors) and all(
                isinstance(f, Value) and same_places(f, x) for f in factors
            )
            whole_rows = source.shape[2] == x.shape[-1] and count == literal(float(source.shape[2]))  # type: ignore[arg-type]
            number = constant_of(eps, 0)
            if of_x and whole_rows and summed[1].function == "sum" and number is not None:
                return float(number)
    return None


def _factor_pairs(term: Term) -> list[tuple[Value, Value]]:
    if isinstance(term, Call) and term.function == "mul":
        a, b = term.arguments
        if isinstance(a, Value) and isinstance(b, Value) and a.rank > 0:
            return [(a, b), (b, a)]
    return []


def fuse_rms_norms(flow: Dataflow) -> None:
    for task, pointwise in flow.each(Pointwise):
        for x, factor in _factor_pairs(pointwise.term):
            columns, order = x.shape[-1], memory_order(task.result)
            suits = isinstance(columns, int) and columns <= MAX_COLUMNS and is_multiple(columns, 4)
            eps = _eps(flow, x, factor) if suits and order[-1] == x.rank - 1 else None
            shape = product(x.shape[:-1]), columns
            rows, result = (reshaped(permute(each, order), shape) for each in (x, task.result))
            if eps is not None and rows and result:
                flow.replace(task, Normalize(rows, Norm.RMS, eps), result)
                break
        else:
            for x, weight in _factor_pairs(pointwise.term):
                if _absorb_weight(flow, task, x, weight):
                    break


def _absorb_weight(flow: Dataflow, task: Task, x: Value, weight: Value) -> bool:
    # A half-precision model rounds before it applies the weight. Computing in fp32 does not.
    cast = flow.producer(x, Pointwise)
    if cast and isinstance(cast[1].term, Value) and same_places(cast[0].result, x):
        x = cast[1].term if x.dtype.itemsize == 2 and flow.only_reader(x) else x
    found = flow.producer(x, Normalize)
    if not found or found[1].norm != Norm.RMS or found[1].weight or not flow.only_reader(x):
        return False
    seen = regroup(found[0].result, x, [weight, task.result])
    if not seen or unbroadcast(seen[0]).shape[0] != 1 or not seen[1].has_order([0, 1]):
        return False
    if task.result.format == FLOAT32:
        flow.replace(task, replace(found[1], weight=select(seen[0], 0, 0)), seen[1])
    return task.result.format == FLOAT32
