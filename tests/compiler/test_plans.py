"""Memory planning and the limits of the weakest device."""

import itertools
import random

import pytest
import torch

from support.hand_built import copy, plan_of
from vkq.backend.codegen.reflection import load_kernel
from vkq.backend.codegen.spirv_numbers import Capability
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.values import empty
from vkq.backend.native import built_file
from vkq.backend.serialization.memory import plan_memory


def test_a_chain_needs_two_buffers():
    graph = Graph()
    values = [graph.input("x", [1024], torch.float32)]
    values += [empty([1024], torch.float32) for _ in range(10)]
    graph.output("y", values[-1])
    plan = plan_of(graph, itertools.starmap(copy, itertools.pairwise(values)))
    assert plan_memory(plan).arenas == [2 * 4096]


def test_property_live_tensors_never_overlap():
    chance, graph = random.Random(0), Graph()
    values, copies = [graph.input("x", [9], torch.int8)], []
    last_use = {0: 0}
    for time in range(1, 200):
        source = chance.randrange(max(0, time - 20), time)
        values.append(empty([chance.randrange(1, 2**26)], torch.int8))
        copies.append(copy(values[source], values[time]))
        last_use[source] = last_use[time] = time
    plan = plan_of(graph, copies)
    memory = plan_memory(plan)
    assert len(memory.arenas) > 1
    for i, j in itertools.combinations(range(200), 2):
        (arena, start), (other_arena, other) = (memory.places[values[n].storage] for n in (i, j))
        if j <= last_use[i] and arena == other_arena:
            assert start + values[i].count <= other or other + values[j].count <= start


def test_a_binding_over_128_mib_is_refused():
    value = empty([2**25 + 1], torch.float32)
    with pytest.raises(Unsupported, match="128 MiB"):
        copy(value, value)


# SPIR-V's capabilities that a word in a kernel's name stands for.
DOT, HALF, SHUFFLE = {6018, 6019}, {9}, {61, 65}
MATRIX = {39, 61, 5345, 6022} | DOT
CAPABILITIES = {"dot": DOT, "mixed": DOT, "half": HALF, "shuffle": SHUFFLE, "cooperative": MATRIX}


def test_kernels_are_spirv_1_3_and_need_only_the_features_that_they_name():
    names = [path.stem for path in built_file("kernels").iterdir()]
    assert "quantize" in names
    for kernel in map(load_kernel, names):
        assert kernel.code[4:8] == bytes([0, 3, 1, 0])
        named = (CAPABILITIES.get(word, set()) for word in kernel.name.split("_"))
        assert kernel.capabilities <= {Capability.SHADER}.union(*named), kernel.name


def test_access_is_reflected_from_the_spirv():
    slots = load_kernel("quantize").slots
    assert [slot.name for slot in slots if slot.writes] == ["target"]
    assert [slot.name for slot in slots if slot.uniform] == ["index_map"]
