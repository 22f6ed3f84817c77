"""The plan's features, on plans built by hand."""

import pytest
import torch

import vkq
from support.reference import assert_same
from vkq.backend.codegen.dispatch import launch
from vkq.backend.ir.builder import Choice, PlanBuilder
from vkq.backend.ir.sizes import at_most, maximum, minimum
from vkq.backend.ir.values import constant, empty
from vkq.backend.serialization.writer import write_plan
from vkq.backend.standalone import LoadedPlan


def copy(source, target, cost=1):
    quads = source.count // 4
    arguments = {"source": source, "target": target, "quad_count": quads}
    return launch("copy", arguments, threads=quads, workgroup=64, cost=cost)


def chain(length, count=4096, cost=1):
    plan = PlanBuilder()
    value = plan.input("x", [count], torch.float32)
    for _ in range(length):
        value, source = empty([count], torch.float32), value
        plan.choose([Choice([copy(source, value, cost)])])
    plan.output("y", value)
    return plan


@pytest.mark.parametrize("cost", [1, 2**25], ids=["one submission", "many submissions"])
def test_barriers_order_a_chain_that_reuses_memory(memory, cost):
    run = LoadedPlan(chain(9, cost=cost))
    for _ in range(3):
        x = torch.randn(4096)
        assert_same(run(x), x)


def test_the_validation_layer_sees_a_missing_barrier(validation_messages):
    plan = chain(2)
    compiled = write_plan(plan)
    compiled.document["kernels"][0]["slots"][1]["writes"] = False
    LoadedPlan(plan, compiled)(torch.randn(4096))
    assert "SYNC-HAZARD" in validation_messages(), "run the tests with the validation layer"


def test_integers_cross_the_boundary_and_feed_expressions():
    plan = PlanBuilder()
    a = plan.input_integer("a", -50, 50)
    plan.input("position", [2], torch.int64)
    b = plan.input_element(1, 1, 1, 9)
    for size in [a + b, a - b, a * b, a // b, a % b, minimum(a, b), maximum(a, b), at_most(a, b)]:
        plan.output("result", size)
    run = LoadedPlan(plan)
    for a, b in [(17, 5), (-17, 5)]:
        expected = [a + b, a - b, a * b, a // b, a % b, min(a, b), max(a, b), a <= b]
        assert run(a, torch.tensor([0, b])) == expected
    with pytest.raises(RuntimeError, match="element 1 of input 'position' is 10, outside"):
        run(0, torch.tensor([0, 10]))


def test_overflow_in_an_expression_is_an_error():
    plan = PlanBuilder()
    a = plan.input_integer("a", 0, 2**40)
    plan.output("square", a * a)
    run = LoadedPlan(plan)
    with pytest.raises(RuntimeError, match="overflows"):
        run(2**40)
    assert run(3) == [9]


@pytest.mark.parametrize(
    ("forced", "size", "taken"),
    [
        ("software", 1, 2),
        ("desktop", 1, 3),
        ("desktop", 9, 4),
        ("mobile", 1, 4),
        ("baseline", 1, 4),
    ],
)
def test_the_first_choice_whose_guards_hold_is_taken(monkeypatch, forced, size, taken):
    monkeypatch.setenv("VKQ_TUNING", forced)
    plan, target = PlanBuilder(), empty([4], torch.float32)
    small = at_most(plan.input_integer("size", 0, 9), 5)
    guards = [
        {"features": 1 << 31},
        {"vendor": 0xFFFF_FFFF},
        {"device_class": "Software"},
        {"device_class": "Desktop", "condition": small},
        {},
    ]
    sources = [constant(torch.full([4], float(i))) for i in range(len(guards))]
    plan.choose([Choice([copy(s, target)], **g) for s, g in zip(sources, guards, strict=True)])
    plan.output("y", target)
    assert LoadedPlan(plan)(size)[0][0] == taken


def test_a_shared_constant_outlives_the_plan_that_loaded_it(memory):
    weight = torch.randn(3 << 20)  # more than the staging buffer holds
    plan, target = PlanBuilder(), empty(weight.shape, weight.dtype)
    plan.choose([Choice([copy(constant(weight), target)])])
    plan.output("y", target)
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
        ("VKQ_TUNING", "fast", "must be software, mobile"),
        ("VKQ_STAGING", "maybe", "must be 0 or 1"),
        ("VKQ_TIMEOUT_MS", "-5", "positive whole number"),
    ],
)
def test_a_bad_option_is_named(monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value)
    with pytest.raises(RuntimeError, match=cause):
        LoadedPlan(chain(1))
