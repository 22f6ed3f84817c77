"""vkq.recipes leaves a model that runs in eager, and exports."""

import copy

import pytest
import torch
import transformers
from executorch.backends.xnnpack.partition.config import SigmoidConfig
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from torch import nn
from torch.utils._pytree import tree_leaves
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_

import vkq
from support.programs import delegates, load, run_export
from support.reference import assert_same, relative_error
from support.transformers import SMALL, decoder, export_decoder, quantized
from vkq import recipes

ONE_LAYER = {"num_hidden_layers": 1}

pytestmark = pytest.mark.usefixtures("no_gradients")


def test_without_the_search_the_numbers_are_torchaos():
    ours, x = nn.Linear(64, 8), torch.randn(2, 3, 64)
    theirs = copy.deepcopy(ours)
    config = Int8DynamicActivationIntxWeightConfig(torch.int4, weight_granularity=PerGroup(32))
    quantize_(theirs, config)
    assert_same(recipes.quantize(ours, "8da4w", search=False)(x), theirs(x))


def test_a_filter_keeps_layers_in_float():
    model = nn.Sequential(nn.Embedding(9, 32), nn.Linear(32, 32), nn.Linear(32, 32))
    before = [layer.weight.clone() for layer in model]
    recipes.quantize(model, "4w", filter_fn=lambda layer, name: name != "1")
    kept = [torch.equal(layer.weight, old) for layer, old in zip(model, before, strict=True)]
    assert kept == [False, True, False]


def test_a_quantized_model_is_not_quantized_again():
    model, x = recipes.quantize(nn.Linear(32, 8), "8da8w"), torch.randn(2, 32)
    expected = model(x)
    assert_same(recipes.quantize(model, "4w")(x), expected)


class Residual(nn.Linear):
    def forward(self, factor, pair):
        return factor * super().forward(pair[0]) + pair[0]


def test_a_subclass_has_only_the_input_of_its_product_rounded():
    layer, x = Residual(32, 32), torch.randn(3, 32)
    plain = nn.Linear(32, 32)
    plain.load_state_dict(layer.state_dict())
    expected = 2 * recipes.quantize(plain, "8da4w")(x) + x
    layer = copy.deepcopy(recipes.quantize(layer, "8da4w"))
    assert_same(layer(2, (x,)), expected)
    for strict in (False, True):
        program = torch.export.export(layer, (2, (x,)), strict=strict)
        assert_same(program.module()(2, (x,)), expected)


def test_a_padded_batch_in_pytorchs_encoder():
    layer, x = encoder_layer()
    model = recipes.quantize(nn.TransformerEncoder(layer, 1).eval(), "8da8w")
    padding = torch.tensor([[False] * 3 + [True] * 2])
    padded = model(x, src_key_padding_mask=padding)
    assert relative_error(padded[:, :3], model(x[:, :3])) < 1e-4


def test_a_single_column_stays_in_float_and_no_rows_are_no_error():
    model = nn.Sequential(nn.Linear(1, 32), nn.Linear(32, 4))
    column = model[0].weight.clone()
    recipes.quantize(model, "8da4w")
    assert_same(model[0].weight, column)
    assert model(torch.ones(0, 1)).shape == (0, 4)


def test_an_fp64_layer_is_refused_before_anything_changes():
    model = nn.Sequential(nn.Linear(32, 32), nn.Linear(32, 4).double())
    with pytest.raises(ValueError, match="'1' is fp64"):
        recipes.quantize(model, "4w")
    assert type(model[0]) is nn.Linear


def encoder_layer():
    return nn.TransformerEncoderLayer(32, 2, 32, batch_first=True), torch.randn(1, 5, 32)


def siglip():
    config = transformers.SiglipVisionConfig(image_size=16, patch_size=8, **SMALL | ONE_LAYER)
    return transformers.SiglipVisionModel(config), torch.randn(1, 3, 16, 16)


def whisper():
    sizes = {
        "d_model": 32,
        "encoder_layers": 1,
        "encoder_attention_heads": 2,
        "encoder_ffn_dim": 32,
    }
    config = transformers.WhisperConfig(num_mel_bins=4, max_source_positions=5, **sizes)
    model = transformers.models.whisper.modeling_whisper.WhisperEncoder(config)
    return model, torch.randn(1, 4, 10)


def mamba():
    config = transformers.MambaConfig(vocab_size=32, hidden_size=32, use_cache=False, **ONE_LAYER)
    return transformers.MambaForCausalLM(config), torch.tensor([[3, 1]])


@pytest.mark.parametrize("make", [encoder_layer, siglip, whisper, mamba])
def test_a_model_that_reads_its_layers_weights(make):
    floating, x = make()
    model = quantized(floating.eval(), "8w")
    eager = tree_leaves(model(x))[0]
    assert 0 < relative_error(eager, tree_leaves(floating(x))[0]) < 0.05
    assert relative_error(run_export(model, x)[0], eager) < 1e-4


class Picker(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(8, 8)

    def forward(self, x):
        columns = torch.cat([torch.arange(3) + 1, torch.arange(2) * 2])
        return self.layer(x)[:, columns] + 1


def test_static_int8_leaves_integers_alone():
    floating, x = Picker(), torch.randn(4, 8)
    model = recipes.quantize_static(floating, [x])
    assert relative_error(model(x), floating(x)) < 0.02
    assert relative_error(run_export(model, x)[0], model(x)) < 1e-5


def test_a_decoder_runs_in_eager_and_lowers_beside_another_partitioner():
    model, tokens = quantized(decoder(**ONE_LAYER), "8da4w"), torch.randint(96, [1, 5])
    program, expected = export_decoder(model), model(tokens).logits
    partitioners = [XnnpackPartitioner([SigmoidConfig]), vkq.VkqPartitioner()]
    edge = to_edge_transform_and_lower(program, partitioner=partitioners)
    assert {each.backend_id for each in delegates(edge)} == {"XnnpackBackend", "VkqBackend"}

    module = program.module()
    pieces = [module(input_ids=tokens[:, at], cache_position=at) for at in torch.arange(5).split(3)]
    assert relative_error(torch.cat(pieces, 1), expected) < 1e-5


def test_searched_scales_lower_to_xnnpack_too():
    model, x = recipes.quantize(nn.Sequential(nn.Linear(64, 32)), "8da4w"), torch.randn(3, 64)
    edge = to_edge_transform_and_lower(
        torch.export.export(model, (x,)), partitioner=[XnnpackPartitioner()]
    )
    assert [each.backend_id for each in delegates(edge)] == ["XnnpackBackend"]
    assert relative_error(load(edge)(x)[0], model(x)) < 0.01
