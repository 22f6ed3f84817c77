"""vkq bench, vkq tune and vkq-run make up calls that a decoder's checks accept."""

import numpy as np
import pytest
import torch
import transformers

import vkq
from support.programs import run_command
from support.transformers import decoder
from vkq import recipes


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@torch.no_grad()
def test_a_decoder_is_timed_and_tuned_at_any_position(command):
    model = recipes.quantize(decoder(num_hidden_layers=1), "4w")
    vkq.export(recipes.export_decoder(model, 32, 8), gpus=["software"]).save("model.pte")
    assert command("bench model.pte --repeat 2 --etdump run.etdump --json")["dispatches"]
    tuned = command("tune model.pte --json")
    assert not tuned["warnings"]
    assert {call["inputs"][0] for call in tuned["calls"]} == {"Long[1, 8]", "Long[1, 1]"}

    # The made-up tokens before the given one are zeros.
    tokens = torch.tensor([[0] * 20 + [7]])
    arrays = {"t": tokens[:, 20:], "p": torch.tensor([20]), "y": model(tokens).logits[:, 20:]}
    for name, tensor in arrays.items():
        np.save(f"{name}.npy", tensor.numpy())
    call = "vkq-run", "model.pte", "--input=t.npy", "--input=p.npy", "--expect=y.npy", "--atol=1e-4"
    filled = run_command(*call, "--fill-inputs", "--repeat=2")
    assert filled.returncode == 0, filled.stdout + filled.stderr
    assert "position 20 follows nothing" in run_command(*call).stderr

    # This call has the sizes of the one that fills the cache before it.
    np.save("t.npy", tokens[:, :8].numpy())
    np.save("p.npy", np.arange(8, 16))
    assert "matmul" in run_command(*call[:4], "--fill-inputs", "--choices").stdout


def test_a_text_decoder_is_timed_after_its_encoder(command):
    sizes = {"vocab_size": 96, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1}
    config = transformers.T5Config(**sizes, num_heads=4, decoder_start_token_id=0)
    model = transformers.T5ForConditionalGeneration(config).eval()
    programs = recipes.export_encoder_decoder(model, torch.ones(1, 6).long(), 16, 4, max_source=20)
    pte = vkq.export(programs, gpus=["software"], external_weights="t5")
    pte.save("t5.pte")
    pte.write_tensor_data_to_file(".")
    assert command("bench t5.pte --method text_decoder --repeat 2 --json")["dispatches"]
    assert not command("tune t5.pte --method text_decoder --json")["warnings"]
