"""Whole transformers, each in one delegate."""

import json

import numpy as np
import pytest
import torch
import transformers
from executorch.exir import to_edge_transform_and_lower
from torch.export import Dim

from support.programs import (
    assert_each_node_agrees,
    delegates,
    export,
    kernels,
    load,
    lower,
    lower_folded,
    plans,
    run_command,
    weight_bytes,
)
from support.reference import relative_error
from support.transformers import SMALL, assert_agrees, decoder, export_decoder, in_pieces, quantized
from vkq import VkqPartitioner

pytestmark = pytest.mark.usefixtures("no_gradients")


def kernels_for_one_token(pte, folder):
    (folder / "model.pte").write_bytes(pte)
    np.save(folder / "token.npy", np.array([[1]]))
    np.save(folder / "position.npy", np.array([3]))
    inputs = [f"--input={folder}/{name}.npy" for name in ("token", "position")]
    done = run_command(
        "vkq-run", folder / "model.pte", *inputs, "--fill-inputs", "--choices", "--json"
    )
    return [k for each in json.loads(done.stdout)["choices"] for k in each["kernels"].split(" + ")]


@pytest.mark.parametrize(
    ("family", "scheme", "route"),
    [("Llama", "8da4w", lower_folded), ("Llama", "4w", lower), ("Qwen3", "4w", lower_folded)],
)
def test_a_decoder_keeps_its_cache_on_the_device(family, scheme, route, monkeypatch, tmp_path):
    floating = decoder(family, head_dim=64 if scheme == "4w" else 16)
    model = quantized(floating, scheme)
    edge = route(export_decoder(model))
    (plan,) = plans(edge)
    assert (len(plan["inputs"]), len(plan["outputs"])) == (2, 1)
    assert (
        len(plan["states"]) == 2 * 2 + 1
    )  # each layer's keys and values, and how many are written
    assert kernels(edge).count("matmul") == 4 * 2 + 1

    tokens, pte = torch.randint(96, [1, 31]), edge.to_executorch().buffer
    for_a_token = kernels_for_one_token(pte, tmp_path)
    first, second = (i for i, name in enumerate(for_a_token) if name == "attention_append")
    assert second - first <= 9, for_a_token
    for tuning, dot in [("software", "0"), ("mobile", "1")]:
        monkeypatch.setenv("VKQ_TUNING", tuning)
        monkeypatch.setenv("VKQ_SLOW_FEATURES", dot)
        run = load(pte)
        logits = in_pieces(run, tokens, [19, 1, 1, 9, 1])
        assert_agrees(logits, model(tokens).logits, floating(tokens).logits, scheme)
    with pytest.raises(RuntimeError, match="position 32 lies outside the context of 32"):
        run(tokens[:, :2], torch.tensor([31, 32]))
    assert relative_error(in_pieces(run, tokens[:, :19], [19]), logits[:, :19]) == 0


def test_tied_weights_are_stored_once():
    model = quantized(decoder(vocab_size=4096, num_hidden_layers=1), "8da4w")
    assert weight_bytes(lower_folded(export_decoder(model))) < 4096 * 64 * 5 / 8 * 1.6


@pytest.mark.parametrize("scheme", ["8da4w", "8da8w"])
def test_bert_with_a_mask_and_dynamic_sizes(scheme):
    floating = transformers.BertModel(transformers.BertConfig(vocab_size=96, **SMALL)).eval()
    model, sizes = quantized(floating, scheme), {0: Dim("batch", max=4), 1: Dim("tokens", max=64)}
    program = export(model, [torch.ones(2, 5).long(), torch.ones(2, 5).long()], [sizes, sizes])
    run = load(lower_folded(program))
    for batch, length in [(1, 64), (3, 21)]:
        args = torch.randint(96, [batch, length]), torch.ones(batch, length).long()
        args[1][0, 9:] = 0
        assert_agrees(run(*args)[0], model(*args)[0], floating(*args)[0], scheme)
    assert_each_node_agrees(program, *args)


@pytest.mark.parametrize(
    ("dtype", "route"), [(torch.float32, lower), (torch.bfloat16, lower_folded)]
)
def test_vit(dtype, route):
    config = transformers.ViTConfig(image_size=24, patch_size=8, **SMALL)
    floating = transformers.ViTForImageClassification(config).eval().to(dtype)
    model, image = quantized(floating, "4w"), torch.randn(2, 3, 24, 24).to(dtype)
    edge = route(model, [image])
    assert len(delegates(edge)) == 1
    (logits,) = load(edge)(image)
    assert logits.dtype == dtype
    assert relative_error(logits, model(image).logits) < max(1e-3, 4 * torch.finfo(dtype).eps)


def test_an_audio_encoder():
    sizes = {
        "d_model": 64,
        "encoder_layers": 1,
        "encoder_attention_heads": 2,
        "encoder_ffn_dim": 96,
    }
    config = transformers.WhisperConfig(num_mel_bins=10, max_source_positions=15, **sizes)
    model = transformers.models.whisper.modeling_whisper.WhisperEncoder(config).eval()
    features = torch.randn(1, 10, 30)
    edge = lower(model, [features])
    assert relative_error(load(edge)(features)[0], model(features)[0]) < 1e-3


def test_relative_position_buckets_take_the_logarithm_of_zero():
    config = transformers.MPNetConfig(vocab_size=96, **SMALL | {"num_hidden_layers": 1})
    model, tokens = transformers.MPNetModel(config).eval(), torch.randint(2, 96, [1, 12])
    assert relative_error(load(lower(model, [tokens]))(tokens)[0], model(tokens)[0]) < 1e-3


def test_a_model_from_executorchs_llm_exporter():
    from executorch.examples.models.llama.llama_transformer import construct_transformer
    from executorch.examples.models.llama.model_args import ModelArgs
    from executorch.examples.models.llama.source_transformation import custom_kv_cache, sdpa

    sizes = {"dim": 64, "n_layers": 1, "n_heads": 4, "n_kv_heads": 2, "vocab_size": 96}
    settings = {"max_seq_len": 16, "max_context_len": 16, "max_batch_size": 1, "use_kv_cache": True}
    model = construct_transformer(ModelArgs(**sizes, **settings, enable_dynamic_shape=True)).eval()
    model = sdpa.replace_sdpa_with_custom_op(
        custom_kv_cache.replace_kv_cache_with_custom_kv_cache(model)
    )
    tokens, dynamic = torch.randint(96, [1, 6]), ({1: Dim("tokens", max=15)}, {"input_pos": None})
    program = torch.export.export(
        model,
        (tokens[:, :3], {"input_pos": torch.tensor([0])}),
        dynamic_shapes=dynamic,
        strict=True,
    )
    edge = to_edge_transform_and_lower(program, partitioner=[VkqPartitioner()])
    (plan,) = plans(edge)
    assert (len(plan["states"]), kernels(edge).count("attention")) == (2, 1)
    run = load(edge)
    for start, end in [(0, 5), (5, 6)]:
        part, position = tokens[:, start:end], torch.tensor([start])
        assert relative_error(run(part, position)[0], model(part, {"input_pos": position})) < 1e-3
