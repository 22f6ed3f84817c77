"""Weights in others' quantized formats stay packed, and the product's kernel decodes them."""

import pytest
import torch
import torch.ao.quantization as eager_mode
from executorch.exir import EdgeCompileConfig
from torch import nn, randn
from torch.export import Dim
from torch.nn.functional import conv2d, linear
from torchao import quantization as ao
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import MXTensor, QuantizeTensorToMXKwargs
from torchao.prototype.mx_formats.nvfp4_tensor import (
    NVFP4Tensor,
    QuantizeTensorToNVFP4Kwargs,
    per_tensor_amax_to_scale,
)
from torchao.quantization.qat import IntxFakeQuantizeConfig, QATConfig

import vkq
from support.kernels import Const
from support.programs import (
    Cases,
    assert_each_node_agrees,
    export,
    kernels,
    load,
    lower,
    lower_folded,
    weight_bytes,
)
from support.reference import assert_same, near_ties, relative_error
from tools.packed_formats import FLOAT4, FLOAT8, FORMATS, Computed, with_weight

ROWS = [{0: Dim("rows", max=64)}]
WITH_FLOAT8 = EdgeCompileConfig(_check_ir_validity=False)

pytestmark = pytest.mark.usefixtures("no_gradients")


def assert_packed(layer, reference, stored_bytes, k, tolerance=1e-5):
    """Returns the kernels. None of them may write as much as the weight's floats."""
    edge = lower_folded(vkq.make_exportable(layer), [randn(2, k)], ROWS)
    assert weight_bytes(edge) <= 1.1 * stored_bytes
    names, run = kernels(edge), load(edge)
    assert names.count("matmul") == 1
    assert not [name for name in names if name.startswith("dequantize")]
    for rows in (1, 37):
        x = randn(rows, k)
        assert relative_error(run(x)[0], reference(x)) < tolerance
    return names


@pytest.mark.parametrize("name", FORMATS)
def test_a_format(name):
    packed = FORMATS[name](randn(512, 512) / 20)
    names = assert_packed(packed.layer, packed.reference, packed.stored_bytes, 512)
    assert names == ["matmul"] or name in ("fake_quantize", "_scaled_mm")


@pytest.mark.parametrize("name", ["NF4", "fake_quantize", "_scaled_mm", "ternary"])
def test_a_format_by_the_plain_route(name):
    packed, x = FORMATS[name](randn(128, 256)), randn(3, 256)
    edge = lower(packed.layer, [x], config=WITH_FLOAT8)
    assert weight_bytes(edge) < 1.15 * packed.stored_bytes
    assert relative_error(load(edge)(x)[0], packed.reference(x)) < 1e-5
    assert_each_node_agrees(export(packed.layer, [x]), x)


def test_the_plain_route_names_what_block_floats_need():
    with pytest.raises(ValueError, match=r"weight is an NVFP4Tensor.*make_exportable"):
        lower(FORMATS["NVFP4"](randn(32, 64)).layer, [randn(1, 64)])


@pytest.mark.parametrize(
    "coded",
    [
        lambda w: MXTensor.to_mx(w, FLOAT4, 32),
        lambda w: MXTensor.to_mx(w, torch.float8_e5m2, 32),
        lambda w: MXTensor.to_mx(w, "fp6_e3m2", 32),
        lambda w: NVFP4Tensor.to_nvfp4(w),
    ],
)
def test_a_weight_that_the_model_decodes_itself(coded):
    class Layer(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(coded(randn(96, 256)), requires_grad=False)

        def forward(self, x):
            return x @ self.weight.dequantize(torch.float32).T

    layer = Layer()
    assert_packed(layer, layer, layer.weight.qdata.nbytes + 2 * layer.weight.scale.nbytes, 256)


@pytest.mark.parametrize("dtype", [torch.int16, torch.int64])
def test_integers_that_the_model_unpacks_itself(dtype):
    def forward(x, words, zeros, scales):
        codes = torch.stack([words >> shift & 7 for shift in (0, 4, 8)], -1).view(64, -1, 32)
        return linear(x, ((codes - zeros) * scales).flatten(1))

    words, zeros = torch.randint(1 << 12, (64, 64), dtype=dtype), torch.randint(8, (64, 6, 1))
    layer = Computed(forward, words=words, zeros=zeros, scales=torch.rand(64, 6, 1))
    assert_packed(layer, layer, 64 * 192 * 3 // 8 + 64 * 6 * 5, 192)


def test_a_computed_weight_with_no_codes_in_it_stays_right():
    def forward(x, low, high, gains):
        return linear(x, (low @ high) * gains), conv2d(
            x.view(1, 4, 4, 4), low.view(-1, 4, 2, 2) / 3
        )

    model, x = (
        Computed(forward, low=randn(256, 4), high=randn(4, 64), gains=randn(256, 1)),
        randn(1, 64),
    )
    for actual, expected in zip(load(lower_folded(model, [x]))(x), model(x), strict=True):
        assert relative_error(actual, expected) < 1e-5


def test_a_convolution_whose_weight_is_rounded_in_the_model():
    def forward(x, weight):
        scales = weight.abs().amax((1, 2, 3), keepdim=True) / 127
        return conv2d(x, (weight / scales).round() * scales)

    model, x = Computed(forward, weight=randn(32, 16, 3, 3)), randn(1, 16, 6, 5)
    edge = lower_folded(model, [x])
    assert weight_bytes(edge) < 1.1 * model.weight.numel()
    assert relative_error(load(edge)(x)[0], model(x)) < 1e-5


@pytest.mark.parametrize(
    ("element", "mode"), [(FLOAT8, "FLOOR"), (FLOAT8, "RCEIL"), (FLOAT4, "EVEN"), (FLOAT4, "CEIL")]
)
def test_mx_with_quantized_activations(element, mode):
    activations = QuantizeTensorToMXKwargs(element, scaling_mode=ScaleCalculationMode[mode])
    weight = MXTensor.to_mx(randn(64, 256), element, 32, act_quant_kwargs=activations)
    layer = with_weight(weight)
    assert_packed(layer, layer, weight.qdata.nbytes + 2 * weight.scale.nbytes, 256)


def test_nvfp4_with_quantized_activations_and_swizzled_scales():
    activations = QuantizeTensorToNVFP4Kwargs(use_dynamic_per_tensor_scale=True)
    settings = {"is_swizzled_scales": True, "act_quant_kwargs": activations}
    weight = NVFP4Tensor.to_nvfp4(randn(128, 256), **settings)

    def reference(x):  # PyTorch multiplies two of these only on some GPUs
        rounded = NVFP4Tensor.to_nvfp4(x, per_tensor_scale=per_tensor_amax_to_scale(x.abs().max()))
        return linear(rounded.dequantize(torch.float32), weight.dequantize(torch.float32))

    assert_packed(with_weight(weight), reference, weight.qdata.nbytes + weight.scale.nbytes, 256)


def test_fake_quantize_equals_eager_at_ties():
    cases, scale, zero = Cases(), torch.tensor([0.03]), torch.tensor([5], dtype=torch.int32)
    x, scales = near_ties((6, 200), 0.03), torch.rand(6) / 10 + 0.01
    zeros, by_row = torch.randint(9, (6,), dtype=torch.int32), near_ties((6, 200), scales[:, None])
    per_tensor, per_channel = (
        torch.fake_quantize_per_tensor_affine,
        torch.fake_quantize_per_channel_affine,
    )
    for bounds in [(-128, 127), (0, 255), (0, 15), (-3000, 3000)]:
        cases.add(per_tensor, x, 0.03, 5, *bounds)
    cases.add(per_tensor, x, scale, zero, -128, 127)
    cases.add(per_tensor, x, Const(scale), Const(zero), -128, 127)
    cases.add(per_channel, by_row, scales, zeros, 0, -128, 127)
    cases.add(per_channel, Const(by_row), Const(scales), Const(zeros), 0, -128, 127)
    cases.add(per_channel, randn(6, 9), Const(scales), Const(zeros + 0.25), 0, 0, 255)
    learnt = torch._fake_quantize_learnable_per_tensor_affine
    cases.add(learnt, randn(6, 9), Const(scale), Const(zero + 0.25), -128, 127)
    learnt = torch._fake_quantize_learnable_per_channel_affine
    cases.add(learnt, randn(6, 9), scales, zeros + 0.25, 0, -128, 127)
    cases.check(config=WITH_FLOAT8)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
@pytest.mark.parametrize(("backend", "version"), [("qnnpack", 1), ("x86", 0)])
def test_a_model_from_quantization_aware_training(backend, version):
    model = nn.Sequential(eager_mode.QuantStub(), nn.Linear(256, 128))
    model.qconfig = eager_mode.get_default_qat_qconfig(backend, version)
    eager_mode.prepare_qat(model, inplace=True)(randn(64, 256))
    with pytest.raises(ValueError, match="disable_observer"):
        vkq.export(model.eval(), (randn(2, 256),))
    model.apply(eager_mode.disable_observer)
    # A result next to a tie may round the other way.
    assert_packed(model, model, 128 * (256 + 8), 256, tolerance=3e-3)


def test_torchaos_quantization_aware_training_before_it_is_converted():
    model = nn.Sequential(nn.Linear(256, 64, bias=False))
    weights = IntxFakeQuantizeConfig(torch.int4, group_size=32)
    ao.quantize_(model, QATConfig(weight_config=weights, step="prepare"))
    assert_packed(model.eval(), model, 64 * 256 * 5 // 8, 256)


def test_a_weight_with_an_offset_for_each_group():
    def forward(x, codes, scales, offsets):
        weight = codes * scales.repeat_interleave(32, 1) + offsets.repeat_interleave(32, 1)
        return nn.functional.linear(x, weight)

    codes = torch.randint(16, (64, 256), dtype=torch.uint8)
    model = Computed(forward, codes=codes, scales=torch.rand(64, 8) + 0.1, offsets=randn(64, 8))
    assert assert_packed(model, model, 64 * 256 * 6 // 8, 256) == ["matmul"]


@pytest.mark.parametrize("scale", [1e-12, torch.finfo(torch.float32).tiny])
def test_a_constant_group_whose_scale_is_next_to_nothing(scale):
    def forward(x, codes, scales, offsets):
        return nn.functional.linear(x, (codes * scales + offsets).flatten(1))

    codes, scales = torch.randint(16, (16, 4, 32), dtype=torch.uint8), torch.rand(16, 4, 1)
    scales[3, 1] = scale
    model = Computed(forward, codes=codes, scales=scales, offsets=torch.rand(16, 4, 1) + 1)
    x = torch.rand(3, 128)
    assert relative_error(load(lower_folded(model, [x]))(x)[0], model(x)) < 1e-5


def test_repeated_scales_are_stored_once():
    def forward(rows, codes, scales):
        return nn.functional.embedding(rows, codes * scales.repeat_interleave(32, 1))

    codes, scales = torch.randint(16, (256, 256), dtype=torch.uint8), torch.rand(256, 8)
    model, rows = Computed(forward, codes=codes, scales=scales), torch.tensor([3, 255])
    edge = lower_folded(model, [rows])
    assert weight_bytes(edge) < 1.1 * (codes.nbytes + scales.nbytes)
    assert load(edge)(rows)[0].equal(model(rows))


def private_scaled_mm(x, y, x_scales, y_scales, bias):
    return torch._scaled_mm(x, y, x_scales, y_scales, bias, out_dtype=torch.float32)


def public_scaled_mm(x, y, x_scales, y_scales, bias):
    by_row = nn.functional.ScalingType.RowWise
    return nn.functional.scaled_mm(
        x, y, x_scales, by_row, y_scales, by_row, bias=bias, output_dtype=torch.float32
    )


@pytest.mark.parametrize("scaled_mm", [private_scaled_mm, public_scaled_mm])
def test_scaled_mm_by_rows_and_with_a_bias(scaled_mm):
    def forward(x, codes, scales, bias):
        own = x.abs().amax(1, keepdim=True) / 448
        rows = (x / own).to(FLOAT8)
        return scaled_mm(rows, codes.T, own, scales, bias)

    def reference(x):  # PyTorch's kernel for the CPU takes only one scale for each matrix
        own = x.abs().amax(1, keepdim=True) / 448
        return (x / own).to(FLOAT8).float() * own @ (codes.float().T * scales) + bias

    codes, scales, bias = randn(64, 256).to(FLOAT8), torch.rand(1, 64), randn(64)
    assert_packed(
        Computed(forward, codes=codes, scales=scales, bias=bias), reference, 64 * 256, 256
    )


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"act_mapping_type": ao.MappingType.ASYMMETRIC}, ["normalize", "matmul"]),
        ({"granularity": ao.PerTensor()}, ["choose_qparams", "quantize", "pointwise", "matmul"]),
    ],
)
def test_torchaos_int8_products_take_in_their_scales(settings, expected):
    model = nn.Sequential(nn.Linear(256, 64, bias=False))
    ao.quantize_(model, ao.Int8DynamicActivationInt8WeightConfig(**settings))
    x = randn(5, 256)
    edge = lower_folded(model, [x])
    assert kernels(edge) == expected
    assert relative_error(load(edge)(x)[0], model(x)) < 1e-5


def test_the_bits_of_floats():
    def model(x):
        bits = x.view(torch.int32)
        return bits >> 23, (bits & 0x7F80_0000).view(torch.float32) * 3

    x = randn(3, 7) * 100
    assert_same(load(lower(model, [x]))(x), model(x))
