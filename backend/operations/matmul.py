"""Linear layers, matrix products and convolutions, on one kernel. See matmul.comp."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from math import gcd

import torch

from vkq.backend.codegen.binding import UNUSED, bind, pieces
from vkq.backend.codegen.dispatch import Argument, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.ir.builder import INTEGER_DOT, Choice, PlanBuilder
from vkq.backend.ir.formats import FLOAT32, Kind
from vkq.backend.ir.sizes import Size, at_most, ceil_div, lower, product, round_up, upper
from vkq.backend.ir.terms import Literal, Term, call, literal, map_loads
from vkq.backend.ir.values import Storage, Value, constant, empty, windows
from vkq.backend.ir.views import (
    expand,
    move,
    narrow,
    permute,
    reshaped,
    select,
    split,
    unbroadcast,
    unsqueeze,
)
from vkq.backend.operations.epilogue import Weighted, epilogue_arguments, view_arguments
from vkq.backend.operations.geometry import Geometry
from vkq.backend.operations.pointwise import Pointwise, evaluate, in_quads, padded_term
from vkq.backend.operations.qparams import Parameter
from vkq.backend.target.limits import ALIGNMENT, MAX_BINDING_BYTES
from vkq.backend.target.tuning import Tile, Tuning
from vkq.backend.weights.matrix import PANEL, Matrix, step_depth

MAX_SEGMENTS = 4
_MANY_ROWS = 96


@dataclass(frozen=True)
class Matmul(Weighted):
    """[batch, rows, depth] times the transpose of [batch or 1, columns, depth].

    With a geometry, [images, height, width, channels] convolved with a weight in PyTorch's layout.
    Several results are runs of the columns.
    """

    source: Value
    weight: Value | Matrix
    geometry: Geometry | None = None
    groups: int = 1
    # If the source holds codes: their scale and zero point, as numbers or [batch, rows] views.
    scaling: tuple[Parameter, Parameter] | None = None

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        plan.tuned_choices(_Launcher(plan, self._simplified(), results).choices)

    def _simplified(self) -> "Matmul":
        """A pointwise convolution is a linear layer over pixels, which spares it the addressing."""
        source = self.source
        if (
            self.geometry != Geometry(source.shape[1:3])
            or self.groups > 1
            or isinstance(self.weight, Value)
        ):
            return self
        rows = reshaped(source, [1, product(source.shape[:3]), source.shape[3]])
        return replace(self, source=rows, geometry=None) if rows else self


class _Launcher:
    """Views here are [batch, rows or images, ...]. A convolution's groups are its batch."""

    def __init__(self, plan: PlanBuilder, operation: Matmul, results: tuple[Value, ...]) -> None:
        self._plan, self._operation = plan, operation
        self._matrix = operation.weight if isinstance(operation.weight, Matrix) else None
        self._geometry = operation.geometry or Geometry((1, 1))
        self._format = self._matrix.format if self._matrix else FLOAT32
        self._arguments: dict[str, Argument] = {}
        self._source = self._prepare_source()
        target = self._join(results)
        self._target, self._operand = map(self._batched, [target, operation.operand(target)])
        self._columns = self._target.shape[3]
        if operation.groups > 1:
            self._columns = round_up(self._columns, 4) * operation.groups
        self._weights = self._pack()
        self._row_scales = self._prepare_row_scales()
        self._describe_tables()

    def _prepare_source(self) -> Value:
        operation, source = self._operation, self._operation.source
        if operation.geometry:
            source = move(
                split(source, 3, operation.groups, source.shape[3] // operation.groups), 3, 0
            )
        stored = source.format if operation.scaling else FLOAT32
        source = in_quads(self._plan, source, step_depth(self._format.bits), stored)
        return source if operation.geometry else unsqueeze(unsqueeze(source, 2), 2)

    def _batched(self, result: Value) -> Value:
        """[batch, images, pixels, columns]"""
        batches, images = self._source.shape[:2]
        pixels = self._geometry.output[0] * self._geometry.output[1]
        if self._operation.geometry:
            result = move(split(result, 1, batches, result.shape[1] // batches), 1, 0)
        else:
            result = split(result, 0, batches, images * pixels)
        return split(result, 1, images, pixels)

    def _join(self, results: tuple[Value, ...]) -> Value:
        """Puts several results in one storage, since the kernel has one binding for them."""
        widths = [upper(result.shape[1]) for result in results]
        sizes = [-(-result.storage.capacity // ALIGNMENT) * ALIGNMENT for result in results]
        offsets = [0, *accumulate(sizes)]
        starts = [0, *accumulate(widths)][:-1] if len(results) > 1 else []
        self._arguments |= {
            "segment_starts": (starts + [1 << 31] * MAX_SEGMENTS)[:MAX_SEGMENTS],
            "segment_widths": widths,
            "segment_offsets": [offset // 4 for offset in offsets[:-1]],
        }
        if len(results) == 1:
            return results[0]
        whole = Storage(FLOAT32, offsets[-1] // 4)
        self._plan.homes |= {
            r.storage: (whole, at) for r, at in zip(results, offsets, strict=False)
        }
        return Value(whole, torch.float32, (results[0].shape[0], sum(widths)), (sum(widths), 1))

    def _pack(self) -> Value:
        """[batch, 1, panels, words]. A weight that is not constant is packed on every call."""
        packed = unsqueeze(self._matrix.packed, 0) if self._matrix else self._pack_on_device()
        return expand(unsqueeze(packed, 1), [*self._source.shape[:2], *packed.shape[1:]])

    def _pack_on_device(self) -> Value:
        weight, groups = self._operation.weight, self._operation.groups
        assert isinstance(weight, Value)
        if self._operation.geometry:
            weight = split(weight, 0, groups, weight.shape[0] // groups)
            weight = permute(
                weight, [0, 2, 3, 4, 1] if self._geometry.transposed else [0, 1, 3, 4, 2]
            )
        else:
            weight = unsqueeze(unsqueeze(weight, 2), 2)
        # Now [batch or groups, columns, height, width, depth]. Reads past the columns are harmless.
        depth, count = self._source.shape[-1], weight.shape[0]
        if groups > 1:
            shape = [count, round_up(weight.shape[1], 4), *weight.shape[2:]]
            whole = self._plan.compute(
                Pointwise(weight.view(shape, weight.strides)), empty(shape, torch.float32)
            )
            weight, count = whole.view([1, self._columns, *shape[2:]], whole.strides), 1
        panel_count = ceil_div(self._columns, PANEL)
        weight = move(split(weight, 1, panel_count, PANEL), 2, -1)
        term, _ = padded_term(
            weight, [*[(0, 0)] * 4, (0, depth - weight.shape[4]), (0, 0)], Literal(0)
        )
        shape = [*weight.shape[:4], depth, PANEL]
        term = map_loads(term, lambda load: load.view(shape, load.strides))
        packed = self._plan.compute(Pointwise(term), empty(shape, torch.float32))
        words = self._geometry.taps * depth * PANEL
        return packed.view([count, panel_count, words], [panel_count * words, words, 1])

    def _prepare_row_scales(self) -> Value:
        """[batch, rows, 2]"""
        shape = [*self._source.shape[:2], 2]
        scale, zero = self._operation.scaling or (1.0, 0)
        self._arguments["ROWS_ARE_SCALED"] = varies = isinstance(scale, Value) or isinstance(
            zero, Value
        )
        if not varies:
            return expand(UNUSED.view([], []), shape)
        both = isinstance(scale, Value) and isinstance(zero, Value)
        if both and (scale.storage, scale.offset + 1) == (zero.storage, zero.offset):  # type: ignore[union-attr]
            return scale.view(shape, [*scale.strides, 1])  # type: ignore[union-attr]
        views = [unbroadcast(each) for each in (scale, zero) if isinstance(each, Value)]
        rows = [next((v.shape[d] for v in views if v.shape[d] != 1), 1) for d in range(2)]
        pairs = empty([*rows, 2], torch.float32)
        for i, each in enumerate([scale, zero]):
            term: Term = (
                each.view(rows, each.strides) if isinstance(each, Value) else literal(float(each))
            )
            if isinstance(term, Value) and term.format.is_integer:
                term = call("to_float", term)
            evaluate(self._plan, term, select(pairs, 2, i))
        return expand(pairs, shape)

    def _describe_tables(self) -> None:
        matrix = self._matrix
        self._steps = self._source.shape[-1] // step_depth(self._format.bits)
        groups = matrix.groups if matrix else 1
        self._group_steps = self._steps // groups
        scales = matrix.packed_scales if matrix and groups > 1 else None
        zeros = matrix.packed_zeros if matrix else None
        book = constant(matrix.codebook) if matrix and matrix.codebook is not None else None
        blocks: list[Size] = [1, 1]
        if matrix and book:
            blocks = [len(matrix.codes) // book.shape[0], matrix.codes.shape[2] // book.shape[1]]
        zero = (self._operation.scaling or (0, 0))[1]
        self._arguments |= {
            **self._geometry.arguments(self._source),
            "SOURCE_FORMAT": self._source.format,
            "WEIGHT_FORMAT": self._format,
            "SCALE_FORMAT": scales.format if scales else 0,
            "ZERO_FORMAT": zeros.format if zeros else 0,
            "CODEBOOK_FORMAT": book.format if book else 0,
            "WINDOWED": self._operation.geometry is not None,
            "TRANSPOSED": self._geometry.transposed,
            "GROUPED": self._operation.groups > 1,
            "scales": scales or UNUSED,
            "table": zeros or book or UNUSED,
            "columns": self._column_terms(scales is not None),
            "group_columns": divisor(round_up(self._target.shape[3], 4)),
            "scale_groups": groups,
            "column_words": self._weights.shape[3] // PANEL,
            "codebook_blocks": [*divisor(blocks[0]), *divisor(blocks[1])],
            "codebooks_per_block": book.shape[1] if book else 0,
            "codebook_entries": book.shape[2] if book else 0,
            "padding_word": (zero & 0xFF) * 0x0101_0101 if isinstance(zero, int) else 0,
        }

    def _column_terms(self, scaled_in_kernel: bool) -> Value:
        operation, matrix = self._operation, self._matrix
        if matrix and matrix.codes.is_meta:
            return UNUSED
        width = upper(self._target.shape[3])

        def padded(column: torch.Tensor) -> torch.Tensor:
            groups = column.expand(operation.groups * width).view(operation.groups, width)
            return torch.nn.functional.pad(groups, (0, -width % 4)).flatten()

        factors, biases = padded(operation.affine.factors), padded(operation.affine.biases)
        sums = torch.zeros_like(factors)
        if matrix and matrix.scales is not None and not scaled_in_kernel:
            factors[: len(matrix.codes)] *= matrix.scales[:, 0].float()
        if matrix and operation.scaling:
            sums[: len(matrix.codes)] = matrix.column_sums(scaled_in_kernel)
            scale, zero = operation.scaling
            if not isinstance(scale, Value) and not isinstance(zero, Value):
                factors *= scale
                biases -= factors * sums * zero
        return constant(
            torch.stack([each.view(-1, 4) for each in (factors, biases, sums)], 1).float()
        )

    def choices(self, tuning: Tuning) -> Iterator[Choice]:
        rows = self._target.shape[1] * self._target.shape[2]
        few = at_most(rows, tuning.vector_rows)
        tile = tuning.tall if lower(rows) >= _MANY_ROWS else tuning.tile
        matrix = self._matrix
        integers = self._source.format.is_integer and self._format.kind == Kind.SIGNED
        has_dot = (
            tuning.device_class != "Software" and integers and matrix and matrix.has_whole_zeros
        )
        for kernel, features in [("matmul_dot", INTEGER_DOT)] * bool(has_dot) + [("matmul", 0)]:
            if few != 0:
                yield Choice(list(self._dispatches(kernel, tuning.vector)), few, features=features)
            if few != 1:
                yield Choice(list(self._dispatches(kernel, tile)), features=features)

    def _dispatches(self, name: str, tile: Tile) -> Iterator[Dispatch]:
        grouped = self._operation.groups > 1
        panel_bytes = max(upper(self._weights.shape[3]) * 4, 1)
        window = max((MAX_BINDING_BYTES - (16 << 10)) // panel_bytes, 1) * PANEL
        while tile.quads > 1 and (
            grouped or upper(self._columns) % (4 * tile.quads * tile.column_lanes)
        ):
            tile = replace(tile, quads=tile.quads // 2)
        # Lanes that would have no columns take more rows instead.
        while (
            tile.team == 1 < tile.row_lanes
            and tile.column_lanes * 2 >= upper(self._columns)
            and tile.column_lanes > 1
        ):
            tile = replace(tile, column_lanes=tile.column_lanes // 2, row_lanes=tile.row_lanes * 2)
        for first, count in windows(self._columns, 1 << 30 if grouped else window):
            results = [self._target, self._operand]
            results = results if grouped else [narrow(view, 3, first, count) for view in results]
            weights = narrow(self._weights, 2, first // PANEL, ceil_div(count, PANEL))
            views = [self._source, self._row_scales, weights, *results]
            for piece in pieces(views, [1] if grouped else [0, 1]):
                yield self._dispatch(name, tile, piece, first, count)

    def _dispatch(
        self, name: str, tile: Tile, views: list[Value], first: int, count: Size
    ) -> Dispatch:
        source, row_scales, weights, *results = views
        batches = 1 if self._operation.groups > 1 else source.shape[0]
        rows = results[0].shape[1] * results[0].shape[2]
        flat = (
            v.view([v.shape[0], rows, v.shape[3]], [v.strides[d] for d in (0, 2, 3)])
            for v in results
        )
        kernel, finishing = epilogue_arguments(name, self._operation.epilogue, *flat)
        across = ceil_div(count, 4 * tile.quads * tile.column_lanes)
        down = ceil_div(rows, tile.rows * tile.row_lanes)
        packed, step = bind(weights), step_depth(self._format.bits)
        steps = self._group_steps if isinstance(self._group_steps, int) else 1
        unroll = gcd(steps, max(tile.depth // step, 1))
        # Scales are applied once for each chunk, so a chunk is longer where there are any.
        chunk = unroll if self._steps == self._group_steps else gcd(steps, 32 // step)
        return launch(
            kernel,
            {
                **self._arguments,
                **finishing,
                **view_arguments("source", source),
                **view_arguments("row_scales", row_scales),
                "ROWS": tile.rows,
                "COLUMN_LANES": tile.column_lanes,
                "TEAM": tile.team,
                "QUADS": tile.quads,
                "UNROLL": unroll,
                "CHUNK": chunk,
                "chunks": self._steps // chunk,
                "group_chunks": divisor(self._group_steps // chunk),
                "weights": packed.region,
                "weights_offset": packed.offset,
                "weights_batch_stride": weights.strides[0],
                "row_count": rows,
                "batch_count": batches,
                "matrix_columns": count,
                "first_column": first,
                "tiles": [*divisor(across), *divisor(down)],
            },
            threads=batches * across * down * tile.workgroup,
            workgroup=tile.workgroup,
            cost=batches * rows * count * source.shape[-1] * self._geometry.taps // 64,
        )
