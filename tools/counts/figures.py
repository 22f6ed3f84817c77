"""One row of the yardstick: a hot layer on a GPU."""

from collections.abc import Sequence
from dataclasses import dataclass

from tools.counts.gpus import Gpu
from tools.counts.pipelines import Launch, count
from tools.hot_layers import HotLayer


@dataclass(frozen=True)
class Figures:
    """The first five are for 100 of the layer's multiply-adds."""

    instructions: float  # in loops
    with_the_rest: float  # and before and after them
    loads: float
    spill_accesses: float  # in loops
    inner_spill_accesses: float  # in the innermost ones
    registers: int
    spills: int
    workgroups: int  # of the first dispatch
    megabytes: float  # in the buffers that the dispatches bind


def figures_of(gpu: Gpu, layer: HotLayer, launches: Sequence[Launch]) -> Figures:
    counts, hundreds = count(gpu, launches), layer.multiply_adds / 100
    return Figures(
        counts.loop_slots / hundreds,
        counts.all_slots / hundreds,
        counts.loop_loads / hundreds,
        counts.loop_spills / hundreds,
        counts.inner_spills / hundreds,
        counts.registers,
        counts.spills,
        launches[0].workgroups,
        sum(each.bound_bytes for each in launches) / 1e6,
    )


def target_of(gpu: Gpu, layer: HotLayer) -> int | None:
    return next((most for name, most in layer.targets.items() if gpu.title.startswith(name)), None)
