"""`vkq export` of each kind of Hugging Face model."""

import json

import torch
import transformers
from PIL import Image
from torchao.quantization import IntxWeightOnlyConfig, PerGroup

from support.programs import load
from support.reference import relative_error
from support.transformers import SMALL, decoder


def _export_folder(command, model, tmp_path, flags):
    model.save_pretrained(tmp_path)
    found = command(f"export {tmp_path} -o {tmp_path}/model.pte --json {flags}")
    assert (found["delegates"], found["on_cpu"]) == (1, [])
    return load((tmp_path / "model.pte").read_bytes())


def test_a_hugging_face_encoder(command, tmp_path):
    sizes = SMALL | {
        "num_hidden_layers": 1,
        "vocab_size": 99,
        "max_position_embeddings": 22,
        "type_vocab_size": 1,
    }
    model = transformers.RobertaModel(transformers.RobertaConfig(**sizes)).eval()
    run = _export_folder(command, model, tmp_path, "--scheme 8w --max-batch 3")
    tokens, mask = torch.randint(99, (3, 20)), torch.ones(3, 20, dtype=torch.int64)
    assert relative_error(run(tokens, mask)[0], model(tokens, mask)[0]) < 0.02
    assert "only 20 positions" in command(f"export {tmp_path} --max-tokens 21", status=2)
    transformers.RobertaConfig(**sizes | {"num_hidden_layers": 2}).save_pretrained(tmp_path)
    assert "the checkpoint lacks 16 weights" in command(f"export {tmp_path}", status=2)


def test_a_hugging_face_language_model(command, tmp_path):
    config = transformers.GPT2Config(n_embd=64, n_layer=1, n_head=4, vocab_size=99, n_positions=32)
    model = transformers.GPT2LMHeadModel(config).eval()
    run = _export_folder(command, model, tmp_path, "--scheme 8da8w")
    tokens = torch.randint(99, (1, 6))
    run(tokens[:, :5], torch.arange(5))
    (logits,) = run(tokens[:, 5:], torch.tensor([5]))
    assert relative_error(logits, model(tokens).logits[:, 5:]) < 0.05
    (delegate,) = command(f"inspect {tmp_path}/model.pte --json")["methods"][0]["delegates"]
    assert delegate["weights"][0]["format"] == "int8"


def test_a_hugging_face_image_model_at_static_int8(command, tmp_path):
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16], depths=[1], num_labels=9
    )
    model = transformers.ResNetForImageClassification(config).eval()
    processor = {"image_processor_type": "ConvNextImageProcessor", "size": {"shortest_edge": 32}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    (tmp_path / "images").mkdir()
    for name in "ab":
        Image.effect_noise((50, 40), 99).save(tmp_path / "images" / f"{name}.png")
    flags = f"--scheme int8 --calibration {tmp_path}/images"
    run = _export_folder(command, model, tmp_path, flags)
    x = torch.randn(1, 1, 32, 32).clamp(-2, 2).repeat(1, 3, 1, 1) / 2
    assert relative_error(run(x)[0], model(x).logits) < 0.05
    (tmp_path / "images" / "c.png").write_text("a photograph")
    assert "c.png: cannot be read as an image" in command(f"export {tmp_path} {flags}", status=2)


def test_a_checkpoint_from_torchao_is_exported_as_it_is(command, tmp_path):
    decoder(num_hidden_layers=1, tie_word_embeddings=False).save_pretrained(tmp_path / "float")
    config = transformers.TorchAoConfig(IntxWeightOnlyConfig(torch.int4, granularity=PerGroup(16)))
    model = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path / "float", quantization_config=config
    )
    run = _export_folder(command, model, tmp_path, "--context 16 --kv-cache fp32")
    tokens = torch.randint(96, (1, 6))
    assert relative_error(run(tokens, torch.arange(6))[0], model(tokens).logits) < 1e-4
    assert "quantized already" in command(f"export {tmp_path} --scheme 4w", status=2)
