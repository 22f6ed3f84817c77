"""Memory planning and the limits of the weakest device."""

import itertools
import random

import pytest
import torch

from vkq.backend.codegen.dispatch import launch
from vkq.backend.codegen.reflection import SHADER_CAPABILITY, load_kernel
from vkq.backend.ir.builder import Choice, PlanBuilder
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.values import empty
from vkq.backend.native import built_file
from vkq.backend.serialization.memory import plan_memory


def copy(plan, source, target):
    arguments = {"source": source, "target": target, "quad_count": 1}
    plan.choose([Choice([launch("copy", arguments, threads=1, workgroup=64, cost=1)])])
    return target


def test_a_chain_needs_two_buffers():
    plan = PlanBuilder()
    value = plan.input("x", [1024], torch.float32)
    for _ in range(10):
        value = copy(plan, value, empty([1024], torch.float32))
    plan.output("y", value)
    assert plan_memory(plan).arenas == [2 * 4096]


def test_property_live_tensors_never_overlap():
    chance, plan = random.Random(0), PlanBuilder()
    values = [plan.input("x", [9], torch.int8)]
    last_use = {0: 0}
    for time in range(1, 200):
        source = chance.randrange(max(0, time - 20), time)
        values.append(copy(plan, values[source], empty([chance.randrange(1, 2**26)], torch.int8)))
        last_use[source] = last_use[time] = time
    memory = plan_memory(plan)
    assert len(memory.arenas) > 1
    for i, j in itertools.combinations(range(200), 2):
        (arena, start), (other_arena, other) = (memory.places[values[n].storage] for n in (i, j))
        if j <= last_use[i] and arena == other_arena:
            assert start + values[i].count <= other or other + values[j].count <= start


def test_a_binding_over_128_mib_is_refused():
    value = empty([2**25 + 1], torch.float32)
    with pytest.raises(Unsupported, match="128 MiB"):
        copy(PlanBuilder(), value, value)


def test_kernels_are_spirv_1_3_and_need_no_optional_feature():
    names = [path.stem for path in built_file("kernels").iterdir()]
    assert "quantize" in names
    for kernel in map(load_kernel, names):
        assert kernel.code[4:8] == bytes([0, 3, 1, 0])
        assert (kernel.capabilities == {SHADER_CAPABILITY}) != kernel.name.endswith("_dot")


def test_access_is_reflected_from_the_spirv():
    slots = load_kernel("quantize").slots
    assert [slot.name for slot in slots if slot.writes] == ["target"]
    assert [slot.name for slot in slots if slot.uniform] == ["index_map"]
