"""Makes sure that the saved tokenizer has a file that ExecuTorch's runners can read."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from vkq._files.side_files import EXACT_TOKENIZER, SideFiles

# The runners' library writes its log to standard error, so it gets a process of its own.
_TRIAL = """
import sys, pytorch_tokenizers as library
path, text = sys.argv[1:]
tokenizer = library.CppHFTokenizer() if path.endswith(".json") else library.CppSPTokenizer()
tokenizer.load(path)
print(tokenizer.encode(text, 0, 0))
"""
_TEXT = "The 3 ships didn't sail; they waited until 1906."
_TOKENIZER = "tokenizer.json"


def prepare_for_runners(folder: Path, tokenizer: Any, source: SideFiles) -> str | None:
    """Returns the name of a file in the saved folder from which they get the tokenizer's tokens.

    That is tokenizer.json, which may be rewritten, or a copy of the source's SentencePiece model.
    Returns None if neither serves.
    """
    tokens = tokenizer(_TEXT, add_special_tokens=False)["input_ids"]
    if (folder / _TOKENIZER).exists():
        _spell_out_metaspace(folder)
        if _reads(folder / _TOKENIZER, tokens):
            return _TOKENIZER
    for path in source.matching(["*.model"]):
        if _reads(path, tokens):
            shutil.copyfile(path, folder / path.name)
            return path.name
    return None


def _reads(path: Path, tokens: list[int]) -> bool:
    with tempfile.TemporaryDirectory() as empty:  # Python would import from the working folder
        command = [sys.executable, "-c", _TRIAL, str(path.absolute()), _TEXT]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", cwd=empty)
    return done.stdout.strip() == str(tokens)


def _spell_out_metaspace(folder: Path) -> None:
    """Replaces Llama's Metaspace step, which the runners lack, by the older steps that they have.

    The two differ after a special token, so transformers is pointed at a copy of the exact file.
    """
    settings = json.loads((folder / _TOKENIZER).read_bytes())
    step = settings["pre_tokenizer"] or {}
    if step.get("type") != "Metaspace" or step["split"] or settings["model"]["type"] != "BPE":
        return
    shutil.copyfile(folder / _TOKENIZER, folder / EXACT_TOKENIZER)
    config = json.loads((folder / "tokenizer_config.json").read_bytes())
    _write(folder / "tokenizer_config.json", config | {"fast_tokenizer_files": [EXACT_TOKENIZER]})

    steps = [settings["normalizer"]] if settings["normalizer"] else []
    if step["prepend_scheme"] != "never":
        steps.append({"type": "Prepend", "prepend": step["replacement"]})
    steps.append({"type": "Replace", "pattern": {"String": " "}, "content": step["replacement"]})
    older = {"normalizer": {"type": "Sequence", "normalizers": steps}, "pre_tokenizer": None}
    _write(folder / _TOKENIZER, settings | older)


def _write(path: Path, settings: dict[str, Any]) -> None:
    path.write_text(json.dumps(settings, ensure_ascii=False, indent=2), "utf-8")
