"""Loads a model's tokenizer."""

from pathlib import Path
from typing import Any

import transformers


def load_tokenizer(name: str) -> Any | None:
    """None if the model was saved without one."""
    path = Path(name)
    place, inside = (path.parent, {"gguf_file": path.name}) if path.is_file() else (name, {})
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            place, trust_remote_code=False, **inside
        )
    except (OSError, ValueError, KeyError, TypeError):  # as tokenizers differ, on a missing file
        return None
    # With no files to read, transformers makes up one that has only its special tokens.
    return tokenizer if len(tokenizer) > len(tokenizer.all_special_ids) else None
