"""Folds biases and batch norms into the terms that a kernel applies to each column anyway."""

from dataclasses import replace

import torch

from vkq.backend.fusion.epilogues import epilogue_hosts
from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.terms import Call, Computed, Term, constant_of
from vkq.backend.operations.epilogue import ColumnAffine, WithColumnAffine
from vkq.backend.operations.matmul import Matmul
from vkq.backend.operations.pointwise import Pointwise
from vkq.backend.operations.window import Window


def fold_column_affine(flow: Dataflow) -> None:
    """Takes in each sum or product with a constant that changes only from column to column.

        a = Matmul(x, weight)
        b = a + bias            ->      y = Matmul(x, weight, affine=(gamma, bias * gamma))
        y = b * gamma

    Runs before join_siblings, whose products take no more work in, and before elementwise fusion,
    which would spend the epilogue's one operand on the constant.
    """
    for task, pointwise in flow.each(Pointwise):
        for host in epilogue_hosts(flow, task, pointwise.term):
            operation = host.operation
            is_pool = isinstance(operation, Window) and operation.weight is None
            has_experts = isinstance(operation, Matmul) and operation.expert_rows is not None
            if not isinstance(operation, WithColumnAffine) or is_pool or has_experts:
                continue
            if affine := _followed_by(operation.affine, host.term):
                flow.replace(task, replace(operation, affine=affine), host.result)
                break


def _followed_by(affine: ColumnAffine, term: Term) -> ColumnAffine | None:
    if not isinstance(term, Call) or term.function not in ("add", "mul"):
        return None
    others = [argument for argument in term.arguments if argument != Computed()]
    by_column = _finite_row(others[0]) if len(others) == 1 else None
    if by_column is None:
        return None
    if term.function == "add":
        return ColumnAffine(affine.factors, affine.biases + by_column)
    factors = affine.factors * by_column
    fits = factors.float().isfinite().all()
    return ColumnAffine(factors, affine.biases * by_column) if fits else None


def _finite_row(term: Term) -> torch.Tensor | None:
    """A constant [rows, columns] whose rows are one and the same. Infinities do not distribute."""
    table = constant_of(term, rank=2)
    if table is None or table.is_meta or len(table) != 1:
        return None
    row = table[0].double()
    return row if row.isfinite().all() else None
