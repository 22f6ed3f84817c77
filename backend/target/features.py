"""What a guard can ask of a device. serialization/plan.fbs gives the runtime the same lists."""

from enum import Enum, IntFlag


class DeviceClass(Enum):
    ANY = "Any"
    SOFTWARE = "Software"
    MOBILE = "Mobile"
    DESKTOP = "Desktop"


class Feature(IntFlag):
    NONE = 0
    INTEGER_DOT = 1  # of four packed signed bytes, where the device accelerates it
