"""Quantizes each row of a product's input in one kernel."""

from dataclasses import replace

import torch

from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.formats import FLOAT32, Format, dtype_with_bits_of, format_of
from vkq.backend.ir.operation import Task
from vkq.backend.ir.sizes import is_multiple, product, upper_bound
from vkq.backend.ir.terms import arguments_of
from vkq.backend.ir.values import Value, empty
from vkq.backend.ir.views import reshaped, same_places, see_through, select
from vkq.backend.operations.blocks import Blocks
from vkq.backend.operations.choose import ChooseQParams, Formula, Rule
from vkq.backend.operations.conversion import Quantize, Rounding, dtype_bounds
from vkq.backend.operations.matmul import Matmul
from vkq.backend.operations.normalize import MAX_COLUMNS, Norm, Normalize, RowQuantization
from vkq.backend.operations.pointwise import Pointwise
from vkq.backend.operations.qparams import QParam

# Their places among ChooseQParams's results, in a product's scaling, and in a pair.
_SCALE, _ZERO = 0, 1


def fuse_row_quantization(flow: Dataflow) -> None:
    """Merges dynamic per-token quantization, and any norm before it, where only products read it.

        x           = Normalize(input)
        scale, zero = ChooseQParams(x, per row)     ->    codes, pairs = Normalize(input, quantized)
        codes       = Quantize(x, scale, zero)            y = Matmul(codes, scaling=pairs)
        y           = Matmul(codes, scaling=(scale, zero))

    Runs after absorb_quantized_inputs, which makes the products read the codes.
    """
    for task, quantize in flow.each(Quantize):
        rows = _rows_for_kernel(quantize, task.result)
        quantization = _chosen_per_row(flow, quantize) if rows else None
        if rows is None or quantization is None or flow.is_kept(task.result):
            continue
        row_count, columns = rows.shape
        codes = task.result.view(rows.shape, [columns, 1])
        pairs = empty([row_count, 2], torch.float32)
        products = {
            reader: matmul
            for reader in flow.readers(codes)
            if (matmul := _reading_pairs(reader, quantize, quantization.rule, codes, pairs))
        }
        if len(products) < len(flow.readers(codes)):
            continue
        flow.replace(
            task,
            Normalize(rows, Norm.NONE, quantization=quantization, writes_floats=False),
            codes,
            pairs,
        )
        for reader, matmul in products.items():
            flow.replace(reader, matmul, heir=task)
        _merge_into_norm(flow, rows, quantization, codes, pairs)


def _rows_for_kernel(quantize: Quantize, codes: Value) -> Value | None:
    """The source as [rows, columns], if normalize.comp can write these codes."""
    shape = codes.shape
    if not shape or not is_multiple(shape[-1], 4) or upper_bound(shape[-1]) > MAX_COLUMNS:
        return None
    if codes.dtype not in (torch.int8, torch.uint8) or not codes.has_order(range(codes.rank)):
        return None
    return reshaped(quantize.source, [product(shape[:-1]), shape[-1]])


def _chosen_per_row(flow: Dataflow, quantize: Quantize) -> RowQuantization | None:
    """If each row's scale and zero point are chosen from that very row."""
    chooser = _chooser(flow, quantize.scale, _SCALE)
    if chooser is None or chooser is not _chooser(flow, quantize.zero_point, _ZERO):
        return None
    choose, x = chooser.operation, quantize.source
    assert isinstance(choose, ChooseQParams)
    matches = (
        same_places(choose.source, x)
        and choose.blocks == quantize.blocks == Blocks.across(x.shape, range(x.rank - 1))
        and quantize.bounds == (choose.rule.quant_min, choose.rule.quant_max)
        and quantize.rounding != Rounding.QUOTIENT
    )
    zero_before_rounding = quantize.rounding == Rounding.ZERO_BEFORE
    return RowQuantization(choose.rule, zero_before_rounding) if matches else None


def _chooser(flow: Dataflow, qparam: object, which: int) -> Task | None:
    """The ChooseQParams whose result this is, whole and in order, before casts that keep it."""
    if not isinstance(qparam, Value):
        return None
    if qparam.count != qparam.storage.count or not qparam.has_order(range(qparam.rank)):
        return None
    if cast := flow.producer(qparam, Pointwise):
        term = cast[1].term
        to_float = arguments_of(term, "to_float")
        chooser = _chooser(flow, to_float[0] if to_float else term, which)
        return chooser if chooser and _can_hold(qparam.format, chooser, which) else None
    chosen = flow.producer(qparam, ChooseQParams)
    return chosen[0] if chosen and chosen[0].results[which].storage is qparam.storage else None


def _can_hold(stored: Format, chooser: Task, which: int) -> bool:
    """Whether a cast to this format keeps the chooser's scales, or its zero points."""
    choose, dtype = chooser.operation, dtype_with_bits_of(stored)
    assert isinstance(choose, ChooseQParams)
    if which == _SCALE:  # a half-precision model computes in fp32, its scales too
        return stored in (FLOAT32, format_of(choose.source.dtype))
    if dtype is None or dtype.is_floating_point:
        return stored.bits >= 16
    lowest, highest = dtype_bounds(dtype)
    return lowest <= choose.rule.quant_min and choose.rule.quant_max <= highest


def _reading_pairs(
    reader: Task, quantize: Quantize, rule: Rule, codes: Value, pairs: Value
) -> Matmul | None:
    """The reader with its scaling from `pairs`, if it is a product that undoes this quantize."""
    matmul = reader.operation
    if not isinstance(matmul, Matmul) or matmul.scaling is None or matmul.geometry:
        return None

    def from_pairs(used: QParam, chosen: QParam, which: int) -> Value | None:
        if not isinstance(used, Value) or not isinstance(chosen, Value):
            return None
        # The product may see the rows in another order. So find what lies beside each of its codes.
        beside_codes = [chosen.view(codes.shape, [1, 0]), pairs.view(codes.shape, [2, 0], which)]
        seen = see_through(matmul.source, codes, beside_codes)
        if seen is None or matmul.source.storage is not codes.storage:
            return None
        old, new = (select(view, 2, 0) for view in seen)
        return new if same_places(used, old) else None

    scale = from_pairs(matmul.scaling[_SCALE], quantize.scale, _SCALE)
    zero = from_pairs(matmul.scaling[_ZERO], quantize.zero_point, _ZERO)
    if scale and rule.formula == Formula.SYMMETRIC and matmul.scaling[_ZERO] == rule.fixed_zero:
        zero = replace(scale, offset=scale.offset + _ZERO)  # every pair has that number
    return replace(matmul, scaling=(scale, zero)) if scale and zero else None


def _merge_into_norm(
    flow: Dataflow, rows: Value, quantization: RowQuantization, codes: Value, pairs: Value
) -> None:
    """If a norm computes the rows, its task takes over the codes and the pairs."""
    norm, task = flow.computed_by(rows, Normalize), flow.task_of(rows)
    if norm is None or task is None or norm.quantization:
        return
    floats, quantizing = task.result, replace(norm, quantization=quantization)
    flow.replace(task, quantizing, floats, codes, pairs)
    if not flow.is_read(floats):
        flow.replace(task, replace(quantizing, writes_floats=False), codes, pairs)
