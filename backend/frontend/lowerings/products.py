"""Matrix products. Fusion finds the quantized operands behind them."""

import torch

from vkq.backend.frontend.lowerings.arithmetic import binary
from vkq.backend.frontend.lowerings.broadcast import broadcast_to
from vkq.backend.frontend.lowerings.casts import cast
from vkq.backend.frontend.lowerings.formulas import result_like
from vkq.backend.frontend.lowerings.indexing import index_select
from vkq.backend.frontend.lowerings.shapes import pad
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import equal, product
from vkq.backend.ir.values import Value, constant, empty
from vkq.backend.ir.views import permute, reshaped, select, unsqueeze
from vkq.backend.operations.blocks import Blocks
from vkq.backend.operations.conversion import dequantize
from vkq.backend.operations.layouts import reshape
from vkq.backend.operations.matmul import IntegerMatmul, Matmul


@lowers("aten.bmm")
def bmm(graph: Graph, x: Value, y: Value) -> Value:
    if not x.dtype.is_floating_point:
        raise Unsupported("only floating-point matrices are multiplied")
    for a, b in [(x.shape[2], y.shape[1]), (x.shape[0], y.shape[0])]:
        graph.require(equal(a, b), "the sizes {} and {} of a product must agree", a, b)
    (batch, rows, depth), columns = x.shape, y.shape[2]
    weight = permute(y, [0, 2, 1])
    if batch == 1 or y.strides[0] == 0:
        weight, x = unsqueeze(select(weight, 0, 0), 0), reshaped(x, [1, batch * rows, depth]) or x
    result = graph.compute(Matmul(x, weight), result_like((batch * rows, columns), x.dtype))
    return reshape(graph, result, [batch, rows, columns])


@lowers("aten.mm")
def mm(graph: Graph, x: Value, y: Value) -> Value:
    return select(bmm(graph, unsqueeze(x, 0), unsqueeze(y, 0)), 0, 0)


@lowers("aten._int_mm", keep_whole=True)
def int_mm(graph: Graph, x: Value, y: Value) -> Value:
    message = "the sizes {} and {} of a product must agree"
    graph.require(equal(x.shape[1], y.shape[0]), message, x.shape[1], y.shape[0])
    result = empty([x.shape[0], y.shape[1]], torch.int32)
    return graph.compute(IntegerMatmul(x, permute(y, [1, 0])), result)


@lowers("aten.addmm")
def addmm(graph: Graph, bias: Value, x: Value, y: Value, beta: float, alpha: float) -> Value:
    result = mm(graph, x, y)
    result = result if alpha == 1 else binary("mul", graph, result, alpha)
    return result if beta == 0 else binary("add", graph, result, bias, beta)


@lowers("aten.linear")
def linear(graph: Graph, x: Value, weight: Value, bias: Value | None) -> Value:
    """It arrives whole in a folded program, and where another partitioner has kept it."""
    matrix = weight if weight.rank == 2 else unsqueeze(weight, 0)
    result = mm(
        graph, reshape(graph, x, [product(x.shape[:-1]), x.shape[-1]]), permute(matrix, [1, 0])
    )
    result = reshape(graph, result, [*x.shape[:-1], *weight.shape[:-1]])
    return binary("add", graph, result, bias) if bias else result


@lowers("vkq.expert_linear")
def expert_linear(graph: Graph, x: Value, weight: Value, experts: Value, columns: int) -> Value:
    if not isinstance(weight.shape[0], int) or columns % 4:
        raise Unsupported("each expert needs a static multiple of 4 outputs")
    first_rows = constant(torch.arange(0, weight.shape[0], columns, dtype=torch.int32))
    chosen = index_select(graph, first_rows, 0, broadcast_to(graph, experts, x.shape[:1]))
    matmul = Matmul(unsqueeze(x, 1), unsqueeze(weight, 0), expert_rows=chosen)
    return graph.compute(matmul, result_like((x.shape[0], columns), x.dtype))


@lowers("quantized_decomposed.mixed_linear")
def mixed_linear(
    graph: Graph,
    x: Value,
    codes: Value,
    scales: Value,
    zero_points: Value | None,
    dtype: torch.dtype | None,
) -> Value:
    depth, groups = codes.shape[1], product(scales.shape[1:])
    if not isinstance(depth, int) or not isinstance(groups, int):
        raise Unsupported("the weight must have a static shape")
    group = -(-depth // groups)
    if group * groups != depth:  # the last group is shorter
        x, codes = (pad(graph, each, [0, group * groups - depth], 0) for each in (x, codes))
    blocks = Blocks.of_size(graph, codes.shape, [1, group])
    weight = dequantize(graph, codes, scales, zero_points or 0, blocks, torch.float32)
    return cast(graph, linear(graph, x, weight, None), dtype or x.dtype)


@lowers("quantized_decomposed.mixed_mm")
def mixed_mm(
    graph: Graph, x: Value, codes: Value, scales: Value, zero_points: Value | None
) -> Value:
    """The scales follow the depth, so they go on the activations."""
    weight = dequantize(
        graph, codes, 1.0, zero_points or 0, Blocks.across(codes.shape, [0]), torch.float32
    )
    return mm(graph, binary("mul", graph, x, scales), weight)
