"""Checkpoints that are quantized already keep their codes."""

import copy
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import gguf
import numpy as np
import pytest
import torch
import transformers
from compressed_tensors import ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from safetensors.torch import load_file, save_file
from transformers.integrations.bitnet import pack_weights

from support.programs import load, run_export
from support.reference import relative_error
from support.transformers import byte_tokenizer, text_decoder
from tools.families import FAMILIES
from tools.gguf_writer import as_type, write_gguf
from vkq._models.checkpoints.gguf_blocks import coded_weight
from vkq._models.checkpoints.loading import load_checkpoint
from vkq._models.options import ExportOptions
from vkq._models.sources import trace_source
from vkq._quantize.layers import hold_codes

# One layer as AutoGPTQ 0.7.1 and AutoAWQ 0.2.7 pack it, with the weight that they decode it to.
PACKED = load_file(Path(__file__).with_name("packed_layers.safetensors"))

pytestmark = pytest.mark.usefixtures("no_gradients")


def assert_exports_as(command, source, expected, limit=1e-4):
    """Returns the formats of the file's weights."""
    pte = Path(source).parent / "out.pte"
    found = command(f"export {source} -o {pte} --kv-cache fp32 --context 16 --json")
    assert (found["delegates"], found["on_cpu"], found["distance"]) == (1, [], None)
    tokens = torch.randint(259, (1, 6))
    logits = load(pte.read_bytes())(tokens, torch.arange(6))[0]
    assert relative_error(logits, expected(tokens).logits) < limit
    (delegate,) = command(f"inspect {pte} --json")["methods"][0]["delegates"]
    assert not {"dequantize", "dequantize_codebook"} & {
        k for s in delegate["steps"] for k in s["kernels"]
    }
    # A product's table may hold offsets, which are floats. A lookup's holds its codes.
    packed = [each for each in delegate["weights"] if each["role"] in ("weights", "table")]
    return {e["format"] for e in packed if (e["role"], e["format"]) != ("table", "float32")}


def random_blocks(name, rows, k):
    """The gguf package cannot quantize to every type, but any bytes are a block."""
    stored = gguf.GGMLQuantizationType[name]
    size, block_bytes = gguf.GGML_QUANT_SIZES[stored]
    blocks = np.random.default_rng(rows).integers(0, 256, (rows * k // size, block_bytes), np.uint8)
    scales = {"Q2_K": [80, 82], "Q3_K": [108], "Q4_K": [0, 2], "Q5_K": [0, 2], "Q6_K": [208]}
    for start in scales.get(name, [0]):
        blocks[:, start + 1] = 0x05 if name.endswith("K") else 0x11  # a modest fp16 scale
    return blocks.reshape(rows, -1), stored


def test_a_gguf_file_of_every_type(command, tmp_path):
    types = {"token_embd": "IQ4_NL", "attn_q": "Q4_K", "attn_k": "Q5_K", "attn_v": "Q6_K"}
    others = {"attn_output": "Q4_0", "ffn_gate": "Q8_0", "ffn_up": "Q5_0", "ffn_down": "Q5_1"}

    def encode(name, values):
        role = name.split(".")[-2]
        if role in types:
            return random_blocks(types[role], *values.shape)
        return as_type(others[role])(name, values)

    model = text_decoder(hidden_size=256, tie_word_embeddings=True, initializer_range=0.02)
    write_gguf(tmp_path / "m.gguf", model, byte_tokenizer(), encode)
    decoded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, gguf_file="m.gguf")
    formats = assert_exports_as(command, tmp_path / "m.gguf", decoded)
    assert {"int6 in groups of 16", "int5 in groups of 32", "uint4 into a codebook"} < formats
    assert "float32" not in formats
    assert (tmp_path / "out.tokenizer" / "tokenizer.json").exists()


@pytest.mark.parametrize("name", ["Q4_1", "Q5_K"])
def test_a_block_with_no_scale_keeps_its_small_offset(name):
    blocks, stored = random_blocks(name, 4, 256)
    factors = blocks.reshape(-1, gguf.GGML_QUANT_SIZES[stored][1])[:, :4].view(np.float16)
    factors[:] = [0, 2e-6]
    values = torch.from_numpy(gguf.dequantize(blocks, stored))
    tensor = SimpleNamespace(name="table", tensor_type=stored, data=blocks)
    table, rows = torch.nn.Embedding(4, 256), torch.arange(4)
    hold_codes(table, coded_weight(tensor, values.clone()))
    (found,) = run_export(table, rows)
    assert relative_error(found, values) < 1e-6


def test_a_gguf_file_of_two_bits(command, tmp_path):
    k_types = {"token_embd": "Q2_K", "attn_q": "Q2_K", "attn_k": "Q3_K", "ffn_down": "Q2_K"}
    others = {"attn_v": "MXFP4", "attn_output": "TQ1_0", "ffn_gate": "TQ2_0", "ffn_up": "TQ2_0"}

    def encode(name, values):
        role = name.split(".")[-2]
        if role in k_types:
            return random_blocks(k_types[role], *values.shape)
        return as_type(others[role])(name, values)

    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 1}
    model = text_decoder(**sizes, tie_word_embeddings=True, initializer_range=0.02)
    write_gguf(tmp_path / "m.gguf", model, byte_tokenizer(), encode)
    decoded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, gguf_file="m.gguf")
    formats = assert_exports_as(command, tmp_path / "m.gguf", decoded)
    assert {"int2 in groups of 16", "int2", "uint4 into a codebook"} < formats
    (delegate,) = command(f"inspect {tmp_path}/out.pte --json")["methods"][0]["delegates"]
    held = [each for each in delegate["weights"] if each["role"] in ("weights", "table", "scales")]
    in_gguf = sum(each.n_bytes for each in gguf.GGUFReader(tmp_path / "m.gguf").tensors)
    assert sum(each["bytes"] for each in held) < 1.1 * in_gguf


@pytest.mark.parametrize(
    ("layer_class", "mode"),
    [("bitlinear", "offline"), ("autobitlinear", "offline"), ("autobitlinear", "online")],
)
def test_bitnet(command, layer_class, mode, tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 1, "vocab_size": 259}
    config = transformers.BitNetConfig(
        **sizes, num_attention_heads=4, num_key_value_heads=2, bos_token_id=1, eos_token_id=2
    )
    settings = {"linear_class": layer_class, "quantization_mode": mode}
    model = transformers.BitNetForCausalLM(config)
    model.config.quantization_config = {"quant_method": "bitnet", **settings}
    model.config.architectures = ["BitNetForCausalLM"]
    model.config.save_pretrained(tmp_path / "m")
    byte_tokenizer().save_pretrained(tmp_path / "m")
    tensors = model.state_dict()
    for name in [key for key in tensors if key.endswith("proj.weight") and mode == "offline"]:
        tensors[name] = pack_weights(torch.randint(-1, 2, tensors[name].shape))
        tensors[f"{name}_scale"] = torch.tensor([20.0 if layer_class == "bitlinear" else 0.05])
    save_file(tensors, tmp_path / "m" / "model.safetensors", {"format": "pt"})
    with torch.compiler.set_stance("force_eager"):
        theirs = transformers.BitNetForCausalLM.from_pretrained(tmp_path / "m", dtype=torch.float32)
        formats = assert_exports_as(command, tmp_path / "m", theirs, 1e-3)
    assert any(each.startswith("int2") for each in formats)


def test_k_types_keep_their_size_and_take_int8_activations(command, tmp_path):
    def encode(name, values):
        blocks, stored = random_blocks("Q6_K" if "embd" in name else "Q4_K", *values.shape)
        if "attn_q" in name:
            blocks[0, :2] = blocks[1, 4:8] = 0  # a superblock and some groups with no scale
        return blocks, stored

    sizes = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 1}
    model = text_decoder(**sizes, tie_word_embeddings=True, initializer_range=0.02)
    write_gguf(tmp_path / "m.gguf", model, byte_tokenizer(), encode)
    decoded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, gguf_file="m.gguf")
    assert_exports_as(command, tmp_path / "m.gguf", decoded)
    (delegate,) = command(f"inspect {tmp_path}/out.pte --json")["methods"][0]["delegates"]
    held = [each for each in delegate["weights"] if each["role"] in ("weights", "table", "scales")]
    in_gguf = sum(each.n_bytes for each in gguf.GGUFReader(tmp_path / "m.gguf").tensors)
    assert sum(each["bytes"] for each in held) < 1.03 * in_gguf

    pte = tmp_path / "int8.pte"
    found = command(f"export {tmp_path}/m.gguf -o {pte} --int8-activations --context 16 --json")
    assert 0 < found["distance"]["kl"] < 0.01
    tokens = torch.randint(259, (1, 12))
    logits = load(pte.read_bytes())(tokens, torch.arange(12))[0]
    assert 1e-4 < relative_error(logits, decoded(tokens).logits) < 0.05
    assert b"matmul_dot" in pte.read_bytes()


def test_int8_activations_are_only_for_checkpoints_that_have_none(command, language_model):
    error = command(f"export {language_model}/model -o unused.pte --int8-activations", status=2)
    assert "--int8-activations does not apply" in error.replace("`", "")


def test_a_gguf_file_that_cannot_be_read(command, tmp_path):
    model = text_decoder(hidden_size=256, intermediate_size=256)
    write_gguf(
        tmp_path / "m.gguf", model, byte_tokenizer(), lambda _, v: random_blocks("IQ2_XS", *v.shape)
    )
    assert "has the type IQ2_XS" in command(f"export {tmp_path}/m.gguf", status=2)
    (tmp_path / "m.gguf").write_bytes((tmp_path / "m.gguf").read_bytes()[:9000])
    assert "is not a whole GGUF file" in command(f"export {tmp_path}/m.gguf", status=2)


def save_with_a_packed_layer(folder, case, settings):
    """Returns the model that it stands for."""
    model, layer = text_decoder(), "model.layers.0.mlp.down_proj"
    own = {
        key.partition(".")[2]: each for key, each in PACKED.items() if key.startswith(f"{case}.")
    }
    model.get_submodule(layer).weight.copy_(own.pop("decoded"))
    tensors = {key: each for key, each in model.state_dict().items() if key != f"{layer}.weight"}
    folder.mkdir()
    save_file(tensors | {f"{layer}.{k}": v for k, v in own.items()}, folder / "model.safetensors")
    config = model.config.to_dict() | {"architectures": ["LlamaForCausalLM"]}
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))
    return model


@pytest.mark.parametrize("case", ["gptq2", "gptq3", "gptq8", "awq"])
def test_a_folder_decodes_as_its_library_does(case, tmp_path):
    settings = {"quant_method": case.rstrip("238"), "group_size": 32}
    expected = save_with_a_packed_layer(tmp_path / "m", case, settings)
    weights = (
        m.model.layers[0].mlp.down_proj.weight
        for m in (load_checkpoint(f"{tmp_path}/m").model, expected)
    )
    assert torch.equal(*weights)


def test_settings_that_only_the_quantizers_own_file_has(tmp_path):
    expected = save_with_a_packed_layer(tmp_path / "m", "gptq8", None)
    (tmp_path / "m" / "quantize_config.json").write_text('{"group_size": 32}', "utf-8-sig")
    (tmp_path / "m" / "generation_config.json").write_text('{"eos_token_id": [1, 7]}')
    model = load_checkpoint(f"{tmp_path}/m").model
    assert torch.equal(*(m.model.layers[0].mlp.down_proj.weight for m in (model, expected)))
    assert model.generation_config.eos_token_id == [1, 7]


def test_gptq_with_activation_order_and_a_short_last_group(command, tmp_path):
    settings = {"quant_method": "gptq", "bits": 4, "group_size": 64, "desc_act": True}
    expected = save_with_a_packed_layer(tmp_path / "m", "gptq4", settings)
    assert "int4 in groups of 32" in assert_exports_as(command, tmp_path / "m", expected)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"quant_method": "bitsandbytes"}, "method is bitsandbytes"),
        ({"quant_method": "awq", "version": "GEMV"}, "format is gemv"),
        ({"quant_method": "gptq", "checkpoint_format": "marlin"}, "format is marlin"),
    ],
)
def test_another_format_is_refused_by_name(settings, cause, command, tmp_path):
    save_with_a_packed_layer(tmp_path / "m", "awq", settings)
    assert cause in command(f"export {tmp_path}/m", status=2)


INT8_INPUTS = {"num_bits": 8, "strategy": "token", "dynamic": True}


@pytest.mark.parametrize(
    ("weights", "inputs", "held"),
    [
        ({"num_bits": 4, "group_size": 32, "symmetric": False}, None, "int4 in groups of 32"),
        ({"num_bits": 8, "strategy": "channel"}, INT8_INPUTS, "int8"),
    ],
)
def test_compressed_tensors(weights, inputs, held, command, tmp_path):
    model = text_decoder(initializer_range=0.05)
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    apply_quantization_config(
        model, QuantizationConfig(config_groups={"all": group}, ignore=["lm_head"])
    )
    for name, parameter in model.named_parameters():
        if name.endswith("weight_scale"):
            parameter.uniform_(0.2, 0.4).div_(2 ** weights["num_bits"])
        elif name.endswith("weight_zero_point"):
            parameter.random_(-2, 3) if inputs is None else parameter.zero_()
    compressor, compressed = ModelCompressor.from_pretrained_model(model), copy.deepcopy(model)
    compressor.compress_model(compressed)
    compressed.save_pretrained(tmp_path / "m")
    compressor.update_config(tmp_path / "m")
    decoded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "m")
    # Its int8 inputs are symmetric, and vkq's have a zero point.
    assert held in assert_exports_as(command, tmp_path / "m", decoded, 0.03 if inputs else 1e-4)


@pytest.mark.parametrize("family", ["Qwen3-MoE", "Gemma 3"])
def test_awq_of_layers_that_transformers_joins_or_renames(family, tmp_path):
    FAMILIES[family].tiny().save_pretrained(tmp_path / "float")
    shutil.copytree(tmp_path / "float", tmp_path / "awq")
    floats = load_file(tmp_path / "float" / "model.safetensors")
    packed = dict(floats)
    for name in [key for key in floats if key.endswith("_proj.weight") and "vision" not in key]:
        rows, columns = packed.pop(name).shape
        codes, scales = torch.randint(16, (columns, rows)), torch.rand(columns // 32, rows) / 30
        floats[name] = ((codes - 8) * scales.repeat_interleave(32, 0)).T.contiguous()
        in_awq_order = codes.view(columns, -1, 8)[..., [0, 2, 4, 6, 1, 3, 5, 7]]
        parts = {
            "qweight": (in_awq_order << torch.arange(0, 32, 4)).sum(-1).int(),
            "qzeros": torch.full((len(scales), rows // 8), 0x88888888).int(),
            "scales": scales,
        }
        packed |= {name.replace("weight", part): each for part, each in parts.items()}
    save_file(floats, tmp_path / "float" / "model.safetensors", {"format": "pt"})
    save_file(packed, tmp_path / "awq" / "model.safetensors")
    (tmp_path / "awq" / "quant_config.json").write_text('{"w_bit": 4, "q_group_size": 32}')
    actual, tokens = load_checkpoint(f"{tmp_path}/awq").model, torch.randint(259, (1, 9))
    expected = type(actual).from_pretrained(tmp_path / "float")
    assert relative_error(actual(tokens).logits, expected(tokens).logits) < 1e-5
    assert not [
        name for name, _ in actual.get_decoder().named_parameters() if "proj.weight" in name
    ]


def test_gptqs_biases_of_zeros_are_no_loss_and_fp16_is_still_checked(tmp_path):
    save_with_a_packed_layer(tmp_path / "m", "gptq8", {"quant_method": "gptq", "group_size": 32})
    tensors, layer = load_file(tmp_path / "m" / "model.safetensors"), "model.layers.0.mlp"
    tensors[f"{layer}.down_proj.bias"] = torch.zeros(64)
    tensors[f"{layer}.up_proj.weight"] *= 1e6
    save_file(tensors, tmp_path / "m" / "model.safetensors")
    with pytest.raises(ValueError, match="fp16 saturates"):
        trace_source(f"{tmp_path}/m", ExportOptions(precision="fp16"))
