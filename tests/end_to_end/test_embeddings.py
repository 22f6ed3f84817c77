"""Embedding tables, from the models that users have to the device."""

import io

import pytest
import torch
import torch.ao.nn.quantized as eager
from torch.ao.quantization import (
    float_qparams_weight_only_qconfig,
    float_qparams_weight_only_qconfig_4bit,
)
from torch.export import Dim
from torchao.prototype.quantization import codebook_coreml
from torchao.prototype.quantization.codebook import codebook_quantized_tensor as codebook
from torchao.quantization import IntxWeightOnlyConfig, PerAxis, PerGroup, quantize_

import vkq
from support.kernels import Const
from support.programs import Cases, Each, cpu_operators, kernels, load, lower, weight_bytes
from support.reference import assert_same, codes, qd, scales, zeros
from vkq._packing import SEARCH_RATIOS
from vkq.nn import QuantizedEmbedding, QuantizedEmbeddingBag

TOKENS = [{0: Dim("tokens", max=256)}]


def quantized_table(config, rows=64, columns=64):
    table = torch.nn.Embedding(rows, columns)
    quantize_(table, config, lambda module, _: True)
    return table


@pytest.mark.parametrize(
    ("config", "bits"),
    [
        (IntxWeightOnlyConfig(torch.int4, granularity=PerGroup(32)), 5),
        (IntxWeightOnlyConfig(torch.int3, granularity=PerAxis(0)), 3.5),
        (codebook_coreml.CodebookWeightOnlyConfig(torch.uint2, [16, -1]), 2.2),
        (codebook.CodebookWeightOnlyConfig(torch.uint3, (1, 1)), 3.6),
        (codebook.CodebookWeightOnlyConfig(torch.uint4, (1, 2), 32), 3.3),
    ],
)
def test_a_quantized_table_is_fused_and_stays_packed(config, bits):
    table = quantized_table(config)
    edge = lower(vkq.make_exportable(table), [torch.arange(9)], TOKENS)
    assert kernels(edge) == ["lookup"]
    assert weight_bytes(edge) <= 64 * 64 * bits / 8 + 32
    indices = torch.randint(64, [7])
    assert_same(load(edge)(indices), table(indices))


def test_bad_indices_are_errors_and_the_next_call_works():
    def model(indices, weight, scale, zero):
        table = qd.dequantize_per_channel(weight, scale, zero, 0, -128, 127, torch.int8)
        return torch.nn.functional.embedding(indices, table)

    buffers = {"weight": codes([16_385, 6]), "scale": scales(16_385), "zero": zeros(16_385)}
    edge = lower(model, [torch.tensor([0])], **buffers)
    assert "dequantize" not in kernels(edge)
    run, last = load(edge), torch.tensor([16_384])
    for index in (16_385, -1):
        with pytest.raises(
            RuntimeError, match=f"aten_embedding_default: index {index} lies outside"
        ):
            run(torch.tensor([index]))
        assert_same(run(last), model(last, **buffers))


def test_a_table_that_would_take_more_than_1_gib_as_floats():
    def model(indices, weight, scale):
        table = torch.ops.torchao.dequantize_affine(weight, [1, 512], scale, None, torch.int8)
        return torch.nn.functional.embedding(indices, table)

    rows, indices = 270_000, torch.tensor([0, 131_055, 131_056, 269_999])
    weight, scale = codes([1_000, 1_024]).repeat(270, 1), scales(rows, 2)
    run = load(lower(model, [indices], weight=weight, scale=scale))
    assert_same(run(indices), model(torch.arange(4), weight[indices], scale[indices]))


def test_executorchs_tables_and_rowwise_bags():
    cases, indices = Cases(), torch.tensor([3, 0, 1, 1])
    for name, bits in [("byte", 8), ("4bit", 4), ("2bit", 2)]:
        limits = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
        table = Const(codes([4, 6], torch.uint8)), Const(scales(4, 2)), None, *limits
        cases.add(getattr(qd, f"embedding_{name}"), *table, indices)
        cases.add(getattr(qd, f"embedding_{name}").dtype, *table, indices, dtype=torch.half)
        packed = getattr(torch.ops.quantized, f"embedding_bag_{name}_prepack")(torch.randn(4, 12))
        bag = getattr(torch.ops.quantized, f"embedding_bag_{name}_rowwise_offsets")
        cases.add(bag, Const(packed), indices, torch.tensor([0, 0, 4]), include_last_offset=True)
    cases.add(torch.ops.vkq.choose_qparams_optimized, torch.randn(5, 33), 200, 0.16, 4)
    cases.check()


def test_bags_with_dynamic_sizes_and_bad_offsets():
    floats = [torch.nn.EmbeddingBag(30, 11, mode=m, padding_idx=3) for m in ("sum", "mean", "max")]
    model = Each(*map(QuantizedEmbeddingBag.from_float, floats, (8, 4, 2)))
    dynamic = [{0: Dim("indices", max=99)}, {0: Dim("bags", max=9)}]
    run = load(vkq.export(model, (torch.arange(9), torch.arange(3)), (tuple(dynamic),)).buffer)
    indices = torch.randint(30, [50])
    for bad, cause in [([0, 9, 4], "offsets decrease"), ([0, 51], "outside the indices")]:
        with pytest.raises(RuntimeError, match=cause):
            run(indices, torch.tensor(bad))
        with pytest.raises(ValueError, match=cause):
            model(indices, torch.tensor(bad))
    offsets = torch.tensor([0, 7, 7, 20])
    results = run(indices, offsets)
    assert_same(results, model(indices, offsets))
    for result, module, step in zip(results, floats, (0.2, 0.3, 1.5), strict=True):
        assert (result - module(indices, offsets)).abs().max() < step


@pytest.mark.parametrize(("name", "bits"), [("byte", 8), ("4bit", 4), ("2bit", 2)])
def test_packing_equals_pytorchs_and_the_state_dict_keeps_the_width(name, bits):
    module, prepack = torch.nn.Embedding(50, 24), f"embedding_bag_{name}_prepack"
    module.weight.data[1] = 0.25
    plain, optimized = (QuantizedEmbedding.from_float(module, bits, flag) for flag in (False, True))
    assert torch.equal(plain.weight, getattr(torch.ops.quantized, prepack)(module.weight.data))
    if bits < 8:
        expected = getattr(torch.ops.quantized, prepack)(
            module.weight.data, True, 200, SEARCH_RATIOS[bits]
        )
        assert torch.equal(optimized.weight, expected)
    everything = torch.arange(50)
    errors = [(each(everything) - module.weight).norm() for each in (optimized, plain)]
    assert errors[0] <= errors[1]
    file, fresh = io.BytesIO(), QuantizedEmbedding(50, 24)
    torch.save(plain.state_dict(), file)
    fresh.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert fresh.bits == bits
    assert torch.equal(fresh(everything), plain(everything))


def test_from_float_names_what_is_wrong():
    module = torch.nn.Embedding(3, 4)
    with pytest.raises(ValueError, match="8, 4 or 2"):
        QuantizedEmbedding.from_float(module, 3)
    with pytest.raises(TypeError, match="EmbeddingBag"):
        QuantizedEmbeddingBag.from_float(module)
    module.weight.data[2] = -1e6
    with pytest.raises(ValueError, match=r"row 2 .* too large for fp16"):
        QuantizedEmbedding.from_float(module, 4)


def test_torch_ao_modules_export_with_the_same_values():
    def converted(kind, module, qconfig):
        module.qconfig = qconfig
        return kind.from_float(module)

    byte, nibble = float_qparams_weight_only_qconfig, float_qparams_weight_only_qconfig_4bit
    model = Each(
        converted(eager.Embedding, torch.nn.Embedding(9, 20), byte),
        converted(eager.EmbeddingBag, torch.nn.EmbeddingBag(9, 20, mode="sum"), byte),
        converted(eager.EmbeddingBag, torch.nn.EmbeddingBag(9, 20, mode="sum"), nibble),
    )
    indices = torch.randint(9, [4, 3])
    edge = lower(vkq.make_exportable(model), [indices])
    assert isinstance(model.parts[0], eager.Embedding)
    assert cpu_operators(edge) == []
    assert_same(load(edge)(indices), model(indices))
