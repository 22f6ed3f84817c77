"""Delegates among CPU nodes, other backends, other methods and mutable state."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass

import vkq
from support.programs import cpu_operators, delegates, export, load, lower, run_command
from support.reference import assert_same, codes, qd, scales, zeros
from tools.cpu_nodes import left_on_the_cpu
from vkq import VkqPartitioner

INT8 = (-128, 127, torch.int8)


def fake_quantize(x, scale=0.05):
    return qd.dequantize_per_tensor(qd.quantize_per_tensor(x, scale, 1, *INT8), scale, 1, *INT8)


@left_on_the_cpu("aten.topk")
def test_several_delegates_share_a_constant_with_the_cpu():
    def model(x, scale, zero):
        for _ in range(2):
            q = qd.quantize_per_channel(x, scale, zero, 1, *INT8)
            x = qd.dequantize_per_channel(q, scale, zero, 1, *INT8).topk(4, 0).values
        return x, scale.topk(4, 0).values

    x, buffers = torch.randn(4, 5), {"scale": scales(5), "zero": zeros(5)}
    edge = lower(model, [x], on_cpu=["aten.topk"] * 3, **buffers)
    assert len(delegates(edge)) == 2
    assert_same(load(edge)(x), model(x, **buffers))


def test_methods_share_one_copy_of_a_weight():
    def model(scale, weight):
        return qd.dequantize_per_channel(weight, scale, None, 0, *INT8)

    weight, scale = codes([256, 1024]), scales(256)
    programs = {name: export(model, [scale], weight=weight) for name in ("first", "second")}
    edge = to_edge_transform_and_lower(programs, partitioner=[VkqPartitioner()])
    assert [cpu_operators(edge, name) for name in programs] == [[], []]
    data = edge.to_executorch().buffer
    assert len(data) < 1.2 * weight.nbytes
    for run in [load(data, name) for name in programs]:
        assert_same(run(scale), model(scale, weight))


@pytest.mark.parametrize("vkq_first", [True, False])
def test_beside_xnnpack(vkq_first):
    def model(x, y):
        chosen = qd.choose_qparams_per_token_asymmetric(x, torch.int8)
        return *chosen, y.floor()  # with no bound on its size, vkq leaves this to XNNPACK

    args, partitioners = (
        [torch.rand(3, 16), torch.randn(9)],
        [VkqPartitioner(), XnnpackPartitioner()],
    )
    edge = to_edge_transform_and_lower(
        export(model, args, [None, {0: torch.export.Dim.AUTO}]),
        partitioner=partitioners if vkq_first else partitioners[::-1],
    )
    assert {d.backend_id for d in delegates(edge)} == {"VkqBackend", "XnnpackBackend"}
    assert_same(load(edge)(*args), model(*args))


def test_the_branches_of_a_cond_are_delegated():
    def model(flag, x):
        return torch.cond(flag, fake_quantize, lambda x: fake_quantize(x, 0.5), [x])

    x = torch.randn(9)
    edge = lower(model, [torch.tensor(True), x], on_cpu=["cond"])
    assert len(delegates(edge)) == 2
    run = load(edge)
    assert_same(run(torch.tensor(True), x), fake_quantize(x))
    assert_same(run(torch.tensor(False), x), fake_quantize(x, 0.5))


def test_inputs_and_outputs_without_planned_memory():
    planning = MemoryPlanningPass(alloc_graph_input=False, alloc_graph_output=False)
    x = torch.randn(77)
    pte = lower(fake_quantize, [x]).to_executorch(
        ExecutorchBackendConfig(memory_planning_pass=planning)
    )
    assert_same(load(pte.buffer)(x), fake_quantize(x))


def test_threads_with_a_method_each():
    data = lower(fake_quantize, [torch.randn(999)]).to_executorch().buffer

    def work(x):
        run = load(data)
        return [run(x)[0] for _ in range(20)]

    inputs = [torch.randn(999) for _ in range(4)]
    for x, results in zip(inputs, ThreadPoolExecutor(4).map(work, inputs), strict=True):
        assert_same(results, [fake_quantize(x)] * 20)


def test_an_int64_that_does_not_fit_is_an_error():
    def model(q, scale, zero):
        return qd.dequantize_per_channel(q, scale, zero, 0, *INT8)

    q, scale, large = codes([2, 3]), scales(2), torch.tensor([0, 2**31])
    run = load(lower(model, [q, scale, zeros(2)]))
    with pytest.raises(RuntimeError):
        run(q, scale, large)
    assert "is 2147483648, which does not fit" in vkq.last_error()
    assert_same(run(q, scale, large - 1), model(q, scale, large - 1))
    with pytest.raises(ValueError, match="holds 2147483648, which does not fit"):
        lower(model, [q, scale], zero=large)


FRESH_INTERPRETER = """
import torch, vkq
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime

class Model(torch.nn.Module):
    def forward(self, x):
        return torch.ops.quantized_decomposed.quantize_per_tensor(x, 0.5, 0, -128, 127, torch.int8)

x = torch.arange(4.0)
for dynamic in [[{0: torch.export.Dim.AUTO}], None]:
    program = torch.export.export(Model(), (x,), dynamic_shapes=dynamic)
    pte = to_edge_transform_and_lower(program, partitioner=[vkq.VkqPartitioner()]).to_executorch()
    try:
        print(Runtime.get().load_program(pte.buffer).load_method("forward").execute([x])[0].tolist())
    except RuntimeError:
        print(vkq.last_error())
"""


def test_a_fresh_interpreter_without_a_driver_exports_and_explains():
    done = run_command(sys.executable, "-c", FRESH_INTERPRETER, VK_DRIVER_FILES="/missing.json")
    assert done.returncode == 0, done.stderr
    left_on_the_cpu, delegated = done.stdout.splitlines()
    assert left_on_the_cpu == "[0, 2, 4, 6]"
    assert "has no upper bound" in done.stderr
    assert delegated.startswith("no Vulkan driver")
    assert "no Vulkan driver" in done.stderr


def test_a_constant_may_also_be_an_output():
    def model(x, scale, zero):
        return qd.quantize_per_channel(x, scale, zero, 0, *INT8), scale

    x, buffers = torch.randn(3, 4), {"scale": scales(3), "zero": zeros(3)}
    assert_same(load(lower(model, [x], **buffers))(x), model(x, **buffers))


def test_a_refused_node_gets_the_dtypes_that_its_cpu_kernel_needs():
    def model(x, scale, zero):
        return qd.quantize_per_channel(x, scale, zero, 1, *INT8)

    x, buffers = torch.randn(3, 4), {"scale": scales(4), "zero": zeros(4).int()}
    on_cpu = ["quantized_decomposed.quantize_per_channel"]
    edge = lower(model, [x], [{0: torch.export.Dim.AUTO}], on_cpu=on_cpu, **buffers)
    assert_same(load(edge)(x), model(x, **buffers))


def test_readers_of_a_wide_literal_stay_on_the_cpu():
    def model(x):
        return x.masked_fill(x < 2, torch.iinfo(torch.int64).min).amin()

    x, on_cpu = torch.arange(4), ["aten.scalar_tensor", "aten.where.self", "aten.amin"]
    assert load(lower(model, [x], on_cpu=on_cpu))(x)[0] == model(x)


def test_a_file_loads_whose_only_constant_is_empty():
    def joined(x):
        return torch.cat([torch.tensor([]), x * 2])

    x = torch.randn(3)
    assert_same(load(lower(joined, [x]))(x), [x * 2])
