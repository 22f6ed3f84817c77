"""`cdist`, without the differences of all pairs in memory."""

import math

from vkq.backend.frontend.lowerings.broadcast import broadcast_to, common_shape
from vkq.backend.frontend.lowerings.formulas import apply_float, result_like
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.sizes import product
from vkq.backend.ir.terms import call
from vkq.backend.ir.values import Value
from vkq.backend.operations.distances import Distances, Metric
from vkq.backend.operations.layouts import reshape

_METRICS = {0: Metric.COUNT, 1: Metric.SUM, 2: Metric.SQUARES, math.inf: Metric.LARGEST}


@lowers("aten._cdist_forward")
def cdist(graph: Graph, x: Value, y: Value, p: float, _compute_mode: int | None) -> Value:
    outer = common_shape([each.view(each.shape[:-2], each.strides[:-2]) for each in (x, y)])

    def in_batches(rows: Value) -> Value:
        repeated = broadcast_to(graph, rows, [*outer, *rows.shape[-2:]])
        return reshape(graph, repeated, [product(outer), *rows.shape[-2:]])

    metric, pairs = _METRICS.get(p, Metric.POWERS), (x.shape[-2], y.shape[-2])
    operation = Distances(in_batches(x), in_batches(y), metric, float(p))
    totals = graph.compute(operation, result_like((product(outer), *pairs), x.dtype))
    if metric == Metric.SQUARES:
        totals = apply_float(graph, lambda total: call("sqrt", total), totals)
    elif metric == Metric.POWERS:
        totals = apply_float(graph, lambda total: call("pow", total, 1 / p), totals)
    return reshape(graph, totals, [*outer, *pairs])
