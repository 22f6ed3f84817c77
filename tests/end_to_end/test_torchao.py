"""torchao's affine, float8 and codebook operators."""

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from torch.export import Dim
from torchao.prototype.quantization.codebook_coreml import CodebookWeightOnlyConfig
from torchao.quantization import Float8WeightOnlyConfig, quantize_

import vkq
from support.programs import Function, cpu_operators, export, kernels, load, lower, weight_bytes
from support.reference import assert_close, assert_same

ao = torch.ops.torchao


def test_affine_round_trips_with_a_dynamic_batch():
    def model(x):
        results = []
        for mapping, block in [("ASYMMETRIC", [1, 24]), ("SYMMETRIC", [1, 8])]:
            chosen = ao.choose_qparams_affine(
                x, mapping, block, torch.int8, -8, 7, None, None, torch.int8
            )
            q = ao.quantize_affine(x, block, *chosen, torch.int8, -8, 7)
            results += [*chosen, q, ao.dequantize_affine(q, block, *chosen, torch.int8, -8, 7)]
        return results

    run = load(lower(model, [torch.randn(4, 24)], [{0: Dim("rows", max=70)}]))
    for rows in (70, 1):
        x = torch.randn(rows, 24)
        assert_same(run(x), model(x))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2], ids=str)
def test_float8_as_input_output_and_constant(dtype):
    def model(x, codes, weight):
        scale = ao.choose_scale_float8(x, [1, 10], dtype)
        return (
            ao.quantize_affine_float8_non_decomposed(x, scale, dtype),
            ao.dequantize_affine_float8_non_decomposed(codes, scale),
            ao.dequantize_affine_float8_non_decomposed(weight, scale),
        )

    x, codes, weight = torch.randn(3, 10), *torch.randn(2, 3, 10).to(dtype)
    results = load(vkq.export(Function(model, weight=weight.clone()), (x, codes)).buffer)(x, codes)
    assert results[0].dtype == dtype
    assert_same(results, model(x, codes, weight))


@pytest.mark.parametrize("position", [0, 1])
def test_codebook_operators_stay_whole_beside_another_partitioner(position):
    def model(x, book):
        codes = torch.ops.vkq.quantize_codebook(x, book, 4, [2, -1])
        return codes, torch.ops.quant.dequantize_codebook(codes, book, 4, [2, -1])

    x, book = torch.randn(6, 9), torch.randn(3, 1, 16, 1)
    partitioners = [XnnpackPartitioner()]
    partitioners.insert(position, vkq.VkqPartitioner())
    program = export(model, [x], book=book)
    edge = to_edge_transform_and_lower(program, partitioner=partitioners)
    assert cpu_operators(edge) == []
    assert kernels(edge) == ["quantize_codebook", "dequantize_codebook"]
    assert "vkq_whole" not in str(program.graph)
    assert_same(load(edge)(x), model(x, book))


def test_a_refused_operator_with_no_cpu_kernel_is_explained():
    model = Function(lambda x, scale: ao.dequantize_affine_float8_non_decomposed(x, scale))
    args = torch.zeros(4, dtype=torch.float8_e4m3fn), torch.ones(())
    with pytest.raises(RuntimeError, match=r"no CPU kernel for torchao::.*has no upper bound"):
        vkq.export(model, args, (({0: Dim.AUTO}, None),))


@pytest.mark.parametrize(
    "config",
    [Float8WeightOnlyConfig(), CodebookWeightOnlyConfig(torch.uint3, [8, -1])],
    ids=["float8", "codebook"],
)
def test_weight_only_configs_are_one_fused_linear(config):
    model, x = torch.nn.Sequential(torch.nn.Linear(64, 32)), torch.randn(1, 4, 64)
    quantize_(model, config)
    edge = lower(model, [x], config=EdgeCompileConfig(_check_ir_validity=False))
    assert kernels(edge) == ["matmul"]
    assert weight_bytes(edge) < 1.25 * 64 * 32
    assert_close(load(edge)(x), model(x).detach())


def test_a_lookup_keeps_the_rounding_of_a_half_precision_table():
    def model(indices, weight, scale):
        table = ao.dequantize_affine(
            weight, [1, 8], scale, None, torch.int8, None, None, torch.bfloat16
        )
        return torch.nn.functional.embedding(indices, table.float())

    indices, buffers = (
        torch.arange(5),
        {"weight": torch.arange(40).char().view(5, 8), "scale": torch.rand(5)},
    )
    assert_same(load(lower(model, [indices], **buffers))(indices), model(indices, **buffers))
