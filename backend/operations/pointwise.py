"""Elementwise formulas over strided views. Copies, casts, gathers and scatters are cases of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from vkq.backend.codegen.binding import (
    UNUSED,
    bind,
    has_aligned_rows,
    is_multiple,
    is_part_of_large,
    pieces,
)
from vkq.backend.codegen.dispatch import Argument, Dispatch, launch
from vkq.backend.codegen.index_map import divisor
from vkq.backend.codegen.linker import MAX_LITERALS, link
from vkq.backend.ir.builder import PlanBuilder
from vkq.backend.ir.formats import Format, format_of
from vkq.backend.ir.operation import Operation
from vkq.backend.ir.sizes import Shape, Size, ceil_div, round_up, upper
from vkq.backend.ir.terms import (
    COORDINATES,
    Call,
    Literal,
    Term,
    call,
    coordinate,
    loads,
    map_loads,
    nodes,
)
from vkq.backend.ir.values import Value, constant, empty, empty_rows
from vkq.backend.ir.views import memory_order, merge_axes, permute, reshaped
from vkq.backend.target.tuning import Tuning

MAX_OPERANDS = 5
_MAX_CALLS = 64
_ARITHMETIC_FAULT = (
    "an integer is divided by zero, or an int64 result does not fit in the device's int32"
)


class _Access(IntEnum):
    UNUSED = 0
    QUAD = 1
    SAME = 2
    APART = 3
    COORDINATE = 4


@dataclass(frozen=True)
class Index:
    """Moves each access by `positions * stride`. A position must lie below `limit`."""

    positions: Value
    limit: Size
    stride: Size
    wraps: bool  # whether negative positions count from the end
    node: str  # to name in an error


@dataclass(frozen=True)
class Elementwise(Operation):
    """Reads through a formula, into which fusion may move the formulas before it."""

    term: Term

    def accepts(self, term: Term) -> bool:
        return is_small_enough(term)

    def with_term(self, term: Term) -> "Elementwise":
        return replace(self, term=term)


@dataclass(frozen=True)
class Pointwise(Elementwise):
    """Every load in the term has the result's shape."""

    def emit(self, plan: PlanBuilder, *results: Value) -> None:
        evaluate(plan, self.term, results[0])


def is_small_enough(term: Term, operands: int = MAX_OPERANDS) -> bool:
    parts = nodes(term)
    limits = [(Value, operands), (Literal, MAX_LITERALS), (Call, _MAX_CALLS)]
    return all(sum(isinstance(part, kind) for part in parts) <= most for kind, most in limits)


def can_fault(term: Term) -> bool:
    names = (part.function for part in nodes(term) if isinstance(part, Call))
    return any(name == "require" or name.startswith("long_") for name in names)


def copy(plan: PlanBuilder, value: Value, order: Sequence[int] | None = None) -> Value:
    """In planned memory, dense in `order`, in the format of its dtype."""
    return plan.compute(Pointwise(value), empty(value.shape, value.dtype, order))


def in_order(plan: PlanBuilder, value: Value, order: Sequence[int] | None = None) -> Value:
    """The value, dense in `order` (row-major by default). It is copied only if it must be."""
    order = range(value.rank) if order is None else order
    if value.has_order(order) and value.storage is not COORDINATES:
        return value
    if (known := value.known()) is not None:
        return replace(constant(known, order), dtype=value.dtype)
    stored = value.format if value.format.bits >= 8 else format_of(value.dtype)
    return plan.compute(Pointwise(value), empty(value.shape, value.dtype, order, stored))


def dense(plan: PlanBuilder, value: Value) -> tuple[Value, tuple[int, ...]]:
    """The value, dense in whichever order is cheapest, and that order."""
    order = value.dim_order or tuple(range(value.rank))
    return in_order(plan, value, order), order


def reshape(plan: PlanBuilder, value: Value, shape: Sequence[Size]) -> Value:
    view = reshaped(value, shape) or reshaped(in_order(plan, value), shape)
    assert view is not None
    return view


def padded_term(value: Value, pads: Sequence[tuple[Size, Size]], fill: Term) -> tuple[Term, Shape]:
    """A formula for the value with (before, after) more elements in each dimension."""
    shape = tuple(
        size + before + after for size, (before, after) in zip(value.shape, pads, strict=True)
    )
    skipped = sum(
        (before * stride for stride, (before, _) in zip(value.strides, pads, strict=True)), 0
    )
    term: Term = value.view(shape, value.strides, 0 - skipped)
    for d, (before, after) in enumerate(pads):
        if upper(before) > 0 or upper(after) > 0:
            position = coordinate(shape, d, 0 - before)
            term = call("where", call("unsigned_lt", position, Literal(value.shape[d])), term, fill)
    return term, shape


def in_quads(
    plan: PlanBuilder, value: Value, multiple: int = 1, stored: Format | None = None
) -> Value:
    """With rows that start at whole quads and are padded with zeros to a multiple of `multiple`."""
    stored = stored or (value.format if value.format.bits >= 8 else format_of(value.dtype))
    length = value.shape[-1]
    aligned = has_aligned_rows(value) and value.storage is not COORDINATES
    if (
        aligned
        and value.format == stored
        and is_multiple(length, multiple)
        and not is_part_of_large(value)
    ):
        return value
    pads = [*[(0, 0)] * (value.rank - 1), (0, round_up(length, multiple) - length)]
    term, shape = padded_term(value, pads, Literal(0))
    shape = (*shape[:-1], round_up(length, multiple))
    term = map_loads(term, lambda load: load.view(shape, load.strides))
    return plan.compute(Pointwise(term), empty_rows(shape, value.dtype, stored))


def evaluate(
    plan: PlanBuilder, term: Term, target: Value, index: Index | None = None, scatter: bool = False
) -> None:
    """An index moves the writes if `scatter`, and otherwise the reads of the term's first load."""
    operands = loads(term)
    program = link("pointwise", term, operands)
    views = [*operands, *([index.positions] if index else []), target]
    views = merge_axes([permute(view, memory_order(target)) for view in views])
    if views[0].rank == 0:
        views = [view.view([1], [1 if view is views[-1] else 0]) for view in views]
    rank, moved = views[0].rank, len(views) - 1 if scatter else 0
    shared: dict[str, Argument] = {
        "AXES": rank,
        "INDEXING": 0 if index is None else 2 if scatter else 1,
        "index_limit": index.limit if index else 0,
        "index_wrap": index.limit if index and index.wraps else 0,
        "index_stride": index.stride if index else 0,
        "index_fault": plan.fault("an index is out of range", index.node) if index else 0,
        "arithmetic_fault": plan.fault(_ARITHMETIC_FAULT) if can_fault(term) else 0,
        "literals": program.literals,
    }
    if index:  # a further dimension stands for all that the index can reach
        view = views[moved]
        views[moved] = view.view([*view.shape, index.limit], [*view.strides, index.stride])
    names = [
        *(f"operand{i}" for i in range(len(operands))),
        *(["index"] if index else []),
        "target",
    ]
    parts = [
        _describe(dict(zip(names, piece, strict=True)), rank)
        for piece in pieces(views, range(rank))
    ]

    def dispatches(tuning: Tuning) -> list[Dispatch]:
        return [
            launch(
                program.kernel,
                shared | arguments,
                threads=ceil_div(count, 4),
                workgroup=tuning.workgroup,
                cost=count,
            )
            for count, arguments in parts
        ]

    plan.tuned(dispatches)


def _describe(views: dict[str, Value], rank: int) -> tuple[Size, dict[str, Argument]]:
    space = permute(views["target"], range(rank))
    whole_quads = rank == 1 or is_multiple(space.shape[-1], 4)
    arguments: dict[str, Argument] = {"WHOLE_QUADS": whole_quads, "count": space.count}
    offsets: list[Size] = []
    lasts: list[Size] = []
    strides: list[Sequence[Size]] = []
    for name in [*(f"operand{i}" for i in range(MAX_OPERANDS)), "index", "target"]:
        view = views.get(name, UNUSED.view([1] * rank, [0] * rank))
        bound = bind(view)
        access = _access(view, views.get("index"), rank, whole_quads) if name in views else 0
        if name == "target" and not (access == _Access.QUAD and _owns_its_quads(view, rank)):
            access = _Access.APART
        arguments[name] = UNUSED if view.storage is COORDINATES else bound.region
        arguments |= {f"{name.upper()}_FORMAT": view.format, f"{name.upper()}_ACCESS": access}
        offsets.append(bound.offset)
        lasts.append(bound.last)
        strides.append(view.strides)
    axes = [
        word
        for d in reversed(range(rank))
        for word in (*divisor(space.shape[d]), 0, 0, *(each[d] for each in strides), 0)
    ]
    return space.count, arguments | {"offsets": offsets, "lasts": lasts, "axes": axes}


def _access(view: Value, index: Value | None, rank: int, whole_quads: bool) -> _Access:
    if view.storage is COORDINATES:
        return _Access.COORDINATE
    if view.rank > rank:
        assert index is not None
        one_position = whole_quads and index.strides[-1] == 0
        rows = permute(view, [rank, *range(rank)])
        return _Access.QUAD if one_position and has_aligned_rows(rows) else _Access.APART
    if all(stride == 0 for stride in view.strides[-1 if whole_quads else 0 :]):
        return _Access.SAME
    flat = reshaped(view, [view.count])
    in_quads = (whole_quads and has_aligned_rows(view)) or (flat and has_aligned_rows(flat))
    return _Access.QUAD if in_quads else _Access.APART


def _owns_its_quads(target: Value, rank: int) -> bool:
    """A last, partial quad may be written whole only where the storage's padding follows it."""
    count = permute(target, range(rank)).count
    return is_multiple(count, 4) or target.offset + count == target.storage.count
