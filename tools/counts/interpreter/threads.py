"""Picks the threads of a dispatch that are followed, and gives them their built-in variables."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from tools.counts.interpreter.arithmetic import Words, as_words
from tools.counts.interpreter.shader import Shader

_SAMPLED_THREADS = 1024
_MOST_PROBES = 2048


@dataclass(frozen=True)
class Threads:
    """First come all the threads of some workgroups, which stand for the whole dispatch.

    Then come the probes: thread 0 of each of the first workgroups. They show which workgroups share
    their operands.
    """

    sampled_groups: int
    sampled: int  # threads
    owners: Any  # for each thread, the number of its own copy of shared memory
    waves: Any  # [waves, lanes]: the sampled threads. A short wave repeats its last one.
    built_ins: dict[str, Words]

    def __len__(self) -> int:
        return len(self.owners)

    @staticmethod
    def of(shader: Shader, groups: tuple[int, int, int], wave_size: int) -> "Threads":
        size, total = shader.threads, prod(groups)
        count = min(max(_SAMPLED_THREADS // max(size, wave_size), 2), total)
        # An even spacing would fall in step with the tiles of a row, or with the heads.
        samples = np.random.default_rng(0).choice(total, count, replace=False)
        probes = np.arange(min(total, _MOST_PROBES))
        group_numbers = np.concatenate([samples.repeat(size), probes])
        places = np.concatenate([np.tile(np.arange(size), count), np.zeros_like(probes)])
        owners = np.concatenate([np.arange(count).repeat(size), count + probes])

        waves_in_group = -(-size // wave_size)
        lanes = np.minimum(np.arange(waves_in_group * wave_size), size - 1).reshape(-1, wave_size)
        waves = np.concatenate([lanes + group * size for group in range(count)])
        group_ids, local_ids = _ids(group_numbers, groups), _ids(places, shader.workgroup)
        built_ins = {
            "WorkgroupId": group_ids,
            "LocalInvocationId": local_ids,
            "GlobalInvocationId": group_ids * shader.workgroup + local_ids,
            "NumWorkgroups": np.array([groups]),
            "LocalInvocationIndex": places[:, None],
            "SubgroupId": places[:, None] // wave_size,
            "SubgroupLocalInvocationId": places[:, None] % wave_size,
            "SubgroupSize": np.array([[wave_size]]),
            "NumSubgroups": np.array([[waves_in_group]]),
        }
        words = {name: as_words(value) for name, value in built_ins.items()}
        return Threads(count, count * size, owners, waves, words)


def _ids(numbers: Any, extent: Any) -> Any:
    """Returns x, y and z, of which x changes fastest."""
    return np.stack(np.unravel_index(numbers, tuple(extent), order="F"), axis=1)
