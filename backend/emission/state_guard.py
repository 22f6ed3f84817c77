"""Keeps a call that fails on bad data from changing the states.

In a plan with states, all dispatches that can fail report to one status word, and those that write
a state do nothing once it is set. So the checks must come first:

    keys[slots] = k                       x = table[tokens]        can fail
    y = Attention(q, keys, ...)    ->     keys[slots] = k          skipped after a failure
    x = table[tokens]                     y = Attention(q, keys, ...)

A check that needs the result of such a write cannot move, and stops only the later writes.
"""

from collections.abc import Iterable

from vkq.backend.codegen.plan import Plan, Step
from vkq.backend.ir.values import Storage


def check_before_writing_states(plan: Plan) -> None:
    """Moves each step that can fail, with the steps that it needs, before the first state write."""
    first_write = next((i for i, step in enumerate(plan.steps) if step.heeds_faults), None)
    if first_write is None:
        return
    rest = plan.steps[first_write:]
    moving = _checks_and_their_sources(plan, _independent_of_writes(plan, rest))
    moved = {id(step) for step in moving}
    plan.steps[first_write:] = moving + [step for step in rest if id(step) not in moved]


class _Accesses:
    """The memory that some steps read and write."""

    def __init__(self, plan: Plan) -> None:
        self._aliases = plan.aliases
        self._touched: set[Storage] = set()
        self._written: set[Storage] = set()

    def add(self, step: Step) -> None:
        touched, written = self._of(step)
        self._touched |= touched
        self._written |= written

    def conflicts_with(self, step: Step) -> bool:
        """Whether the order between that step and these matters."""
        touched, written = self._of(step)
        return bool(touched & self._written or written & self._touched)

    def _of(self, step: Step) -> tuple[set[Storage], set[Storage]]:
        touched = self._owners(region.storage for region in step.regions())
        written = self._owners(each for choice in step.choices for each in choice.written())
        return touched, written

    def _owners(self, storages: Iterable[Storage]) -> set[Storage]:
        return {self._aliases.owner(each)[0] for each in storages}


def _independent_of_writes(plan: Plan, steps: list[Step]) -> list[Step]:
    """Returns the steps that write no state, and need not follow a step that does."""
    staying, independent = _Accesses(plan), []
    for step in steps:
        if step.heeds_faults or staying.conflicts_with(step):
            staying.add(step)
        else:
            independent.append(step)
    return independent


def _checks_and_their_sources(plan: Plan, steps: list[Step]) -> list[Step]:
    """Returns the steps that can fail, and the earlier ones that must stay before them."""
    needed, found = _Accesses(plan), []
    for step in reversed(steps):
        if step.can_fail or needed.conflicts_with(step):
            needed.add(step)
            found.append(step)
    return found[::-1]
