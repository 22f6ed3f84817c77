"""A GGUF file's keys are obeyed or refused. The reference is the model that it was written from."""

import gguf
import pytest
import torch
import transformers

from support.reference import relative_error
from support.transformers import byte_tokenizer, text_decoder
from tools.families import FAMILIES
from tools.gguf_writer import as_type, write_gguf
from vkq._models.checkpoints.loading import load_checkpoint

TOKENS = torch.randint(259, (1, 24), generator=torch.Generator().manual_seed(0))
TYPE, FACTOR = "{arch}.rope.scaling.type", "{arch}.rope.scaling.factor"
TRAINED = "{arch}.rope.scaling.original_context_length"

pytestmark = pytest.mark.usefixtures("in_a_new_folder", "no_gradients")


def reloaded(model, keys=None, stored="F32"):
    write_gguf("m.gguf", model, byte_tokenizer(), as_type(stored), keys)
    return load_checkpoint("m.gguf").model


def assert_same_logits(actual, expected):
    assert relative_error(actual(TOKENS).logits, expected(TOKENS).logits) < 1e-5


@pytest.mark.parametrize(
    ("keys", "rope"),
    [
        ({TYPE: "linear", FACTOR: 4.0}, {"rope_type": "linear", "factor": 4.0}),
        ({"{arch}.rope.scale_linear": 2.0}, {"rope_type": "linear", "factor": 2.0}),
        ({TYPE: "none", FACTOR: 4.0}, {"rope_type": "default"}),
        (
            {TYPE: "yarn", FACTOR: 4.0, TRAINED: 16},
            {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16},
        ),
    ],
)
def test_rope_scaling(keys, rope):
    model = text_decoder(rope_parameters=dict(rope))
    assert_same_logits(reloaded(model, keys), model)


def test_gemmas_pattern_of_windows_its_cap_and_its_rope():
    ropes = {
        "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e5},
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
    }
    settings = FAMILIES["Gemma 3"].settings["text_config"] | {"rope_parameters": ropes}
    settings |= {"query_pre_attn_scalar": 16, "final_logit_softcapping": 2.0}
    model = transformers.Gemma3ForCausalLM(transformers.Gemma3TextConfig(**settings)).eval()
    keys = {TYPE: "linear", FACTOR: 8.0, "{arch}.rope.freq_base_swa": 100.0}
    keys |= {"{arch}.attention.sliding_window_pattern": 2, "{arch}.final_logit_softcapping": 2.0}
    assert_same_logits(reloaded(model, keys), model)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("attention.clamp_kqv", 8.0),
        ("logit_scale", 0.5),
        ("attention.causal", False),
        ("rope.scaling.attn_factor", 1.2),
        ("rope.scaling.type", "unheard_of"),
    ],
)
def test_a_key_that_cannot_be_obeyed_is_named(key, value):
    with pytest.raises(ValueError, match=f"cannot obey the GGUF key llama.{key}, which is"):
        reloaded(text_decoder(), {f"{{arch}}.{key}": value})


def test_a_bias_that_the_model_would_drop_is_refused():
    with pytest.raises(ValueError, match=r"no use for some of the tensors .*attn_q\.bias"):
        reloaded(text_decoder(attention_bias=True))


def test_a_turn_ends_at_each_of_the_files_end_tokens():
    model = reloaded(text_decoder(), {"tokenizer.ggml.eot_token_id": 7})
    assert model.generation_config.eos_token_id == [1, 7]


def test_a_quantized_mixture_keeps_its_codes():
    model = FAMILIES["Qwen3-MoE"].tiny(head_dim=16, norm_topk_prob=True)
    loaded = reloaded(model, stored="Q4_0")
    for name, weight in model.named_parameters():
        if weight.dim() > 1 and not name.endswith("mlp.gate.weight"):
            decoded = gguf.dequantize(*as_type("Q4_0")(name, weight.numpy()))
            weight.copy_(torch.from_numpy(decoded))
    assert_same_logits(loaded, model)
    experts = loaded.model.layers[0].mlp.experts
    assert experts.gate_up_proj.parametrizations.weight.original0.dtype == torch.int8


def test_a_model_in_two_files(tmp_path, monkeypatch):
    model, write = text_decoder(), gguf.GGUFWriter
    with monkeypatch.context() as splitting:
        splitting.setattr(gguf, "GGUFWriter", lambda *args: write(*args, split_max_tensors=8))
        write_gguf(tmp_path / "m.gguf", model, byte_tokenizer(), as_type("F32"))
    first, second = sorted(tmp_path.glob("*.gguf"))
    checkpoint = load_checkpoint(str(second))
    assert_same_logits(checkpoint.model, model)
    assert checkpoint.tokenizer("the").input_ids == byte_tokenizer()("the").input_ids
    second.unlink()
    with pytest.raises(FileNotFoundError, match=second.name):
        load_checkpoint(str(first))
    with pytest.raises(ValueError, match="is one of 2 files"):
        load_checkpoint(str(first.rename("renamed.gguf")))
