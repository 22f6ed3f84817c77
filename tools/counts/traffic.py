"""Models the bytes that dispatches move from and to DRAM, through one cache."""

from bisect import bisect_right

from tools.counts.interpreter.accesses import Use
from tools.counts.work import Work


class Cache:
    """It keeps the tensors that the latest dispatches have used, and writes through."""

    def __init__(self, capacity: float) -> None:
        self._capacity = capacity
        self._held: dict[str, float] = {}  # each one's bytes, by its place; the newest is last

    def traffic_of(self, work: Work, resident_groups: int) -> float:
        """Workgroups run in order. A span of them shares what it reads, if that fits in the cache.

        So do those that are resident together, since they walk their operands in step.

        Say that 8 workgroups read each of 16 blocks, and the cache holds 4 blocks. If the 8 follow
        each other, a span is 32 workgroups, and each block moves once. If the blocks take turns, a
        span is 4 workgroups, and each block moves 8 times.
        """
        reads = [use for use in work.uses if not use.writes]
        probed = len(work.uses[0].starts) if work.uses else 1

        def working_set(groups: int) -> float:
            return sum(_bytes_of_first(work, use, groups) for use in reads)

        fitting = bisect_right(range(1, probed + 1), self._capacity, key=working_set)
        span = min(max(fitting, resident_groups), probed)
        touched = {use: _bytes_of_all(work, use) for use in work.uses}
        all_fit = sum(touched[use] for use in reads) <= self._capacity

        moved = sum(touched[use] for use in work.uses if use.writes)
        for use in reads:
            if not all_fit:
                moved += _bytes_of_first(work, use, span) * work.workgroups / span
            elif work.launch.bindings[use.slot].place not in self._held:
                moved += touched[use]
        for use in sorted(work.uses, key=lambda each: each.writes):
            self._keep(work.launch.bindings[use.slot].place, touched[use])
        return moved

    def _keep(self, place: str, size: float) -> None:
        self._held.pop(place, None)
        self._held[place] = size
        while sum(self._held.values()) > self._capacity:
            del self._held[next(iter(self._held))]


def _bytes_of_first(work: Work, use: Use, groups: int) -> float:
    """Workgroups that start at the same place are taken to touch the same lines."""
    return min(use.starts[groups - 1] * use.group_bytes, work.launch.bindings[use.slot].size)


def _bytes_of_all(work: Work, use: Use) -> float:
    probed = len(use.starts)
    scaled = _bytes_of_first(work, use, probed) * work.workgroups / probed
    return min(scaled, work.launch.bindings[use.slot].size)
