"""Gives products and convolutions their constant weights as codes."""

from dataclasses import replace
from functools import cache

from vkq.backend.fusion.constant_weights import (
    convolution_matrix,
    linear_matrix,
    per_channel_weight,
)
from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import select
from vkq.backend.operations.matmul import Matmul
from vkq.backend.operations.recurrent_layer import Direction, RecurrentLayer
from vkq.backend.operations.window import Window
from vkq.backend.weights.matrix import Matrix


def absorb_weights(flow: Dataflow) -> None:
    """Lets the kernel decode each weight as it reads it, so that none ever exists as floats.

        weight = dequantize(codes, scales, zeros)
        y      = Matmul(x, weight)      ->      y = Matmul(x, Matrix(codes, scales, zeros))

    Codebooks, casts, transposes and plain floats are taken in too. Runs before the other passes
    on products, which need a Matrix.
    """

    # A weight that is used twice is packed once.
    @cache
    def of_linear(weight: Value) -> Matrix | None:
        is_batched = weight.shape[0] != 1
        return None if is_batched else linear_matrix(flow, select(weight, 0, 0))

    @cache
    def of_convolution(weight: Value, transposed: bool, groups: int) -> Matrix | None:
        return convolution_matrix(flow, weight, transposed, groups)

    for task, matmul in flow.each(Matmul):
        assert isinstance(matmul.weight, Value)
        if matmul.geometry:
            matrix = of_convolution(matmul.weight, matmul.geometry.transposed, matmul.groups)
        else:
            matrix = of_linear(matmul.weight)
        if matrix:
            flow.replace(task, replace(matmul, weight=matrix))
    for task, layer in flow.each(RecurrentLayer):
        directions = tuple(_with_matrix(flow, each) for each in layer.directions)
        flow.replace(task, replace(layer, directions=directions))
    for task, window in flow.each(Window):
        weight = window.weight
        codes = per_channel_weight(flow, weight, axis=0) if isinstance(weight, Value) else None
        if codes and not codes.rounding:
            flow.replace(task, replace(window, weight=codes.per_row()))


def _with_matrix(flow: Dataflow, direction: Direction) -> Direction:
    assert isinstance(direction.weight, Value)
    matrix = linear_matrix(flow, direction.weight)
    if matrix is None or matrix.codebook is not None or matrix.rounding:
        return direction
    return replace(direction, weight=matrix)
