"""Timing and reporting."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

# Does the work once and returns the seconds that it took.
Timer: TypeAlias = Callable[[], float]

_WARM_UP_CALLS = 2
SPEEDUPS = "Speed-up (at least 2)", "With the mobile tuning (at least 1)"


def wall_clock(work: Callable[[], object]) -> Timer:
    def timer() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return timer


def alternate(timers: Mapping[str, Timer], calls: int) -> dict[str, float]:
    """Median milliseconds. Taking turns makes a machine's changes of pace hit all alike."""
    rounds = [[timer() for timer in timers.values()] for _ in range(_WARM_UP_CALLS + calls)]
    columns = zip(*rounds[_WARM_UP_CALLS:], strict=True)
    return {name: 1e3 * statistics.median(c) for name, c in zip(timers, columns, strict=True)}


@dataclass
class Run:
    """One run of the benchmarks: its settings, and the targets that it missed."""

    calls: int
    in_tree: Path | None
    reuse: Path | None = None
    llama_bench: Path | None = None
    missed: list[str] = field(default_factory=list)

    def program(self, name: str, build: Callable[[], bytes | None]) -> bytes:
        """A .pte that is slow to export, from the folder of --reuse if it is there."""
        path = self.reuse / f"{name}.pte" if self.reuse else None
        if path and path.exists():
            return path.read_bytes()
        pte = build()
        assert pte is not None, f"the backend took no part of {name}"
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pte)
        return pte

    def backends(self, *names: str) -> list[str]:
        return [name for name in names if self.in_tree or name != "in-tree"]

    def table(self, title: str, *columns: str) -> None:
        print(f"\n### {title}\n")
        self.row(*columns)
        self.row(*["---"] * len(columns))

    def row(self, *cells: str | float | None) -> None:
        print(f"| {' | '.join(map(_cell, cells))} |", flush=True)

    def at_most(self, name: str, ratio: float, limit: float) -> str:
        return self._verdict(name, ratio, ratio <= limit)

    def speedup(
        self,
        name: str,
        times: Mapping[str, float],
        least: float,
        over: str = "in-tree",
        of: str = "vkq",
    ) -> str:
        if over not in times:
            return "not run"
        ratio = times[over] / times[of]
        return self._verdict(name, ratio, ratio >= least)

    def mobile_speedup(self, name: str, times: Mapping[str, float]) -> str:
        """A phone's kernels are not to be slower than the in-tree backend, even on lavapipe."""
        return self.speedup(f"{name} with the mobile tuning", times, 1, of="vkq, mobile tuning")

    def _verdict(self, name: str, ratio: float, met: bool) -> str:
        if not met:
            self.missed.append(name)
        return f"{ratio:.2f}x" + ("" if met else " MISSED")


def cells(times: Mapping[str, float], names: Sequence[str]) -> list[float | None]:
    return [times.get(name) for name in names]


def _cell(value: str | float | None) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if value < 1000 else f"{value:,.0f}"
    return "-" if value is None else str(value)
