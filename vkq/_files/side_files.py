"""The text files beside a model's weights: its settings, its tokenizer and its chat template.

transformers reads only plain UTF-8, and takes many a file that it cannot read for an absent one. So
each is checked here first, and transformers is given a clean copy where it needs one.
"""

import atexit
import json
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

CONFIG, GENERATION_CONFIG = "config.json", "generation_config.json"
ADAPTER_CONFIG = "adapter_config.json"  # of PEFT
PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
WEIGHT_INDEXES = ("model.safetensors.index.json", "pytorch_model.bin.index.json")
# transformers takes this for tokenizer.json, from the release in its name on, if it is told to.
EXACT_TOKENIZER = "tokenizer.4.0.0.json"
VOCABULARIES = (
    EXACT_TOKENIZER,
    *("tokenizer.json", "vocab.json", "vocab.txt", "vocab-*.json", "*_vocab.json", "tekken.json"),
    *("tokenizer.model", "spiece.model", "sentencepiece*.model", "spm*.model", "*.spm"),
)
TOKENIZER_FILES = (
    *VOCABULARIES,
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("merges.txt", "bpe.codes", "dict.txt", "normalizer.json"),
)
CHAT_TEMPLATES = ("chat_template.jinja", "chat_template.json", "additional_chat_templates/*.jinja")
SAVED_WITH_TOKENIZER = (
    *TOKENIZER_FILES,
    *CHAT_TEMPLATES,
    *PROCESSOR_FILES,
    "video_preprocessor_config.json",
    GENERATION_CONFIG,
)
_QUANTIZATION_FILES = ("quantize_config.json", "quant_config.json", "hf_quant_config.json")
_SENTENCE_TRANSFORMERS_FILES = (
    *("modules.json", "*_Pooling/config.json", "*_Dense/config.json", "*_LayerNorm/config.json"),
    *("*_Dropout/config.json", "*_Normalize/config.json"),
    *("sentence_*_config.json", "config_sentence_transformers.json"),
)
SIDE_FILES = (
    *(CONFIG, ADAPTER_CONFIG, *SAVED_WITH_TOKENIZER, *WEIGHT_INDEXES),
    *(*_QUANTIZATION_FILES, *_SENTENCE_TRANSFORMERS_FILES),
)
_BINARY_SUFFIXES = (".model", ".spm")  # SentencePiece's
_LFS_POINTER = b"version https://git-lfs"


class SideFiles:
    """A folder whose side files have been checked.

    Raises:
        ValueError: Names a side file that is damaged.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        copies = _clean_copies(folder)
        # Where transformers is to load from. The user's files are never changed.
        self.readable = _mirror(folder, copies) if copies else folder

    def matching(self, patterns: Iterable[str]) -> list[Path]:
        return side_files_in(self.folder, patterns)


def side_files_in(folder: Path, patterns: Iterable[str]) -> list[Path]:
    """Returns the folder's files that match any of the patterns, broken links included."""
    found = (
        p for each in patterns for p in (folder.glob(each) if "*" in each else [folder / each])
    )
    return [path for path in found if os.path.lexists(path) and not path.name.startswith(".")]


def check_downloaded(path: Path) -> None:
    """Refuses what stands in for a file: a broken link, or a pointer of Git LFS."""
    if not path.is_file():
        raise ValueError(f"{path}: is {'not a file' if path.exists() else 'missing'}")
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise ValueError(f"{path}: is a Git LFS pointer; fetch the file with `git lfs pull`")


def read_json(path: Path) -> dict[str, Any]:
    content: dict[str, Any] = _parse_json(_read(path), path)
    return content


def read_json_list(path: Path) -> list[dict[str, Any]]:
    content: list[dict[str, Any]] = _parse_json(_read(path), path)
    return content


def _read(path: Path) -> str:
    from vkq._files.text import read_text  # its library comes with the [models] extra

    check_downloaded(path)
    return read_text(path)


def _parse_json(text: str, path: Path) -> Any:
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}: is not valid JSON: {error}") from error
    is_list = path.name == "modules.json" and isinstance(content, list)
    if not all(isinstance(each, dict) for each in (content if is_list else [content])):
        raise ValueError(f"{path}: holds no JSON object")
    return content


def _clean_copies(folder: Path) -> dict[Path, str]:
    """Checks every side file. Returns the text of those that are not saved as plain UTF-8."""
    copies = {}
    for path in side_files_in(folder, SIDE_FILES):
        if path.suffix in _BINARY_SUFFIXES:
            continue
        text = _read(path)
        if path.suffix == ".json":
            _parse_json(text, path)
        elif not text.strip():
            raise ValueError(f"{path}: is empty")
        if text.encode() != path.read_bytes():
            copies[path] = text
    return copies


def _mirror(folder: Path, copies: dict[Path, str]) -> Path:
    """Returns a temporary folder with these texts, and with links to the folder's other files."""
    mirror = _temporary_folder()
    for source in {folder, *(path.parent for path in copies)}:
        (mirror / source.relative_to(folder)).mkdir(exist_ok=True)
        for path in source.iterdir():
            target = mirror / path.relative_to(folder)
            if path in copies:
                target.write_bytes(copies[path].encode())
            elif not any(path == each.parent for each in copies):
                target.symlink_to(path.absolute())
    return mirror


def linked_folder(paths: Iterable[Path]) -> Path:
    """Returns a temporary folder with links to these. Of two with one name, the later counts."""
    folder = _temporary_folder()
    for name, path in {each.name: each for each in paths}.items():
        (folder / name).symlink_to(path.absolute())
    return folder


def _temporary_folder() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="vkq-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)  # a tokenizer may read it later
    return folder


def unreadable(files: list[Path], noun: str, cause: object) -> ValueError:
    """Returns the error for side files that transformers has refused."""
    for path in files:
        check_downloaded(path)
    names = ", ".join([str(files[0]), *(path.name for path in files[1:])])
    text = " ".join(str(cause).split())[:300]
    text = f"{text} is missing or unknown" if isinstance(cause, KeyError) else text
    return ValueError(f"{names}: cannot be loaded as {noun}: {text}")
