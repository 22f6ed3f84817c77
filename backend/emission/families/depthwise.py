"""Depthwise convolutions with small windows, some pixels of a row to a thread: depthwise.comp."""

from collections.abc import Iterator

from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.emission.arguments import image_arguments
from vkq.backend.emission.family import KernelFamily, candidate_for
from vkq.backend.emission.window_problem import PixelTile, WindowProblem, each_piece
from vkq.backend.ir.sizes import ceil_div, upper_bound
from vkq.backend.operations.window import Mode, Window
from vkq.backend.target.tuning import Tuning

_WIDEST_WINDOW, _LONGEST_STRIDE = 7, 2
_HELD_QUADS = 11  # the sums and the weights that fit in a thread's registers


@candidate_for(Window)
class Depthwise(KernelFamily[WindowProblem, PixelTile]):
    priority = 1

    def configurations(self, problem: WindowProblem, tuning: Tuning) -> list[PixelTile]:
        window, geometry = problem.operation, problem.operation.geometry
        if window.mode != Mode.DEPTHWISE or window.multiplier > 1 or geometry.dilation[1] > 1:
            return []
        if geometry.size[1] > _WIDEST_WINDOW or geometry.stride[1] > _LONGEST_STRIDE:
            return []
        if window.scaling and not float(window.scaling[1]).is_integer():  # see centred_bytes()
            return []
        most = min(tuning.depthwise_pixels, _HELD_QUADS - geometry.size[1])
        width = max(upper_bound(geometry.output[1]), 1)
        pixels = upper_bound(ceil_div(width, ceil_div(width, most)))  # shared out evenly
        return [PixelTile(pixels, tuning.workgroup)]

    def emit(self, problem: WindowProblem, tile: PixelTile) -> Iterator[Dispatch]:
        geometry = problem.operation.geometry
        height, width = geometry.output
        row_tiles = ceil_div(width, tile.pixels)
        common = problem.arguments | image_arguments(geometry, problem.views["source"])
        for piece in each_piece(problem, "depthwise"):
            own: Arguments = {
                "PIXELS": tile.pixels,
                "TAPS_X": geometry.size[1],
                "STRIDE_X": geometry.stride[1],
                "channel_quads": divisor(piece.quads),
                "row_tiles": divisor(row_tiles),
                "output_height": divisor(height),
                "output_width": width,
                "image_count": piece.images,
                "taps_y": geometry.size[0],
                "stride_y": geometry.stride[0],
                "dilation_y": geometry.dilation[0],
            }
            yield launch(
                piece.kernel,
                common | piece.arguments | own,
                threads=piece.images * height * row_tiles * piece.quads,
                workgroup=tile.workgroup,
                cost=piece.rows * piece.quads * geometry.taps,
            )
