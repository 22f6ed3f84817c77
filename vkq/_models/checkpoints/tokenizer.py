"""Loads a model's tokenizer."""

from pathlib import Path
from typing import Any

import jinja2
import transformers

from vkq._files.side_files import (
    CHAT_TEMPLATES,
    TOKENIZER_FILES,
    VOCABULARIES,
    SideFiles,
    unreadable,
)


def load_tokenizer(files: SideFiles, gguf: Path | None = None) -> Any | None:
    """Returns the tokenizer of a folder or of a GGUF file in it, or None if there is none.

    Raises:
        ValueError: Names the tokenizer's files, if there are some and they cannot be loaded.
    """
    own_files = [gguf] if gguf else files.matching(TOKENIZER_FILES)
    if not own_files:
        return None
    try:
        tokenizer = _load(files, gguf)
    except Exception as error:  # the tokenizers library raises nothing narrower
        raise unreadable(own_files, "a tokenizer", error) from error
    _check_chat_template(tokenizer, files.matching(CHAT_TEMPLATES) or own_files)
    return tokenizer


def _load(files: SideFiles, gguf: Path | None) -> Any:
    inside = {"gguf_file": gguf.name} if gguf else {}
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        files.readable, trust_remote_code=False, **inside
    )
    # With no vocabulary to read, transformers makes one up. A tokenizer of bytes needs none.
    own_files = tokenizer.vocab_files_names.values()
    has_vocabulary = gguf or not own_files or files.matching([*VOCABULARIES, *own_files])
    if not has_vocabulary or tokenizer.vocab_size <= len(tokenizer.all_special_ids):
        raise ValueError("the vocabulary is missing")
    if not isinstance(tokenizer.model_max_length, int | float):
        raise ValueError("model_max_length is not a number")
    return tokenizer


def _check_chat_template(tokenizer: Any, files: list[Path]) -> None:
    """Refuses a template that does not parse. One that parses may well reject this message."""
    try:
        tokenizer.apply_chat_template([{"role": "user", "content": "Hi"}], tokenize=False)
    except jinja2.TemplateSyntaxError as error:
        raise unreadable(files, "a chat template", f"line {error.lineno}: {error}") from error
    except (jinja2.TemplateError, TypeError, ValueError):
        return
