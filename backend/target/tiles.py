"""The settings of a product kernel, which each tuning fills in."""

from dataclasses import dataclass
from enum import Enum, IntEnum

from vkq.backend.target.features import Feature, MatrixShape


class Arithmetic(Enum):
    """How a kernel multiplies. Each is a variant of its shader, with this suffix and feature."""

    FLOAT = "", Feature.NONE
    HALF = "_half", Feature.FLOAT16
    SIGNED_DOT = "_dot", Feature.INTEGER_DOT
    MIXED_DOT = "_mixed", Feature.MIXED_DOT

    def __init__(self, suffix: str, feature: Feature) -> None:
        self.suffix = suffix
        self.feature = feature

    @property
    def is_integer(self) -> bool:
        return self in (Arithmetic.SIGNED_DOT, Arithmetic.MIXED_DOT)


class Unpacking(IntEnum):
    """How a kernel turns a signed code into a float. See matmul/weights.glsl."""

    SHIFTS = 0
    BYTES = 1
    MANTISSA = 2
    PAIRS = 3


@dataclass(frozen=True)
class Tile:
    """How a workgroup shares out a product. A thread sums `rows` by `columns` in registers."""

    arithmetic: Arithmetic
    rows: int
    columns: int
    threads_n: int  # across the columns
    threads_m: int = 1  # down the rows
    split_k: int = 1  # threads that share out K, and add up their sums at the end
    unroll_k: int = 32  # how much of K one pass of the innermost loop covers, if the weights allow
    unpacking: Unpacking = Unpacking.SHIFTS
    # Whether fp32 arithmetic scales each weight, and not each group's sums. It saves registers.
    scales_weights: bool = False
    # Whether it picks a codebook's entries by logic, where loading them would be slow.
    selects_entries: bool = False
    reads_texels: bool = False  # whether the weights and the source come through texel buffers

    def __post_init__(self) -> None:
        # After an overflow, a thread in fp16 goes its own way, and would miss split-K's barrier.
        assert self.split_k == 1 or self.arithmetic != Arithmetic.HALF

    @property
    def features(self) -> Feature:
        texels = Feature.TEXEL_BUFFERS if self.reads_texels else Feature.NONE
        return self.arithmetic.feature | texels

    @property
    def workgroup(self) -> int:
        return self.threads_n * self.threads_m * self.split_k


@dataclass(frozen=True)
class MatrixUnit:
    """A kind of hardware for cooperative matrices."""

    shape: MatrixShape
    subgroup_size: int
    round_k: int  # the most of K that a workgroup stages between two barriers
