"""`vkq.export_pretrained` is `vkq export`, from Python."""

import dataclasses
import inspect
import io
import sys
from pathlib import Path

import pytest
import torch

import vkq
from support.reference import relative_error
from tools.families import FAMILIES
from vkq._cli.arguments import parse_arguments
from vkq._models.options import ExportOptions
from vkq._progress import stage


@pytest.fixture(autouse=True)
def checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = FAMILIES["ViT"].tiny()
    model.save_pretrained("vit")
    return model


def test_each_flag_is_a_keyword_with_the_same_default():
    flags = vars(parse_arguments(["export", "vit"]))
    of_the_command = {"command": "export", "model": "vit", "json": False, "verbose": False}
    _, *keywords = inspect.signature(vkq.export_pretrained).parameters.values()
    defaults = {each.name: each.default for each in keywords}
    assert flags == defaults | of_the_command
    assert defaults == dataclasses.asdict(ExportOptions())


@torch.no_grad()
def test_it_saves_what_the_command_does(checkpoint, command):
    printed = command("export vit -o a.pte --scheme 8w --skip classifier --external-weights --json")
    exported = vkq.export_pretrained("vit", scheme="8w", skip="classifier", external_weights=True)
    assert not Path("vit.pte").exists()
    Path("other").mkdir()
    assert exported.save("other/a.pte") == Path("other/a.pte")
    for name in ("a.pte", "a.ptd", "a.tokenizer/config.json"):
        assert Path("other", name).read_bytes() == Path(name).read_bytes()
    assert exported.report["bytes"] == sum(each["bytes"] for each in printed["files"])
    for name in ("kind", "task", "distance", "methods", "delegates", "on_cpu", "warnings"):
        assert exported.report[name] == printed[name]
    x = torch.randn(1, 3, 32, 32)
    assert relative_error(vkq.load("other/a.pte")(x), checkpoint(x).logits) < 0.05


@pytest.mark.parametrize(
    ("model", "keywords", "error", "cause"),
    [
        ("./none", {}, FileNotFoundError, "none"),
        (torch.nn.ReLU(), {}, TypeError, "For a module, use vkq.export"),
        ("vit", {"scheme": "7w"}, ValueError, "unknown scheme '7w'"),
        ("vit", {"max_batch": 0}, ValueError, "`max_batch` must be a positive whole number"),
        ("vit", {"context": 64}, ValueError, "`context` does not apply to an image model"),
        ("vit", {"calibration": "none"}, FileNotFoundError, "none"),
        ("vit", {"gpus": "abacus"}, ValueError, "abacus"),
        ("vit", {"output": "vit/config.json"}, ValueError, "would overwrite"),
    ],
)
def test_a_mistake_is_an_exception_with_its_cause(model, keywords, error, cause):
    with pytest.raises(error, match=cause):
        vkq.export_pretrained(model, **keywords)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("place", ["terminal", "notebook", "pipe"])
def test_progress_shows_on_a_terminal_and_in_a_notebook(place, monkeypatch):
    monkeypatch.setattr(sys, "stderr", Terminal() if place == "terminal" else io.StringIO())
    monkeypatch.setenv("TERM", "xterm")
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", None)
    with stage("quantizing [layers]") as progress:
        progress(1, 2)
    assert ("quantizing [layers]" in sys.stderr.getvalue()) == (place != "pipe")
