"""One pass of an antialiased resize."""

from dataclasses import dataclass

from vkq.backend.ir.operation import Operation
from vkq.backend.ir.sizes import Size
from vkq.backend.ir.values import Value


@dataclass(frozen=True)
class Resample(Operation):
    """Gives an image the result's height, or its width."""

    source: Value  # [images, channels, height, width]
    dimension: int
    step_bits: Size  # of an fp32: the source's pixels for each of the result's
    is_cubic: bool
    gives_bytes: bool
