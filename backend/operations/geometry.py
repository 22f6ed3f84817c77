"""A window that slides over an image."""

from dataclasses import dataclass

from vkq.backend.ir.sizes import Shape, at_most


@dataclass(frozen=True)
class Geometry:
    """Each pair is (height, width)."""

    output: Shape
    size: tuple[int, ...] = (1, 1)
    stride: tuple[int, ...] = (1, 1)
    padding: Shape = (0, 0)  # before the image; the output's size implies that after it
    dilation: tuple[int, ...] = (1, 1)
    transposed: bool = False

    def leaves_image(self, image: Shape) -> bool:
        """Whether a tap may fall outside an image of this height and width."""
        if self.transposed or self.padding != (0, 0):
            return True
        axes = zip(self.output, self.stride, self.size, self.dilation, image, strict=True)
        return any(
            at_most((output - 1) * stride + (taps - 1) * dilation + 1, extent) != 1
            for output, stride, taps, dilation, extent in axes
        )

    @property
    def taps(self) -> int:
        """The positions in the window."""
        return self.size[0] * self.size[1]
