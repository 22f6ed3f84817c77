"""A window that slides over an image."""

from dataclasses import dataclass

from vkq.backend.ir.sizes import Shape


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
        """The positions in the window."""
        return self.size[0] * self.size[1]
