"""Moves an elementwise formula into the kernel that computes its operand."""

from collections.abc import Iterator
from dataclasses import replace

from vkq.backend.codegen.binding import is_part_of_large
from vkq.backend.fusion.dataflow import Dataflow
from vkq.backend.ir.operation import Task
from vkq.backend.ir.terms import (
    COORDINATES,
    Call,
    Computed,
    Term,
    as_stored,
    constant_of,
    loads,
    substitute,
)
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import regroup
from vkq.backend.operations.epilogue import ColumnAffine, Finished, Weighted
from vkq.backend.operations.pointwise import Pointwise, can_fault, is_small_enough
from vkq.backend.operations.window import Window


def _candidates(
    flow: Dataflow, task: Task, term: Term
) -> Iterator[tuple[Task, Finished, Term, Value]]:
    """Each producer that could finish with the term, and the term and result in its own shape."""
    operands = loads(term)
    for computed in operands:
        found = flow.producer(computed, Finished)
        if found is None or len(found[0].results) > 1 or flow.only_reader(computed) is not task:
            continue
        others = [operand for operand in operands if operand is not computed]
        if any(o.storage in (computed.storage, COORDINATES) or is_part_of_large(o) for o in others):
            continue
        if seen := regroup(found[0].result, computed, [*others, task.result]):
            moved: dict[Term, Term] = dict(zip(others, seen, strict=False))
            if not is_part_of_large(seen[-1]):
                yield *found, substitute(term, moved | {computed: Computed()}), seen[-1]


def absorb_epilogue(flow: Dataflow, task: Task, term: Term) -> bool:
    for producer, operation, moved, result in _candidates(flow, task, term):
        before = as_stored(operation.epilogue, producer.result.format)
        epilogue = substitute(moved, {Computed(): before})
        if is_small_enough(epilogue, 1) and not can_fault(epilogue):
            flow.replace(task, replace(operation, epilogue=epilogue), result)
            return True
    return False


def fold_columns(flow: Dataflow) -> None:
    """Biases and batch norms become part of the weights' per-column terms."""
    for task, pointwise in flow.each(Pointwise):
        for _, operation, term, result in _candidates(flow, task, pointwise.term):
            unweighted = isinstance(operation, Window) and operation.weight is None
            if not isinstance(operation, Weighted) or unweighted or not isinstance(term, Call):
                continue
            others = [argument for argument in term.arguments if argument != Computed()]
            table = constant_of(others[0], 2) if len(others) == 1 else None
            if (
                table is None
                or table.is_meta
                or len(table) > 1
                or term.function not in ("add", "mul")
            ):
                continue
            old, column = operation.affine, table[0].double()
            if term.function == "add":
                affine = ColumnAffine(old.factors, old.biases + column)
            else:
                affine = ColumnAffine(old.factors * column, old.biases * column)
            if column.isfinite().all():
                flow.replace(task, replace(operation, affine=affine), result)
                break
