"""Pools, upsampling and any depthwise convolution, a quad of channels a thread: window.comp."""

from collections.abc import Iterator
from dataclasses import dataclass

from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.emission.family import KernelFamily, candidate_for
from vkq.backend.emission.window_problem import WindowProblem, each_piece
from vkq.backend.ir.sizes import ceil_div
from vkq.backend.operations.window import Mode, Window
from vkq.backend.target.tuning import Tuning


@dataclass(frozen=True)
class PixelTile:
    pixels: int  # per thread
    workgroup: int


@candidate_for(Window)
class WindowKernel(KernelFamily[WindowProblem, PixelTile]):
    def configurations(self, problem: WindowProblem, tuning: Tuning) -> list[PixelTile]:
        # Several pixels pay only where they share the loads of weights.
        has_weights = problem.operation.mode == Mode.DEPTHWISE
        return [PixelTile(tuning.depthwise_pixels if has_weights else 1, tuning.workgroup)]

    def emit(self, problem: WindowProblem, tile: PixelTile) -> Iterator[Dispatch]:
        for piece in each_piece(problem, "window"):
            own: Arguments = {"PIXELS": tile.pixels, "row_count": piece.rows}
            yield launch(
                piece.kernel,
                problem.arguments | piece.arguments | own,
                threads=ceil_div(piece.rows, tile.pixels) * piece.quads,
                workgroup=tile.workgroup,
                cost=piece.rows * piece.quads * problem.operation.geometry.taps,
            )
