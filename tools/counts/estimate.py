"""Estimates the time of dispatches on a phone's GPU. None of it has been timed.

A dispatch takes as long as the slowest of four things: issuing its instructions, serving its
requests for cache lines, moving its bytes from and to DRAM, and the waits of waves that too few
others can hide. A barrier before it adds a fixed gap.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

from tools.counts.traffic import Cache
from tools.counts.work import Work

# These are assumed for every phone, in the middle of the ranges that others have published.
BANDWIDTH = 50e9  # bytes a second that a GPU gets of LPDDR5X's 77e9
_CACHE_BYTES = 8e6  # the GPU's own and the system's
_WAIT_CLOCKS = 130  # at a barrier, or for a load, which mostly hits a cache
_CLOCKS_A_SLOT = 2  # in one wave, whose instructions depend on each other
_BARRIER_SECONDS, _DISPATCH_SECONDS = 5e-6, 1.5e-6
CALL_SECONDS = 250e-6  # to submit the work, and to hear that it is done
_USED_SHARE_OF_LOADS = 0.7  # of the clocks of the unit for loads and stores


@dataclass(frozen=True)
class Phone:
    """A GPU's cores. Each has one unit for loads and stores."""

    cores: int
    lanes: int  # of a core, each of which issues an instruction a clock
    hertz: float
    used_share: float  # of those slots, in a kernel that has nothing else to wait for
    register_words: int  # of a core
    register_step: int  # a thread gets a multiple of this many
    most_waves: int  # in a core
    has_unit_for_images: bool = False  # beside the one for buffers

    def resident_waves(self, work: Work) -> int:
        """Returns how many a core holds at once."""
        registers = ceil(max(work.pipeline.registers, 1) / self.register_step) * self.register_step
        return min(self.register_words // (registers * work.wave_size), self.most_waves)


PHONES = {
    "a750": Phone(12, 128, 0.9e9, 0.5, register_words=49_152, register_step=4, most_waves=16),
    # With 12 cores, as in the Dimensity 9300.
    "g720": Phone(
        12,
        128,
        1.3e9,
        0.7,
        register_words=65_536,
        register_step=32,
        most_waves=128,
        has_unit_for_images=True,
    ),
}


@dataclass(frozen=True)
class Estimate:
    work: Work
    dram_bytes: float
    limits: dict[str, float]  # the seconds that each of the four things would take alone
    gap: float

    @property
    def limit(self) -> str:
        return max(self.limits, key=self.limits.__getitem__)

    @property
    def seconds(self) -> float:
        return self.limits[self.limit] + self.gap


def estimates(phone: Phone, call: Sequence[Work]) -> Iterator[Estimate]:
    cache = Cache(_CACHE_BYTES)
    for work in call:
        groups_in_core = max(phone.resident_waves(work) // work.waves_in_group, 1)
        dram_bytes = cache.traffic_of(work, groups_in_core * phone.cores)
        limits = _limits_in_cores(phone, work, groups_in_core) | {"DRAM": dram_bytes / BANDWIDTH}
        gap = _BARRIER_SECONDS if work.launch.follows_barrier else _DISPATCH_SECONDS
        yield Estimate(work, dram_bytes, limits, gap)


def _limits_in_cores(phone: Phone, work: Work, resident_groups: int) -> dict[str, float]:
    """Returns the seconds of the busiest core. A workgroup is never shared among cores."""
    groups, issued = ceil(work.workgroups / phone.cores), work.in_all
    waves = groups * work.waves_in_group
    issue = waves * issued.slots * work.wave_size / phone.lanes / phone.used_share
    # Spills and shared memory move a word for each lane, and a line holds 16.
    own_memory = (issued.spill_accesses + issued.shared_loads) * work.wave_size / 16
    images = sum(use.clocks for use in work.uses if work.launch.bindings[use.slot].texel_bytes)
    others = sum(use.clocks for use in work.uses) - images + own_memory
    loading = max(images, others) if phone.has_unit_for_images else images + others
    lines = waves * loading / _USED_SHARE_OF_LOADS
    one_wave = issued.slots * _CLOCKS_A_SLOT + issued.waits * _WAIT_CLOCKS
    waits = max(groups / resident_groups, 1) * one_wave
    clocks = {"instructions": issue, "cache lines": lines, "waits": waits}
    return {name: count / phone.hertz for name, count in clocks.items()}
