"""Finds a mistyped name at once, before a command spends seconds on importing PyTorch."""

from argparse import Namespace
from pathlib import Path

from vkq._cli.extras import needs_transformers
from vkq._cli.output import CommandError
from vkq._files.folders import check_readable
from vkq._files.side_files import SIDE_FILES

_FILE_SUFFIXES = (".pt2", ".pte", ".pt", ".pth", ".gguf", ".safetensors", ".onnx", ".bin")


def check_paths(options: Namespace) -> None:
    given = vars(options)
    arrays = [Path(each) for each in given.get("input", []) if each.lower().endswith(".npy")]
    for path in filter(
        None, [given.get("program"), given.get("data"), given.get("image"), *arrays]
    ):
        check_readable(path)
    for path in filter(None, [*(given.get("calibration") or []), given.get("tokenizer")]):
        if not path.exists():
            raise CommandError(f"{path}: no such file or folder")
    if "model" in given:
        _check_model(options.model)


def _check_model(name: str) -> None:
    if name.endswith(".pte"):
        raise CommandError("eager cannot run a .pte: give the .pt2 or the model that it came from")
    if Path(name).exists():
        return
    if name.endswith(_FILE_SUFFIXES):
        raise CommandError(f"{name}: no such file")
    if name.startswith((".", "/", "~")) or name.endswith("/") or name.count("/") > 1:
        raise CommandError(f"{name}: no such file or folder")
    _check_hub(name)


def _check_hub(name: str) -> None:
    with needs_transformers():
        from huggingface_hub import hf_hub_download, snapshot_download
    try:
        hf_hub_download(name, "config.json")
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        message = f"{name}: no such file or folder, and no model on Hugging Face ({cause})"
        raise CommandError(message) from error
    try:
        # transformers takes a side file that it fails to download for one that the model lacks.
        snapshot_download(name, allow_patterns=list(SIDE_FILES))
    except Exception as error:  # the HTTP library's errors have no common base
        raise CommandError(f"{name}: its files could not be downloaded ({error})") from error
