"""Finds the loops of compiled code, and weighs each instruction by how often a thread runs it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import networkx

from tools.counts.dialects import Instruction


@dataclass(frozen=True)
class Trips:
    """How often a loop of the source runs each time that it is reached, and those inside it."""

    count: float
    inner: Sequence["Trips"] = ()


@dataclass(frozen=True)
class _Loop:
    members: set[int]  # instructions, with those of inner loops
    inner: list["_Loop"]


class UnexpectedLoops(Exception):
    """The compiled loops are not nested as those of the source are."""


@dataclass(frozen=True)
class Weight:
    runs: float  # in one thread
    is_innermost: bool  # whether its loop has no other inside


def weigh(code: Sequence[Instruction], loops: Sequence[Trips]) -> dict[int, Weight]:
    """How often each instruction in a hot loop runs, taking every branch.

    A hot loop loads and multiplies. The others, such as that of a reduction, count as run once. So
    do loops after the last that is described: V3D's compiler does not unroll an epilogue.
    """
    weights: dict[int, Weight] = {}

    def visit(found: list[_Loop], expected: Sequence[Trips], reached: float) -> None:
        if len(found) != len(expected):
            raise UnexpectedLoops(f"{len(found)} hot loops stand where {len(expected)} should")
        for loop, trips in zip(found, expected, strict=True):
            runs = reached * trips.count
            weights.update(dict.fromkeys(loop.members, Weight(runs, not trips.inner)))
            if runs:
                visit(loop.inner, trips.inner, runs)

    visit(list(_hot_loops(code, _control_flow(code)))[: len(loops)], loops, 1)
    return weights


def _control_flow(code: Sequence[Instruction]) -> Any:
    places = {label: i for i, each in enumerate(code) for label in each.labels}
    flow = networkx.DiGraph()
    for i, each in enumerate(code):
        if each.falls_through:
            flow.add_edge(i, i + 1)
        if each.target is not None:
            flow.add_edge(i, places[each.target] if isinstance(each.target, str) else each.target)
    return flow


def _hot_loops(code: Sequence[Instruction], flow: Any) -> Iterator[_Loop]:
    """A loop is a cycle of the flow. Without the edges into its entry, inner cycles remain."""
    for members in sorted(networkx.strongly_connected_components(flow), key=min):
        body = [code[i] for i in members if i < len(code)]
        loads = any(each.loads or each.shared for each in body)
        if len(members) == 1 or not loads or not any(each.multiplies for each in body):
            continue
        entries = [i for i in members if not members.issuperset(flow.predecessors(i))]
        inside = flow.subgraph(members).copy()
        inside.remove_edges_from(list(inside.in_edges(min(entries or members))))
        yield _Loop(members, list(_hot_loops(code, inside)))
