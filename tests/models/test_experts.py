"""Mixtures of experts. test_families.py holds each family to transformers' logits."""

import pytest
import torch

from support.programs import (
    Function,
    assert_each_node_agrees,
    kernels,
    lower_folded,
    run_export,
    weight_bytes,
)
from support.reference import relative_error
from tools.families import FAMILIES
from vkq import make_exportable, recipes
from vkq._ops.experts import expert_linear


def block(family, width=64):
    model = FAMILIES[family].tiny(hidden_size=width, moe_intermediate_size=width // 2)
    return torch.nn.Sequential(model.model.layers[0].mlp), torch.randn(1, 9, width)


@pytest.mark.parametrize("family", ["Qwen3-MoE", "GPT-OSS"])
@torch.no_grad()
def test_expert_layers_compute_what_transformers_own_do(family):
    model, x = block(family)
    assert relative_error(make_exportable(model)(x)[0], model(x)[0]) < 1e-5
    assert model[0].experts.down_proj.dim() == 3


@torch.no_grad()
def test_float_experts_export_with_or_without_those_layers():
    model, x = block("Qwen3-MoE")
    assert relative_error(run_export(model, x)[0], model(x)) < 1e-4
    model[0].experts.config._experts_implementation = "grouped_mm"
    assert_each_node_agrees(torch.export.export(model, (x,)), x)


@torch.no_grad()
def test_experts_past_128_mib():
    weights, x, experts = torch.randn(9 * 1024, 4096), torch.randn(3, 4096), torch.tensor([8, 0, 7])
    layer = Function(lambda *a, weights: expert_linear(a[0], weights, a[1], 1024), weights=weights)
    assert weights.nbytes > 2**27
    assert relative_error(run_export(layer, x, experts)[0], layer(x, experts)) < 1e-5


@pytest.mark.parametrize("scheme", ["8da4w", "codebook4"])
@torch.no_grad()
def test_quantized_experts_stay_packed(scheme):
    model, x = block("Qwen3-MoE", width=256)
    count = sum(each.numel() for each in model.parameters())
    program = torch.export.export(recipes.quantize(model, scheme, calibration=x), (x,))
    edge = lower_folded(program)
    assert kernels(edge).count("matmul_experts") == 2
    assert "dequantize" not in kernels(edge)
    assert weight_bytes(edge) < 0.75 * count
    assert_each_node_agrees(program, x)
