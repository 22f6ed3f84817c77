"""Finds the kernels that could finish with an elementwise formula. Two passes use this."""

from collections.abc import Iterator
from dataclasses import dataclass

from vkq.backend.codegen.binding import is_part_of_large
from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.operation import Task
from vkq.backend.ir.terms import COORDINATES, Computed, Term, loads, substitute
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import regroup
from vkq.backend.operations.epilogue import WithEpilogue


@dataclass(frozen=True)
class Host:
    """A producer of one of a formula's operands, and the formula in that producer's shape."""

    task: Task
    operation: WithEpilogue
    term: Term  # with `Computed` for that operand
    result: Value  # the formula's


def epilogue_hosts(flow: Dataflow, task: Task, term: Term) -> Iterator[Host]:
    """`term` is what `task` computes. A host's result is read by that term alone, once, whole."""
    for computed in loads(term):
        found = flow.producer(computed, WithEpilogue)
        if found is None or flow.only_reader(computed) is not task:
            continue
        producer, operation = found
        others = [operand for operand in loads(term) if operand != computed]
        if len(producer.results) > 1 or not all(_can_load(each, computed) for each in others):
            continue
        seen = regroup(producer.result, computed, [*others, task.result])
        if seen is None:
            continue
        *moved_others, result = seen
        if not is_part_of_large(result):
            moved: dict[Term, Term] = dict(zip(others, moved_others, strict=True))
            moved[computed] = Computed()
            yield Host(producer, operation, substitute(term, moved), result)


def _can_load(operand: Value, computed: Value) -> bool:
    """An epilogue reads from one binding, which its own kernel does not write."""
    in_memory = operand.storage is not COORDINATES and operand.storage is not computed.storage
    return in_memory and not is_part_of_large(operand)
