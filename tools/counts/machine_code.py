"""Finds the loops of compiled code, and weighs each instruction by how often a wave runs it.

The interpreter knows how often each loop of the source runs, but the compiler has unrolled some.
So the two trees of loops are paired in the way that is least surprising:

    source:    for 2 constant trips { for n trips { load } }
    compiled:  loop { load }  loop { load }

If the outer loop is unrolled, its two copies of the inner one explain both compiled loops. To pair
the outer loop with the first compiled one would leave two loops unexplained.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import log
from typing import Any, NamedTuple

import networkx

from tools.counts.dialects import Instruction
from tools.counts.interpreter.loops import SourceLoop

_MOST_UNROLLED_TRIPS = 32  # Mesa's limit
# Surprises. That of a pair is the logarithm of the ratio of its sizes.
_UNROLLED, _UNEXPLAINED = 1.0, 6.0


class Weight(NamedTuple):
    runs: float  # in an average wave
    in_loop: bool
    is_innermost: bool  # whether its loop has no other inside


@dataclass(frozen=True)
class _CompiledLoop:
    members: frozenset[int]  # instructions, with those of inner loops
    inner: tuple["_CompiledLoop", ...]


class _Pairing(NamedTuple):
    surprise: float = 0
    pairs: tuple[tuple[SourceLoop, _CompiledLoop], ...] = ()
    # What the unrolled loops add to the code around them.
    size: float = 0
    executed: float = 0


def weigh(code: Sequence[Instruction], source: SourceLoop) -> list[Weight]:
    """Returns each instruction's weight. Those of one loop all get the same.

    Where a wave skips a part of a loop's source, the whole loop counts for that much less.
    """
    weights: dict[int, Weight] = {}

    def visit(loop: SourceLoop, compiled: _CompiledLoop) -> None:
        pairing = _paired(loop.inner, compiled.inner)
        runs = (loop.executed + pairing.executed) / (loop.size + pairing.size)
        weight = Weight(runs, loop is not source, is_innermost=not pairing.pairs)
        weights.update(dict.fromkeys(compiled.members, weight))
        for pair in pairing.pairs:
            visit(*pair)

    loops = tuple(_loops_that_load(code, _control_flow(code)))
    visit(source, _CompiledLoop(frozenset(range(len(code))), loops))
    _paired.cache_clear()
    return [weights[index] for index in range(len(code))]


@cache
def _paired(source: tuple[SourceLoop, ...], compiled: tuple[_CompiledLoop, ...]) -> _Pairing:
    """Pairs loops that follow each other, keeping their order."""
    if not source:
        return _Pairing(surprise=_UNEXPLAINED * len(compiled))
    first, others = source[0], source[1:]
    ways = [_with_first_unrolled(first, others, compiled)]
    if compiled and first.loads:
        rest = _paired(others, compiled[1:])
        surprise = abs(log(len(compiled[0].members) / first.whole_size))
        surprise += _UNEXPLAINED * (first.is_constant and first.asks_to_unroll)
        surprise += _paired(first.inner, compiled[0].inner).surprise + rest.surprise
        ways.append(rest._replace(surprise=surprise, pairs=((first, compiled[0]), *rest.pairs)))
    if compiled:  # the compiler has made a loop of its own
        rest = _paired(source, compiled[1:])
        ways.append(rest._replace(surprise=rest.surprise + _UNEXPLAINED))
    return min(ways, key=lambda way: way.surprise)


def _with_first_unrolled(
    first: SourceLoop, others: tuple[SourceLoop, ...], compiled: tuple[_CompiledLoop, ...]
) -> _Pairing:
    can_unroll = first.is_constant and first.trips <= _MOST_UNROLLED_TRIPS
    copies = round(first.trips) if can_unroll else 1
    inner = tuple(_share_of(each, copies) for each in first.inner if each.loads) * copies
    inner += tuple(each for each in first.inner if not each.loads)
    rest = _paired(inner + others, compiled)
    was_free_to_stay = first.trips > 1 and not first.asks_to_unroll
    surprise = (_UNROLLED * was_free_to_stay if can_unroll else _UNEXPLAINED) * first.loads
    return _Pairing(
        rest.surprise + surprise,
        rest.pairs,
        rest.size + first.size * copies,
        rest.executed + first.executed,
    )


def _share_of(loop: SourceLoop, copies: int) -> SourceLoop:
    inner = tuple(_share_of(each, copies) for each in loop.inner)
    return replace(loop, executed=loop.executed / copies, inner=inner)


def _control_flow(code: Sequence[Instruction]) -> Any:
    places = {label: i for i, each in enumerate(code) for label in each.labels}
    flow = networkx.DiGraph()
    for i, each in enumerate(code):
        if each.falls_through:
            flow.add_edge(i, i + 1)
        if each.target is not None:
            flow.add_edge(i, places[each.target] if isinstance(each.target, str) else each.target)
    return flow


def _loops_that_load(code: Sequence[Instruction], flow: Any) -> Iterator[_CompiledLoop]:
    """A loop is a cycle of the flow. Without the edges into its entry, inner cycles remain."""
    for members in sorted(networkx.strongly_connected_components(flow), key=min):
        body = [code[i] for i in members if i < len(code)]
        if len(members) == 1 or not any(each.loads or each.shared for each in body):
            continue
        entries = [i for i in members if not members.issuperset(flow.predecessors(i))]
        inside = flow.subgraph(members).copy()
        inside.remove_edges_from(list(inside.in_edges(min(entries or members))))
        yield _CompiledLoop(frozenset(members), tuple(_loops_that_load(code, inside)))
