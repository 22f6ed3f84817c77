"""Gives products and convolutions their constant weights as codes, so that none is ever decoded."""

from dataclasses import replace

import torch

from vkq.backend.fusion.dataflow import Dataflow
from vkq.backend.ir.formats import integer_range
from vkq.backend.ir.sizes import Shape, upper
from vkq.backend.ir.terms import Call, Term, constant_of
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import dimension_order, select
from vkq.backend.operations.codebook import DecodeCodebook
from vkq.backend.operations.conversion import Dequantize
from vkq.backend.operations.matmul import Matmul
from vkq.backend.operations.pointwise import Pointwise
from vkq.backend.operations.qparams import Parameter
from vkq.backend.operations.window import Window
from vkq.backend.weights.matrix import Matrix, Weight


def weight_behind(flow: Dataflow, value: Value) -> Weight | None:
    if (tensor := value.as_tensor()) is not None:
        return Weight(tensor)
    task = flow.task_of(value)
    if task and value.rank > task.result.rank and (1, 0) in value.axes:
        added = value.axes.index((1, 0))
        inner = weight_behind(flow, select(value, added, 0))
        return inner and inner.map(lambda table: table.unsqueeze(added))
    order = dimension_order(value, task.result) if task else None
    if task is None or order is None or not all(isinstance(size, int) for size in value.shape):
        return None
    operation, weight = task.operation, None
    if isinstance(operation, Dequantize):
        weight = _dequantized(flow, operation)
    elif isinstance(operation, DecodeCodebook) and operation.width == 1:
        weight = _looked_up(operation)
    elif isinstance(operation, Pointwise):
        weight = _computed(flow, operation.term)
    return weight and weight.map(
        lambda table: table.permute(*order, *range(len(order), table.dim()))
    )


def _grid(parameter: Parameter, shape: Shape) -> torch.Tensor | None:
    tensor = parameter.as_tensor() if isinstance(parameter, Value) else torch.tensor(parameter)
    if tensor is None:
        return None
    return tensor.reshape([1] * len(shape) if tensor.numel() == 1 else [upper(n) for n in shape])


def _dequantized(flow: Dataflow, operation: Dequantize) -> Weight | None:
    inner, grid = weight_behind(flow, operation.source), operation.blocks.grid
    scales, zeros = _grid(operation.scale, grid), _grid(operation.zero_point, grid)
    if inner is None or scales is None or zeros is None or inner.scales is not None:
        return None
    if operation.zero_point == 0:
        return replace(inner, scales=scales)
    plain = inner.zeros is None and inner.codebook is None
    return replace(inner, scales=scales, zeros=zeros) if plain else None


def _looked_up(operation: DecodeCodebook) -> Weight | None:
    codes, codebook = operation.source.as_tensor(), operation.codebook.as_tensor()
    if codes is None or codebook is None or operation.entries > 256:
        return None
    low, high = (0, 0) if codes.is_meta else integer_range(codes)
    return (
        Weight(codes, codebook=codebook[..., 0]) if 0 <= low <= high < operation.entries else None
    )


def _computed(flow: Dataflow, term: Term) -> Weight | None:
    """Casts, and `(codes - zero) * scale` written out."""
    if isinstance(term, Value):
        return (
            weight_behind(flow, term)
            if term.format.bits == 32 or term.as_tensor() is not None
            else None
        )
    if not isinstance(term, Call) or (inner := _computed(flow, term.arguments[0])) is None:
        return None
    if term.function == "to_float":
        return inner
    table = constant_of(term.arguments[-1], inner.codes.dim())
    if table is None or inner.scales is not None:
        return None
    if term.function == "sub" and inner.zeros is None and inner.codebook is None:
        return replace(inner, zeros=table)
    return replace(inner, scales=table) if term.function == "mul" else None


def _matrix(weight: Weight) -> Matrix | None:
    """From [columns, taps, depth]."""
    codes = weight.codes
    tables = [t for t in (weight.scales, weight.zeros) if t is not None]
    if codes.numel() == 0 or any(t.shape[2] not in (1, weight.groups) for t in tables):
        return None
    if weight.groups > 1 and codes.shape[2] // weight.groups % 4:
        return None
    if not codes.is_floating_point() and codes.dtype.itemsize > 1 and weight.codebook is None:
        low, high = (0, 256) if codes.is_meta else integer_range(codes)
        if high - low > 255:
            return None
    return Matrix.of(weight)


def linear_matrix(flow: Dataflow, value: Value) -> Matrix | None:
    """From [columns, depth]."""
    weight = weight_behind(flow, value)
    return _matrix(weight.map(lambda table: table.unsqueeze(1))) if weight else None


def _per_channel(flow: Dataflow, value: Value, axis: int) -> Weight | None:
    weight = weight_behind(flow, value)
    if weight is None or weight.codebook is not None:
        return None
    tables = [t for t in (weight.scales, weight.zeros) if t is not None]
    whole = weight.zeros is None or not weight.zeros.is_floating_point()
    return weight if whole and all(t.numel() == t.shape[axis] for t in tables) else None


def _convolution_matrix(
    flow: Dataflow, value: Value, transposed: bool, groups: int
) -> Matrix | None:
    weight = _per_channel(flow, value, int(transposed))
    if weight is None:
        return None
    weight = weight.map(lambda table: table.transpose(0, 1) if transposed else table).per_row()

    def arrange(table: torch.Tensor) -> torch.Tensor:
        """To [columns, taps, channels], with whole quads of columns in each group."""
        if transposed:
            parts = table.expand(-1, max(table.shape[1], groups), -1, -1).unflatten(1, (groups, -1))
            parts = parts.transpose(0, 1)
        else:
            parts = table.unflatten(0, (groups, -1))
        parts = torch.cat([parts, *[parts[:, :1]] * (-parts.shape[1] % 4 * (groups > 1))], 1)
        return parts.flatten(0, 1).flatten(2).transpose(1, 2)

    matrix = _matrix(weight.map(arrange))
    return matrix if matrix and matrix.has_whole_zeros else None


def absorb_weights(flow: Dataflow) -> None:
    matrices: dict[object, Matrix | None] = {}  # a weight that is used twice is packed once
    for task, product in flow.each(Matmul):
        weight, geometry = product.weight, product.geometry
        if isinstance(weight, Value) and (geometry or weight.shape[0] == 1):
            key = weight, geometry and geometry.transposed, product.groups
            if key not in matrices and geometry:
                matrices[key] = _convolution_matrix(
                    flow, weight, geometry.transposed, product.groups
                )
            elif key not in matrices:
                matrices[key] = linear_matrix(flow, select(weight, 0, 0))
            flow.replace(task, replace(product, weight=matrices[key] or weight))
    for task, window in flow.each(Window):
        if isinstance(window.weight, Value) and (codes := _per_channel(flow, window.weight, 0)):
            flow.replace(task, replace(window, weight=codes.per_row()))
