"""Architectures that need a stand-in, by the means of ./dev sweep, which tries all the others."""

import pytest
import torch

import vkq
from support.reference import relative_error
from tools.sweep.architectures import (
    IMAGE_CLASSIFIERS,
    TEXT_DECODERS,
    TEXT_ENCODERS,
    architectures,
)
from tools.sweep.outcomes import FAULTS, WHOLE, WRONG, Outcome, read_outcomes
from tools.sweep.page import PAGE, page_of
from tools.sweep.tiny import saved_tiny_model
from tools.sweep.trial import try_architecture
from vkq._models.adapters import encoder_layers
from vkq._models.adapters.decoder import Decoder
from vkq._models.checkpoints.loading import load_checkpoint


def architecture(group, model_type):
    return next(a for a in architectures() if (a.group, a.model_type) == (group, model_type))


def tiny_decoder(model_type, folder):
    """Returns the model as transformers loads it, and as vkq does."""
    own = saved_tiny_model(architecture(TEXT_DECODERS, model_type), folder)
    return own, load_checkpoint(str(folder)).model


@pytest.mark.parametrize(
    ("group", "model_type"),
    [
        (TEXT_DECODERS, "opt"),
        (TEXT_ENCODERS, "longformer"),
        (TEXT_ENCODERS, "mobilebert"),
        (IMAGE_CLASSIFIERS, "clip"),
    ],
)
def test_it_is_right_and_whole_on_the_device(group, model_type):
    assert try_architecture(architecture(group, model_type), True) == Outcome(WHOLE)


@pytest.mark.parametrize(
    "model_type",
    [
        *("gpt_neo", "mpt", "megatron-bert", "gemma4_unified"),  # positions on the host
        "xmod",
        *("dbrx", "jetmoe", "llama4"),  # experts of their own
        *("kimi_linear", "zamba", "zaya", "inkling2_text"),  # recurrent layers
        *("deepseek_v32", "qwen4"),  # indexers
        *("dory", "mimo_v2_flash"),  # caches that their configurations do not tell
    ],
)
@torch.no_grad()
def test_a_decoder_gives_transformers_logits_in_pieces(model_type, tmp_path):
    own, loaded = tiny_decoder(model_type, tmp_path)
    decoder, tokens = Decoder(loaded, 32, 8, None, "all"), torch.arange(5, 30)[None]
    pieces = [decoder(tokens[:, at], at) for at in torch.arange(25).split([5, 1, 8, 8, 2, 1])]
    assert relative_error(torch.cat(pieces, 1), own(tokens, use_cache=False).logits) < 1e-4


@torch.no_grad()
def test_an_indexer_is_left_out_only_while_it_would_pick_every_key(tmp_path):
    own, loaded = tiny_decoder("deepseek_v32", tmp_path)
    for indexer in (layer.self_attn.indexer for m in (own, loaded) for layer in m.model.layers):
        indexer.index_topk = 12
    tokens = torch.arange(5, 17)[None]
    logits = Decoder(loaded, 12, 12, None, "all")(tokens, torch.arange(12))
    assert relative_error(logits, own(tokens, use_cache=False).logits) < 1e-4
    with pytest.raises(ValueError, match=r"only some tokens after the first 12.*`context=12`"):
        vkq.recipes.export_decoder(loaded, context=13, max_tokens=4)


@pytest.mark.parametrize("wrong", [lambda x: x, lambda x: x * torch.nan])
def test_a_stand_in_that_does_not_fit_leads_to_a_refusal(wrong, monkeypatch):
    stand_ins, key = encoder_layers.LAYER_STAND_INS, "FNetBasicFourierTransform.forward"
    monkeypatch.setitem(stand_ins, key, lambda _, x: (wrong(x),))
    outcome = try_architecture(architecture(TEXT_ENCODERS, "fnet"))
    assert "once it is traced, it gives other results" in outcome.detail


def test_experts_that_work_otherwise_than_vkq_takes_them_to(monkeypatch, tmp_path):
    monkeypatch.setattr(
        "vkq._experts.own_forms._DbrxExperts._apply_gate", lambda _, x: x.chunk(2, -1)[0]
    )
    with pytest.raises(RuntimeError, match="the experts of DbrxForCausalLM differ"):
        tiny_decoder("dbrx", tmp_path)


def test_a_model_whose_prompt_is_not_causal_is_refused():
    assert "prefix_lm" in try_architecture(architecture(TEXT_DECODERS, "hrm_text")).detail


def test_the_sweep_finds_a_wrong_answer(monkeypatch):
    def another_model(*arguments):
        model = saved_tiny_model(*arguments)
        model.classifier.weight *= 1.01
        return model

    monkeypatch.setattr("tools.sweep.trial.saved_tiny_model", another_model)
    assert try_architecture(architecture(IMAGE_CLASSIFIERS, "vit")).status == WRONG


def test_the_manual_has_the_sweeps_outcomes():
    outcomes = read_outcomes()
    assert PAGE.read_text() == page_of(outcomes), "run ./dev sweep"
    assert not [each for own in outcomes.values() for each in own.values() if each.status in FAULTS]
