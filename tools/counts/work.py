"""Counts what a dispatch's waves do on a GPU, from its compiled code and its trace."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import prod

from tools.counts import kept
from tools.counts.gpus import Gpu
from tools.counts.interpreter.accesses import Use
from tools.counts.interpreter.trace import trace
from tools.counts.launches import Descriptor, Launch
from tools.counts.machine_code import weigh
from tools.counts.pipelines import Pipeline, pipelines_of, wave_size

_SMALL = 1024  # bytes, such as the range of keys that each of 128 tokens sees


@dataclass
class Issued:
    """By an average wave."""

    slots: float = 0
    loads: float = 0
    shared_loads: float = 0
    spill_accesses: float = 0
    waits: float = 0  # for memory, and at barriers


@dataclass
class Work:
    launch: Launch
    pipeline: Pipeline
    wave_size: int
    uses: list[Use]
    in_all: Issued = field(default_factory=Issued)
    in_loops: Issued = field(default_factory=Issued)
    in_innermost_loops: Issued = field(default_factory=Issued)

    @property
    def workgroups(self) -> int:
        return prod(self.launch.groups)

    @property
    def waves_in_group(self) -> int:
        return -(-self.launch.threads // self.wave_size)

    @property
    def waves(self) -> int:
        return self.workgroups * self.waves_in_group

    @property
    def lanes(self) -> int:
        """Idle ones count too."""
        return self.waves * self.wave_size

    @property
    def requested_lines(self) -> float:
        return self.waves * sum(use.requested_lines for use in self.uses)

    @property
    def distinct_lines(self) -> float:
        """The least that the waves could request, with the work shared out as it is."""
        return self.waves * sum(use.distinct_lines for use in self.uses)


def work_of(gpu: Gpu, launches: Sequence[Launch]) -> list[Work]:
    """A model's layers repeat, so a dispatch that is like an earlier one is not followed again."""
    known: dict[object, Work] = {}
    found = []
    for launch, pipeline in zip(launches, pipelines_of(gpu, launches), strict=True):
        key = _likeness(launch)
        if key not in known:
            known[key] = _followed(launch, pipeline, wave_size(gpu, launch))
        found.append(replace(known[key], launch=launch))
    return found


def _likeness(launch: Launch) -> object:
    """Of the contents, it takes the parameters and what is too small to be a tensor's data."""
    bindings = launch.bindings.values()
    known = (b for b in bindings if b.descriptor == Descriptor.UNIFORM_BUFFER or b.size <= _SMALL)
    return launch.code, launch.groups, launch.push, *(each.contents for each in known)


def _followed(launch: Launch, pipeline: Pipeline, lanes: int) -> Work:
    traced = kept.result_of(lambda: trace(launch, lanes), _likeness(launch), lanes)
    work = Work(launch, pipeline, lanes, traced.uses)
    for instruction, weight in zip(pipeline.code, weigh(pipeline.code, traced.loops), strict=True):
        tallies = [work.in_all]
        if weight.in_loop:
            tallies += [work.in_loops] + [work.in_innermost_loops] * weight.is_innermost
        for tally in tallies:
            tally.slots += weight.runs * instruction.slots
            tally.loads += weight.runs * instruction.loads
            tally.shared_loads += weight.runs * instruction.shared
            tally.spill_accesses += weight.runs * instruction.spills
            tally.waits += weight.runs * instruction.waits
    return work
