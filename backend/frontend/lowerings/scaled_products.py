"""Products of float8 matrices that have scales."""

from collections.abc import Sequence

import torch

from vkq.backend.frontend.lowerings.affine import dequantize_float8
from vkq.backend.frontend.lowerings.arithmetic import binary
from vkq.backend.frontend.lowerings.casts import cast
from vkq.backend.frontend.lowerings.products import mm
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import permute, unsqueeze

_BY_TENSOR_OR_ROW = {0, 1}  # as torch.nn.functional.ScalingType numbers them


@lowers("aten._scaled_mm", keep_whole=True)
def scaled_mm(
    graph: Graph,
    x: Value,
    y: Value,
    x_scale: Value,
    y_scale: Value,
    bias: Value | None,
    result_scale: Value | None,
    dtype: torch.dtype | None,
    *_: object,
) -> Value:
    dtype = dtype or x.dtype
    if result_scale is not None and dtype.itemsize == 1:
        raise Unsupported("PyTorch's devices disagree on what a float8 result's scale does")
    rows = _scaled_rows(graph, x, x_scale)
    column_scales = permute(y_scale, [1, 0]) if y_scale.rank == 2 else y_scale
    columns = _scaled_rows(graph, permute(y, [1, 0]), column_scales)
    product = mm(graph, rows, permute(columns, [1, 0]))
    return cast(graph, binary("add", graph, product, bias) if bias else product, dtype)


def _scaled_rows(graph: Graph, codes: Value, scales: Value) -> Value:
    scales = unsqueeze(scales, 1) if scales.rank == 1 else scales
    if scales.dtype != torch.float32 or (scales.rank == 2 and scales.shape[1] != 1):
        raise Unsupported("its scales must be float32, with one for a matrix, a row or a column")
    return dequantize_float8(graph, codes, scales, torch.float32)


@lowers("aten._scaled_mm_v2", keep_whole=True)
def scaled_mm_by_recipes(
    graph: Graph,
    x: Value,
    y: Value,
    x_scales: Sequence[Value],
    x_recipes: Sequence[int],
    _x_swizzles: object,
    y_scales: Sequence[Value],
    y_recipes: Sequence[int],
    _y_swizzles: object,
    bias: Value | None,
    dtype: torch.dtype | None,
    contracted: Sequence[int] | None,
    *_: object,
) -> Value:
    has_plain_scales = _BY_TENSOR_OR_ROW.issuperset([*x_recipes, *y_recipes])
    if contracted or not has_plain_scales or (len(x_scales), len(y_scales)) != (1, 1):
        raise Unsupported("its scales must be one for a matrix, a row or a column")
    return scaled_mm(graph, x, y, x_scales[0], y_scales[0], bias, None, dtype)
