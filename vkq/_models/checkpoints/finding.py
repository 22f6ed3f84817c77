"""Finds a model by its name. This imports no PyTorch, so a mistyped name is refused at once."""

import errno
from pathlib import Path

from vkq._errors import first_line, needs_models_extra
from vkq._files.folders import check_exists, check_readable
from vkq._files.side_files import ADAPTER_CONFIG, CONFIG, SIDE_FILES

_FILE_SUFFIXES = (".pt2", ".pte", ".pt", ".pth", ".gguf", ".safetensors", ".onnx", ".bin")
# transformers fetches a model's weights, but not those of sentence-transformers or PEFT.
_ADDED_WEIGHTS = ("*_Dense/*", "*_LayerNorm/*", "adapter_model.*")


def find_folder(name: str) -> Path:
    """Returns the folder that holds the model. From the Hub, it first fetches the side files.

    Raises:
        FileNotFoundError: There is no such file, folder or model.
    """
    path = Path(name)
    if name.endswith(".pte"):
        raise ValueError("eager cannot run a .pte: give the .pt2 or the model that it came from")
    if name.endswith(_FILE_SUFFIXES) and not path.is_dir():
        check_readable(path)
    if name.startswith((".", "/", "~")) or name.endswith("/") or name.count("/") > 1:
        check_exists(path)
    if path.exists():
        return path if path.is_dir() else path.parent
    return _download_side_files(name)


def _download_side_files(name: str) -> Path:
    with needs_models_extra():
        import huggingface_hub
        from huggingface_hub.errors import RemoteEntryNotFoundError
    try:
        try:
            huggingface_hub.hf_hub_download(name, CONFIG)
        except RemoteEntryNotFoundError:
            huggingface_hub.hf_hub_download(name, ADAPTER_CONFIG)
    except (OSError, ValueError) as error:
        cause = first_line(error)
        message = f"no such file or folder, and no model on Hugging Face ({cause})"
        raise FileNotFoundError(errno.ENOENT, message, name) from error
    try:
        # transformers would take a side file that it fails to download for one that is absent.
        patterns = [*SIDE_FILES, *_ADDED_WEIGHTS]
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=patterns))
    except Exception as error:  # the HTTP library's errors have no common base
        raise OSError(errno.EIO, f"its files could not be downloaded ({error})", name) from error
