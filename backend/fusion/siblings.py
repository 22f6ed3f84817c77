"""Joins linear layers that read one source, such as the query, key and value projections."""

from collections import defaultdict
from dataclasses import replace

import torch

from vkq.backend.codegen.binding import is_multiple
from vkq.backend.fusion.dataflow import Dataflow
from vkq.backend.ir.formats import FLOAT32
from vkq.backend.ir.operation import Task
from vkq.backend.ir.values import Value
from vkq.backend.operations.conversion import Quantize
from vkq.backend.operations.epilogue import ColumnAffine
from vkq.backend.operations.matmul import MAX_SEGMENTS, Matmul
from vkq.backend.target.limits import MAX_BINDING_BYTES
from vkq.backend.weights.matrix import Matrix


def join_siblings(flow: Dataflow) -> None:
    families: dict[object, list[tuple[Task, Matmul, Matrix]]] = defaultdict(list)
    for task, matmul in flow.each(Matmul):
        result, matrix = task.result, matmul.weight
        if not isinstance(matrix, Matrix) or matmul.geometry or matmul.source.shape[0] != 1:
            continue
        plain = (
            result.format == FLOAT32
            and result.has_order([0, 1])
            and is_multiple(result.shape[1], 4)
        )
        small = max(result.storage.capacity, matrix.codes.nbytes) < MAX_BINDING_BYTES // (
            MAX_SEGMENTS + 1
        )
        # Writing codes from its own epilogue saves a layer more than joining does.
        quantized = any(
            isinstance(reader.operation, Quantize) and not isinstance(reader.operation.scale, Value)
            for reader in flow.readers(result)
        )
        if plain and small and not quantized and matrix.codebook is None:
            families[matmul.source, matmul.scaling, repr(matrix.kind)].append(
                (task, matmul, matrix)
            )
    for family in families.values():
        for first in range(0, len(family) - 1, MAX_SEGMENTS):
            _join(flow, family[first : first + MAX_SEGMENTS])


def _join(flow: Dataflow, members: list[tuple[Task, Matmul, Matrix]]) -> None:
    tasks, products, matrices = zip(*members, strict=True)
    widths = [len(matrix.codes) for matrix in matrices]
    affine = ColumnAffine(
        torch.cat([p.affine.factors.expand(n) for p, n in zip(products, widths, strict=True)]),
        torch.cat([p.affine.biases.expand(n) for p, n in zip(products, widths, strict=True)]),
    )
    joined = replace(products[0], weight=Matrix.join(matrices), affine=affine)
    flow.replace(tasks[0], joined, *(task.result for task in tasks))
