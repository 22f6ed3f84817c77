import pytest
import torch
from torch.nn.functional import linear, rms_norm, scaled_dot_product_attention

from support.passes import try_pass
from support.programs import export, load, lower_folded
from support.reference import assert_close
from vkq.backend.fusion.single_token import shorten_single_tokens
from vkq.backend.operations.attention import TokenAttention

WIDTH, LENGTH = 40, 100


def rotated(x, angles):
    return x * angles.cos() + torch.cat([-x[..., 20:], x[..., :20]], -1) * angles.sin()


def layer(prepare_query=rotated, prepare_key=rotated, horizon=0, leaks=False):
    def model(x, angles, position, weight, gains, keys, values):
        heads = (linear(x, each).unflatten(2, (-1, WIDTH)) for each in weight.split([400, 80, 80]))
        q, k, v = heads
        if gains.numel():
            q, k = rms_norm(q, [WIDTH], gains[0], 1e-5), rms_norm(k, [WIDTH], gains[1], 1e-5)
        q, k, v = (each.transpose(1, 2) for each in (q, k, v))
        keys[:, :, position], values[:, :, position] = prepare_key(k, angles), v
        mask = torch.arange(LENGTH) <= position[:, None] % LENGTH + horizon
        query = prepare_query(q, angles)
        y = scaled_dot_product_attention(query, keys, values, mask, enable_gqa=True)
        return (y, keys.sum(2)) if leaks else y

    return model


def buffers(normalizes=False):
    keys, values = torch.randn(2, 2, 2, LENGTH, WIDTH)
    gains = torch.rand(2 * normalizes, WIDTH) + 0.5
    return {
        "weight": torch.randn(560, 8),
        "gains": gains,
        "keys": keys.clone(),
        "values": values.clone(),
    }


def shorten(model, position, normalizes=False):
    args = torch.randn(2, 1, 8) / 4, torch.randn(2, 1, 1, WIDTH), torch.tensor([position])
    return try_pass(shorten_single_tokens, model, *args, **buffers(normalizes))


@pytest.mark.parametrize(
    ("position", "horizon", "normalizes"), [(0, 0, False), (70, 20, True), (-3, -5, False)]
)
def test_the_attention_rotates_and_appends(tuning, position, horizon, normalizes):
    (token,) = shorten(layer(horizon=horizon), position, normalizes).operations(TokenAttention)
    assert token.append.rotation
    assert (token.append.norm_weights is not None) == normalizes


def test_with_no_rotation():
    (token,) = shorten(layer(lambda q, _: q, lambda k, _: k), 40).operations(TokenAttention)
    assert token.append.rotation == ()


@pytest.mark.parametrize(
    "model",
    [
        pytest.param(layer(lambda q, angles: rotated(q, 2 * angles)), id="other angles"),
        pytest.param(layer(prepare_key=lambda k, angles: k * angles), id="no rotation"),
        pytest.param(layer(leaks=True), id="another reader of the cache"),
    ],
)
def test_near_misses(model):
    assert not shorten(model, 40).changed


def test_a_position_outside_the_cache_fails_and_writes_nothing():
    model, state = layer(), buffers()
    x, angles = torch.randn(2, 1, 8) / 4, torch.randn(2, 1, 1, WIDTH)
    run = load(lower_folded(export(model, (x, angles, torch.tensor([0])), **state)))
    for position in (LENGTH, -LENGTH - 1):
        with pytest.raises(RuntimeError, match="out of range"):
            run(x, angles, torch.tensor([position]))
    last = torch.tensor([LENGTH - 1])
    assert_close(run(-x, angles, last), model(-x, angles, last, **state))
