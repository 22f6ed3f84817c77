"""Evaluates a formula over strided views, a quad to a thread. See pointwise.comp."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

import torch

from vkq.backend.codegen.binding import UNUSED, bind, pieces, unused_view
from vkq.backend.codegen.dispatch import Arguments, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.codegen.linker import MAX_OPERANDS, link
from vkq.backend.codegen.reflection import Kernel
from vkq.backend.emission.emitter import Emitter
from vkq.backend.emission.family import KernelFamily, candidate_for, prepares
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Size, ceil_div, is_multiple
from vkq.backend.ir.terms import COORDINATES, FaultNumber, Literal, Term, loads, nodes, substitute
from vkq.backend.ir.values import Value, empty
from vkq.backend.ir.views import (
    has_aligned_rows,
    memory_order,
    merge_axes,
    narrow,
    permute,
    reshaped,
    unbroadcast,
)
from vkq.backend.operations.assembly import (
    BAD_POSITION,
    Concatenate,
    Gather,
    Index,
    Pad,
    Scatter,
    checked_index,
)
from vkq.backend.operations.attention import AppendPositions
from vkq.backend.operations.pointwise import Pointwise, can_fault
from vkq.backend.target.limits import MAX_RANK
from vkq.backend.target.tuning import Tuning

_OPERANDS = [f"operand{i}" for i in range(MAX_OPERANDS)]
_ARITHMETIC_FAULT = (
    "an integer is divided by zero, or an int64 result does not fit in the device's int32"
)


class Access(IntEnum):
    """How the four elements of a thread lie in a tensor."""

    UNUSED = 0
    QUAD = 1  # in one aligned quad
    SAME = 2  # they are one element
    APART = 3
    COORDINATE = 4  # nowhere: the address is the value


class Indexing(IntEnum):
    NO_INDEX = 0
    GATHER = 1  # the index moves the reads of the term's first load
    SCATTER = 2  # it moves the writes


class AfterFault(IntEnum):
    """What a dispatch does if an earlier one has failed the call."""

    GOES_ON = 0
    STOPS = 1
    INVALIDATES = 2  # it writes -1


@dataclass(frozen=True)
class Evaluation:
    kernel: Kernel
    # For each piece that fits the bindings: its number of elements, and the kernel's arguments.
    parts: list[tuple[Size, Arguments]]


@candidate_for(Pointwise, Pad, Gather, Scatter, Concatenate, AppendPositions)
class PointwiseKernel(KernelFamily[Evaluation, int]):
    def configurations(self, problem: Evaluation, tuning: Tuning) -> list[int]:
        return [tuning.workgroup]

    def emit(self, problem: Evaluation, workgroup: int) -> Iterator[Dispatch]:
        for count, arguments in problem.parts:
            quads = ceil_div(count, 4)
            yield launch(problem.kernel, arguments, threads=quads, workgroup=workgroup, cost=count)


@prepares(Pointwise, Pad)
def _pointwise(emitter: Emitter, operation: Pointwise, result: Value) -> Iterator[Evaluation]:
    yield _evaluation(emitter, operation.term, result)


@prepares(AppendPositions)
def _append_positions(
    emitter: Emitter, operation: Pointwise, result: Value
) -> Iterator[Evaluation]:
    yield _evaluation(emitter, operation.term, result, after_fault=AfterFault.INVALIDATES)


@prepares(Gather)
def _gather(emitter: Emitter, gather: Gather, result: Value) -> Iterator[Evaluation]:
    yield _evaluation(emitter, gather.source, result, gather.index, Indexing.GATHER)


@prepares(Scatter)
def _scatter(emitter: Emitter, scatter: Scatter, result: Value) -> Iterator[Evaluation]:
    is_in_place = result.storage in emitter.plan.aliases
    if not is_in_place:
        yield _evaluation(emitter, scatter.base, result)
    elif scatter.index and emitter.plan.is_state(result):
        _check_all_positions(emitter, scatter.index)
    target = result.view(scatter.places.shape, scatter.places.strides, scatter.places.offset)
    indexing = Indexing.SCATTER if scatter.index else Indexing.NO_INDEX
    yield _evaluation(emitter, scatter.term, target, scatter.index, indexing)


def _check_all_positions(emitter: Emitter, index: Index) -> None:
    """A scatter would write at its valid positions before it found one that is not."""
    distinct = unbroadcast(index.positions)
    axes = [axis for axis in distinct.axes if axis[0] != 1]
    positions = distinct.view([size for size, _ in axes], [stride for _, stride in axes])
    # The layers of a decoder share their positions, and so this check.
    inside = checked_index(positions, index.limit, index.wraps, "a write into a buffer")
    emitter.compute(Pointwise(inside), empty(positions.shape, torch.int32))


@prepares(Concatenate)
def _concatenate(emitter: Emitter, joined: Concatenate, result: Value) -> Iterator[Evaluation]:
    first: Size = 0
    common = emitter.origin.without(joined.fused.values())
    for i, (part, length) in enumerate(zip(joined.parts, joined.lengths, strict=True)):
        emitter.origin = common.joined(joined.fused[i]) if i in joined.fused else common
        yield _evaluation(emitter, part, narrow(result, joined.dimension, first, length))
        first = first + length


def _evaluation(
    emitter: Emitter,
    term: Term,
    target: Value,
    index: Index | None = None,
    indexing: Indexing = Indexing.NO_INDEX,
    after_fault: AfterFault = AfterFault.GOES_ON,
) -> Evaluation:
    messages = [part for part in nodes(term) if isinstance(part, FaultNumber)]
    numbers: dict[Term, Term] = {
        each: Literal(emitter.plan.add_fault(each.message, each.is_fatal)) for each in messages
    }
    linked = link("pointwise", substitute(term, numbers), loads(term))
    given = dict(zip(_OPERANDS, loads(term), strict=False))
    given |= {"index": index.positions} if index else {}
    views = _with_fewest_axes(given | {"target": target})
    rank = views["target"].rank
    shared: Arguments = {
        "AXES": rank,
        "INDEXING": indexing,
        "AFTER_FAULT": AfterFault.STOPS if emitter.plan.is_state(target) else after_fault,
        "index_limit": index.limit if index else 0,
        "index_wrap": index.limit if index and index.wraps else 0,
        "index_stride": index.stride if index else 0,
        "index_fault": emitter.fault(BAD_POSITION, index.node) if index else 0,
        "arithmetic_fault": emitter.fault(_ARITHMETIC_FAULT) if can_fault(term) else 0,
        "literals": linked.literals,
    }
    if index:
        # A further dimension stands for all that the index can reach, so the binding covers it.
        moved = "target" if indexing == Indexing.SCATTER else "operand0"
        view = views[moved]
        views[moved] = view.view([*view.shape, index.limit], [*view.strides, index.stride])
    parts = [
        (_count(piece["target"], rank), shared | _addressing(piece, rank))
        for piece in pieces(views, range(rank))
    ]
    return Evaluation(linked.kernel, parts)


def _with_fewest_axes(views: dict[str, Value]) -> dict[str, Value]:
    """In the target's memory order, and merged where possible: each axis costs a division."""
    order = memory_order(views["target"])
    merged = merge_axes([permute(view, order) for view in views.values()])
    if merged[0].rank > MAX_RANK:
        raise Unsupported("the tensors have too many dimensions for the kernel")
    if merged[0].rank == 0:
        *read, target = merged
        merged = [*(view.view([1], [0]) for view in read), target.view([1], [1])]
    return dict(zip(views, merged, strict=True))


def _count(target: Value, rank: int) -> Size:
    """Without the dimension that stands for an index."""
    return permute(target, range(rank)).count


def _addressing(views: dict[str, Value], rank: int) -> Arguments:
    shape = views["target"].shape[:rank]
    whole_quads = rank == 1 or is_multiple(shape[-1], 4)
    arguments: Arguments = {"WHOLE_QUADS": whole_quads, "count": _count(views["target"], rank)}
    offsets: list[Size] = []
    lasts: list[Size] = []
    strides: list[Sequence[Size]] = []
    for name in [*_OPERANDS, "index", "target"]:
        view, access = views.get(name, unused_view([1] * rank)), Access.UNUSED
        if name in views:
            access = _access(view, views.get("index"), rank, whole_quads)
        if name == "target" and not (access == Access.QUAD and _owns_its_quads(view, rank)):
            access = Access.APART
        bound = bind(view)
        arguments[name] = UNUSED if view.storage is COORDINATES else bound.region
        arguments |= {f"{name.upper()}_FORMAT": view.format, f"{name.upper()}_ACCESS": access}
        offsets.append(bound.offset)
        lasts.append(bound.last)
        strides.append(view.strides)
    axes: list[Size] = []
    for d in reversed(range(rank)):  # three vectors of four words each
        axes += [*divisor(shape[d]), 0, 0, *(each[d] for each in strides), 0]
    return arguments | {"offsets": offsets, "lasts": lasts, "axes": axes}


def _access(view: Value, index: Value | None, rank: int, whole_quads: bool) -> Access:
    if view.storage is COORDINATES:
        return Access.COORDINATE
    if index is not None and view.rank > rank:  # the index moves this view
        one_position = whole_quads and index.strides[-1] == 0
        rows = permute(view, [rank, *range(rank)])
        return Access.QUAD if one_position and has_aligned_rows(rows) else Access.APART
    strides_within_a_quad = view.strides[-1:] if whole_quads else view.strides
    if all(stride == 0 for stride in strides_within_a_quad):
        return Access.SAME
    flat = reshaped(view, [view.count])
    in_quads = (whole_quads and has_aligned_rows(view)) or (flat and has_aligned_rows(flat))
    return Access.QUAD if in_quads else Access.APART


def _owns_its_quads(target: Value, rank: int) -> bool:
    """A last, partial quad may be written whole only where the storage's padding follows it."""
    count = _count(target, rank)
    return is_multiple(count, 4) or target.offset + count == target.storage.count
