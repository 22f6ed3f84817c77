"""Depthwise convolution, pooling and upsampling. See window.comp."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import torch

from vkq.backend.codegen.binding import UNUSED, bind, pieces
from vkq.backend.codegen.dispatch import Argument, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.ir.builder import PlanBuilder
from vkq.backend.ir.formats import float_bits
from vkq.backend.ir.sizes import ceil_div, upper
from vkq.backend.ir.values import Value, compact, constant
from vkq.backend.ir.views import permute, split
from vkq.backend.operations.epilogue import Weighted, epilogue_arguments
from vkq.backend.operations.geometry import Geometry
from vkq.backend.operations.pointwise import in_order, in_quads, reshape
from vkq.backend.target.tuning import Tuning
from vkq.backend.weights.matrix import Weight


class Mode(IntEnum):
    DEPTHWISE = 0
    MAX_POOL = 1
    AVERAGE_POOL = 2
    ADAPTIVE_POOL = 3
    NEAREST = 4
    BILINEAR = 5


@dataclass(frozen=True)
class Window(Weighted):
    source: Value  # [images, height, width, channels]
    mode: Mode
    geometry: Geometry
    weight: Value | Weight | None = None  # [channels, 1, height, width]
    multiplier: int = 1
    scaling: tuple[float, float] | None = None  # if the source holds codes
    divisor: int = 0  # of an average; 0 to count
    counts_padding: bool = False
    zoom: tuple[float, float] = (0.0, 0.0)  # input pixels per output pixel; 0 to use the sizes
    aligns_corners: bool = False

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        source = in_quads(plan, self.source)
        images, quads = source.shape[0], ceil_div(results[0].shape[1], 4)
        pixels = self.geometry.output[0] * self.geometry.output[1]
        views = [split(each, 0, images, pixels) for each in (results[0], self.operand(results[0]))]
        scale, zero = self.scaling or (1, 0)
        shared: dict[str, Argument] = {
            **self.geometry.arguments(source),
            **self._weights(plan),
            "MODE": self.mode,
            "MULTIPLIER": self.multiplier,
            "SOURCE_FORMAT": source.format,
            "row_quads": divisor(quads),
            "zoom": [float_bits(each) for each in self.zoom[::-1]],
            "source_scale": float(scale),
            "source_zero": float(zero),
            "divisor": self.divisor,
            "counts_padding": self.counts_padding,
            "aligns_corners": self.aligns_corners,
        }

        def dispatches(tuning: Tuning) -> Iterator[Dispatch]:
            each = tuning.pixels if self.mode == Mode.DEPTHWISE else 1
            for some, *written in pieces([source, *views], [0]):
                rows, bound = some.shape[0] * pixels, bind(some)
                flat = (v.view([1, rows, v.shape[2]], [0, *v.strides[1:]]) for v in written)
                kernel, finishing = epilogue_arguments("window", self.epilogue, *flat)
                own: dict[str, Argument] = {
                    "PIXELS": each,
                    "source": bound.region,
                    "source_images": [bound.offset, some.strides[0]],
                    "row_count": rows,
                }
                yield launch(
                    kernel,
                    shared | finishing | own,
                    threads=ceil_div(rows, each) * quads,
                    workgroup=tuning.workgroup,
                    cost=rows * quads * self.geometry.taps,
                )

        plan.tuned(dispatches)

    def _weights(self, plan: PlanBuilder) -> dict[str, Argument]:
        if self.weight is None:
            return {"weights": UNUSED, "columns": UNUSED}
        channels, factors, weight = (
            upper(self.source.shape[3]) * self.multiplier,
            self.affine.factors,
            self.weight,
        )
        if isinstance(weight, Weight):
            codes = weight.codes if weight.zeros is None else weight.codes.int() - weight.zeros
            factors = (
                factors if weight.scales is None else factors * weight.scales.flatten().float()
            )
            taps = codes.flatten(1).T
            table = compact(
                constant(torch.cat([taps, taps.new_zeros(len(taps), -channels % 4)], 1))
            )
        else:
            taps_first = permute(reshape(plan, weight, [channels, self.geometry.taps]), [1, 0])
            table = in_order(plan, in_quads(plan, taps_first, 4))
        terms = torch.stack([factors.expand(channels), self.affine.biases.expand(channels)])
        terms = torch.nn.functional.pad(terms, (0, -channels % 4)).view(2, -1, 4).transpose(0, 1)
        return {"weights": table, "WEIGHT_FORMAT": table.format, "columns": constant(terms.float())}
