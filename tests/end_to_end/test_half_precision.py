"""precision="fp16", with fp16 arithmetic and on a device that has no 16-bit feature."""

import pytest
import torch
from torch import nn

import vkq
from support.programs import Function, load
from support.reference import relative_error
from support.transformers import decoder, export_decoder, quantized
from vkq.backend.serialization.container import decode


@pytest.fixture(params=["stored", "multiplied"])
def arithmetic(request, monkeypatch):
    monkeypatch.setenv("VKQ_TUNING", "mali")
    monkeypatch.setenv("VKQ_SLOW_FEATURES", "1")
    monkeypatch.setenv("VKQ_FEATURES", str(int(request.param == "multiplied")))
    with torch.no_grad():
        yield


def exported(model, *args, precision="fp16"):
    pte = vkq.export(model, args, precision=precision)
    program = pte.executorch_program
    assert not program.execution_plan[0].operators
    return load(pte.buffer), decode(program.backend_delegate_data[0].data)


def test_activations_take_half_the_room_and_the_ports_stay(arithmetic):
    model = nn.Sequential(nn.Linear(16, 512), nn.GELU(), nn.LayerNorm(512), nn.Linear(512, 8))
    x = torch.randn(64, 16)
    (run, half), (_, full) = exported(model, x), exported(model, x, precision="fp32")
    (y,) = run(x)
    assert y.dtype == torch.float32
    assert 1e-5 < relative_error(y, model(x)) < 3e-3
    assert sum(half["arenas"]) < 0.55 * sum(full["arenas"])


def test_a_sum_may_pass_the_range_of_fp16(arithmetic):
    layer = nn.Linear(64, 8, bias=False)
    layer.weight.copy_(torch.rand(8, 64))
    layer.weight[:4, 32:] *= -1
    model, x = quantized(nn.Sequential(layer), "4w"), torch.rand(16, 64) * 6e4
    assert relative_error(exported(model, x)[0](x)[0], model(x)) < 2e-3


def test_an_activation_past_the_range_saturates(arithmetic):
    first, second = nn.Linear(8, 8, bias=False), nn.Linear(8, 8, bias=False)
    first.weight.copy_(torch.eye(8) * 1e4)
    x = torch.randn(16, 8) * 10
    x[0, 0], x[1, 0] = 1e30, torch.nan
    (y,) = exported(nn.Sequential(first, second), x)[0](x)
    expected = second(first(x.clamp(-65504, 65504)).clamp(-65504, 65504))
    assert y.isnan().any(1).tolist() == [row == 1 for row in range(16)]
    assert relative_error(y[2:], expected[2:]) < 3e-3


def test_a_logarithm_reads_fp32(arithmetic):
    def model(x, weight):
        shares = nn.functional.linear(x, weight).softmax(1)
        return shares.log(), -(shares * shares.log()).sum(1)

    x, weight = torch.randn(16, 64), torch.randn(64, 64) * 0.6
    results = exported(Function(model, weight=weight), x)[0](x)
    for actual, expected in zip(results, model(x, weight), strict=True):
        assert relative_error(actual, expected) < 5e-3


def test_angles_and_a_written_out_softmax_keep_fp32(arithmetic):
    def model(x, positions, weight, frequencies):
        waves = (positions @ frequencies).cos()
        powers = (nn.functional.linear(x, weight) + 20).exp()
        return waves, powers / powers.sum(1, keepdim=True)

    tables = {"weight": torch.randn(8, 8) / 4, "frequencies": torch.rand(1, 8)}
    args = torch.randn(16, 8), torch.arange(3000.0, 3016)[:, None]
    waves, shares = exported(Function(model, **tables), *args)[0](*args)
    expected = model(*args, **tables)
    assert relative_error(waves, expected[0]) < 1e-3
    assert relative_error(shares, expected[1]) < 2e-2


def test_looked_up_angles_and_pooled_squares_keep_fp32(arithmetic):
    def model(image, positions, weight, angles):
        pooled = nn.functional.lp_pool2d(nn.functional.conv2d(image, weight), 2, 2)
        looked_up = nn.functional.embedding(positions, angles)
        return pooled, looked_up.cos(), looked_up.sin()

    tables = {"weight": torch.randn(4, 12, 1, 1), "angles": torch.rand(8, 8) * 3000}
    args = torch.randn(1, 12, 4, 4) * 600, torch.arange(8)
    results = exported(Function(model, **tables), *args)[0](*args)
    for actual, expected in zip(results, model(*args, **tables), strict=True):
        assert relative_error(actual, expected) < 2e-3


def test_a_decoder_keeps_its_cache_in_fp16_and_verifies(monkeypatch):
    monkeypatch.setenv("VKQ_TUNING", "mobile")
    monkeypatch.setenv("VKQ_SLOW_FEATURES", "1")
    model = quantized(decoder(num_hidden_layers=1), "4w")
    program, tokens = export_decoder(model), torch.randint(96, [1, 12])
    run, plan = exported(program)
    keys, values, _written_count = plan["states"]
    assert keys["size"] == values["size"] == 2 * 32 * 16 * 2
    logits = [run(tokens[:, each], each)[0] for each in torch.arange(12).split([10, 1, 1])]
    assert relative_error(torch.cat(logits, 1), model(tokens).logits) < 3e-3
    call = {"input_ids": tokens, "cache_position": torch.arange(12)}
    assert vkq.verify(program, (), call, precision="fp16")


def test_verify_sees_the_rounding_of_a_malis_fp16_sums(monkeypatch):
    monkeypatch.setenv("VKQ_TUNING", "mali")
    monkeypatch.setenv("VKQ_SLOW_FEATURES", "1")
    args = (torch.randn(12, 64),)
    program = torch.export.export(quantized(torch.nn.Linear(64, 64), "4w"), args)
    assert vkq.verify(program, args, precision="fp16")
    assert not vkq.verify(program, args, precision="fp16", tolerance=1e-5)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [({"precision": "bf16"}, "'fp32' or 'fp16', not 'bf16'"), ({"gpus": ["tegra"]}, "adreno")],
)
def test_a_wrong_setting_is_named(keywords, cause):
    with pytest.raises(ValueError, match=cause):
        vkq.VkqPartitioner(**keywords)
