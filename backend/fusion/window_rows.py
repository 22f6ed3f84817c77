"""A fast way for convolutions with very few input channels, such as a network's first."""

from dataclasses import replace
from math import gcd

from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.formats import FLOAT32
from vkq.backend.ir.operation import Task
from vkq.backend.ir.sizes import Size, lower_bound, maximum, round_up
from vkq.backend.ir.terms import Literal
from vkq.backend.ir.values import empty
from vkq.backend.ir.views import has_aligned_rows
from vkq.backend.operations.geometry import Geometry
from vkq.backend.operations.layouts import padded_to
from vkq.backend.operations.matmul import Matmul
from vkq.backend.operations.pointwise import Pointwise
from vkq.backend.weights.matrix import Matrix, codes_per_packet

_MOST_CHANNELS = 8
_RUN = 16  # codes in one load


def join_window_rows(flow: Dataflow) -> None:
    """Takes a window's row as one tap, since its pixels lie side by side.

        y = conv(x[H, W, 3], 7x7)   ->      p = x with its padding around it, as [H + 6, W + 6, 4]
                                            y = conv(p seen as [H + 6, outputs across, 32], 7x1)

    With three channels, finding each tap's pixel would cost more than its products. Such an image
    needs a copy anyway, for its pixels to start at whole quads. Runs once the weights and the
    source are settled, and before elementwise fusion, which merges the copy with a quantize.
    """
    for task, matmul in flow.each(Matmul):
        geometry, matrix = matmul.geometry, matmul.weight
        if geometry and isinstance(matrix, Matrix) and _has_thin_rows(matmul, geometry, matrix):
            _join(flow, task, matmul, geometry, matrix)


def _has_thin_rows(matmul: Matmul, geometry: Geometry, matrix: Matrix) -> bool:
    channels = matrix.codes.shape[2]
    needs_a_copy = channels % 4 != 0 or not has_aligned_rows(matmul.source)
    is_plain = matmul.groups == 1 and not geometry.transposed and geometry.dilation[1] == 1
    crops = any(lower_bound(each) < 0 for each in geometry.padding)
    return (
        channels <= _MOST_CHANNELS
        and geometry.size[1] > 1
        and needs_a_copy
        and is_plain
        and not crops
    )


def _join(flow: Dataflow, task: Task, matmul: Matmul, geometry: Geometry, matrix: Matrix) -> None:
    (rows, columns), (row_step, step) = geometry.size, geometry.stride
    channels, packet = matrix.codes.shape[2], codes_per_packet(matrix.format.bits)
    # A patch embedding's windows start at whole quads as they are.
    pixel = (
        channels if step * channels % 4 == columns * channels % 4 == 0 else channels + -channels % 4
    )
    # Codes may be read past the window, where the weights are zero. A float there could be NaN.
    k = columns * pixel
    k += -k % max(packet, _RUN) if matmul.scaling else 0
    if k % packet:
        return

    images, height, width, _ = matmul.source.shape
    out_height, out_width = geometry.output
    top, left = geometry.padding
    height = maximum(
        height + top, (out_height - 1) * row_step + (rows - 1) * geometry.dilation[0] + 1
    )
    needed: Size = maximum(width + left, (out_width - 1) * step - (-k // pixel))
    width = round_up(needed, _RUN // gcd(pixel, _RUN))  # so that every row of pixels starts a run
    _, zero = matmul.scaling or (1.0, 0)
    assert isinstance(zero, int)
    shape = [images, height, width, pixel]
    term = padded_to(matmul.source, [0, top, left, 0], shape, Literal(zero))
    stored = matmul.source.format if matmul.scaling else FLOAT32
    padded = empty(shape, matmul.source.dtype, stored=stored)
    flow.insert_before(task, Pointwise(term), padded, task.origin)

    joined = replace(
        matmul,
        source=padded.view([images, height, out_width, k], [*padded.strides[:2], step * pixel, 1]),
        weight=matrix.with_joined_taps(columns, pixel, k),
        geometry=Geometry(
            geometry.output, (rows, 1), (row_step, 1), dilation=(geometry.dilation[0], 1)
        ),
    )
    flow.replace(task, joined)
