"""The plan's features, on plans built by hand."""

import itertools
import sys
from dataclasses import replace

import pytest
import torch

import vkq
from support.hand_built import copy, plan_of
from support.programs import Function, load, run_command
from support.reference import assert_same
from vkq.backend.codegen.plan import Choice, Guard
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.sizes import at_most, maximum, minimum
from vkq.backend.ir.values import constant, empty
from vkq.backend.serialization.writer import write_plan
from vkq.backend.standalone import LoadedPlan
from vkq.backend.target.features import DeviceClass, Feature, MatrixShape, MatrixType


def chain(length, count=4096, cost=1):
    graph = Graph()
    values = [graph.input("x", [count], torch.float32)]
    values += [empty([count], torch.float32) for _ in range(length)]
    graph.output("y", values[-1])
    return plan_of(graph, [copy(a, b, cost) for a, b in itertools.pairwise(values)])


@pytest.mark.parametrize("cost", [1, 2**25], ids=["one submission", "many submissions"])
def test_barriers_order_a_chain_that_reuses_memory(memory, cost):
    run = LoadedPlan(chain(9, cost=cost))
    for _ in range(3):
        x = torch.randn(4096)
        assert_same(run(x), x)


@pytest.mark.parametrize("groups", [1, 7, 1000, 70_001], ids="{} groups".format)
def test_a_dispatch_over_the_budget_runs_in_portions(monkeypatch, groups):
    monkeypatch.setenv("VKQ_BUDGET", "1000")
    x = torch.randn(groups * 256 - 4)
    assert_same(LoadedPlan(chain(2, count=len(x), cost=12_345))(x), x)


def test_real_kernels_give_the_same_bits_in_portions(monkeypatch, tuning):
    def model(x):
        return torch.nn.functional.scaled_dot_product_attention(x, x, x) @ x.mT

    x = torch.randn(1, 3, 70, 16)
    pte = vkq.export(Function(model), (x,)).buffer
    (whole,) = load(pte)(x)
    monkeypatch.setenv("VKQ_BUDGET", "777")
    assert_same(load(pte)(x), whole)


def test_the_validation_layer_sees_a_missing_barrier(validation_messages):
    plan = chain(2)
    compiled = write_plan(plan)
    compiled.document["kernels"][0]["slots"][1]["writes"] = False
    LoadedPlan(plan, compiled)(torch.randn(4096))
    assert "SYNC-HAZARD" in validation_messages(), "run the tests with the validation layer"


def test_integers_cross_the_boundary_and_feed_expressions():
    graph = Graph()
    a = graph.input_integer("a", -50, 50)
    graph.input("position", [2], torch.int64)
    b = graph.input_element(1, 1, 1, 9)
    for size in [a + b, a - b, a * b, a // b, a % b, minimum(a, b), maximum(a, b), at_most(a, b)]:
        graph.output("result", size)
    run = LoadedPlan(plan_of(graph))
    for a, b in [(17, 5), (-17, 5)]:
        expected = [a + b, a - b, a * b, a // b, a % b, min(a, b), max(a, b), a <= b]
        assert run(a, torch.tensor([0, b])) == expected
    with pytest.raises(RuntimeError, match="element 1 of input 'position' is 10, outside"):
        run(0, torch.tensor([0, 10]))


def test_overflow_in_an_expression_is_an_error():
    graph = Graph()
    a = graph.input_integer("a", 0, 2**40)
    graph.output("square", a * a)
    run = LoadedPlan(plan_of(graph))
    with pytest.raises(RuntimeError, match="overflows"):
        run(2**40)
    assert run(3) == [9]


@pytest.mark.parametrize(
    ("forced", "size", "taken"),
    [
        ("software", 1, 2),
        ("mali", 1, 2),
        ("desktop", 1, 3),
        ("desktop", 9, 4),
        ("mobile", 1, 4),
        ("baseline", 1, 4),
    ],
)
def test_the_first_choice_whose_guards_hold_is_taken(monkeypatch, forced, size, taken):
    monkeypatch.setenv("VKQ_TUNING", forced)
    graph, target = Graph(), empty([4], torch.float32)
    small = at_most(graph.input_integer("size", 0, 9), 5)
    graph.output("y", target)
    guards = [
        (Guard(features=Feature(1 << 31)), frozenset()),
        (Guard(vendor=0xFFFF_FFFF), frozenset()),
        (Guard(), {DeviceClass.SOFTWARE, DeviceClass.MALI}),
        (Guard(small), {DeviceClass.DESKTOP}),
        (Guard(), frozenset()),
    ]
    copies = [copy(constant(torch.full([4], float(i))), target) for i in range(len(guards))]
    plan = plan_of(graph)
    plan.add_step(graph.origin, [Choice([c], *g) for c, g in zip(copies, guards, strict=True)])
    assert LoadedPlan(plan)(size)[0][0] == taken


@pytest.mark.parametrize(
    ("guard", "changes"),
    [
        (Guard(features=Feature.SUBGROUPS, subgroup_size=64), {}),
        (Guard(matrix=MatrixShape(3, 5, 7, MatrixType.INT8)), {}),
        (Guard(), {"workgroup": 1 << 20}),
        (Guard(), {"shared_bytes": 1 << 30}),
    ],
)
def test_a_choice_that_asks_too_much_is_passed_over(monkeypatch, guard, changes):
    monkeypatch.setenv("VKQ_SLOW_FEATURES", "1")
    graph, target = Graph(), empty([4], torch.float32)
    graph.output("y", target)
    greedy, plain = (copy(constant(torch.full([4], number)), target) for number in (1.0, 2.0))
    greedy = replace(greedy, specialization=(changes.get("workgroup", 64),))
    plan = plan_of(graph)
    plan.add_step(graph.origin, [Choice([greedy], guard), Choice([plain])])
    compiled = write_plan(plan)
    compiled.document["steps"][0]["choices"][0]["shared_bytes"] = changes.get("shared_bytes", 0)
    assert LoadedPlan(plan, compiled)()[0][0] == 2


def test_a_shared_constant_outlives_the_plan_that_loaded_it(memory):
    weight = torch.randn(5 << 20)  # more than the staging buffer holds
    graph, target = Graph(), empty(weight.shape, weight.dtype)
    graph.output("y", target)
    plan = plan_of(graph, [copy(constant(weight), target)])
    first, second = LoadedPlan(plan), LoadedPlan(plan)
    del first
    assert_same(second(), weight)


def test_a_wait_is_finite(monkeypatch):
    monkeypatch.setenv("VKQ_TIMEOUT_MS", "1")
    with pytest.raises(RuntimeError, match="did not finish within 1 ms"):
        LoadedPlan(chain(12, count=1 << 24))(torch.zeros(1 << 24))


def test_the_device_is_chosen_by_index_or_name(monkeypatch):
    name = vkq.selected_device()
    for wanted in [str(vkq.devices().index(name)), name[:8].upper()]:
        monkeypatch.setenv("VKQ_DEVICE", wanted)
        assert vkq.selected_device() == name
    assert ("software driver" in name) == name.startswith(("llvmpipe", "SwiftShader"))


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("VKQ_DEVICE", "abacus", "no Vulkan device matches 'abacus'"),
        ("VKQ_DEVICE", "99", "The devices are"),
        ("VKQ_TUNING", "fast", "must be baseline, software, mobile"),
        ("VKQ_STAGING", "maybe", "must be 0 or 1"),
        ("VKQ_TIMEOUT_MS", "-5", "positive whole number"),
        ("VKQ_BUDGET", "0", "positive whole number"),
    ],
)
def test_a_bad_option_is_named(monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value)
    with pytest.raises(RuntimeError, match=cause):
        LoadedPlan(chain(1))


FORKING = """
import os, sys, vkq, torch
from executorch.runtime import Runtime

def load():
    return Runtime.get().load_program(sys.argv[1]).load_method("forward")

def in_child(work):
    if os.fork() == 0:
        try:
            work()
            print("worked", flush=True)
        except RuntimeError:
            print(vkq.last_error(), flush=True)
        globals().pop("method", None)
        os._exit(0)
    assert os.wait()[1] == 0

inputs = list(torch.load(sys.argv[1][:-1])[0][0])
in_child(lambda: load().execute(inputs))
method = load()
in_child(lambda: method.execute(inputs))
in_child(load)
method.execute(inputs)
"""


def test_a_forked_child_works_or_is_told_why_not(request):
    done = run_command(
        sys.executable, "-c", FORKING, request.config.rootpath / "tests/golden/v1_state.pte"
    )
    assert done.returncode == 0, done.stderr
    before, *after = done.stdout.splitlines()
    assert before == "worked"
    assert ["was forked" in each for each in after] == [True, True]
