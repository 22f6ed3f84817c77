"""What a guard can ask of a device. serialization/plan.fbs gives the runtime the same lists."""

from dataclasses import dataclass
from enum import Enum, IntFlag


class DeviceClass(Enum):
    ANY = "Any"  # the `baseline` tuning, which uses no optional feature
    SOFTWARE = "Software"
    MOBILE = "Mobile"  # but for the two that have classes of their own
    DESKTOP = "Desktop"  # discrete
    ADRENO = "Adreno"
    MALI = "Mali"
    INTEGRATED = "Integrated"


class Feature(IntFlag):
    """A tuning uses one only where the device accelerates it."""

    NONE = 0
    INTEGER_DOT = 1  # of four packed signed bytes
    MIXED_DOT = 2  # of signed with unsigned ones
    FLOAT16 = 4  # arithmetic
    SUBGROUPS = 8  # shuffles, in subgroups that are full
    COOPERATIVE_MATRIX = 16


class MatrixType(Enum):
    INT8 = "Int8"  # with int32 sums
    FLOAT16 = "Float16"  # with fp32 sums


@dataclass(frozen=True)
class MatrixShape:
    """Of one cooperative multiplication, [m, k] times [k, n]."""

    m: int
    n: int
    k: int
    operands: MatrixType
