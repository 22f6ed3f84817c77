"""Puts the operands of a depthwise convolution, a pool or an upsampling as kernels read them."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from vkq.backend.codegen.binding import UNUSED, bind, pieces
from vkq.backend.codegen.dispatch import Arguments
from vkq.backend.codegen.reflection import Kernel
from vkq.backend.emission.arguments import epilogue_arguments, epilogue_operand
from vkq.backend.emission.bands import in_bands
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import prepares
from vkq.backend.ir.sizes import Size, ceil_div, product, upper_bound
from vkq.backend.ir.values import Value, compact, constant
from vkq.backend.ir.views import permute, split
from vkq.backend.operations.layouts import in_order, in_quads, reshape
from vkq.backend.operations.window import Mode, Window
from vkq.backend.weights.matrix import Weight


@dataclass(frozen=True)
class WindowProblem:
    operation: Window
    # The source; and the target and the epilogue's operand, as [images, pixels, channels].
    views: dict[str, Value]
    arguments: Arguments  # those that both kernels take


@dataclass(frozen=True)
class PixelTile:
    pixels: int  # per thread
    workgroup: int


@dataclass(frozen=True)
class Piece:
    """Some whole images, which fit in a binding."""

    kernel: Kernel
    arguments: Arguments  # its source, its target and the epilogue
    images: Size
    rows: Size  # the pixels of the result
    quads: Size  # of channels


@prepares(Window)
def _prepare(emitter: Emitter, window: Window, result: Value) -> Iterator[WindowProblem]:
    # The other modes, like an average beside padding, depend on the size of the whole image.
    is_plain_average = window.mode == Mode.AVERAGE_POOL and window.geometry.padding == (0, 0)
    if window.mode in (Mode.DEPTHWISE, Mode.MAX_POOL) or is_plain_average:
        for band, (part,) in in_bands(window, (result,)):
            yield _problem(emitter, band, part)
    else:
        yield _problem(emitter, window, result)


def _problem(emitter: Emitter, window: Window, result: Value) -> WindowProblem:
    source = in_quads(emitter, window.source)
    images, pixels = source.shape[0], product(window.geometry.output)
    views = {
        "source": source,
        "target": split(result, 0, images, pixels),
        "operand": split(epilogue_operand(window.epilogue, result), 0, images, pixels),
    }
    weights, column_terms = _depthwise_tables(emitter, window)
    scale, zero = window.scaling or (1, 0)
    arguments: Arguments = {
        "SOURCE_FORMAT": source.format,
        "WEIGHT_FORMAT": weights.format,
        "weights": weights,
        "columns": column_terms,
        "source_scale": scale,
        "source_zero": zero,
    }
    return WindowProblem(window, views, arguments)


def _depthwise_tables(emitter: Emitter, window: Window) -> tuple[Value, Value]:
    """The weights as [taps, channels], and each quad of channels' factors and biases."""
    weight, factors = window.weight, window.affine.factors
    if weight is None:
        return UNUSED, UNUSED
    channels = upper_bound(window.source.shape[3]) * window.multiplier
    padding = -channels % 4
    if isinstance(weight, Weight):
        codes = weight.codes if weight.zeros is None else weight.codes.int() - weight.zeros
        if weight.scales is not None:
            factors = factors * weight.scales.flatten().float()
        taps = codes.flatten(1).T
        table = compact(constant(torch.cat([taps, taps.new_zeros(len(taps), padding)], 1)))
    else:
        taps_first = permute(reshape(emitter, weight, [channels, window.geometry.taps]), [1, 0])
        table = in_order(emitter, in_quads(emitter, taps_first, 4))
    terms = torch.stack([factors.expand(channels), window.affine.biases.expand(channels)])
    by_quad = torch.nn.functional.pad(terms, (0, padding)).view(2, -1, 4).transpose(0, 1)
    return table, constant(by_quad.float())


def each_piece(problem: WindowProblem, kernel_name: str) -> Iterator[Piece]:
    for views in pieces(problem.views, [0]):
        images, pixels, channels = views["target"].shape
        rows = images * pixels
        target, operand = (
            views[name].view([1, rows, channels], [0, *views[name].strides[1:]])
            for name in ("target", "operand")
        )
        epilogue = problem.operation.epilogue
        kernel, arguments = epilogue_arguments(kernel_name, epilogue, target, operand)
        source = bind(views["source"])
        arguments["source"] = source.region
        arguments["source_images"] = [source.offset, views["source"].strides[0]]
        yield Piece(kernel, arguments, images, rows, ceil_div(channels, 4))
