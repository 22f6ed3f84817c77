"""Tile and workgroup sizes for each class of device.

The software row is measured on lavapipe. The GPU rows follow published practice.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    device_class: str  # a name from DeviceClass in plan.fbs
    workgroup: int
    quads: int  # per thread, in conversions
    team: int  # threads that reduce one segment through shared memory
    team_quads: int  # per thread, in reductions


SOFTWARE = Tuning("Software", workgroup=128, quads=8, team=1, team_quads=64)
DESKTOP = Tuning("Desktop", workgroup=128, quads=2, team=128, team_quads=32)
MOBILE = Tuning("Mobile", workgroup=64, quads=4, team=64, team_quads=32)

# The last row also serves any device that no other row names.
TUNINGS = (SOFTWARE, DESKTOP, MOBILE)
