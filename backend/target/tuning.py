"""Tile and workgroup sizes: a table for each class of device.

The software table is measured on lavapipe. The GPU tables follow published practice.
"""

from dataclasses import dataclass

from vkq.backend.target.features import DeviceClass, Feature


@dataclass(frozen=True)
class Tile:
    """How a workgroup shares out a product. A thread sums `rows` rows by four columns."""

    rows: int
    threads_n: int  # across the columns
    threads_m: int = 1  # down the rows
    split_k: int = 1  # threads that share out K, and add up their sums at the end
    unroll_k: int = 4  # how much of K one pass of the innermost loop covers, if the weights allow

    @property
    def workgroup(self) -> int:
        return self.threads_n * self.threads_m * self.split_k


@dataclass(frozen=True)
class Tuning:
    device_class: DeviceClass
    features: Feature  # those that are worth a kernel of their own on this class
    workgroup: int  # of kernels that ask for no particular size
    conversion_quads: int  # per thread, in quantize and dequantize
    reduction_team: int  # threads that reduce one segment through shared memory
    reduction_quads: int  # per thread
    row_team: int  # threads that share one row of a norm, a softmax or an attention
    vector_tile: Tile
    vector_rows: int  # up to this M, a product takes the matrix-vector tile
    matrix_tile: Tile
    tall_tile: Tile  # where M is always large
    attention_queries: int  # per workgroup
    depthwise_pixels: int  # per thread


SOFTWARE = Tuning(
    DeviceClass.SOFTWARE,
    features=Feature.NONE,
    workgroup=128,
    conversion_quads=8,
    reduction_team=1,
    reduction_quads=64,
    row_team=8,
    vector_tile=Tile(rows=1, threads_n=8),
    vector_rows=2,
    matrix_tile=Tile(rows=8, threads_n=8, unroll_k=16),
    tall_tile=Tile(rows=16, threads_n=8, unroll_k=8),
    attention_queries=4,
    depthwise_pixels=4,
)
DESKTOP = Tuning(
    DeviceClass.DESKTOP,
    features=Feature.INTEGER_DOT,
    workgroup=128,
    conversion_quads=2,
    reduction_team=128,
    reduction_quads=32,
    row_team=128,
    vector_tile=Tile(rows=1, threads_n=8, split_k=16),
    vector_rows=8,
    matrix_tile=Tile(rows=8, threads_n=32, threads_m=4),
    tall_tile=Tile(rows=8, threads_n=16, threads_m=8),
    attention_queries=8,
    depthwise_pixels=4,
)
MOBILE = Tuning(
    DeviceClass.MOBILE,
    features=Feature.INTEGER_DOT,
    workgroup=64,
    conversion_quads=4,
    reduction_team=64,
    reduction_quads=32,
    row_team=64,
    vector_tile=Tile(rows=1, threads_n=8, split_k=8),
    vector_rows=4,
    matrix_tile=Tile(rows=4, threads_n=16, threads_m=4),
    tall_tile=Tile(rows=4, threads_n=16, threads_m=4),
    attention_queries=4,
    depthwise_pixels=4,
)

# Serves its own class, and any device that no other table names.
DEFAULT_TUNING = MOBILE
OTHER_TUNINGS = (SOFTWARE, DESKTOP)
