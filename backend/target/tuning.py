"""Tile and workgroup sizes: a table for each class of device.

The software table is timed on lavapipe. The others are chosen by what the GPUs' compilers make of
them (`./dev counts`), and by published practice. A device can try them all: see `vkq tune`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from vkq.backend.target.features import DeviceClass, MatrixShape, MatrixType
from vkq.backend.target.tiles import Arithmetic, MatrixUnit, Tile, Unpacking

FLOAT, HALF, SIGNED_DOT, MIXED_DOT = Arithmetic
SHIFTS, BYTES, MANTISSA, PAIRS = Unpacking


@dataclass(frozen=True)
class Tuning:
    """Of several tiles, a product takes the first that suits its operands and the device."""

    device_class: DeviceClass
    workgroup: int  # of kernels that ask for no particular size
    conversion_quads: int  # per thread, in quantize and dequantize
    reduction_team: int  # threads that reduce one segment through shared memory
    reduction_quads: int  # per thread
    row_workgroup: int  # of attention; and of a norm or a softmax, unless a row needs more threads
    largest_row_team: int  # threads that share such a row
    row_quads: int  # that each of those takes, if there can be enough of them
    kept_quads: int  # the most that one keeps in registers, from pass to pass
    attention_quads: int  # of a head, that one pass of attention's innermost loops covers
    depthwise_pixels: int  # the most for a thread
    token_workgroups: int  # among which one token's attention splits its keys
    token_keys: int  # that a thread of those scores at a time

    vector_rows: int  # a matrix-vector tile serves any M up to this times the tile's rows
    vector_tiles: tuple[Tile, ...]
    busy_threads: int  # a matrix-vector product splits K further until it has this many
    shuffles: bool  # whether split-K adds up within subgroups, where the device can
    matrix_tiles: tuple[Tile, ...]
    # Before those, for weights with one scale a column: their sums need half the registers.
    ungrouped_tiles: tuple[Tile, ...] = ()
    # Likewise for int4 weights, which are cheap enough to load and decode for fewer rows.
    int4_tiles: tuple[Tile, ...] = ()
    few_tokens: int = 8  # up to so many, a call's attention splits its keys too
    busy_tiles: int = 0  # a product with fewer threads than this splits K, whatever its rows
    tall_tile: Tile | None = None  # in place of all these, where M is always large
    shared_tiles: tuple[Tile, ...] = ()
    matrix_units: tuple[MatrixUnit, ...] = ()
    expands_codebooks: bool = False  # to int8, once for all of a product's rows
    texel_buffers: bool = False  # whether each tile in registers has a twin that reads them

    @property
    def name(self) -> str:
        """As the runtime's `tuning` option and export's `gpus` have it."""
        return self.device_class.name.lower()

    def with_twins(self, tiles: Iterable[Tile]) -> list[Tile]:
        """Puts any twin before its tile, which would otherwise leave it no case."""
        ways = (True, False) if self.texel_buffers else (False,)
        return [replace(tile, reads_texels=way) for tile in tiles for way in ways]


# Barriers and unrolling cost lavapipe far more to compile than they save in a call.
SOFTWARE = Tuning(
    DeviceClass.SOFTWARE,
    workgroup=128,
    conversion_quads=8,
    reduction_team=1,
    reduction_quads=64,
    row_workgroup=8,
    largest_row_team=8,
    row_quads=512,
    kept_quads=0,
    attention_quads=1,
    depthwise_pixels=4,
    token_workgroups=4,
    token_keys=4,
    few_tokens=1,
    vector_rows=2,
    vector_tiles=(Tile(FLOAT, 1, 4, threads_n=8, unroll_k=16, selects_entries=True),),
    busy_threads=0,
    shuffles=False,
    matrix_tiles=(Tile(FLOAT, 8, 4, threads_n=8, unroll_k=8),),
    tall_tile=Tile(FLOAT, 16, 4, threads_n=8, unroll_k=8),
)

# Small tiles: V3D's compiler keeps the sums of a larger one in memory.
MOBILE = Tuning(
    DeviceClass.MOBILE,
    workgroup=64,
    conversion_quads=4,
    reduction_team=64,
    reduction_quads=32,
    row_workgroup=64,
    largest_row_team=128,
    row_quads=6,
    kept_quads=8,
    attention_quads=4,
    depthwise_pixels=4,
    token_workgroups=48,
    token_keys=1,
    vector_rows=8,
    vector_tiles=(
        Tile(SIGNED_DOT, 1, 4, threads_n=8, split_k=8),
        Tile(FLOAT, 1, 4, threads_n=8, split_k=8),
    ),
    busy_threads=4096,
    shuffles=True,
    matrix_tiles=(
        Tile(SIGNED_DOT, 2, 4, threads_n=16, threads_m=4),
        Tile(HALF, 2, 4, threads_n=16, threads_m=4, unroll_k=8, unpacking=PAIRS),
        Tile(FLOAT, 4, 4, threads_n=16, threads_m=4, unroll_k=8),
    ),
    ungrouped_tiles=(Tile(SIGNED_DOT, 2, 4, threads_n=16, threads_m=4, unroll_k=16),),
    expands_codebooks=True,
)

# It has many registers, and before the 750 only the mixed dot product.
ADRENO = replace(
    MOBILE,
    device_class=DeviceClass.ADRENO,
    largest_row_team=512,
    busy_tiles=4096,
    depthwise_pixels=8,
    vector_rows=4,
    texel_buffers=True,  # Qualcomm's driver may keep storage buffers out of the texture cache
    vector_tiles=(
        Tile(SIGNED_DOT, 1, 4, threads_n=8, split_k=8),
        Tile(MIXED_DOT, 1, 4, threads_n=8, split_k=8),
        Tile(FLOAT, 1, 4, threads_n=8, split_k=8, unpacking=MANTISSA),
        Tile(SIGNED_DOT, 2, 4, threads_n=8, split_k=8),
        Tile(MIXED_DOT, 2, 4, threads_n=8, split_k=8),
    ),
    matrix_tiles=(
        Tile(SIGNED_DOT, 4, 8, threads_n=16, threads_m=4),
        Tile(MIXED_DOT, 4, 8, threads_n=16, threads_m=4),
        Tile(HALF, 8, 8, threads_n=16, threads_m=4, unpacking=MANTISSA),
        Tile(FLOAT, 4, 8, threads_n=8, threads_m=8, unpacking=MANTISSA),
    ),
    ungrouped_tiles=(
        Tile(SIGNED_DOT, 6, 8, threads_n=8, threads_m=8),
        Tile(MIXED_DOT, 6, 8, threads_n=8, threads_m=8),
    ),
)

# A thread has 64 registers, which these tiles fill. A whole byte becomes a float in one step.
MALI = replace(
    MOBILE,
    device_class=DeviceClass.MALI,
    largest_row_team=512,
    busy_tiles=8192,
    vector_tiles=(
        Tile(SIGNED_DOT, 1, 4, threads_n=8, split_k=8, selects_entries=True),
        Tile(FLOAT, 1, 4, threads_n=8, split_k=8, unpacking=BYTES, selects_entries=True),
    ),
    matrix_tiles=(
        Tile(SIGNED_DOT, 3, 4, threads_n=16, threads_m=4),
        Tile(HALF, 4, 4, threads_n=16, threads_m=4, unpacking=PAIRS),
        Tile(FLOAT, 5, 4, threads_n=32, threads_m=2, unpacking=BYTES, scales_weights=True),
    ),
    ungrouped_tiles=(Tile(SIGNED_DOT, 3, 8, threads_n=8, threads_m=8),),
    int4_tiles=(Tile(SIGNED_DOT, 2, 8, threads_n=8, threads_m=8),),
)

_INT8, _FLOAT16 = MatrixType
DESKTOP = Tuning(
    DeviceClass.DESKTOP,
    workgroup=128,
    conversion_quads=2,
    reduction_team=128,
    reduction_quads=32,
    row_workgroup=128,
    largest_row_team=512,
    row_quads=2,
    kept_quads=8,
    attention_quads=4,
    depthwise_pixels=4,
    token_workgroups=128,
    token_keys=1,
    vector_rows=8,
    vector_tiles=(
        Tile(SIGNED_DOT, 1, 4, threads_n=8, split_k=16),
        Tile(FLOAT, 1, 4, threads_n=8, split_k=16, unpacking=MANTISSA),
    ),
    busy_threads=32_768,
    shuffles=True,
    matrix_tiles=tuple(
        replace(tile, rows=4) if tile.arithmetic == HALF else tile for tile in MOBILE.matrix_tiles
    ),
    shared_tiles=(
        Tile(SIGNED_DOT, 8, 4, threads_n=16, threads_m=8),
        Tile(FLOAT, 8, 8, 16, 8, unroll_k=16, unpacking=MANTISSA, scales_weights=True),
    ),
    matrix_units=(
        MatrixUnit(MatrixShape(16, 16, 32, _INT8), subgroup_size=32, round_k=128),  # NVIDIA
        MatrixUnit(MatrixShape(16, 16, 16, _INT8), subgroup_size=32, round_k=128),  # AMD
        MatrixUnit(MatrixShape(16, 16, 16, _FLOAT16), subgroup_size=32, round_k=64),  # both
        # Lavapipe's, on which the tests check these kernels' answers.
        MatrixUnit(MatrixShape(8, 8, 8, _INT8), subgroup_size=8, round_k=64),
        MatrixUnit(MatrixShape(8, 8, 8, _FLOAT16), subgroup_size=8, round_k=64),
    ),
)

# It has fewer cores to fill than a discrete GPU, and often fewer registers.
INTEGRATED = replace(
    DESKTOP,
    device_class=DeviceClass.INTEGRATED,
    largest_row_team=256,
    row_quads=MOBILE.row_quads,
    vector_rows=MOBILE.vector_rows,
    vector_tiles=MOBILE.vector_tiles,
    busy_threads=MOBILE.busy_threads,
    token_workgroups=MOBILE.token_workgroups,
    shared_tiles=(
        DESKTOP.shared_tiles[0],
        Tile(FLOAT, 8, 4, 16, 8, unroll_k=16, unpacking=MANTISSA, scales_weights=True),
    ),
)

# Its last choice for a step is the plain one, which any device can run.
DEFAULT_TUNING = MOBILE
TUNINGS = (MOBILE, ADRENO, MALI, INTEGRATED, DESKTOP, SOFTWARE)
