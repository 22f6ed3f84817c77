"""Between codes and the entries of a codebook, with one codebook for each block."""

from dataclasses import dataclass

from vkq.backend.ir.operation import Operation
from vkq.backend.ir.values import Value
from vkq.backend.operations.blocks import Blocks

BAD_CODE = "a code lies outside its codebook"


@dataclass(frozen=True)
class Coded(Operation):
    source: Value
    codebook: Value  # the grid of blocks, then [entries, width]
    blocks: Blocks  # of codes

    @property
    def entries(self) -> int:
        assert isinstance(self.codebook.shape[-2], int)
        return self.codebook.shape[-2]

    @property
    def width(self) -> int:
        assert isinstance(self.codebook.shape[-1], int)
        return self.codebook.shape[-1]


@dataclass(frozen=True)
class DecodeCodebook(Coded):
    """Each code becomes its entry."""


@dataclass(frozen=True)
class EncodeCodebook(Coded):
    """Each run of `width` values becomes the code of the nearest entry."""
