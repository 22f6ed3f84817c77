"""Mutable buffers: on the device where that is safe, and with eager's values either way."""

import copy

import pytest
import torch
from executorch.exir import ExecutorchBackendConfig, to_edge, to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401
from executorch.runtime import Runtime
from torch.export import Dim

import vkq
from support.programs import Function, export, kernels, load, lower, lower_folded, plans
from support.reference import assert_close, assert_same
from tools.cpu_nodes import left_on_the_cpu
from vkq import VkqPartitioner


def kept_inside(x, a, b):
    result = a * x + b
    b.copy_(a)
    a[1:3] = x[:2] + result[4:]
    return result


def read_on_the_cpu(x, a, b):
    result = torch.atan2(a, x)
    a.add_(x)
    return result + b


def returned(x, a, b):
    a.add_(x)
    b.mul_(2)
    return a, b + 1


def cell(x, a, b):
    new = torch.tanh(a + x) + b
    a.copy_(new)
    return new


def in_two_delegates(x, a, b):
    b.zero_()
    a.add_(torch.atan2(a * 2, x) * 3)
    return a + b


@pytest.mark.parametrize(
    ("model", "on_cpu", "states"),
    [
        (kept_inside, [], 2),
        (read_on_the_cpu, ["aten.atan2"], 1),
        (in_two_delegates, ["aten.atan2"], 0),
        (returned, [], 2),
        (cell, [], 1),
    ],
)
@left_on_the_cpu("aten.atan2")
def test_every_call_gives_eagers_values(model, on_cpu, states, memory):
    def buffers():
        return {"a": torch.full([6], 7.0), "b": torch.arange(6.0)}

    x, eager = torch.randn(6), Function(model, **buffers())
    edge = lower(model, [x], on_cpu=on_cpu, **buffers())
    on_device = [each["name"] for plan in plans(edge) for each in plan["states"]]
    assert len({"a", "b"} & set(on_device)) == states
    pte = edge.to_executorch().buffer
    run = load(pte)
    for _ in range(3):
        assert_close(run(x), eager(x))
    assert_close(load(pte)(x), model(x, **buffers()))
    eager = Function(model, **buffers())
    with vkq.fresh_state():
        for _ in range(2):
            assert_close(run(x), eager(x))


def test_a_cell_that_returns_its_state_is_one_delegate_by_the_short_route():
    x, eager = torch.randn(6), Function(cell, a=torch.ones(6), b=torch.randn(6))
    edge = lower_folded(copy.deepcopy(eager), [x])
    assert [each["name"] for each in plans(edge)[0]["states"]] == ["a"]
    run = load(edge)
    for _ in range(2):
        assert_close(run(x), eager(x))


def test_the_older_route_keeps_a_buffer_on_the_device_or_refuses_it():
    def lowered(model):
        return to_edge(torch.export.export(model, (x,))).to_backend(VkqPartitioner())

    x = torch.ones(6)
    run = load(lowered(Function(lambda x, a: a.add_(x) * 2, a=torch.zeros(6))))
    run(x)
    with vkq.fresh_state():
        assert_same(run(x), x * 2)
    with pytest.raises(ValueError, match="no reset reaches it: use to_edge_transform_and_lower"):
        lowered(Function(cell, a=torch.ones(6), b=torch.randn(6)))


def scatters(x, places, rows, table, history, count):
    count.add_(1)
    history.index_copy_(0, places, x)
    return history.sum(0) + count + torch.nn.functional.embedding(rows, table).sum(0)


@pytest.mark.parametrize("route", [lower, lower_folded])
def test_a_call_that_fails_on_bad_data_changes_no_buffer(route):
    x, places, rows = torch.randn(70, 4), torch.arange(70), torch.tensor([0, 2])
    buffers = {"table": torch.randn(3, 4), "history": torch.zeros(80, 4), "count": torch.zeros(1)}
    eager = Function(scatters, **buffers)
    run = load(route(copy.deepcopy(eager), [x, places, rows]))
    with pytest.raises(RuntimeError, match="index 80 is out of range for a size of 80"):
        run(x, places + 11, rows)
    with pytest.raises(RuntimeError, match="index 3 lies outside the table of 3 rows"):
        run(x, places + 10, rows + 1)  # in the model, this lookup comes after the writes
    assert_close(run(x, places, rows), eager(x, places, rows))


@pytest.mark.parametrize("route", [vkq.export, lambda *args: lower(*args).to_executorch()])
def test_a_copy_into_a_buffer_broadcasts_and_casts(route):
    def model(x, rows, whole):
        before = rows + whole
        rows.copy_(rows[1] + x[0])
        whole.add_(1).copy_(x.t() * 9)
        return before, rows * 2, whole.view(-1) * 2

    x = torch.randn(3, 3)
    eager = Function(model, rows=torch.randn(3, 3), whole=torch.ones(3, 3, dtype=torch.int32))
    pte = route(copy.deepcopy(eager), [x])
    assert not pte.executorch_program.execution_plan[0].operators
    run = load(pte.buffer)
    for _ in range(2):
        assert_close(run(x), eager(x))


def test_separate_buffers_of_one_name_stay_with_executorch():
    def write(x, total):
        total.add_(x)
        return x * 2

    x, total = torch.randn(4), torch.zeros(4)
    programs = {
        "write": export(write, [x], total=total),
        "read": export(lambda x, total: x + total, [x], total=total.clone()),
    }
    edge = to_edge_transform_and_lower(programs, partitioner=[VkqPartitioner()])
    planning = MemoryPlanningPass(share_mutable_buffers=True)
    config = ExecutorchBackendConfig(memory_planning_pass=planning, emit_mutable_buffer_names=True)
    program = Runtime.get().load_program(edge.to_executorch(config).buffer)
    assert_same(program.load_method("write").execute([x]), x * 2)
    for method in programs:
        (plan,) = plans(edge, method)
        assert len(plan["inputs"]) == 2
        assert "total" not in [each["name"] for each in plan["states"]]


@pytest.mark.parametrize("one_operator", [False, True])
def test_the_cache_operators_of_executorchs_llm_exporter(one_operator):
    llama = torch.ops.llama

    def model(query, key, value, position, keys, values):
        start = position[0].item()
        torch._check(start >= 0)
        torch._check(start < 40)
        if one_operator:
            length = query.shape[1]
            return llama.sdpa_with_kv_cache(
                query, key, value, keys, values, start, length, None, 0, True
            )
        llama.update_cache(key, keys, start)
        llama.update_cache(value, values, start)
        return llama.custom_sdpa(query, keys, values, start, None, 0, True)

    def inputs(start, count):
        return *(torch.randn(1, count, heads, 8) for heads in (4, 2, 2)), torch.tensor([start])

    def caches():
        return {name: torch.zeros(1, 40, 2, 8) for name in ("keys", "values")}

    tokens, eager = {1: Dim("tokens", max=39)}, Function(model, **caches())
    edge = to_edge_transform_and_lower(
        export(model, inputs(0, 3), [tokens] * 3 + [None], **caches()),
        partitioner=[VkqPartitioner()],
    )
    assert kernels(edge) == ["pointwise", "pointwise", "attention"]
    run = load(edge)
    for start, count in [(0, 9), (9, 1), (10, 29), (39, 1)]:
        args = inputs(start, count)
        assert_close(run(*args), eager(*args))
    with pytest.raises(RuntimeError, match="2 tokens at position 39 do not fit"):
        run(*inputs(39, 2))
