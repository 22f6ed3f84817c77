"""Greedy and top-k decoding read back only the candidates that the device has picked."""

import pytest
import torch
import transformers

import vkq
from support.reference import relative_error
from support.transformers import byte_tokenizer, own_tokens, text_decoder
from vkq._inference.program import LoadedProgram


@pytest.fixture
def called(monkeypatch):
    """The methods that have run."""
    names, call = set(), LoadedProgram.call

    def noting(self, name, *inputs):
        names.add(name)
        return call(self, name, *inputs)

    monkeypatch.setattr(LoadedProgram, "call", noting)
    return names


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        ({}, "top_logits"),
        ({"do_sample": True, "temperature": 9.0, "top_k": 64}, "top_logits"),
        ({"do_sample": True, "temperature": 2.0, "top_k": 5, "top_p": 0.9}, "top_logits"),
        ({"do_sample": True, "temperature": 9.0, "top_k": 65}, "forward"),
        ({"do_sample": True, "temperature": 9.0, "top_k": 0}, "forward"),
        ({"do_sample": True, "temperature": 2.0, "top_k": 5, "repetition_penalty": 9.0}, "forward"),
        ({"min_new_tokens": 5}, "forward"),
        ({"num_beams": 2}, "forward"),
    ],
)
def test_either_method_gives_transformers_answer(
    language_model, monkeypatch, called, settings, method
):
    monkeypatch.chdir(language_model)
    answer = vkq.load(language_model / "m.pte").generate(
        "hi", max_new_tokens=12, seed=3, **settings
    )
    torch.manual_seed(3)
    expected = own_tokens("<s>hi:", 12, **settings)
    assert answer == byte_tokenizer().decode(expected, skip_special_tokens=True)
    assert called == {method}


def test_a_chat_may_change_its_method_between_turns(language_model):
    model, messages = vkq.load(language_model / "m.pte"), []
    for turn, settings in enumerate([{}, {"repetition_penalty": 1.5}, {}]):
        messages.append({"role": "user", "content": f"{turn}"})
        answer = model.generate(messages, max_new_tokens=4, **settings)
        fresh = vkq.load(language_model / "m.pte")
        assert answer == fresh.generate(messages, max_new_tokens=4, **settings)
        messages.append({"role": "assistant", "content": answer})


@torch.no_grad()
@pytest.mark.parametrize("scheme", ["8da8w", "float"])
def test_a_prompts_head_runs_for_its_last_token_alone(command, tmp_path, scheme):
    sizes = text_decoder().config.to_diff_dict() | {"head_dim": 16, "num_hidden_layers": 1}
    del sizes["model_type"]
    config = transformers.Gemma2Config(
        **sizes | {"vocab_size": 20_000}, final_logit_softcapping=2.0
    )
    transformers.Gemma2ForCausalLM(config).save_pretrained(tmp_path / "model")
    options = {"no_calibration": True} if scheme != "float" else {}
    byte_tokenizer().save_pretrained(tmp_path / "model")
    exported = vkq.export_pretrained(tmp_path / "model", scheme=scheme, context=64, **options)
    model = vkq.load(exported.save(tmp_path / "m.pte"))
    tokens, positions = torch.randint(20_000, (1, 9)), torch.arange(9)
    scores, ids = model(tokens, positions, method="top_logits")
    logits = model(tokens, positions)[0, -1]
    assert relative_error(scores, logits.topk(64).values) < 1e-4
    assert relative_error(scores, logits[ids]) < 1e-4
    methods = command(f"inspect {tmp_path}/m.pte --json")["methods"]
    memory = {each["name"]: each["delegates"][0]["memory"]["activations"] for each in methods}
    all_logits = 63 * 20_000 * 4
    assert memory["top_logits"] < all_logits / 4 < memory["forward"]
