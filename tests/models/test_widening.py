"""One pass ranks the layers as measuring each alone does, and the costliest get more bits."""

import copy

import pytest
import torch

from tools.families import FAMILIES
from vkq import recipes
from vkq._experts import replace_experts
from vkq._quantize.float_copy import FloatCopy
from vkq._quantize.sensitivity import layer_costs
from vkq._quantize.spill import Spill
from vkq._quantize.weight_widths import WeightWidths
from vkq._quantize.widening import widen

TOKENS = torch.randint(259, (4, 32), generator=torch.Generator().manual_seed(0))

pytestmark = pytest.mark.usefixtures("no_gradients")


def linear_layers(model):
    return {name: each for name, each in model.named_modules() if isinstance(each, torch.nn.Linear)}


def test_the_estimates_are_near_each_layers_own_error(tmp_path):
    model = FAMILIES["Qwen3-MoE"].tiny(num_experts_per_tok=8)  # so that no error changes a route
    replace_experts(model)
    expected, alone = model(TOKENS).logits, {}
    for name in linear_layers(model):
        only = recipes.quantize(
            copy.deepcopy(model), "8da6w", filter_fn=lambda _, n, a=name: n == a
        )
        alone[name] = float((only(TOKENS).logits - expected).square().sum())
    spill = Spill(tmp_path)
    layers = linear_layers(model).values()
    copies = [FloatCopy(each, {"weight": spill.keep(each.weight)}) for each in layers]
    recipes.quantize(model, "8da6w")
    costs = layer_costs(model, copies, [lambda: model(TOKENS).logits] * 4)
    for name, layer in linear_layers(model).items():
        assert costs[layer] / 4 == pytest.approx(alone[name], rel=0.4), name


def test_a_bound_of_nothing_gives_the_float_model_back_with_its_ties(tmp_path):
    model = FAMILIES["Llama"].tiny(tie_word_embeddings=True)
    expected, widths = (
        model(TOKENS).logits,
        WeightWidths(model, lambda *_: "8da4w", Spill(tmp_path)),
    )
    recipes.quantize(model, "8da4w")

    def excess():
        return 0 if torch.equal(model(TOKENS).logits, expected) else 3

    widened = widen(widths, excess, lambda: widths.costs([lambda: model(TOKENS).logits]))
    assert (set(widened.values()), excess()) == ({"float"}, 0)
    assert model.lm_head.weight is model.model.embed_tokens.weight
