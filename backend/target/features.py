"""What a guard can ask of a device. serialization/plan.fbs gives the runtime the same lists."""

from dataclasses import dataclass
from enum import Enum

from vkq._format import Feature as Feature


class DeviceClass(Enum):
    ANY = "Any"  # the `baseline` tuning, which uses no optional feature
    SOFTWARE = "Software"
    MOBILE = "Mobile"  # but for the two that have classes of their own
    DESKTOP = "Desktop"  # discrete
    ADRENO = "Adreno"
    MALI = "Mali"
    INTEGRATED = "Integrated"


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
