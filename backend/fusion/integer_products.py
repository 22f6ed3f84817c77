"""Turns torchao's int8 product and its scaling into one product of codes."""

from dataclasses import replace

import torch

from vkq.backend.fusion.constant_weights import linear_matrix
from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.formats import format_of
from vkq.backend.ir.terms import Call, Literal, Term, arguments_of
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import expand, same_places, see_through, select, unbroadcast, unsqueeze
from vkq.backend.operations.matmul import IntegerMatmul, Matmul
from vkq.backend.operations.pointwise import Pointwise
from vkq.backend.weights.matrix import Matrix

_SHIFT = 128


def fuse_integer_products(flow: Dataflow) -> None:
    """For a constant weight, where the sums only become floats, with a scale for each row.

        sums = IntegerMatmul(codes, weight)
        y    = float(sums) * scale          ->      y = Matmul(codes, weight, scaling=(scale, 0))

    On some processors, torchao traces `IntegerMatmul(codes + 128, weight) - 128 * sum(weight)`.
    Runs after absorb_quantized_inputs, whose work it does, and before fuse_row_quantization.
    """
    for task, pointwise in flow.each(Pointwise):
        match pointwise.term:
            case Call("mul", (Value(rank=2) as floats, scale)) if task.result.has_order([0, 1]):
                product = _product_behind(flow, floats)
            case _:
                continue
        if product is None or not isinstance(scale, Value) or scale.strides[1] != 0:
            continue
        if matrix := linear_matrix(flow, product.weight):
            scaling = unsqueeze(select(scale, 1, 0), 0), 0
            flow.replace(task, Matmul(unsqueeze(product.source, 0), matrix, scaling=scaling))
    for task, pointwise in flow.each(Pointwise):
        if task.result.rank == 2 and (matmul := _with_zero_points(flow, pointwise.term)):
            flow.replace(task, matmul)


def _with_zero_points(flow: Dataflow, term: Term) -> Matmul | None:
    """Takes in `y - (zero * scale) * sum(weight)`, which follows for asymmetric activations."""
    product, correction = arguments_of(term, "sub") or (None, None)
    matmul, formula = flow.computed_by(product, Matmul), _formula(flow, correction)
    offsets, sums = (formula and arguments_of(formula, "mul")) or (None, None)
    if not (matmul and matmul.scaling and isinstance(offsets, Value) and isinstance(sums, Value)):
        return None
    weight, (scale, zero), given = matmul.weight, matmul.scaling, unbroadcast(sums).known()
    if not isinstance(weight, Matrix) or weight.scales is not None or given is None or zero != 0:
        return None
    if matmul.geometry or not given.double().equal(weight.column_sums()[None]):
        return None
    match _formula(flow, unbroadcast(offsets)):
        case Call("mul", (Value() as zeros, Value() as scales)) if zeros.shape[1] == 1:
            rows = matmul.source.shape[:2]
            own_scale, own_zero = (expand(select(each, 1, 0), rows) for each in (scales, zeros))
            if isinstance(scale, Value) and same_places(own_scale, scale):
                return replace(matmul, scaling=(scale, _before_cast(flow, own_zero)))
    return None


def _before_cast(flow: Dataflow, floats: Value) -> Value:
    """Returns the integers that the view was cast from, so that row quantization knows them."""
    if floats.is_widened:
        return floats
    task, cast = flow.producer(floats, Pointwise) or (None, None)
    (integers,) = (cast and arguments_of(cast.term, "to_float")) or (None,)
    seen = task and isinstance(integers, Value) and see_through(floats, task.result, [integers])
    return seen[0] if seen else floats


def _formula(flow: Dataflow, view: object) -> Term | None:
    pointwise = flow.computed_by(view, Pointwise)
    return pointwise.term if pointwise else None


def _product_behind(flow: Dataflow, floats: Value) -> IntegerMatmul | None:
    cast = _formula(flow, floats)
    (sums,) = (cast and arguments_of(cast, "to_float")) or (None,)
    match _formula(flow, sums):
        case Call("int_sub", (shifted_sums, Value() as correction)):
            shifted = flow.computed_by(shifted_sums, IntegerMatmul)
            codes = shifted and _before_shift(flow, shifted.source)
            if shifted and codes and _undoes_shift(correction, shifted.weight):
                return replace(shifted, source=codes)
            return None
    return flow.computed_by(sums, IntegerMatmul)


def _before_shift(flow: Dataflow, unsigned: Value) -> Value | None:
    """The int8 codes of `uint8(codes + 128)`."""
    match _formula(flow, _formula(flow, unsigned)):
        case Call("int_add", (Value() as codes, Literal(word=shift))) if shift == _SHIFT:
            is_signed_bytes = codes.format == format_of(torch.int8)
            return replace(codes, dtype=torch.int8) if is_signed_bytes else None
    return None


def _undoes_shift(correction: Value, weight: Value) -> bool:
    given, codes = unbroadcast(correction).known(), weight.known()
    if given is None or codes is None or len(given) != 1:
        return False
    return bool((given[0] == _SHIFT * codes.sum(1)).all())
