"""vkq tune, and the flags that choose what a file holds."""

import torch
from torch.export import Dim

from support.programs import load
from support.reference import relative_error
from vkq import recipes


def saved_layer(path):
    model = recipes.quantize(torch.nn.Sequential(torch.nn.Linear(64, 32)), "4w")
    shapes = ({0: Dim("rows", max=16)},)
    torch.export.save(
        torch.export.export(model, (torch.randn(9, 64),), dynamic_shapes=shapes), path
    )
    return model


def test_a_file_for_some_gpus_is_smaller_runs_anywhere_and_can_be_tuned(
    command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model, x = saved_layer("layer.pt2"), torch.randn(5, 64)
    (every,) = command("export layer.pt2 --precision fp16 --json")["files"]
    (some,) = command("export layer.pt2 --precision fp16 --gpus mali --json")["files"]
    assert some["bytes"] < every["bytes"]
    (delegate,) = command("inspect layer.pte --json")["methods"][0]["delegates"]
    assert (delegate["precision"], delegate["gpus"]) == ("fp16", ["mali"])
    assert relative_error(load((tmp_path / "layer.pte").read_bytes())(x)[0], model(x)) < 3e-3
    assert "adreno, mali" in command("export layer.pt2 --gpus tegra", status=2)

    result = command("tune layer.pte --json")
    assert [call["inputs"] for call in result["calls"]] == [["Float[16, 64]"], ["Float[1, 64]"]]
    assert not any(trial["dropped"] for call in result["calls"] for trial in call["trials"])
    assert result["files"] == [str(path) for path in (tmp_path / "vkq").glob("*.tune")]
    assert "wrote cache/vkq-" in command("tune layer.pte --cache cache")
    assert "missing.pte" in command("tune missing.pte", status=2)
