"""A small decoder, from its recorded dispatches to an estimate."""

import pytest
import torch

import vkq
from support.transformers import decoder, export_decoder, quantized
from tools.counts.models import EXPORTED_LAYERS, VOCABULARY_PARTS, Model, Task
from tools.counts.whole_models import estimate_task, longest_submission


@torch.no_grad()
def test_a_decoder_with_few_layers_stands_for_a_whole_one(tmp_path):
    model, layers = quantized(decoder(num_hidden_layers=EXPORTED_LAYERS), "8da4w"), 10
    vkq.export(export_decoder(model), gpus=["adreno"]).save(str(tmp_path / "model.pte"))
    token = Task("token", ((lambda _: [torch.tensor([[5]]), torch.tensor([9])], 1),))
    whole = Model("small", lambda _: None, (token,), layers)
    found = estimate_task("a750", whole, token, tmp_path / "model.pte")

    def times(kernel):
        return sum(e.times for e in found.dispatches if kernel in e.dispatch.work.launch.kernel)

    assert times("attention") == layers
    assert times("matmul_dot") == 4 * layers + VOCABULARY_PARTS
    assert all(each.dispatch.work.in_all.slots > 0 for each in found.dispatches)
    # So small a call is one submission.
    in_all = sum(each.seconds for each in found.last_call)
    assert longest_submission("a750", token, tmp_path / "model.pte", found) == pytest.approx(in_all)
