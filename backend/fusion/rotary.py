"""Reads rotary embedding's swapped halves straight from their source."""

from dataclasses import replace

import torch

from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.operation import Task
from vkq.backend.ir.terms import Call, Term, arguments_of, call, loads, substitute
from vkq.backend.ir.values import Value, constant
from vkq.backend.ir.views import same_places, see_through, split, unsqueeze
from vkq.backend.operations.assembly import Concatenate, Scatter
from vkq.backend.operations.pointwise import Elementwise, Pointwise

_SIGNS = {(a, b): constant(torch.tensor([a, b])) for a in (-1.0, 1.0) for b in (-1.0, 1.0)}


def fuse_rotary_halves(flow: Dataflow) -> None:
    """Splits the joined dimension as [2, n], where a negative stride swaps the halves.

        rotated = cat(-x[n:], x[:n])
        y       = x * cos + rotated * sin   ->    y = x * cos + flip(x.view(2, n)) * [-1, 1] * sin

    Runs after elementwise fusion, which puts the negation into the concatenation and gathers the
    reader's formula. Formulas whose shapes are split would no longer merge with others.
    """
    for task, reader in flow.each(Elementwise):
        if not isinstance(reader, Pointwise | Scatter):
            continue
        for view in loads(reader.term):
            if _fuse(flow, task, reader, view):
                break


def _fuse(flow: Dataflow, task: Task, reader: Pointwise | Scatter, view: Value) -> bool:
    found = flow.producer(view, Concatenate)
    if found is None or flow.only_reader(view) is not task:
        return False
    whole, joined = found[0].result, found[1]
    factors, joined_axis = _halves_and_signs(joined), whole.axes[joined.dimension]
    if factors is None or joined_axis not in view.axes:
        return False
    if whole.format.bits < factors[0].format.bits:  # the concatenation also rounds
        return False
    dimension, n = view.axes.index(joined_axis), joined.lengths[0]

    def halved(value: Value) -> Value:
        return split(value, dimension, 2, n)

    seen = see_through(halved(view), split(whole, joined.dimension, 2, n), factors)
    if seen is None:
        return False
    moved: dict[Term, Term] = {value: halved(value) for value in loads(reader.term)}
    term = substitute(reader.term, moved | {view: call("mul", *seen)})
    if not reader.accepts(term):
        return False
    if isinstance(reader, Pointwise):
        flow.replace(task, Pointwise(term), halved(task.result))
        return True
    index = reader.index
    if index is not None:
        index = replace(index, positions=halved(index.positions))
    flow.replace(task, replace(reader, term=term, places=halved(reader.places), index=index))
    return True


def _halves_and_signs(joined: Concatenate) -> tuple[Value, Value] | None:
    """Two views whose product is the concatenation, with its dimension split as [2, n]."""
    if len(joined.parts) != 2:
        return None
    (first, first_sign), (second, second_sign) = map(_without_sign, joined.parts)
    if not isinstance(first, Value) or not isinstance(second, Value) or first.format.is_integer:
        return None
    distance, d = second.offset - first.offset, joined.dimension
    are_alike = first.storage is second.storage and first.axes == second.axes
    if not are_alike or not isinstance(distance, int):
        return None
    shape = unsqueeze(first, d, 2).shape
    halves = first.view(shape, [*first.strides[:d], distance, *first.strides[d:]])
    along_halves = [int(i == d) for i in range(len(shape))]
    return halves, _SIGNS[first_sign, second_sign].view(shape, along_halves)


def _without_sign(part: Term) -> tuple[Term, float]:
    negated = arguments_of(part, "neg")
    return (negated[0], -1.0) if negated else (part, 1.0)


def match_rotation(term: Term) -> tuple[Value, Value, Value] | None:
    """x, cos and sin with their halves joined again, if this pass has made the term of them."""
    match term:
        case Call(
            "add",
            (
                Call("mul", (Value() as x, Value() as cos)),
                Call("mul", (Call("mul", (Value() as swapped, Value() as signs)), Value() as sin)),
            ),
        ) if x.rank >= 2:
            n, along_halves = x.shape[-1], (*[0] * (x.rank - 2), 1, 0)
            is_swapped = same_places(swapped, x.view(x.shape, [*x.strides[:-2], 0 - n, 1], n))
            negates_first = (
                signs.storage is _SIGNS[-1.0, 1.0].storage and signs.strides == along_halves
            )
            first, second, third = map(without_halves, (x, cos, sin))
            if is_swapped and negates_first and x.strides[-1] == 1 and first and second and third:
                return first, second, third
    return None


def without_halves(view: Value) -> Value | None:
    """From [..., 2, n] to [..., 2 * n]."""
    if view.rank < 2 or view.shape[-2] != 2:
        return None
    (_, half_stride), (n, stride) = view.axes[-2:]
    if half_stride != n * stride:
        return None
    return view.view([*view.shape[:-2], 2 * n], [*view.strides[:-2], stride])
