"""Tile and workgroup sizes for each class of device.

The software row is measured on lavapipe. The GPU rows follow published practice.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tile:
    """A workgroup of matmul.comp."""

    rows: int  # per thread
    column_lanes: int
    row_lanes: int = 1
    team: int = 1  # threads that share out the depth
    quads: int = 1  # of columns, per thread
    depth: int = 4  # that one pass of the innermost loop covers, where the weights allow

    @property
    def workgroup(self) -> int:
        return self.column_lanes * self.row_lanes * self.team


@dataclass(frozen=True)
class Tuning:
    device_class: str  # a name from DeviceClass in plan.fbs
    workgroup: int
    quads: int  # per thread, in conversions
    team: int  # threads that reduce one segment through shared memory
    team_quads: int  # per thread, in reductions
    row_team: int  # threads that share one row of a norm, a softmax or an attention
    vector: Tile
    tile: Tile
    tall: Tile  # where there are always many rows
    vector_rows: int  # up to this many rows take the matrix-vector kernel
    queries: int  # that one workgroup attends with
    pixels: int  # per thread, in a depthwise convolution


SOFTWARE = Tuning(
    "Software",
    workgroup=128,
    quads=8,
    team=1,
    team_quads=64,
    row_team=8,
    vector=Tile(1, 8),
    tile=Tile(8, 8, depth=16),
    tall=Tile(16, 8, depth=8),
    vector_rows=2,
    queries=4,
    pixels=4,
)
DESKTOP = Tuning(
    "Desktop",
    workgroup=128,
    quads=2,
    team=128,
    team_quads=32,
    row_team=128,
    vector=Tile(1, 8, team=16),
    tile=Tile(8, 32, row_lanes=4),
    tall=Tile(8, 16, row_lanes=8),
    vector_rows=8,
    queries=8,
    pixels=4,
)
MOBILE = Tuning(
    "Mobile",
    workgroup=64,
    quads=4,
    team=64,
    team_quads=32,
    row_team=64,
    vector=Tile(1, 8, team=8),
    tile=Tile(4, 16, row_lanes=4),
    tall=Tile(4, 16, row_lanes=4),
    vector_rows=4,
    queries=4,
    pixels=4,
)

# The last row also serves any device that no other row names.
TUNINGS = (SOFTWARE, DESKTOP, MOBILE)
