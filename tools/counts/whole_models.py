"""Estimates a model's tasks on a phone, for one backend."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tools.counts.estimate import CALL_SECONDS, PHONES, Estimate, estimates
from tools.counts.gpus import GPUS
from tools.counts.models import EXPORTED_LAYERS, IN_TREE, VKQ, VOCABULARY_PARTS, Model, Task
from tools.counts.recording import in_tree_launches, submitted_workgroups, vkq_launches
from tools.counts.work import work_of


@dataclass(frozen=True)
class Counted:
    dispatch: Estimate
    times: float  # that the task runs it

    @property
    def seconds(self) -> float:
        return self.dispatch.seconds * self.times


@dataclass(frozen=True)
class TaskEstimate:
    dispatches: list[Counted]
    calls: int
    last_call: list[Estimate]  # as it was recorded, with a decoder's few layers

    @property
    def seconds(self) -> float:
        return self.calls * CALL_SECONDS + sum(each.seconds for each in self.dispatches)


def estimate_task(
    gpu_name: str, model: Model, task: Task, program: Path, in_tree: Path | None = None
) -> TaskEstimate:
    """With `in_tree`, the program is that backend's, and this library registers it."""
    gpu, counted = GPUS[gpu_name], []
    for inputs_for, times in task.calls:
        if in_tree:
            launches = in_tree_launches(gpu, program, inputs_for(IN_TREE), in_tree)
        else:
            launches = vkq_launches(gpu, program, inputs_for(VKQ), runs_all=model.routes)
        call = list(estimates(PHONES[gpu_name], work_of(gpu, launches)))
        repeats = _repeats_in_whole_decoder(call, model.layers) if model.layers else [1] * len(call)
        counted += [Counted(each, count * times) for each, count in zip(call, repeats, strict=True)]
    return TaskEstimate(counted, sum(times for _, times in task.calls), call)


def longest_submission(gpu_name: str, task: Task, program: Path, found: TaskEstimate) -> float:
    """Returns its seconds, in the task's last call. A dispatch's workgroups take equal times."""
    inputs_for, _ = task.calls[-1]
    sizes = submitted_workgroups(GPUS[gpu_name], program, inputs_for(VKQ))
    workgroups = np.cumsum([0, *(each.work.workgroups for each in found.last_call)])
    seconds = np.cumsum([0, *(each.seconds for each in found.last_call)])
    ends = np.interp(np.cumsum([0, *sizes]), workgroups, seconds)
    return float(np.diff(ends).max())


def _repeats_in_whole_decoder(call: Sequence[Estimate], layers: int) -> list[int]:
    """The last layer stands for those that were left out, and the head for a larger one."""
    start, length = _last_layer([(e.work.launch.code, e.work.launch.groups) for e in call])
    repeats = [1] * len(call)
    repeats[start : start + length] = [1 + layers - EXPORTED_LAYERS] * length
    # The head is the last dispatch that reads much. What follows it only copies the logits.
    much = max(each.dram_bytes for each in call[start + length :]) / 4
    head = max(i for i in range(start + length, len(call)) if call[i].dram_bytes >= much)
    repeats[head] = VOCABULARY_PARTS
    return repeats


def _last_layer(kinds: Sequence[object]) -> tuple[int, int]:
    """Returns the start and the length of the longest run that repeats the one before it."""
    for length in range(len(kinds) // 2, 0, -1):
        for start in range(len(kinds) - length, length - 1, -1):
            if kinds[start : start + length] == kinds[start - length : start]:
                return start, length
    raise ValueError("the decoder's layers do not repeat")
