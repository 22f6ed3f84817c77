"""What Adreno's compiler makes of the kernels that the runtime picks there. Nothing executes."""

import json
from pathlib import Path

import pytest
import torch
import transformers

import vkq
from support.transformers import SMALL, decoder, export_decoder, quantized
from tools.bundle.cases import all_cases
from tools.counts.figures import figures_of
from tools.counts.gpus import GPUS
from tools.counts.picked import picked_launches, run_program
from tools.hot_layers import HOT_LAYERS
from vkq import recipes

ADRENOS = ["a740", "a750", "a830"]
# For each layer and GPU, instructions and loads for 100 multiply-adds. Lower them as kernels gain.
RATCHET = json.loads(Path(__file__).with_name("ratchet.json").read_text())
SLACK = 1.1  # the compiler comes from Debian's unstable suite, and changes


@pytest.mark.parametrize("layer", HOT_LAYERS, ids=lambda layer: layer.name)
def test_a_hot_layer_has_not_grown(layer, tmp_path):
    path = tmp_path / "layer.pte"
    path.write_bytes(layer.export())
    for name in ADRENOS:
        found = figures_of(GPUS[name], layer, picked_launches(GPUS[name], path))
        instructions, loads = RATCHET[layer.name][name]
        # The lower bound shows that the loops were found and weighed rightly.
        assert instructions / 1.5 < found.instructions <= instructions * SLACK, name
        assert found.loads <= loads * SLACK, name
        assert found.spills == 0, name
        assert found.workgroups >= 32, name


def language_model():
    return export_decoder(quantized(decoder(), "8da4w"))


def encoder():
    model = transformers.BertModel(transformers.BertConfig(vocab_size=96, **SMALL)).eval()
    return torch.export.export(quantized(model, "4w"), (torch.zeros(1, 40).long(),))


def network():
    config = transformers.ResNetConfig(embedding_size=16, hidden_sizes=[32, 64], depths=[1, 1])
    image, model = torch.randn(1, 3, 64, 64), transformers.ResNetForImageClassification(config)
    return torch.export.export(recipes.quantize_static(model.eval(), [image]), (image,))


@pytest.mark.parametrize(
    ("program", "precision", "kernels"),
    [
        (language_model, "fp32", ["matmul_mixed", "matmul_dot", "matmul_dot"]),
        (encoder, "fp16", ["matmul_half"] * 3),
        (network, "fp32", ["matmul_mixed", "matmul_dot", "matmul_dot"]),
    ],
)
def test_a_whole_model_loads_with_the_kernels_that_suit(program, precision, kernels, tmp_path):
    with torch.no_grad():
        pte = vkq.export(program(), precision=precision)
    assert not pte.executorch_program.execution_plan[0].operators
    (tmp_path / "model.pte").write_bytes(pte.buffer)
    for name, kernel in zip(ADRENOS, kernels, strict=True):
        choices = run_program(GPUS[name], tmp_path / "model.pte")["choices"]
        assert kernel in {each["kernels"] for each in choices}, name


@pytest.mark.parametrize("name", ["sorting", "scans", "experts", "formulas"])
def test_the_other_kernels_compile(name, tmp_path):
    case = next(each for each in all_cases() if each.name == name)
    (tmp_path / "case.pte").write_bytes(vkq.export(case.model, case.calls[0]).buffer)
    for gpu in ADRENOS:
        assert run_program(GPUS[gpu], tmp_path / "case.pte")["choices"], gpu
