"""How vkq.recipes chooses codes and scales."""

import copy

import pytest
import torch
from torch import nn

import vkq
from support.programs import kernels, load, lower_folded, plans, weight_bytes
from support.reference import relative_error
from support.transformers import byte_tokenizer, decoder, text_decoder
from vkq import recipes

pytestmark = pytest.mark.usefixtures("no_gradients")


def normal_layer(k=128, n=64, size=0.05):
    layer = nn.Linear(k, n, bias=False)
    layer.weight.normal_(0, size)
    return layer


def error_of(layer, x, scheme, **keywords):
    return relative_error(recipes.quantize(copy.deepcopy(layer), scheme, **keywords)(x), layer(x))


def test_each_method_beats_the_one_before_on_inputs_that_it_has_not_seen():
    mixing = torch.randn(128, 128) * torch.logspace(0, -2, 128)[:, None]
    seen, unseen = (torch.randn(512, 128) @ mixing for _ in range(2))
    layer = normal_layer()
    nearest = error_of(layer, unseen, "4w", search=False)
    searched = error_of(layer, unseen, "4w")
    calibrated = error_of(layer, unseen, "4w", calibration=seen)
    assert searched < 0.92 * nearest
    assert calibrated < 0.7 * searched
    assert error_of(layer, unseen, "codebook4w", calibration=seen) < 0.97 * calibrated


def test_a_calibration_of_two_rows_does_no_harm():
    layer, x = normal_layer(), torch.randn(256, 128)
    assert error_of(layer, x, "4w", calibration=torch.randn(2, 128)) < 1.1 * error_of(
        layer, x, "4w"
    )


@pytest.mark.parametrize("size", [1e-9, 0.05, 1e7])
def test_scales_take_16_bits_whatever_the_weights_size(size):
    layer, x = normal_layer(size=size), torch.randn(3, 128)
    layer.weight[0] = 0
    model = recipes.quantize(copy.deepcopy(layer), "4w")
    edge = lower_folded(model, [x])
    assert weight_bytes(edge) < 64 * 128 * 4.5 / 8 + 400
    assert relative_error(load(edge)(x)[0], model(x)) < 1e-5
    assert relative_error(model.weight, layer.weight) < 0.1
    assert not model.weight[0].any()


@pytest.mark.parametrize(("scheme", "loss"), [("8w", 0.01), ("4w", 0.1), ("codebook4", 0.1)])
def test_small_rows_keep_their_precision_beside_large_ones(scheme, loss):
    layer = normal_layer(size=0.02)
    layer.weight[:8] /= 1000
    model = recipes.quantize(copy.deepcopy(layer), scheme)
    assert relative_error(model.weight[:8], layer.weight[:8]) < loss


@pytest.mark.parametrize(("scheme", "held"), [("8da3w", "int3"), ("5w", "int5"), ("8da6w", "int6")])
def test_other_widths_and_groups(scheme, held):
    model, x = recipes.quantize(normal_layer(192), scheme, group_size=128), torch.randn(5, 192)
    edge = lower_folded(model, [x])
    assert f"{held} in groups of 96" in [each["format"] for each in plans(edge)[0]["contents"]]
    assert relative_error(load(edge)(x)[0], model(x)) < 1e-4


@pytest.mark.parametrize(("bits", "table_bytes"), [(None, 4096 * 36), (8, 4096 * 68)])
def test_a_codebook_is_fused_and_a_tied_table_is_stored_once(bits, table_bytes):
    model = decoder(vocab_size=4096, num_hidden_layers=1)
    recipes.quantize(model, "codebook4", embedding_bits=bits)
    assert torch.equal(model.lm_head.weight, model.model.embed_tokens.weight)
    program = recipes.export_decoder(model, 16, 8)
    edge = lower_folded(program)
    assert "dequantize_codebook" not in kernels(edge)
    assert kernels(edge).count("matmul") == 5
    assert table_bytes < weight_bytes(edge) < table_bytes + 60_000
    call = {"input_ids": torch.randint(4096, [1, 6]), "cache_position": torch.arange(6)}
    assert vkq.verify(program, (), call)


def test_a_model_writes_the_same_text_each_time_and_progress_reaches_its_end():
    model, tokenizer, steps = text_decoder().train(), byte_tokenizer(), []
    first, second = (recipes.calibration_tokens(model, tokenizer) for _ in range(2))
    assert torch.equal(first["input_ids"], second["input_ids"])
    recipes.quantize(model, "8da4w", calibration=first, progress=lambda *at: steps.append(at))
    assert steps == sorted(steps)
    assert (len(steps), steps[-1][0], model.training) == (9, steps[-1][1], True)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"group_size": 24}, "multiple of 16, not 24"),
        ({"embedding_bits": 7}, "not 7"),
        ({"calibration": "some text"}, "must be a tensor.*not a str"),
        ({"calibration": torch.ones(1, 128), "search": False}, "needs search"),
    ],
)
def test_a_wrong_argument_is_named_before_anything_changes(keywords, cause):
    layer = normal_layer()
    with pytest.raises((ValueError, TypeError), match=cause):
        recipes.quantize(layer, "4w", **keywords)
    assert type(layer) is nn.Linear


def test_a_weight_that_is_not_finite_is_named():
    model = nn.Sequential(normal_layer())
    model[0].weight[3, 3] = torch.nan
    with pytest.raises(ValueError, match="'0' has a weight that is infinite or NaN"):
        recipes.quantize(model, "4w")
