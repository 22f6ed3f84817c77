"""Gives a view memory of its own, in the dim order asked for."""

from collections.abc import Sequence

from vkq.backend.builder import PlanBuilder
from vkq.backend.dispatch import Dispatch, launch
from vkq.backend.launchers.index_map import IndexMap
from vkq.backend.sizes import ceil_div, minimum
from vkq.backend.tuning import Tuning
from vkq.backend.values import Value, constant, empty, windows


def in_order(plan: PlanBuilder, value: Value, order: Sequence[int] | None = None) -> Value:
    """The value, dense in `order` (row-major by default). It is copied only if it must be."""
    order = range(value.rank) if order is None else order
    if value.has_order(order):
        return value
    if (known := value.known()) is not None:
        return constant(known, order)
    return rearrange(plan, value, order)


def dense(plan: PlanBuilder, value: Value) -> tuple[Value, tuple[int, ...]]:
    """The value, dense in whichever order is cheapest, and that order."""
    order = value.dim_order or tuple(range(value.rank))
    return in_order(plan, value, order), order


def rearrange(plan: PlanBuilder, source: Value, order: Sequence[int]) -> Value:
    target = empty(source.shape, source.dtype, order)
    index_map = IndexMap.of((source.shape[d], source.strides[d]) for d in order)

    def dispatches(tuning: Tuning) -> list[Dispatch]:
        return [
            launch(
                "rearrange",
                {
                    "source": source.region(start, length),
                    "target": target.region(first, count),
                    "FORMAT": source.format,
                    "MERGES": start > 0,
                    "quad_count": ceil_div(count, 4),
                    "first_element": first,
                    "window_start": start - source.offset,
                    "window_length": length,
                    **index_map.arguments(),
                },
                threads=ceil_div(count, 4) * minimum(length, 1),
                workgroup=tuning.workgroup,
                cost=count,
            )
            for first, count in windows(target.count)
            for start, length in windows(source.storage.count)
        ]

    plan.tuned(dispatches)
    return target
