"""A window that slides over an image. See geometry.glsl."""

from dataclasses import dataclass

from vkq.backend.codegen.dispatch import Argument
from vkq.backend.codegen.index_map import divisor
from vkq.backend.ir.sizes import Shape
from vkq.backend.ir.values import Value


@dataclass(frozen=True)
class Geometry:
    """Each pair is (height, width)."""

    output: Shape
    size: tuple[int, ...] = (1, 1)
    stride: tuple[int, ...] = (1, 1)
    padding: Shape = (0, 0)  # before the image; the output's size implies that after it
    dilation: tuple[int, ...] = (1, 1)
    transposed: bool = False

    @property
    def taps(self) -> int:
        return self.size[0] * self.size[1]

    def arguments(self, source: Value) -> dict[str, Argument]:
        """The source ends with [height, width, channels]."""
        return {
            "output_size": [*divisor(self.output[1]), *divisor(self.output[0])],
            "stride": [*divisor(self.stride[1]), *divisor(self.stride[0])],
            "taps": [*divisor(self.size[1]), self.taps],
            "input_size": source.shape[-2:-4:-1],
            "pixel_strides": source.strides[-2:-4:-1],
            "padding": self.padding[::-1],
            "dilation": self.dilation[::-1],
        }
