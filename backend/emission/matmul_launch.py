"""Launches a product kernel with a given tile. The families choose the kernel and the tile."""

from collections.abc import Iterator
from math import floor, lcm, log2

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
from vkq.backend.emission.matmul_loops import KLoop
from vkq.backend.emission.matmul_problem import MatmulProblem
from vkq.backend.ir.formats import float_bits
from vkq.backend.ir.sizes import Size, ceil_div, maximum, round_up, upper_bound
from vkq.backend.ir.values import Value, spans
from vkq.backend.ir.views import narrow
from vkq.backend.operations.geometry import Geometry
from vkq.backend.operations.matmul import MAX_SEGMENTS
from vkq.backend.target.limits import USABLE_BINDING_BYTES
from vkq.backend.target.tiles import Arithmetic, Tile
from vkq.backend.weights.matrix import PANEL, Matrix
from vkq.backend.weights.superblocks import SUPERBLOCK

_NO_COLUMN = 1 << 31  # where an absent segment starts
_LARGEST_HALF_WEIGHT = 8  # once half_product.glsl has multiplied it by its gain
# The multiply-adds that take a phone as long as reading a word does, which is the unit of cost.
_INTEGER_PRODUCTS, _FLOAT_PRODUCTS = 128, 32


def dispatches(
    name: str, problem: MatmulProblem, tile: Tile, loop: KLoop, own: Arguments | None = None
) -> Iterator[Dispatch]:
    """`own` are the arguments that this kernel takes beyond those of parameters.glsl."""
    shared = _source_arguments(problem) | _weight_arguments(problem) | _segment_arguments(problem)
    shared |= _tile_arguments(problem, tile) | loop.arguments() | (own or {})
    run_words = loop.run_quads * problem.source.format.bits // 8
    for each in _in_pieces(name, problem, tile, shared):
        yield each.through_texels(source=run_words, weights=4) if tile.reads_texels else each


def _in_pieces(
    name: str, problem: MatmulProblem, tile: Tile, shared: Arguments
) -> Iterator[Dispatch]:
    """Cuts the product until each dispatch's tensors fit in their bindings."""
    views = {
        "source": problem.source,
        "row_scales": problem.row_qparams or unused_view([*problem.source.shape[:2], 2]),
        "weights": problem.weights,
        "target": problem.target,
        "operand": problem.operand,
    }
    if problem.operation.groups > 1:  # the kernel finds a group from its column, so N stays whole
        for piece in pieces(views, [1]):
            yield _dispatch(name, problem, tile, shared, piece, 0, problem.packed_columns)
        return
    panel_bytes = max(upper_bound(problem.weights.shape[3]) * 4, 1)
    columns_per_binding = max(USABLE_BINDING_BYTES // panel_bytes, 1) * PANEL
    if problem.operation.expert_rows:
        for first, count, piece in _parts_of_experts(problem, views, columns_per_binding):
            bound = shared | {"bound_columns": count, "GATHERS_ROWS": problem.gathered_rows > 0}
            yield _dispatch(name, problem, tile, bound, piece, first, problem.packed_columns)
        return
    for first, count in spans(problem.packed_columns, columns_per_binding):
        some_columns = {
            "weights": narrow(problem.weights, 2, first // PANEL, ceil_div(count, PANEL)),
            "target": narrow(problem.target, 3, first, count),
            "operand": narrow(problem.operand, 3, first, count),
        }
        for piece in pieces(views | some_columns, [0, 1]):
            yield _dispatch(name, problem, tile, shared, piece, first, count)


def _parts_of_experts(
    problem: MatmulProblem, views: dict[str, Value], columns_per_binding: int
) -> Iterator[tuple[int, Size, dict[str, Value]]]:
    """A dispatch binds whole experts, in whole panels, and skips the batches that have others."""
    unit = lcm(upper_bound(problem.packed_columns), PANEL)
    all_columns = problem.weights.shape[2] * PANEL
    for first, count in spans(all_columns, max(columns_per_binding // unit, 1) * unit):
        weights = narrow(problem.weights, 2, first // PANEL, count // PANEL)
        for piece in pieces(views | {"weights": weights}, [0]):
            yield first, count, piece


def _dispatch(
    name: str,
    problem: MatmulProblem,
    tile: Tile,
    shared: Arguments,
    views: dict[str, Value],
    first_column: int,
    n: Size,
) -> Dispatch:
    matmul = problem.operation
    target, operand = _by_row(views["target"]), _by_row(views["operand"])
    kernel, epilogue = epilogue_arguments(name, matmul.epilogue, target, operand)
    batch = 1 if matmul.groups > 1 else target.shape[0]
    m = problem.gathered_rows or target.shape[1]
    tiles_n = ceil_div(n, tile.columns * tile.threads_n)
    tiles_m = ceil_div(m, tile.rows * tile.threads_m)
    rows_first = _has_larger_weights(problem)
    fastest, slower = (tiles_m, tiles_n) if rows_first else (tiles_n, tiles_m)
    own: Arguments = {
        **with_strides("source", views["source"]),
        **with_strides("row_scales", views["row_scales"]),
        **with_offset("weights", views["weights"]),
        "weights_batch_stride": views["weights"].strides[0],
        "batch_count": batch,
        "m": m,
        "n": n,
        "first_column": first_column,
        "ROWS_FIRST": rows_first,
        "tiles": [*divisor(fastest), *divisor(slower)],
    }
    return launch(
        kernel,
        shared | epilogue | own,
        threads=batch * tiles_n * tiles_m * tile.workgroup,
        workgroup=tile.workgroup,
        cost=_cost(problem, tile, batch * m, n),
    )


def _cost(problem: MatmulProblem, tile: Tile, rows: Size, n: Size) -> Size:
    """With few rows, reading the weights takes longer than the arithmetic."""
    weights = n * problem.k
    arithmetic = (
        rows * weights // (_INTEGER_PRODUCTS if tile.arithmetic.is_integer else _FLOAT_PRODUCTS)
    )
    takes_turns = problem.operation.expert_rows and not problem.gathered_rows
    reading = (rows if takes_turns else 1) * weights * problem.weight_format.bits // 32
    return maximum(arithmetic, reading)


def _has_larger_weights(problem: MatmulProblem) -> bool:
    """The larger operand is to pass through a GPU's cache once, while the smaller stays in it."""
    weight_bits = upper_bound(problem.packed_columns) * problem.weight_format.bits
    return weight_bits >= upper_bound(problem.m) * problem.source.format.bits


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
        "PADDED": geometry.leaves_image(problem.source.shape[2:4]),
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
    factors = matrix.packed_factors if matrix else None
    pairs = matrix.codebook_of_pairs if matrix and not problem.is_expanded else None
    codebook = matrix.packed_codebook if matrix and not matrix.byte_codebook else None
    return {
        **_codebook_arguments(matrix),
        "WEIGHT_FORMAT": matrix.decoded_format if matrix else problem.weight_format,
        "FINITE_WEIGHTS": matrix is not None and matrix.is_finite_float8,
        "LOOKS_UP_BYTES": pairs is not None,
        "SCALE_FORMAT": scales.format if scales else NO_FORMAT,
        "ZERO_FORMAT": zeros.format if zeros else NO_FORMAT,
        "CODEBOOK_FORMAT": codebook.format if codebook else NO_FORMAT,
        "FACTOR_FORMAT": factors.format if factors else NO_FORMAT,
        "ROUNDED_FORMAT": (matrix and matrix.rounding) or NO_FORMAT,
        "zero_shift": matrix.superblocks.zero_shift if matrix and matrix.superblocks else 0,
        "scales": scales or UNUSED,
        "table": zeros or codebook or pairs or factors or UNUSED,
        "columns": problem.column_terms.table,
        "column_layout": problem.column_terms.layout,
        "scale_groups": matrix.groups if matrix else 1,
        "column_superblocks": upper_bound(problem.k) // SUPERBLOCK if factors else 0,
        "column_words": problem.weights.shape[3] // PANEL,
    }


def _codebook_arguments(matrix: Matrix | None) -> Arguments:
    block_n, block_k, blocks_k, entries = 1, 1, 0, 0
    if matrix and matrix.codebook is not None:
        blocks_n, blocks_k, entries = matrix.codebook.shape
        block_n, block_k = matrix.codes.shape[0] // blocks_n, matrix.codes.shape[2] // blocks_k
    return {
        "HAS_ONE_CODEBOOK": blocks_k == 1 and matrix is not None and block_n == len(matrix.codes),
        "codebook_blocks": [*divisor(block_n), *divisor(block_k)],
        "codebooks_per_block": blocks_k,
        "codebook_entries": entries,
    }


def entry_arguments(matrix: Matrix | None) -> Arguments:
    """For selection.glsl."""
    entries = bytes(each & 0xFF for each in (matrix and matrix.byte_codebook) or ())
    return {f"ENTRIES_{i}": int.from_bytes(entries[i : i + 4], "little") for i in (0, 4, 8, 12)}


def _segment_arguments(problem: MatmulProblem) -> Arguments:
    starts = [segment.first_column for segment in problem.segments]
    return {
        "segment_starts": starts + [_NO_COLUMN] * (MAX_SEGMENTS - len(starts)),
        "segment_widths": [segment.columns for segment in problem.segments],
        "segment_offsets": [segment.offset for segment in problem.segments],
    }


def _tile_arguments(problem: MatmulProblem, tile: Tile) -> Arguments:
    half_gain = 1.0
    if tile.arithmetic == Arithmetic.HALF and problem.matrix:
        half_gain = 2.0 ** floor(log2(_LARGEST_HALF_WEIGHT / problem.matrix.largest))
    return {
        **entry_arguments(problem.matrix if tile.selects_entries else None),
        "SELECTS_BYTES": tile.selects_entries,
        "ROWS": tile.rows,
        "COLUMN_QUADS": tile.columns // 4,
        "THREADS_N": tile.threads_n,
        "SPLIT_K": tile.split_k,
        "UNPACKING": tile.unpacking,
        "HALF_GAIN_BITS": float_bits(half_gain),
    }
