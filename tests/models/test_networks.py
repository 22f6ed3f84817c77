"""Whole convolutional networks, quantized by PT2E, each in one delegate."""

from functools import partial

import pytest
import torch
import transformers
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from torch import nn
from torch.export import Dim
from torch.utils._pytree import tree_leaves
from torchao.quantization.pt2e import move_exported_model_to_eval, qat_utils
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e, prepare_qat_pt2e

from support.programs import assert_each_node_agrees, export, kernels, load, lower, lower_folded
from support.reference import channels_last, relative_error
from vkq.recipes import quantize_static

pytestmark = pytest.mark.usefixtures("no_gradients")


def trained_looking(model, x):
    """Random weights with batch statistics that keep activations from vanishing."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            nn.init.uniform_(module.weight, 0.5, 1.5)
    model.train()(x)
    return model.eval()


def assert_agrees(run, model, floating, x):
    actual, eager, exact = (tree_leaves(f(x))[0] for f in (run, model, floating))
    assert relative_error(actual, eager) < relative_error(eager, exact)


def network(family, **settings):
    config = getattr(transformers, f"{family}Config")(num_labels=40, **settings)
    return getattr(transformers, f"{family}ForImageClassification")(config)


ONE_OF_EACH = {
    "in_channels": [32, 16],
    "out_channels": [16, 24],
    "kernel_sizes": [3, 5],
    "strides": [1, 2],
    "num_block_repeats": [1, 2],
    "expand_ratios": [1, 6],
    "depthwise_padding": [],
}


@pytest.mark.parametrize(
    ("family", "settings", "others"),
    [
        ("ResNet", {"embedding_size": 16, "hidden_sizes": [32, 64], "depths": [2, 1]}, 6),
        ("MobileNetV1", {"depth_multiplier": 0.25}, 5),
        (
            "EfficientNet",
            {"width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280, **ONE_OF_EACH},
            14,
        ),
    ],
)
def test_families(family, settings, others):
    x = torch.randn(2, 3, 64, 64)
    floating = trained_looking(network(family, **settings), x)
    model = quantize_static(floating, [x])
    program = export(model, [x])
    edge = lower_folded(program)
    layers = sum(isinstance(module, nn.Conv2d | nn.Linear) for module in floating.modules())
    assert len(kernels(edge)) <= layers + others, kernels(edge)
    assert_agrees(load(edge), model, floating, x)
    assert_each_node_agrees(program, x)


def test_a_pool_whose_window_is_far_larger_than_its_image():
    def model(x):
        average = partial(nn.functional.avg_pool2d, x, 5000, ceil_mode=True)
        largest = nn.functional.max_pool2d(x, 5000, 9000, 1, ceil_mode=True)
        return average(), average(padding=2), average(padding=2, count_include_pad=False), largest

    x, small = torch.randn(1, 4, 7, 6), torch.randn(1, 4, 7, 3)
    run = load(lower_folded(model, [x], [{3: Dim("width", min=2, max=6)}]))
    for each in (x, small):
        torch.testing.assert_close(run(each), list(model(each)))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(
            nn.Conv2d(3, 10, 3, 2, 1),
            nn.BatchNorm2d(10),
            nn.Hardswish(),
            nn.Conv2d(10, 12, 3, 1, 1),
            nn.ReLU6(),
        )
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(12, 12, 1), nn.Hardsigmoid())
        self.up = nn.Sequential(nn.ConvTranspose2d(12, 5, 2, 2), nn.SiLU())
        self.last = nn.Conv2d(17, 4, 3, 1, 1)

    def forward(self, x):
        x = self.down(x)
        x = x * self.gate(x)
        larger = nn.functional.interpolate(x, scale_factor=2.0, mode="bilinear")
        return self.last(torch.cat([self.up(x), larger], 1))


@pytest.mark.parametrize("layout", [torch.clone, channels_last])
def test_dynamic_sizes_in_either_dim_order(layout):
    x = layout(torch.randn(2, 3, 16, 20))
    floating = trained_looking(Decoder(), x)
    sizes = [
        {
            0: Dim("batch", max=3),
            2: 2 * Dim("height", min=2, max=16),
            3: 2 * Dim("width", min=2, max=16),
        }
    ]
    model = quantize_static(floating, [x], per_channel=False, dynamic_shapes=sizes)
    run, run_floats = (load(lower_folded(each, [x], sizes)) for each in (model, floating))
    assert_each_node_agrees(export(model, [x]), x)
    for shape in [(3, 3, 32, 10), (1, 3, 8, 8)]:
        x = layout(torch.randn(shape))
        assert_agrees(run, model, floating, x)
        assert relative_error(run_floats(x)[0], floating(x)) < 1e-5


@pytest.fixture
def _only_conv2d_patterns(monkeypatch):
    """torchao spends seconds on tracing the QAT patterns of each kind of convolution."""
    fold = qat_utils._fold_conv_bn_qat_helper

    def fold_conv2d(model, convolution, *args, **kwargs):
        is_used = convolution is nn.functional.conv2d
        return fold(model, convolution, *args, **kwargs) if is_used else model

    monkeypatch.setattr(qat_utils, "_fold_conv_bn_qat_helper", fold_conv2d)


@pytest.mark.usefixtures("_only_conv2d_patterns")
def test_four_convolutions_after_qat_give_the_same_bits_on_every_run():
    x = torch.randn(2, 8, 12, 12)
    blocks = (
        nn.Sequential(nn.Conv2d(8, 8, 3, 1, 1), nn.BatchNorm2d(8), nn.ReLU()) for _ in range(4)
    )
    quantizer = XNNPACKQuantizer().set_global(
        get_symmetric_quantization_config(is_per_channel=True, is_qat=True)
    )
    model = prepare_qat_pt2e(torch.export.export(nn.Sequential(*blocks), (x,)).module(), quantizer)
    model(x)
    model = move_exported_model_to_eval(convert_pt2e(model))
    edge = lower(model, [x])
    assert kernels(edge).count("matmul") == 4
    assert len(kernels(edge)) <= 4 + 3
    run = load(edge)
    (first,) = run(x)
    assert relative_error(first, model(x)) < 0.01
    assert all(torch.equal(run(x)[0], first) for _ in range(50))


def test_pt2e_dynamic_int8():
    x, floating = (
        torch.randn(3, 5, 32),
        nn.Sequential(nn.Linear(32, 20), nn.GELU(), nn.Linear(20, 9)),
    )
    quantizer = XNNPACKQuantizer().set_global(
        get_symmetric_quantization_config(is_per_channel=True, is_dynamic=True)
    )
    model = prepare_pt2e(torch.export.export(floating, (x,)).module(), quantizer)
    model(x)
    model = convert_pt2e(model)
    edge = lower(model, [x])
    assert "dequantize" not in kernels(edge)
    assert_agrees(load(edge), model, floating, x)
    assert_each_node_agrees(export(model, [x]), x)
