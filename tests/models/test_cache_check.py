"""A traced decoder gives the logits of the model with no cache, in any pieces, or is refused."""

import pytest
import torch
import transformers

import vkq
from support.programs import load, load_methods, lower_folded
from support.reference import relative_error
from support.transformers import decoder, in_pieces
from tools.families import FAMILIES
from vkq import recipes

TOKENS = torch.randint(96, (1, 24), generator=torch.Generator().manual_seed(0))
SENSITIVE = {"num_hidden_layers": 1, "initializer_range": 0.2}

pytestmark = pytest.mark.usefixtures("no_gradients")


def assert_right_in_pieces(model, run):
    logits = in_pieces(run, TOKENS, [4, 1, 4, 4, 4, 1, 4, 2])
    assert relative_error(logits, model(TOKENS, use_cache=False).logits) < 1e-4


def in_eager(program):
    module = program.module()
    return lambda tokens, positions: [module(input_ids=tokens, cache_position=positions)]


def test_a_hybrid_that_must_be_told_its_positions():
    mamba = {"mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 8}
    model = decoder("Bamba", **SENSITIVE | mamba | {"num_hidden_layers": 2}, attn_layer_indices=[1])
    assert_right_in_pieces(model, in_eager(recipes.export_decoder(model, 32, 4)))


def test_a_window_that_the_model_does_not_use():
    model = decoder(**SENSITIVE, sliding_window=4)
    assert_right_in_pieces(model, load(lower_folded(recipes.export_decoder(model, 32, 4))))


def test_a_context_must_end_before_the_rope_factors_change(tmp_path):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
    lengths = {"original_max_position_embeddings": 24, "max_position_embeddings": 96}
    model = decoder("Phi3", **SENSITIVE | lengths, rope_parameters=rope, pad_token_id=0)
    with pytest.raises(ValueError, match="changes its rope factors after 24 tokens"):
        recipes.export_decoder(model, 32, 4)
    model.save_pretrained(tmp_path)
    exported = vkq.export_pretrained(tmp_path, scheme="float", kv_cache="fp32", gpus="software")
    run = load(exported.save(tmp_path / "m.pte").read_bytes())
    assert_right_in_pieces(model, run)
    with pytest.raises(RuntimeError, match="outside the context of 24"):
        run(TOKENS[:, :1], torch.tensor([24]))


@pytest.mark.parametrize(("scheme", "kv_cache"), [("8da4w", "int8"), ("8da8w", "fp16")])
def test_a_small_fault_past_the_ring_is_refused_whatever_the_rounding(scheme, kv_cache):
    model = recipes.quantize(decoder("Mistral", **SENSITIVE, sliding_window=6), scheme)

    def spoil_late_calls(_module, _args, keywords, outputs):
        if keywords.get("position_ids") is not None:
            outputs.logits = outputs.logits * (1 + 0.002 * (keywords["position_ids"][0, -1] > 10))

    model.register_forward_hook(spoil_late_calls, with_kwargs=True)
    with pytest.raises(ValueError, match=r"at position 12, its logits .* by 0\.20%"):
        recipes.export_decoder(model, 32, 4, kv_cache=kv_cache, logits="last")


def test_a_model_that_ignores_its_cache_is_refused():
    config = transformers.OpenAIGPTConfig(vocab_size=96, n_embd=32, n_layer=1, n_head=2)
    model = transformers.OpenAIGPTLMHeadModel(config).eval()
    with pytest.raises(ValueError, match="OpenAIGPTLMHeadModel does not run with a fixed KV cache"):
        recipes.export_decoder(model, 16, 8)


@pytest.mark.parametrize("family", ["Gemma 3", "Qwen3-VL"])
def test_two_images_among_texts(family):
    model = FAMILIES[family].tiny()
    if family == "Gemma 3":  # which starts as zeros
        model.model.multi_modal_projector.mm_input_projection_weight.normal_(std=0.3)
    images, texts = torch.randn(2, 3, 32, 32), TOKENS[:, :9].split(3, 1)
    programs = recipes.export_multimodal(model, images[:1], context=48, max_tokens=16)
    pte = vkq.export(programs, gpus=["software"])
    assert all(plan.operators == [] for plan in pte.executorch_program.execution_plan)
    see, embed, decode = load_methods(pte.buffer, *programs)

    parts, tokens = [], []
    for given in (texts[0], images[:1], texts[1], images[1:], texts[2]):
        (rows,) = (see if given.is_floating_point() else embed)(given)
        start, count = len(tokens), rows.shape[1]
        parts += decode(rows, torch.arange(start, start + count))
        is_image = given.is_floating_point()
        tokens += [model.config.image_token_id] * count if is_image else given[0].tolist()
    tokens = torch.tensor([tokens])
    types = (tokens == model.config.image_token_id).long()
    own = {"pixel_values": images, "token_type_ids": types}
    if family == "Qwen3-VL":
        processor = transformers.Qwen2VLImageProcessorPil(patch_size=8)
        as_given = {"do_resize": False, "do_rescale": False, "do_normalize": False}
        own = {**processor(images, **as_given, return_tensors="pt"), "mm_token_type_ids": types}
    assert relative_error(torch.cat(parts, 1), model(tokens, **own).logits) < 1e-4
    with pytest.raises(RuntimeError, match="not the latest result of 'token_embedding'"):
        decode(rows + 1, torch.arange(3))
