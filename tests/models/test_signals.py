"""Detectors' heads, audio front ends and vocoders, which people write themselves."""

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

from support.programs import Function, load, lower, lower_folded, run_export
from support.reference import relative_error
from vkq import recipes


class YoloHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), nn.SiLU(), nn.Conv2d(16, 9, 1))

    def forward(self, image):
        boxes, scores = self.body(image).flatten(2).transpose(1, 2).split([4, 5], -1)
        best, places = scores.sigmoid().flatten(1).topk(7)
        return boxes.gather(1, (places // 5)[..., None].expand(-1, -1, 4)), best, places % 5


@torch.no_grad()
def test_a_head_with_topk():
    model, image = YoloHead().eval(), torch.randn(2, 3, 16, 16)
    for actual, expected in zip(run_export(model, image), model(image), strict=True):
        torch.testing.assert_close(actual, expected)
    quantized = recipes.quantize_static(model, [image])  # its scores tie, so only they are compared
    torch.testing.assert_close(
        run_export(quantized, image)[1], quantized(image)[1], atol=0.01, rtol=0
    )


@pytest.mark.parametrize("lowering", [lower, lower_folded])
def test_a_log_mel_front_end_of_any_length(lowering):
    def model(sound, window, filters):
        spectrum = torch.stft(sound, 400, 160, window=window, return_complex=True)
        mel = (filters @ spectrum[..., :-1].abs() ** 2).clamp(min=1e-10).log10()
        return (torch.maximum(mel, mel.max() - 8) + 4) / 4

    front_end = Function(model, window=torch.hann_window(400), filters=torch.rand(20, 201))
    lengths = (({1: Dim.DYNAMIC(min=1000, max=16_000)},),)
    run = load(lowering(front_end, [torch.randn(1, 4000)], lengths))
    for length in (1000, 7777):
        sound = torch.randn(1, length)
        assert relative_error(run(sound)[0], front_end(sound)) < 1e-5


class Vocoder(nn.Module):
    """HiFi-GAN's upsampling, and then the inverse transform of iSTFTNet and Vocos."""

    def __init__(self):
        super().__init__()
        self.up = nn.utils.parametrizations.weight_norm(nn.ConvTranspose1d(8, 18, 8, 4, 2))
        self.register_buffer("window", torch.hann_window(16))

    def forward(self, mel):
        sizes, phases = functional.leaky_relu(self.up(mel), 0.1).chunk(2, 1)
        return torch.istft(sizes.exp() * torch.exp(1j * phases), 16, 4, window=self.window)


@torch.no_grad()
def test_a_vocoder():
    model, mel = Vocoder().eval(), torch.randn(1, 8, 11)
    assert relative_error(run_export(model, mel)[0], model(mel)) < 1e-5
