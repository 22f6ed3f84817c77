"""vkq.verify finds a wrong kernel, and accuses no right one."""

import pytest
import torch
from torch import nn
from torch.export import Dim

import vkq
from support.programs import export
from support.reference import channels_last, qd
from support.transformers import decoder, export_decoder, quantized
from support.wrong_kernels import FLOAT_ADD, FLOAT_DIVIDE, FLOAT_MULTIPLY, FLOAT_SUBTRACT, spoil
from tools.cpu_nodes import left_on_the_cpu
from tools.random_graphs.program import per_token
from vkq import recipes

INT8 = (-128, 127, torch.int8)


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(32, 16)

    def forward(self, x):
        codes = qd.quantize_per_tensor(x, 0.1, 3, *INT8)
        x = qd.dequantize_per_tensor(codes, 0.1, 3, *INT8).topk(32).values
        x = self.linear(x).relu()
        x = x.cumsum(1)
        return x.softmax(1).sum(0), codes


@pytest.fixture(scope="module")
def layers():
    return export(Layers(), [torch.randn(4, 32)], [{0: Dim("rows", max=16)}])


@left_on_the_cpu("aten.topk")
def test_a_right_program_passes_and_its_cpu_nodes_are_listed(layers):
    found = vkq.verify(layers, (torch.randn(7, 32),))
    assert found, found
    assert found.compared >= 6
    assert [refusal.operator for refusal in found.refusals] == ["aten.topk"]


@pytest.mark.parametrize(
    ("kernel", "old", "new", "operator", "line"),
    [
        ("quantize", FLOAT_MULTIPLY, FLOAT_DIVIDE, "quantize_per_tensor", "qd.quantize_per"),
        ("matmul", FLOAT_ADD, FLOAT_SUBTRACT, "addmm", "self.linear(x)"),
        ("cumulative", FLOAT_ADD, FLOAT_SUBTRACT, "cumsum", "x.cumsum(1)"),
        ("normalize", FLOAT_SUBTRACT, FLOAT_MULTIPLY, "softmax", "x.softmax(1)"),
    ],
)
@left_on_the_cpu("aten.topk")
def test_a_wrong_kernel_is_traced_to_its_node(
    layers, monkeypatch, kernel, old, new, operator, line
):
    spoil(monkeypatch, kernel, old, new)
    found = vkq.verify(layers, (torch.randn(7, 32),))
    assert not found
    assert operator in found.mismatch.operator
    assert found.mismatch.kernels == (kernel,)
    assert found.mismatch.error > 0.01
    assert "test_verify.py" in found.mismatch.source
    assert line in found.mismatch.source
    assert "elements differ" in str(found)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_coarse_floats_and_sums_that_cancel_are_no_fault(dtype):
    def model(x):
        centred = (x - x.mean()).sum(), nn.functional.layer_norm(x, [256]).sum(-1)
        return *centred, (x / 0.7).softmax(-1), (x + 100 - 100) * 3, x.float().exp().to(dtype) + x

    x = (torch.randn(64, 256) + 3).to(dtype)
    found = vkq.verify(export(model, [x]), (x,))
    assert found, found


def test_int8_activations_after_a_half_precision_norm_are_no_fault():
    def model(x, gamma, weight):
        wide = x.float()
        normed = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)
        return nn.functional.linear(per_token(gamma * normed.bfloat16()).bfloat16(), weight)

    x, gamma, weight = (torch.randn(shape).bfloat16() for shape in ([16, 64], [64], [8, 64]))
    found = vkq.verify(export(model, [x], gamma=gamma, weight=weight), (x,))
    assert found, found


def test_a_random_operator_is_no_fault():
    x = torch.randn(4, 8)
    assert vkq.verify(export(lambda x: x + torch.rand(4, 8), [x]), (x,))


@pytest.mark.parametrize(("size", "dtype"), [(1e-7, torch.float32), (1, torch.bfloat16)])
def test_a_wrong_kernel_is_seen_in_tiny_and_in_coarse_values(monkeypatch, size, dtype):
    spoil(monkeypatch, "pointwise", FLOAT_ADD, FLOAT_SUBTRACT)
    x, y = (torch.randn(2, 4, 32) * size).to(dtype)
    assert "add" in vkq.verify(export(lambda x, y: x + y, [x], y=y), (x,)).mismatch.operator


def test_an_operator_that_nothing_can_run_is_named():
    x = torch.randn(5)
    with pytest.raises(RuntimeError, match=r"has no CPU kernel for aten::igamma"):
        vkq.verify(export(lambda x: x.igamma(x) + 1, [x]), (x,))


def test_a_quantized_decoder_with_its_cache(monkeypatch):
    program = export_decoder(quantized(decoder(num_hidden_layers=1), "8da4w"))
    call = {"input_ids": torch.randint(96, (1, 9)), "cache_position": torch.arange(9)}
    found = vkq.verify(program, (), call)
    assert found, found
    assert found.compared > 20
    spoil(monkeypatch, "attention", FLOAT_MULTIPLY, FLOAT_DIVIDE)
    assert "scaled_dot_product_attention" in vkq.verify(program, (), call).mismatch.operator


def test_ties_in_a_static_int8_network_are_no_fault():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(8, 8, 1)

        def forward(self, x):
            x = (self.second(self.first(x).relu()) + x).relu()
            return nn.functional.adaptive_avg_pool2d(x, 16)

    x = torch.randn(2, 8, 32, 32)
    found = vkq.verify(export(recipes.quantize_static(Block(), [x]), [x]), (channels_last(x),))
    assert found, found


def test_it_changes_neither_inputs_nor_buffers():
    def model(x, total):
        total.add_(x)
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x.mul_(2) + total,))

    x, total = torch.ones(4), torch.ones(4)
    assert vkq.verify(export(model, [x.clone()], total=total), (x,))
    assert x.tolist() == total.tolist() == [1] * 4


@pytest.mark.parametrize(
    ("args", "error", "cause"),
    [
        (torch.zeros(4, 32), TypeError, "must be a tuple"),
        ((torch.zeros(17, 32),), RuntimeError, "<= 16"),
        ((torch.zeros(4, 32).double(),), ValueError, "exported as torch.float32"),
    ],
)
def test_bad_arguments_are_named(layers, args, error, cause):
    with pytest.raises(error, match=cause):
        vkq.verify(layers, args)
