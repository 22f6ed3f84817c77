"""Sums up the cache lines that the followed threads touch."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from tools.counts.interpreter.arithmetic import Words
from tools.counts.interpreter.dependencies import Access
from tools.counts.interpreter.threads import Threads
from tools.counts.launches import Binding, Launch

LINE_BYTES = 64
_LANES_A_CLOCK = 4  # that a unit for loads and stores serves, however few lines they ask for
# An image is tiled. By a texel's bytes, the width and height that one line is taken to hold.
_TEXELS_IN_A_LINE = {16: (2, 2), 8: (4, 2), 4: (4, 4)}
_NO_LINE = -1


@dataclass(frozen=True)
class Use:
    """Of one binding, for reading or for writing. The first three figures are an average wave's."""

    slot: int
    writes: bool
    requested_lines: float  # each access asks for the distinct lines of its lanes
    distinct_lines: float
    clocks: float  # of the unit for loads and stores, which serves a line a clock
    group_bytes: float  # in the distinct lines of an average workgroup
    # For the first n + 1 workgroups, the number of different places at which they start.
    starts: tuple[int, ...]


class Accesses:
    def __init__(self, launch: Launch, threads: Threads) -> None:
        self._launch, self._threads = launch, threads
        self._lines: dict[tuple[int, bool], list[Any]] = defaultdict(list)
        self._starts: dict[tuple[int, bool], Any] = {}

    def watch(self, access: Access, where: Words, running: Any) -> None:
        key, sampled = (access.slot, access.writes), self._threads.sampled
        lines = np.where(running, _lines_at(where, self._launch.bindings[access.slot]), _NO_LINE)
        self._lines[key].append(lines[:sampled].copy())
        earlier = self._starts.get(key, lines[sampled:])
        self._starts[key] = np.where(earlier == _NO_LINE, lines[sampled:], earlier)

    def uses(self) -> list[Use]:
        return [self._use(*key) for key in self._lines]

    def _use(self, slot: int, writes: bool) -> Use:
        lines, threads = np.stack(self._lines[slot, writes]), self._threads
        by_wave = lines[:, threads.waves]  # [accesses, waves, lanes]
        requested = _distinct(by_wave)
        clocks = np.maximum(requested, (requested > 0) * by_wave.shape[2] / _LANES_A_CLOCK)
        waves, groups = len(threads.waves), threads.sampled_groups
        starts = self._starts[slot, writes]
        is_new = np.zeros(len(starts), bool)
        is_new[np.unique(starts, return_index=True)[1]] = True
        # Where thread 0 has no part in it, nothing shows that workgroups share it.
        is_new |= starts == _NO_LINE
        return Use(
            slot,
            writes,
            float(requested.sum() / waves),
            float(_distinct(by_wave.swapaxes(0, 1).reshape(waves, -1)).mean()),
            float(clocks.sum() / waves),
            float(_distinct(lines.T.reshape(groups, -1)).mean() * LINE_BYTES),
            tuple(is_new.cumsum().tolist()),
        )


def _lines_at(where: Words, binding: Binding) -> Any:
    """Returns a number for the line of each byte offset, or of each texel."""
    places = where.astype(np.int64)
    if not binding.texel_bytes:
        return places[:, 0] // LINE_BYTES
    tile = (*_TEXELS_IN_A_LINE[binding.texel_bytes], 1)[: places.shape[1]]
    return places % (1 << 16) // tile @ (1 << 16 * np.arange(len(tile)))


def _distinct(lines: Any) -> Any:
    """Counts the different lines along the last axis."""
    ordered = np.sort(lines, axis=-1)
    return np.count_nonzero(np.diff(ordered, axis=-1, prepend=_NO_LINE), axis=-1)
