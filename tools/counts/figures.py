"""One row of the yardstick: a hot layer on a GPU."""

from collections.abc import Sequence
from dataclasses import dataclass

from tools.counts.gpus import Gpu
from tools.counts.launches import Launch
from tools.counts.work import work_of
from tools.hot_layers import HotLayer


@dataclass(frozen=True)
class Figures:
    """Of the layer's costliest dispatch. The five after the kernel are for 100 multiply-adds."""

    kernel: str
    instructions: float  # in loops
    in_all: float  # with the code around them, and with the layer's other dispatches
    loads: float
    spill_accesses: float  # in loops
    inner_spill_accesses: float  # in the innermost ones
    registers: int
    spills: int
    workgroups: int
    lines: float  # cache lines that the waves request, over the distinct ones of each


def figures_of(gpu: Gpu, layer: HotLayer, launches: Sequence[Launch]) -> Figures:
    dispatches, hundreds = work_of(gpu, launches), layer.multiply_adds / 100
    hot = max(dispatches, key=lambda each: each.in_loops.slots * each.lanes)
    return Figures(
        hot.launch.kernel,
        hot.in_loops.slots * hot.lanes / hundreds,
        sum(each.in_all.slots * each.lanes for each in dispatches) / hundreds,
        hot.in_loops.loads * hot.lanes / hundreds,
        hot.in_loops.spill_accesses * hot.lanes / hundreds,
        hot.in_innermost_loops.spill_accesses * hot.lanes / hundreds,
        hot.pipeline.registers,
        hot.pipeline.spills,
        hot.workgroups,
        hot.requested_lines / hot.distinct_lines,
    )


def target_of(gpu: Gpu, layer: HotLayer) -> int | None:
    return next((most for name, most in layer.targets.items() if gpu.title.startswith(name)), None)
