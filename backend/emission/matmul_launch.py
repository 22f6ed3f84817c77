"""Launches matmul.comp with a given tile. The families that use that shader choose the tile."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import gcd

from vkq.backend.codegen.binding import UNUSED, pieces, unused_view
from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.emission.arguments import (
    NO_FORMAT,
    epilogue_arguments,
    geometry_arguments,
    with_offset,
    with_strides,
)
from vkq.backend.emission.matmul_problem import MatmulProblem
from vkq.backend.ir.sizes import Size, ceil_div, round_up, upper_bound
from vkq.backend.ir.values import Value, spans
from vkq.backend.ir.views import narrow
from vkq.backend.operations.geometry import Geometry
from vkq.backend.operations.matmul import MAX_SEGMENTS
from vkq.backend.target.features import Feature
from vkq.backend.target.limits import USABLE_BINDING_BYTES
from vkq.backend.target.tuning import Tile
from vkq.backend.weights.matrix import PANEL, Matrix, codes_per_packet

_NO_COLUMN = 1 << 31  # where an absent segment starts
_LONGEST_CHUNK = 32  # elements of K


@dataclass(frozen=True)
class Tiling:
    tile: Tile
    features: Feature = Feature.NONE


def tilings(problem: MatmulProblem, tile: Tile) -> list[Tiling]:
    """With the integer dot product if both operands are codes, and without."""
    plain = Tiling(tile)
    return [Tiling(tile, Feature.INTEGER_DOT), plain] if problem.multiplies_integers else [plain]


def dispatches(problem: MatmulProblem, tiling: Tiling) -> Iterator[Dispatch]:
    shared = _source_arguments(problem) | _weight_arguments(problem) | _segment_arguments(problem)
    shared |= _loop_arguments(problem, tiling.tile)
    views = {
        "source": problem.source,
        "row_scales": problem.row_qparams or unused_view([*problem.source.shape[:2], 2]),
        "weights": problem.weights,
        "target": problem.target,
        "operand": problem.operand,
    }
    if problem.operation.groups > 1:  # the kernel finds a group from its column, so N stays whole
        for piece in pieces(views, [1]):
            yield _dispatch(problem, tiling, shared, piece, 0, problem.packed_columns)
        return
    panel_bytes = max(upper_bound(problem.weights.shape[3]) * 4, 1)
    columns_per_binding = max(USABLE_BINDING_BYTES // panel_bytes, 1) * PANEL
    for first, count in spans(problem.packed_columns, columns_per_binding):
        some_columns = {
            "weights": narrow(problem.weights, 2, first // PANEL, ceil_div(count, PANEL)),
            "target": narrow(problem.target, 3, first, count),
            "operand": narrow(problem.operand, 3, first, count),
        }
        for piece in pieces(views | some_columns, [0, 1]):
            yield _dispatch(problem, tiling, shared, piece, first, count)


def _dispatch(
    problem: MatmulProblem,
    tiling: Tiling,
    shared: Arguments,
    views: dict[str, Value],
    first_column: int,
    n: Size,
) -> Dispatch:
    matmul, tile = problem.operation, tiling.tile
    name = "matmul_dot" if Feature.INTEGER_DOT in tiling.features else "matmul"
    target, operand = _by_row(views["target"]), _by_row(views["operand"])
    kernel, epilogue = epilogue_arguments(name, matmul.epilogue, target, operand)
    batch, m = 1 if matmul.groups > 1 else target.shape[0], target.shape[1]
    k = problem.source.shape[-1] * (matmul.geometry.taps if matmul.geometry else 1)
    tiles_n, tiles_m = ceil_div(n, 4 * tile.threads_n), ceil_div(m, tile.rows * tile.threads_m)
    own: Arguments = {
        **with_strides("source", views["source"]),
        **with_strides("row_scales", views["row_scales"]),
        **with_offset("weights", views["weights"]),
        "weights_batch_stride": views["weights"].strides[0],
        "ROWS": tile.rows,
        "THREADS_N": tile.threads_n,
        "SPLIT_K": tile.split_k,
        "batch_count": batch,
        "m": m,
        "n": n,
        "first_column": first_column,
        "tiles": [*divisor(tiles_n), *divisor(tiles_m)],
    }
    return launch(
        kernel,
        shared | epilogue | own,
        threads=batch * tiles_n * tiles_m * tile.workgroup,
        workgroup=tile.workgroup,
        cost=batch * m * n * k // 64,
    )


def _by_row(view: Value) -> Value:
    """From [batch, images, pixels, N] to [batch, M, N]."""
    (batch, batch_stride), (images, _), (pixels, row_stride), (n, column_stride) = view.axes
    return view.view([batch, images * pixels, n], [batch_stride, row_stride, column_stride])


def _source_arguments(problem: MatmulProblem) -> Arguments:
    matmul = problem.operation
    geometry = matmul.geometry or Geometry((1, 1))
    _, zero = matmul.scaling or (1.0, 0)
    return {
        **geometry_arguments(geometry, problem.source),
        "SOURCE_FORMAT": problem.source.format,
        "ROWS_ARE_SCALED": problem.row_qparams is not None,
        "WINDOWED": matmul.geometry is not None,
        "TRANSPOSED": geometry.transposed,
        "GROUPED": matmul.groups > 1,
        "group_columns": divisor(round_up(problem.target.shape[3], 4)),
        # Four codes that stand for zero.
        "padding_word": (zero & 0xFF) * 0x0101_0101 if isinstance(zero, int) else 0,
    }


def _weight_arguments(problem: MatmulProblem) -> Arguments:
    matrix = problem.matrix
    scales = matrix.packed_scales if matrix and matrix.has_group_scales else None
    zeros = matrix.packed_zeros if matrix else None
    codebook = matrix.packed_codebook if matrix else None
    return {
        **_codebook_arguments(matrix),
        "WEIGHT_FORMAT": problem.weight_format,
        "SCALE_FORMAT": scales.format if scales else NO_FORMAT,
        "ZERO_FORMAT": zeros.format if zeros else NO_FORMAT,
        "CODEBOOK_FORMAT": codebook.format if codebook else NO_FORMAT,
        "scales": scales or UNUSED,
        "table": zeros or codebook or UNUSED,
        "columns": problem.column_terms,
        "scale_groups": matrix.groups if matrix else 1,
        "column_words": problem.weights.shape[3] // PANEL,
    }


def _codebook_arguments(matrix: Matrix | None) -> Arguments:
    block_n, block_k, blocks_k, entries = 1, 1, 0, 0
    if matrix and matrix.codebook is not None:
        blocks_n, blocks_k, entries = matrix.codebook.shape
        block_n, block_k = matrix.codes.shape[0] // blocks_n, matrix.codes.shape[2] // blocks_k
    return {
        "codebook_blocks": [*divisor(block_n), *divisor(block_k)],
        "codebooks_per_block": blocks_k,
        "codebook_entries": entries,
    }


def _segment_arguments(problem: MatmulProblem) -> Arguments:
    starts = [segment.first_column for segment in problem.segments]
    return {
        "segment_starts": starts + [_NO_COLUMN] * (MAX_SEGMENTS - len(starts)),
        "segment_widths": [segment.columns for segment in problem.segments],
        "segment_offsets": [segment.offset for segment in problem.segments],
    }


def _loop_arguments(problem: MatmulProblem, tile: Tile) -> Arguments:
    """K is walked in chunks, each inside one group of scales and made of whole packets."""
    packet_k = codes_per_packet(problem.weight_format.bits)
    groups = problem.matrix.groups if problem.matrix else 1
    packets = problem.source.shape[-1] // packet_k
    group_packets = packets // groups
    divisible_by = group_packets if isinstance(group_packets, int) else 1
    unroll = gcd(divisible_by, max(tile.unroll_k // packet_k, 1))
    # Scales are applied once for each chunk, so a chunk is longer where there are any.
    chunk = unroll if groups == 1 else gcd(divisible_by, _LONGEST_CHUNK // packet_k)
    return {
        "UNROLLED_PACKETS": unroll,
        "CHUNK_PACKETS": chunk,
        "chunks": packets // chunk,
        "group_chunks": divisor(group_packets // chunk),
    }
