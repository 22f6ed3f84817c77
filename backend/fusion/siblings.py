"""Joins linear layers that read one source, such as the query, key and value projections."""

from collections import defaultdict
from dataclasses import dataclass, replace

import torch

from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.formats import FLOAT32
from vkq.backend.ir.operation import Task
from vkq.backend.ir.sizes import is_multiple
from vkq.backend.ir.values import Value
from vkq.backend.operations.conversion import Quantize
from vkq.backend.operations.epilogue import ColumnAffine
from vkq.backend.operations.matmul import MAX_SEGMENTS, Matmul
from vkq.backend.target.limits import MAX_BINDING_BYTES
from vkq.backend.weights.matrix import Matrix

# Joined weights, like joined results, must fit one binding, with room for padding.
_MAX_BYTES = MAX_BINDING_BYTES // (MAX_SEGMENTS + 1)


@dataclass(frozen=True)
class _Layer:
    task: Task
    matmul: Matmul
    matrix: Matrix


def join_siblings(flow: Dataflow) -> None:
    """Makes one dispatch of several, with their weights side by side along N.

        q = Matmul(x, Wq)
        k = Matmul(x, Wk)       ->      q, k, v = Matmul(x, cat(Wq, Wk, Wv))
        v = Matmul(x, Wv)

    Runs after the passes that settle each layer's source, weights and bias, and before elementwise
    fusion, which would give the layers different epilogues.
    """
    siblings: dict[object, list[_Layer]] = defaultdict(list)
    for task, matmul in flow.each(Matmul):
        if isinstance(matmul.weight, Matrix):
            layer = _Layer(task, matmul, matmul.weight)
            if _can_join(layer) and not _is_quantized_per_tensor(flow, task.result):
                siblings[matmul.source, matmul.scaling, layer.matrix.kind].append(layer)
    for layers in siblings.values():
        while len(layers) > 1:
            _join(flow, layers[:MAX_SEGMENTS])
            del layers[:MAX_SEGMENTS]


def _can_join(layer: _Layer) -> bool:
    result, matmul = layer.task.result, layer.matmul
    is_linear = not (matmul.geometry or matmul.expert_rows) and matmul.source.shape[0] == 1
    writes_float_quads = (
        result.format == FLOAT32 and result.has_order([0, 1]) and is_multiple(result.shape[1], 4)
    )
    is_small = max(result.storage.capacity, layer.matrix.codes.nbytes) < _MAX_BYTES
    has_own_codebooks = layer.matrix.codebook is not None and not layer.matrix.byte_codebook
    return is_linear and writes_float_quads and is_small and not has_own_codebooks


def _is_quantized_per_tensor(flow: Dataflow, result: Value) -> bool:
    """Then writing codes from its own epilogue saves a layer more than joining does."""
    readers = (reader.operation for reader in flow.readers(result))
    return any(isinstance(each, Quantize) and not isinstance(each.scale, Value) for each in readers)


def _join(flow: Dataflow, layers: list[_Layer]) -> None:
    factors, biases = [], []
    for layer in layers:
        n = len(layer.matrix.codes)
        factors.append(layer.matmul.affine.factors.expand(n))
        biases.append(layer.matmul.affine.biases.expand(n))
    joined = replace(
        layers[0].matmul,
        weight=Matrix.join([layer.matrix for layer in layers]),
        affine=ColumnAffine(torch.cat(factors), torch.cat(biases)),
    )
    flow.replace(layers[0].task, joined, *(layer.task.result for layer in layers))
