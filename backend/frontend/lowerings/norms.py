"""Softmax and the normalizations. Fusion finds RMS norm in its decomposition."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from vkq.backend.frontend.lowerings.arithmetic import binary
from vkq.backend.frontend.lowerings.formulas import apply_float
from vkq.backend.frontend.lowerings.reductions import mean, reduce, variance
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.formats import FLOAT32
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.sizes import Size, product, upper_bound
from vkq.backend.ir.terms import call
from vkq.backend.ir.values import Value, constant, empty_rows
from vkq.backend.ir.views import move, unsqueeze
from vkq.backend.operations.layouts import reshape
from vkq.backend.operations.normalize import MAX_COLUMNS, Norm, Normalize
from vkq.backend.operations.reduce import Reduction


def _in_rows(graph: Graph, operation: Normalize, rows: Value) -> Value:
    return graph.compute(operation, empty_rows(rows.shape, rows.dtype, FLOAT32))


def _softmax(norm: Norm, graph: Graph, x: Value, dimension: int, *_: object) -> Value:
    last = move(x if x.rank else unsqueeze(x, 0), dimension, -1)
    rows = reshape(graph, last, [product(last.shape[:-1]), last.shape[-1]])
    if upper_bound(rows.shape[1]) <= MAX_COLUMNS:
        result = _in_rows(graph, Normalize(rows, norm), rows)
    else:
        shifted = binary("sub", graph, rows, reduce(graph, Reduction.MAXIMUM, rows, 1, True))
        sums = reduce(
            graph, Reduction.SUM, apply_float(graph, partial(call, "exp"), shifted), 1, True
        )
        result = apply_float(graph, lambda a, b: call("sub", a, call("log", b)), shifted, sums)
        result = (
            apply_float(graph, partial(call, "exp"), result) if norm == Norm.SOFTMAX else result
        )
    return reshape(graph, move(reshape(graph, result, last.shape), -1, dimension), x.shape)


lowers("aten._softmax")(partial(_softmax, Norm.SOFTMAX))
lowers("aten._log_softmax")(partial(_softmax, Norm.LOG_SOFTMAX))


def _affine(graph: Graph, x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = binary("mul", graph, x, weight) if weight else x
    return binary("add", graph, x, bias) if bias else x


def _standardize(
    graph: Graph,
    rows: Value,
    eps: float,
    weight: Value | None = None,
    bias: Value | None = None,
) -> tuple[Value, Value, Value]:
    """With each row's mean and inverse deviation, which are dropped if nothing reads them."""
    means = mean(graph, rows, 1, True, None)
    inverse = apply_float(
        graph,
        lambda v: call("rsqrt", call("add", v, float(eps))),
        variance(graph, rows, 1, 0, True),
    )
    if upper_bound(rows.shape[1]) <= MAX_COLUMNS:
        return _in_rows(graph, Normalize(rows, Norm.LAYER, eps, weight, bias), rows), means, inverse
    result = binary("mul", graph, binary("sub", graph, rows, means), inverse)
    return _affine(graph, result, weight, bias), means, inverse


@lowers("aten.native_layer_norm")
def layer_norm(
    graph: Graph,
    x: Value,
    inner: Sequence[Size],
    weight: Value | None,
    bias: Value | None,
    eps: float,
) -> tuple[Value, ...]:
    outer, columns = x.shape[: x.rank - len(inner)], product(x.shape[x.rank - len(inner) :])
    weight, bias = (each and reshape(graph, each, [columns]) for each in (weight, bias))
    result, *moments = _standardize(
        graph, reshape(graph, x, [product(outer), columns]), eps, weight, bias
    )
    return reshape(graph, result, x.shape), *(
        reshape(graph, m, [*outer, *[1] * len(inner)]) for m in moments
    )


def _per_channel(graph: Graph, x: Value, each: Value) -> Value:
    return reshape(graph, each, [each.count, *[1] * (x.rank - 2)])


@lowers("aten.native_group_norm")
def group_norm(
    graph: Graph,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    images: Size,
    channels: int,
    _pixels: Size,
    groups: int,
    eps: float,
) -> tuple[Value, ...]:
    rows = reshape(graph, x, [images * groups, product(x.shape[2:]) * (channels // groups)])
    result, *moments = _standardize(graph, rows, eps)
    weight, bias = (each and _per_channel(graph, x, each) for each in (weight, bias))
    result = _affine(graph, reshape(graph, result, x.shape), weight, bias)
    return result, *(reshape(graph, each, [images, groups]) for each in moments)


@lowers("aten._native_batch_norm_legit_no_training")
def batch_norm(
    graph: Graph,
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
            graph,
            lambda w, v: call("mul", w, call("rsqrt", call("add", v, float(eps)))),
            given[0],
            variances,
        )
        biases = binary("sub", graph, given[1], binary("mul", graph, means, factors))
    result = _affine(graph, x, _per_channel(graph, x, factors), _per_channel(graph, x, biases))
    return replace(result, dtype=x.dtype), *[constant(torch.zeros(0))] * 2
