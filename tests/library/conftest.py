import json
import sys

import pytest
import torch

import vkq
from support.transformers import byte_tokenizer, text_decoder, writing_letters
from vkq._cli.main import main


@pytest.fixture
def command(monkeypatch, capfd):
    """Runs `vkq LINE` in this process, since importing PyTorch is slow."""
    monkeypatch.setenv("VKQ_DEVICE", "")
    vkq.devices()  # opens the validation layer's log before its name changes
    monkeypatch.setenv("VK_KHRONOS_VALIDATION_LOG_FILENAME", "stdout")  # for vkq-run

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["vkq", *line.split()])
        capfd.readouterr()
        try:
            code = main()
        except SystemExit as stop:
            code = stop.code
        out, err = capfd.readouterr()
        assert code == status, err
        return err if status == 2 else json.loads(out) if "--json" in line else out

    return run


@pytest.fixture(scope="session")
def language_model(tmp_path_factory):
    """A folder with a checkpoint in model/, whose settings ask to sample, and its m.pte."""
    torch.manual_seed(0)  # the hook that seeds fixtures does not reach one of a whole session
    path, model = tmp_path_factory.mktemp("language"), writing_letters(text_decoder())
    model.generation_config.update(do_sample=True, temperature=3.0)
    model.save_pretrained(path / "model")
    byte_tokenizer().save_pretrained(path / "model")
    shape = {"max_tokens": 8, "context": 48, "logits": "last", "kv_cache": "fp32"}
    vkq.export_pretrained(path / "model", scheme="float", **shape).save(path / "m.pte")
    return path
