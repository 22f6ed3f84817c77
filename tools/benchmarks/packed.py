"""A linear layer in each of others' quantized formats, beside vkq's own of the same width."""

from collections.abc import Callable

import gguf
import numpy as np
import torch
from torch.nn import Module

import vkq
from tools.benchmarks.measure import Run, Timer, alternate
from tools.benchmarks.peers import execute_timer
from tools.packed_formats import FORMATS, with_weight
from vkq._models.checkpoints.gguf_blocks import coded_weight
from vkq._quantize.layers import hold_codes
from vkq.recipes import quantize

_SIDE = 2048
_OF_EIGHT_BITS = ("_scaled_mm", "MXFP8")
_TUNINGS = ("vkq", "vkq, mobile tuning")


def layers(run: Run) -> None:
    """Each is timed as it comes, with any kernels that quantize its input."""
    weight, row = torch.randn(_SIDE, _SIDE) / 20, torch.randn(1, _SIDE)
    makers: dict[str, Callable[[], Module]] = {
        **{name: lambda make=make: make(weight).layer for name, make in FORMATS.items()},
        "GGUF's Q2_K": lambda: _from_gguf("Q2_K"),
        "GGUF's TQ2_0": lambda: _from_gguf("TQ2_0"),
    }

    def timers(layer: Module) -> dict[str, Timer]:
        pte = bytes(vkq.export(layer, (row,)).buffer)
        return {tuning: execute_timer(pte, [row], tuning) for tuning in _TUNINGS}

    own = {scheme: timers(quantize(with_weight(weight), scheme)) for scheme in ("4w", "8w")}
    columns = "Format", "Beside", "Its ms", "The scheme's ms", "Ratio (at most 1.5)"
    run.table("One row of a 2048x2048 linear", *columns, "With the mobile tuning")
    for name, make in makers.items():
        scheme, theirs = "8w" if name in _OF_EIGHT_BITS else "4w", timers(make())
        plain, mobile = (
            alternate({name: theirs[each], scheme: own[scheme][each]}, 5 * run.calls)
            for each in _TUNINGS
        )
        verdict = run.at_most(name, plain[name] / plain[scheme], 1.5)
        ratio = f"{mobile[name] / mobile[scheme]:.2f}x"
        run.row(name, scheme, plain[name], plain[scheme], verdict, ratio)


def _from_gguf(name: str) -> Module:
    """Any bytes below 32 are a block with modest scales."""
    kind = gguf.GGMLQuantizationType[name]
    shape = gguf.quant_shape_to_byte_shape((_SIDE, _SIDE), kind)
    data = np.random.default_rng(0).integers(1, 32, shape, np.uint8)
    tensor = gguf.ReaderTensor(name, kind, None, 0, 0, 0, data, None)
    layer = with_weight(torch.from_numpy(gguf.dequantize(data, kind)))
    hold_codes(layer, coded_weight(tensor, layer.weight))
    return layer
