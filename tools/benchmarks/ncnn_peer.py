"""One int8 convolution on ncnn's Vulkan path."""

import struct
import tempfile
from pathlib import Path

import ncnn
import torch

from tools.benchmarks.measure import Timer, wall_clock

_INT8_WEIGHTS = 0x000D4B38  # ncnn's tag before raw int8 data


def convolution(layer: torch.nn.Conv2d, x: torch.Tensor) -> Timer:
    weight = layer.weight.detach()
    scales = 127 / weight.abs().amax((1, 2, 3))
    codes = (weight * scales.view(-1, 1, 1, 1)).round().char()
    kind, group = (
        ("ConvolutionDepthWise", f"7={layer.groups} 8=1")
        if layer.groups > 1
        else ("Convolution", "8=2")
    )
    settings = (
        f"0={len(weight)} 1={weight.shape[2]} 4={layer.padding[0]} 5=1 6={weight.numel()} {group}"
    )
    assert layer.bias is not None
    tables = [codes, layer.bias.detach(), scales, 127 / x.abs().max()]

    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.set_vulkan_device(0)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "param").write_text(
            f"7767517\n2 2\nInput x 0 1 x\n{kind} c 1 1 x y {settings}\n"
        )
        Path(folder, "bin").write_bytes(
            struct.pack("<I", _INT8_WEIGHTS) + b"".join(t.numpy().tobytes() for t in tables)
        )
        if (
            net.load_param(f"{folder}/param")
            or net.load_model(f"{folder}/bin")
            or not net.opt.use_vulkan_compute
        ):
            raise RuntimeError("ncnn could not load the layer on Vulkan")
    image = x[0].numpy()

    def call() -> torch.Tensor:
        with net.create_extractor() as extractor:
            extractor.input("x", ncnn.Mat(image))
            return torch.tensor(extractor.extract("y")[1].numpy())

    expected = layer(x)[0]
    assert (call() - expected).norm() < 0.05 * expected.norm(), "ncnn's answer is wrong"
    return wall_clock(call)
