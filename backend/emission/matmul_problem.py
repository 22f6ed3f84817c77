"""Brings a linear layer, a matrix product or a convolution to the one form that kernels take.

    target[batch, m, n] = epilogue(sum over k of source[batch, m, k] * weights[batch, n, k])

In a convolution, m is an output pixel and k runs over the window's taps and then the channels. Its
groups are the batch.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import torch

from vkq.backend.codegen.binding import UNUSED
from vkq.backend.emission.arguments import epilogue_operand
from vkq.backend.emission.bands import in_bands
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import prepares
from vkq.backend.ir.formats import FLOAT32, HALF, Format, Kind
from vkq.backend.ir.sizes import Size, ceil_div, is_multiple, product, round_up, upper_bound
from vkq.backend.ir.terms import Term, call, coordinate, literal
from vkq.backend.ir.values import Value, constant, empty
from vkq.backend.ir.views import (
    expand,
    move,
    permute,
    reshaped,
    split,
    unbroadcast,
    unsqueeze,
)
from vkq.backend.operations.geometry import Geometry
from vkq.backend.operations.layouts import in_quads, in_words, zero_extended
from vkq.backend.operations.matmul import Matmul
from vkq.backend.operations.pointwise import Pointwise
from vkq.backend.operations.qparams import QParam
from vkq.backend.target.tiles import Arithmetic, Tile, Unpacking
from vkq.backend.weights.matrix import PANEL, Matrix, codes_per_packet

# Of the largest weight before its scale, for fp16 arithmetic to bring it into range.
_HALF_WEIGHT_RANGE = 2.0**-60, 512.0


@dataclass(frozen=True)
class Segment:
    """Columns of the target that belong to one of several results."""

    first_column: int
    columns: int
    offset: int  # of that result in the target's storage


@dataclass(frozen=True)
class ColumnTerms:
    """The columns' factors, then their biases, then their sums of weights."""

    table: Value
    # In quads: the steps of the factors and of the biases, which are 0 if all columns have the
    # same, and where the biases and the sums start.
    layout: tuple[int, int, int, int]


@dataclass(frozen=True)
class MatmulProblem:
    """The views all start with [batch, images], so that they can be cut alike.

    In a product, an image is a row of one pixel.
    """

    operation: Matmul
    source: Value  # [batch, images, height, width, K], with K padded to whole packets
    row_qparams: Value | None  # [batch, images, 2]: each row's scale and zero point
    weights: Value  # [batch, images, panels, words]
    matrix: Matrix | None  # what decodes the weights, unless they are fp32 from the device
    column_terms: ColumnTerms
    target: Value  # [batch, images, pixels, N]
    operand: Value  # of the epilogue, or else the experts' first columns, with the target's shape
    segments: list[Segment]
    gathered_rows: int = 0  # the most, if each batch takes only the rows that its operand lists
    is_expanded: bool = False  # whether `weights` holds a codebook's entries, and not its codes

    @property
    def m(self) -> Size:
        return self.target.shape[1] * self.target.shape[2]

    @property
    def k(self) -> Size:
        """In a convolution, of all the taps together."""
        geometry = self.operation.geometry
        return self.source.shape[-1] * (geometry.taps if geometry else 1)

    @property
    def packed_columns(self) -> Size:
        return _packed_columns(self.operation, self.target.shape[3])

    @property
    def weight_format(self) -> Format:
        if self.is_expanded and self.matrix:
            return self.matrix.decoded_format
        return _weight_format(self.operation)

    @cached_property
    def expanded_weights(self) -> Value:
        """Room for the int8 weights of 4-bit codes. All the choices that need it share it."""
        *outer, panels, words = self.weights.shape
        return expand(empty([panels, 2 * words], torch.int32), [*outer, panels, 2 * words])

    def suitable(self, tiles: Iterable[Tile]) -> list[Tile]:
        """Those whose arithmetic can take these operands."""
        found = [tile for tile in tiles if self._can_take(tile.arithmetic)]
        # Settings that make no difference here are levelled, so that tunings share more choices.
        if self.matrix is None or self.matrix.decoded_format.kind != Kind.SIGNED:
            found = [replace(tile, unpacking=Unpacking.SHIFTS) for tile in found]
        if self.matrix is None or not self.matrix.byte_codebook:
            found = [replace(tile, selects_entries=False) for tile in found]
        return found

    def _can_take(self, arithmetic: Arithmetic) -> bool:
        matrix = self.matrix
        if arithmetic == Arithmetic.FLOAT or matrix is None or matrix.rounding:
            return arithmetic == Arithmetic.FLOAT
        if arithmetic == Arithmetic.HALF:
            least, most = _HALF_WEIGHT_RANGE
            return self.source.format == HALF and least <= matrix.largest <= most
        has_codes = self.source.format.is_integer and matrix.decoded_format.kind == Kind.SIGNED
        # No code stands for a zero point that is not whole, so none could pad K.
        is_padded = matrix.codes.shape[2] != self.source.shape[-1]
        return has_codes and (matrix.has_whole_zeros or not is_padded)


@prepares(Matmul)
def _prepare(emitter: Emitter, matmul: Matmul, *results: Value) -> Iterator[MatmulProblem]:
    for band, band_results in in_bands(_as_linear_if_pointwise(matmul), results):
        yield _problem(emitter, band, band_results)


def _problem(emitter: Emitter, matmul: Matmul, results: tuple[Value, ...]) -> MatmulProblem:
    source = _source(emitter, matmul)
    joined, segments = _in_one_storage(emitter, results)
    target = _by_image(matmul, source, joined)
    operand = _by_image(matmul, source, epilogue_operand(matmul.epilogue, joined))
    if matmul.expert_rows:
        operand = in_words(emitter, matmul.expert_rows).view(target.shape, [1, 0, 0, 0])
    if isinstance(matmul.weight, Matrix):
        matrix, packed = matmul.weight, unsqueeze(matmul.weight.packed, 0)
    else:
        matrix, packed = None, _pack_on_device(emitter, matmul, matmul.weight, source.shape[-1])
    weights = expand(unsqueeze(packed, 1), [*source.shape[:2], *packed.shape[1:]])
    row_qparams = _row_qparams(emitter, matmul, source)
    columns = expert_columns(matmul) if matmul.expert_rows else upper_bound(target.shape[3])
    column_terms = _column_terms(matmul, matrix, columns)
    return MatmulProblem(
        matmul, source, row_qparams, weights, matrix, column_terms, target, operand, segments
    )


def expert_columns(matmul: Matmul) -> int:
    """Returns those of all the experts together."""
    weight = matmul.weight
    return len(weight.codes) if isinstance(weight, Matrix) else upper_bound(weight.shape[1])


def _weight_format(matmul: Matmul) -> Format:
    return matmul.weight.format if isinstance(matmul.weight, Matrix) else FLOAT32


def _packed_columns(matmul: Matmul, n: Size) -> Size:
    """The groups of a convolution are packed side by side, each padded to whole quads."""
    return n if matmul.groups == 1 else round_up(n, 4) * matmul.groups


def _as_linear_if_pointwise(matmul: Matmul) -> Matmul:
    """A 1x1 convolution is a linear layer over pixels, which spares it the addressing."""
    source = matmul.source
    is_pointwise = matmul.geometry == Geometry(source.shape[1:3]) and matmul.groups == 1
    if not is_pointwise or isinstance(matmul.weight, Value):
        return matmul
    rows = reshaped(source, [1, product(source.shape[:3]), source.shape[3]])
    return replace(matmul, source=rows, geometry=None) if rows else matmul


def _source(emitter: Emitter, matmul: Matmul) -> Value:
    source = matmul.source
    if matmul.geometry:
        source = move(split(source, 3, matmul.groups, source.shape[3] // matmul.groups), 3, 0)
    stored = source.format if matmul.scaling or source.format == HALF else FLOAT32
    source = in_quads(emitter, source, codes_per_packet(_weight_format(matmul).bits), stored)
    return source if matmul.geometry else unsqueeze(unsqueeze(source, 2), 2)


def _by_image(matmul: Matmul, source: Value, result: Value) -> Value:
    """From [rows, columns] to [batch, images, pixels, N]."""
    batch, images = source.shape[:2]
    if matmul.geometry is None:
        return split(split(result, 0, batch, images), 1, images, 1)
    by_group = move(split(result, 1, batch, result.shape[1] // batch), 1, 0)
    return split(by_group, 1, images, product(matmul.geometry.output))


def _in_one_storage(emitter: Emitter, results: tuple[Value, ...]) -> tuple[Value, list[Segment]]:
    """The kernel has one binding for all its results. Each stays dense, for its readers."""
    if len(results) == 1:
        return results[0], []
    widths = [upper_bound(result.shape[1]) for result in results]
    *first_columns, n = accumulate(widths, initial=0)
    joined = emitter.in_one_storage(results)
    offsets = [upper_bound(each.offset) for each in joined]
    segments = list(map(Segment, first_columns, widths, offsets))
    return joined[0].view([results[0].shape[0], n], [n, 1]), segments


def _pack_on_device(emitter: Emitter, matmul: Matmul, weight: Value, k: Size) -> Value:
    """[batch or 1, panels, words]. A weight that is not constant is packed on every call."""
    geometry, groups = matmul.geometry, matmul.groups
    # First to [batch or groups, N, height, width, K].
    if geometry is None:
        weight = unsqueeze(unsqueeze(weight, 2), 2)
    else:
        by_group = split(weight, 0, groups, weight.shape[0] // groups)
        weight = permute(by_group, [0, 2, 3, 4, 1] if geometry.transposed else [0, 1, 3, 4, 2])
    # The views below reach past the last column. No result depends on what is read there.
    n = _packed_columns(matmul, weight.shape[1])
    if groups > 1:
        shape = [groups, n // groups, *weight.shape[2:]]
        widened = Pointwise(weight.view(shape, weight.strides))
        side_by_side = emitter.compute(widened, empty(shape, torch.float32))
        weight = side_by_side.view([1, n, *shape[2:]], side_by_side.strides)
    panels = ceil_div(n, PANEL)
    term, padded = zero_extended(move(split(weight, 1, panels, PANEL), 2, -1), 4, k)
    packed = emitter.compute(Pointwise(term), empty(padded, torch.float32))
    words = product(padded[2:])
    return packed.view([padded[0], panels, words], [panels * words, words, 1])


def _row_qparams(emitter: Emitter, matmul: Matmul, source: Value) -> Value | None:
    """None if all rows have the same constant ones, which go into the column terms."""
    scale, zero = matmul.scaling or (1.0, 0)
    varying = [unbroadcast(each) for each in (scale, zero) if isinstance(each, Value)]
    if not varying:
        return None
    shape = [*source.shape[:2], 2]
    if isinstance(scale, Value) and isinstance(zero, Value) and _are_pairs(scale, zero):
        return scale.view(shape, [*scale.strides, 1])
    # One pair for each row that has its own.
    rows = [next((v.shape[d] for v in varying if v.shape[d] != 1), 1) for d in range(2)]
    scales, zeros = (_as_floats(each, [*rows, 2]) for each in (scale, zero))
    term = call("where", coordinate([*rows, 2], 2), zeros, scales)
    pairs = emitter.compute(Pointwise(term), empty([*rows, 2], torch.float32))
    return expand(pairs, shape)


def _are_pairs(scale: Value, zero: Value) -> bool:
    """Whether the kernel can load each scale and its zero point as one aligned vec2."""
    adjacent = zero == replace(scale, dtype=zero.dtype, offset=scale.offset + 1)
    starts = [scale.offset, *(stride for size, stride in scale.axes if size != 1)]
    return adjacent and scale.format == FLOAT32 and all(is_multiple(each, 2) for each in starts)


def _as_floats(qparam: QParam, shape: list[Size]) -> Term:
    if not isinstance(qparam, Value):
        return literal(float(qparam))
    view = qparam.view(shape, [*qparam.strides, 0])
    return call("to_float", view) if view.format.is_integer else view


def _column_terms(matmul: Matmul, matrix: Matrix | None, n: int) -> ColumnTerms:
    """What is the same for a whole column is applied once, after the sum over K:

    sum((code - zero) * scale * weight)  =  scale * (sum(code * weight) - zero * sum(weight))
    """
    if matrix and matrix.codes.is_meta:  # a dry run
        return ColumnTerms(UNUSED, (0, 0, 0, 0))

    def padded(column: torch.Tensor) -> torch.Tensor:
        by_group = column.expand(matmul.groups * n).view(matmul.groups, n)
        return torch.nn.functional.pad(by_group, (0, -n % 4)).flatten()

    factors, biases = padded(matmul.affine.factors), padded(matmul.affine.biases)
    weight_sums = torch.zeros(len(factors) if matmul.scaling else 0)  # only codes need them
    if matrix and matrix.gains is not None:
        factors[: len(matrix.codes)] *= matrix.gains
    if matrix and matrix.scales is not None and not matrix.has_group_scales:
        factors[: len(matrix.codes)] *= matrix.scales[:, 0].float()
    if matrix and matmul.scaling:
        weight_sums[: len(matrix.codes)] = matrix.column_sums()
        scale, zero = matmul.scaling
        if not isinstance(scale, Value) and not isinstance(zero, Value):
            factors *= scale
            biases -= factors * weight_sums * zero
    factors, biases = _one_quad_if_all_alike(factors), _one_quad_if_all_alike(biases)
    first_bias, first_sum = len(factors) // 4, (len(factors) + len(biases)) // 4
    layout = int(len(factors) > 4), int(len(biases) > 4), first_bias, first_sum
    return ColumnTerms(constant(torch.cat([factors, biases, weight_sums]).float()), layout)


def _one_quad_if_all_alike(terms: torch.Tensor) -> torch.Tensor:
    return terms[:4] if (terms == terms[:1]).all() else terms
