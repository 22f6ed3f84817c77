"""vkq's own operators that guard a state. See state.py and half_range.py in vkq/_ops."""

from collections.abc import Sequence

import torch

from vkq.backend.frontend.lowerings.formulas import apply
from vkq.backend.frontend.registry import lowers
from vkq.backend.ir.graph import Graph, State
from vkq.backend.ir.terms import Term, checked
from vkq.backend.ir.values import Value, constant, empty
from vkq.backend.operations.attention import with_half_check


@lowers("vkq.check", keep_whole=True)
def check(graph: Graph, x: Value, holds: Value, message: str, values: Sequence[Value]) -> Value:
    def build(term: Term, condition: Term, *shown: Term) -> Term:
        return checked(term, condition, message, *shown)

    dtypes = [x.dtype, torch.bool, *[torch.int64] * len(values)]
    return apply(graph, build, x, holds, *values, compute=dtypes, result=x.dtype)


@lowers("vkq.within_half", keep_whole=True)
def within_half(graph: Graph, x: Value) -> Value:
    return apply(graph, with_half_check, x, compute=x.dtype, result=x.dtype)


@lowers("vkq.was_reset")
def was_reset(graph: Graph, buffer: str) -> Value:
    """Returns a flag that a reset raises and the next call lowers.

    It is always false for a buffer that this delegate keeps, which the runtime resets itself.
    """
    lowered = constant(torch.tensor(False))
    if any(state.name == buffer for state in graph.states):
        return lowered
    flag = empty([], torch.bool)
    name = f"{buffer} was reset"
    graph.states.append(State(name, flag, torch.tensor(True), lowered, starts_cleared=True))
    return flag
