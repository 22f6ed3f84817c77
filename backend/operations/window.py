"""Depthwise convolution, pooling and upsampling."""

from dataclasses import dataclass
from enum import IntEnum

from vkq.backend.ir.values import Value
from vkq.backend.operations.epilogue import WithColumnAffine
from vkq.backend.operations.geometry import Geometry
from vkq.backend.weights.matrix import Weight


class Mode(IntEnum):
    DEPTHWISE = 0
    MAX_POOL = 1
    AVERAGE_POOL = 2
    ADAPTIVE_POOL = 3
    NEAREST = 4
    BILINEAR = 5


@dataclass(frozen=True)
class Window(WithColumnAffine):
    """Treats each channel alone. The result is [images * output pixels, channels]."""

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
