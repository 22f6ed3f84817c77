"""Softmax and the normalizations. Fusion finds RMS norm in its decomposition."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from vkq.backend.frontend.lowerings.arithmetic import binary
from vkq.backend.frontend.lowerings.formulas import apply_float
from vkq.backend.frontend.lowerings.reductions import mean, reduce, variance
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.builder import PlanBuilder
from vkq.backend.ir.formats import FLOAT32
from vkq.backend.ir.sizes import Size, product, upper
from vkq.backend.ir.terms import call
from vkq.backend.ir.values import Value, constant, empty_rows
from vkq.backend.ir.views import move, unsqueeze
from vkq.backend.operations.normalize import MAX_COLUMNS, Norm, Normalize
from vkq.backend.operations.pointwise import reshape


def _in_rows(plan: PlanBuilder, operation: Normalize, rows: Value) -> Value:
    return plan.compute(operation, empty_rows(rows.shape, rows.dtype, FLOAT32))


def _softmax(norm: Norm, plan: PlanBuilder, x: Value, dimension: int, *_: object) -> Value:
    last = move(x if x.rank else unsqueeze(x, 0), dimension, -1)
    rows = reshape(plan, last, [product(last.shape[:-1]), last.shape[-1]])
    if upper(rows.shape[1]) <= MAX_COLUMNS:
        result = _in_rows(plan, Normalize(rows, norm), rows)
    else:
        shifted = binary("sub", plan, rows, reduce(plan, "maximum", rows, 1, True))
        sums = reduce(plan, "sum", apply_float(plan, partial(call, "exp"), shifted), 1, True)
        result = apply_float(plan, lambda a, b: call("sub", a, call("log", b)), shifted, sums)
        result = apply_float(plan, partial(call, "exp"), result) if norm == Norm.SOFTMAX else result
    return reshape(plan, move(reshape(plan, result, last.shape), -1, dimension), x.shape)


lowers("aten._softmax")(partial(_softmax, Norm.SOFTMAX))
lowers("aten._log_softmax")(partial(_softmax, Norm.LOG_SOFTMAX))


def _affine(plan: PlanBuilder, x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = binary("mul", plan, x, weight) if weight else x
    return binary("add", plan, x, bias) if bias else x


def _standardize(
    plan: PlanBuilder,
    rows: Value,
    eps: float,
    weight: Value | None = None,
    bias: Value | None = None,
) -> tuple[Value, Value, Value]:
    """With each row's mean and inverse deviation, which are dropped if nothing reads them."""
    means = mean(plan, rows, 1, True, None)
    inverse = apply_float(
        plan, lambda v: call("rsqrt", call("add", v, float(eps))), variance(plan, rows, 1, 0, True)
    )
    if upper(rows.shape[1]) <= MAX_COLUMNS:
        return _in_rows(plan, Normalize(rows, Norm.LAYER, eps, weight, bias), rows), means, inverse
    result = binary("mul", plan, binary("sub", plan, rows, means), inverse)
    return _affine(plan, result, weight, bias), means, inverse


@lowers("aten.native_layer_norm")
def layer_norm(
    plan: PlanBuilder,
    x: Value,
    inner: Sequence[Size],
    weight: Value | None,
    bias: Value | None,
    eps: float,
) -> tuple[Value, ...]:
    outer, columns = x.shape[: x.rank - len(inner)], product(x.shape[x.rank - len(inner) :])
    weight, bias = (each and reshape(plan, each, [columns]) for each in (weight, bias))
    result, *moments = _standardize(
        plan, reshape(plan, x, [product(outer), columns]), eps, weight, bias
    )
    return reshape(plan, result, x.shape), *(
        reshape(plan, m, [*outer, *[1] * len(inner)]) for m in moments
    )


def _per_channel(plan: PlanBuilder, x: Value, each: Value) -> Value:
    return reshape(plan, each, [each.count, *[1] * (x.rank - 2)])


@lowers("aten.native_group_norm")
def group_norm(
    plan: PlanBuilder,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    images: Size,
    channels: int,
    _pixels: Size,
    groups: int,
    eps: float,
) -> tuple[Value, ...]:
    rows = reshape(plan, x, [images * groups, product(x.shape[2:]) * (channels // groups)])
    result, *moments = _standardize(plan, rows, eps)
    weight, bias = (each and _per_channel(plan, x, each) for each in (weight, bias))
    result = _affine(plan, reshape(plan, result, x.shape), weight, bias)
    return result, *(reshape(plan, each, [images, groups]) for each in moments)


@lowers("aten._native_batch_norm_legit_no_training")
def batch_norm(
    plan: PlanBuilder,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    means: Value,
    variances: Value,
    _momentum: float,
    eps: float,
) -> tuple[Value, ...]:
    """A factor and a bias for each channel, which a convolution before it absorbs."""
    given = [weight or constant(torch.ones(1)), bias or constant(torch.zeros(1)), means, variances]
    known = [tensor.double() for each in given if (tensor := each.known()) is not None]
    if len(known) == len(given):
        scaled = known[0] / (known[3] + eps).sqrt()
        factors, biases = constant(scaled.float()), constant((known[1] - known[2] * scaled).float())
    else:
        factors = apply_float(
            plan,
            lambda w, v: call("mul", w, call("rsqrt", call("add", v, float(eps)))),
            given[0],
            variances,
        )
        biases = binary("sub", plan, given[1], binary("mul", plan, means, factors))
    result = _affine(plan, x, _per_channel(plan, x, factors), _per_channel(plan, x, biases))
    return replace(result, dtype=x.dtype), *[constant(torch.zeros(0))] * 2
