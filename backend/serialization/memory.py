"""Places temporaries in arenas, so that those alive at different times share memory."""

from dataclasses import dataclass

from vkq.backend.codegen.plan import Plan
from vkq.backend.ir.values import Storage, Value
from vkq.backend.target.limits import ALIGNMENT

# Several modest allocations succeed where one huge one fails. A larger tensor gets its own.
_ARENA_BYTES = 256 << 20


@dataclass(frozen=True)
class MemoryPlan:
    arenas: list[int]
    places: dict[Storage, tuple[int, int]]  # arena and offset


def _lifetimes(plan: Plan) -> dict[Storage, tuple[int, int]]:
    """The first and last moment of each. Inputs arrive at 0, and outputs leave after the steps."""
    moments = [
        [a.value.storage for a in plan.inputs if isinstance(a.value, Value)],
        *([region.storage for region in step.regions()] for step in plan.steps),
        [a.value.storage for a in plan.outputs if isinstance(a.value, Value)],
    ]
    lifetimes: dict[Storage, tuple[int, int]] = {}
    for time, storages in enumerate(moments):
        for storage in storages:
            if storage.data is None:
                owner = plan.aliases.owner(storage)[0]
                lifetimes[owner] = lifetimes.get(owner, (time,))[0], time
    for state in plan.states:
        lifetimes[state.value.storage] = 0, len(moments) - 1
    return lifetimes


def _first_gap(taken: list[tuple[int, int]], size: int) -> int:
    offset = 0
    for start, end in sorted(taken):
        if start - offset >= size:
            break
        offset = max(offset, end)
    return offset


def _aligned_bytes(storage: Storage) -> int:
    return -(-storage.capacity // ALIGNMENT) * ALIGNMENT


def plan_memory(plan: Plan) -> MemoryPlan:
    """Largest first, each at the lowest offset that is free for its whole life."""
    lifetimes = _lifetimes(plan)
    memory = MemoryPlan([], {})
    occupied: list[set[tuple[int, int, int]]] = [set() for _ in range(len(plan.steps) + 2)]
    shared = [state.value.storage for state in plan.states if state.is_shared]
    for storage in sorted((s for s in lifetimes if s not in shared), key=lambda s: -s.capacity):
        size = _aligned_bytes(storage)
        first, last = lifetimes[storage]
        neighbours = set().union(*occupied[first : last + 1])
        for arena, length in enumerate(memory.arenas):
            offset = _first_gap([(s, e) for a, s, e in neighbours if a == arena], size)
            if offset + size <= max(length, _ARENA_BYTES):
                break
        else:
            arena, offset = len(memory.arenas), 0
            memory.arenas.append(0)
        memory.arenas[arena] = max(memory.arenas[arena], offset + size)
        memory.places[storage] = arena, offset
        for moment in occupied[first : last + 1]:
            moment.add((arena, offset, offset + size))
    for storage in shared:  # other methods hold its arena too
        memory.places[storage] = len(memory.arenas), 0
        memory.arenas.append(_aligned_bytes(storage))
    for storage in plan.aliases:
        owner, offset = plan.aliases.owner(storage)
        if owner in memory.places:
            memory.places[storage] = memory.places[owner][0], memory.places[owner][1] + offset
    return memory
