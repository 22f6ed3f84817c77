"""Pools, upsampling and any depthwise convolution, a quad of channels a thread: window.comp."""

from collections.abc import Iterator

from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.emission.arguments import geometry_arguments
from vkq.backend.emission.family import KernelFamily, candidate_for
from vkq.backend.emission.window_problem import PixelTile, WindowProblem, each_piece
from vkq.backend.ir.sizes import ceil_div
from vkq.backend.operations.window import Mode, Window
from vkq.backend.target.tuning import Tuning

_SHARING_PIXELS = 4


@candidate_for(Window)
class WindowKernel(KernelFamily[WindowProblem, PixelTile]):
    def configurations(self, problem: WindowProblem, tuning: Tuning) -> list[PixelTile]:
        # Several pixels pay only where they share the loads of weights.
        has_weights = problem.operation.mode == Mode.DEPTHWISE
        return [PixelTile(_SHARING_PIXELS if has_weights else 1, tuning.workgroup)]

    def emit(self, problem: WindowProblem, tile: PixelTile) -> Iterator[Dispatch]:
        window = problem.operation
        for piece in each_piece(problem, "window"):
            own: Arguments = {
                **geometry_arguments(window.geometry, problem.views["source"]),
                "PIXELS": tile.pixels,
                "MODE": window.mode,
                "MULTIPLIER": window.multiplier,
                "row_count": piece.rows,
                "row_quads": divisor(piece.quads),
                "zoom": window.zoom[::-1],
                "divisor": window.divisor,
                "counts_padding": window.counts_padding,
                "aligns_corners": window.aligns_corners,
            }
            yield launch(
                piece.kernel,
                problem.arguments | piece.arguments | own,
                threads=ceil_div(piece.rows, tile.pixels) * piece.quads,
                workgroup=tile.workgroup,
                cost=piece.rows * piece.quads * window.geometry.taps,
            )
