"""No kernel reaches outside its bindings. Run it with `./dev --driver gpu-assisted test`.

The validation layer adds a check to each access. The programs are the self-test's, whose bindings
are exact, where those of tests/shaders have guard bytes in them.
"""

from functools import cache

import pytest
import torch
from torch.utils._pytree import tree_leaves

import vkq
from support.hand_built import plan_of
from support.own_kernels import use_own_kernel
from support.programs import load, run_command
from tools.bundle.cases import all_cases
from vkq.backend.codegen.dispatch import launch
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.values import empty
from vkq.backend.standalone import LoadedPlan

CASES = {case.name: case for case in all_cases()}
STRAY_KERNEL = """#version 450
    layout(local_size_x_id = 0) in;
    layout(binding = 0) buffer target { uint words[]; };
    layout(binding = 1) uniform parameters { uint source_word; uint target_word; };
    void main() { words[target_word] = words[source_word]; }"""


@cache
def exported(name):
    case = CASES[name]
    return vkq.export(case.model, case.calls[0], case.dynamic_shapes, precision=case.precision)


@torch.no_grad()
def assert_gives_eagers_answers(name):
    """What the layer reports meanwhile fails the test too: see conftest.py."""
    case, run = CASES[name], load(exported(name).buffer)
    for inputs in case.calls:
        expected = tree_leaves(case.model(*inputs))
        atol = case.tolerance * min(float(each.abs().max()) for each in expected)
        rtol = case.tolerance * (len(expected) > 1)
        torch.testing.assert_close(run(*inputs), expected, atol=atol, rtol=rtol)


@pytest.mark.parametrize("name", CASES)
def test_the_default_kernels(name):
    assert_gives_eagers_answers(name)


@pytest.mark.parametrize(
    ("tuning", "name", "kernel"),
    [
        ("adreno", "linear_8da4w", "matmul_dot_texels"),
        ("mali", "linear_4w_fp16", "matmul_half"),
        ("mali", "convolution_int8", "matmul_dot"),
        ("mali", "experts", "matmul_dot_experts"),
        ("mali", "attention", "attention"),
        ("desktop", "linear_4w", "shared_matmul"),
        ("desktop", "linear_4w_fp16", "cooperative_matmul_half"),
        ("desktop", "convolution_int8", "cooperative_matmul"),
    ],
)
def test_the_kernels_of_gpus(monkeypatch, tmp_path, tuning, name, kernel):
    monkeypatch.setenv("VKQ_TUNING", tuning)
    monkeypatch.setenv("VKQ_SLOW_FEATURES", "1")
    assert_gives_eagers_answers(name)
    (tmp_path / "case.pte").write_bytes(exported(name).buffer)
    # Without the layer, which at a quick exit frees commands of its own that the driver still runs.
    listing = "vkq-run", tmp_path / "case.pte", "--fill-inputs", "--choices"
    assert kernel in run_command(*listing, VK_INSTANCE_LAYERS="").stdout.split()


@pytest.mark.parametrize(("source", "target", "strays"), [(63, 0, 0), (64, 0, 1), (0, 64, 1)])
def test_the_layer_sees_an_access_just_past_a_binding(
    monkeypatch, validation_messages, source, target, strays
):
    use_own_kernel(monkeypatch, "stray", STRAY_KERNEL)
    graph, words = Graph(), empty([64], torch.int32)
    graph.output("words", words)
    arguments = {"target": words, "source_word": source, "target_word": target}
    LoadedPlan(plan_of(graph, [launch("stray", arguments, threads=1, workgroup=1, cost=1)]))()
    assert ("access out of bounds" in validation_messages()) == strays
