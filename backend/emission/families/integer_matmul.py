"""An exact product of bytes, from float products. Fusion replaces nearly all of these."""

import torch

from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import prepares
from vkq.backend.ir.terms import Literal, Term, call
from vkq.backend.ir.values import Value, empty, spans
from vkq.backend.ir.views import narrow, unsqueeze
from vkq.backend.operations.matmul import IntegerMatmul, Matmul
from vkq.backend.operations.pointwise import Pointwise

_EXACT_K = 512  # so many products of bytes add up to less than 2^24, which fp32 holds exactly


@prepares(IntegerMatmul)
def _in_exact_parts(emitter: Emitter, product: IntegerMatmul, result: Value) -> list[object]:
    def as_floats(codes: Value) -> Value:
        floats = empty(codes.shape, torch.float32)
        return unsqueeze(emitter.compute(Pointwise(call("to_float", codes)), floats), 0)

    source, weight = as_floats(product.source), as_floats(product.weight)
    total: Term = Literal(0)
    for first, count in spans(source.shape[2], _EXACT_K):
        part = Matmul(narrow(source, 2, first, count), narrow(weight, 2, first, count))
        sums = call("to_int", emitter.compute(part, empty(result.shape, torch.float32)))
        total = emitter.compute(
            Pointwise(call("int_add", total, sums)), empty(result.shape, torch.int32)
        )
    emitter.emit(Pointwise(total), result)
    return []
