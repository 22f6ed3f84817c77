"""Finds RMS norm in its decomposition."""

from dataclasses import replace

from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.formats import FLOAT32, HALF_DTYPES
from vkq.backend.ir.operation import Task
from vkq.backend.ir.sizes import product
from vkq.backend.ir.terms import Literal, Term, arguments_of, constant_of, literal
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
from vkq.backend.operations.reduce import Reduce, Reduction


def fuse_rms_norms(flow: Dataflow) -> None:
    """Replaces RMS norm's decomposition with one kernel.

        squares = x * x
        mean    = sum(squares, last) / n
        normed  = x * rsqrt(mean + eps)      ->      y = Normalize(x, RMS, eps, weight)
        y       = normed * weight

    Runs before elementwise fusion, which would merge these steps beyond recognition.
    """
    for task, pointwise in flow.each(Pointwise):
        for x, factor in _factors_in_both_orders(pointwise.term):
            if _fuse_norm(flow, task, x, factor) or _absorb_weight(flow, task, x, factor):
                break


def _factors_in_both_orders(term: Term) -> list[tuple[Value, Value]]:
    match arguments_of(term, "mul"):
        case (Value() as a, Value() as b) if a.rank > 0:
            return [(a, b), (b, a)]
    return []


def _fuse_norm(flow: Dataflow, task: Task, x: Value, factor: Value) -> bool:
    """For `normed = x * factor`."""
    columns, order = x.shape[-1], memory_order(task.result)
    suits_kernel = isinstance(columns, int) and columns <= MAX_COLUMNS and columns % 4 == 0
    if not suits_kernel or order[-1] != x.rank - 1:
        return False
    eps = _eps_of_inverse_rms(flow, x, factor)
    shape = product(x.shape[:-1]), columns
    rows = reshaped(permute(x, order), shape)
    result = reshaped(permute(task.result, order), shape)
    if eps is None or rows is None or result is None:
        return False
    flow.replace(task, Normalize(rows, Norm.RMS, eps), result)
    return True


def _call_behind(flow: Dataflow, value: Term, function: str) -> tuple[Term, ...] | None:
    """The arguments, if the value is the result of a call of that function."""
    pointwise = flow.computed_by(value, Pointwise)
    return arguments_of(pointwise.term, function) if pointwise else None


def _eps_of_inverse_rms(flow: Dataflow, x: Value, factor: Value) -> float | None:
    """If `factor` is rsqrt(mean(x * x) + eps), broadcast along each row."""
    if factor.strides[-1] != 0:
        return None
    per_row = factor.view([*factor.shape[:-1], 1], factor.strides)
    under_root = _call_behind(flow, per_row, "rsqrt")
    if under_root is None:
        return None
    match _call_behind(flow, under_root[0], "add"):
        case (mean, Literal() as eps) if _is_mean_square(flow, mean, x):
            number = constant_of(eps, 0)
            return None if number is None else float(number)
    return None


def _is_mean_square(flow: Dataflow, mean: Term, x: Value) -> bool:
    n = x.shape[-1]
    match _call_behind(flow, mean, "div"):
        case (Value() as total, count) if isinstance(n, int) and count == literal(float(n)):
            return _is_sum_of_squares(flow, total, x)
    return False


def _is_sum_of_squares(flow: Dataflow, total: Value, x: Value) -> bool:
    """Over each whole row of x, in the rows' order."""
    summed = flow.producer(total, Reduce)
    if summed is None or not total.has_order(range(total.rank)):
        return False
    _, reduce = summed
    squared = flow.task_of(reduce.source)
    if squared is None or reduce.function != Reduction.SUM or reduce.source.shape[2] != x.shape[-1]:
        return False
    all_squares = reshaped(squared.result, reduce.source.shape)
    if all_squares is None or not same_places(all_squares, reduce.source):
        return False
    match _call_behind(flow, squared.result, "mul"):
        case (Value() as a, Value() as b):
            return same_places(a, x) and same_places(b, x)
    return False


def _absorb_weight(flow: Dataflow, task: Task, normed: Value, weight: Value) -> bool:
    """For `y = normed * weight`, where every row has the same weights."""
    if task.result.dtype in HALF_DTYPES:
        normed = _before_rounding_to_half(flow, normed)
    found = flow.producer(normed, Normalize)
    if found is None or not flow.only_reader(normed) or task.result.format != FLOAT32:
        return False
    norm_task, norm = found
    as_rows = regroup(norm_task.result, normed, [weight, task.result])
    if as_rows is None or norm.norm != Norm.RMS or norm.weight is not None:
        return False
    weights, result = as_rows
    if unbroadcast(weights).shape[0] != 1 or not result.has_order([0, 1]):
        return False
    flow.replace(task, replace(norm, weight=select(weights, 0, 0)), result)
    return True


def _before_rounding_to_half(flow: Dataflow, value: Value) -> Value:
    """A half-precision model rounds before it applies the weight. Computing in fp32 does not."""
    cast = flow.computed_by(value, Pointwise)
    is_half = value.dtype in HALF_DTYPES
    if cast and isinstance(cast.term, Value) and is_half and flow.only_reader(value):
        return cast.term
    return value
