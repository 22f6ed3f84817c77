"""Loads a model's tokenizer."""

import contextlib
from pathlib import Path
from typing import Any

import jinja2
import transformers

from vkq._files.side_files import (
    CHAT_TEMPLATES,
    TOKENIZER_FILES,
    VOCABULARIES,
    folder_of,
    readable,
    side_files_in,
    unreadable,
)


def load_tokenizer(name: str) -> Any | None:
    """Returns the tokenizer of a model or of a GGUF file, or None if it was saved without one.

    Raises:
        CommandError: Names the tokenizer's files, if there are some and they cannot be loaded.
    """
    with readable(name) as place:
        try:
            tokenizer = _load(place)
        except Exception as error:  # the tokenizers library raises nothing narrower
            if files := tokenizer_files(name):
                raise unreadable(files, "a tokenizer", error) from error
            return None
    _check_chat_template(tokenizer, name)
    return tokenizer


def tokenizer_files(name: str) -> list[Path]:
    if not Path(name).is_file():
        return side_files_in(folder_of(name), TOKENIZER_FILES)
    from vkq._models.checkpoints.gguf_file import has_vocabulary

    return [Path(name)] if has_vocabulary(Path(name)) else []


def _load(name: str) -> Any:
    path = Path(name)
    place, inside = (path.parent, {"gguf_file": path.name}) if path.is_file() else (name, {})
    tokenizer = transformers.AutoTokenizer.from_pretrained(place, trust_remote_code=False, **inside)
    if _is_made_up(tokenizer, name):
        raise ValueError("the vocabulary is missing")
    if not isinstance(tokenizer.model_max_length, int | float):
        raise ValueError("model_max_length is not a number")
    return tokenizer


def _is_made_up(tokenizer: Any, name: str) -> bool:
    """With no vocabulary to read, transformers makes one up, of little but special tokens."""
    if tokenizer.vocab_size <= len(tokenizer.all_special_ids):
        return True
    own_files = tokenizer.vocab_files_names.values()  # a tokenizer of bytes needs none
    if Path(name).is_file() or not own_files:
        return False
    return not side_files_in(folder_of(name), [*VOCABULARIES, *own_files])


def _check_chat_template(tokenizer: Any, name: str) -> None:
    """Refuses a template that does not parse. One that parses may well reject this message."""
    with contextlib.suppress(jinja2.TemplateError, TypeError, ValueError):
        try:
            tokenizer.apply_chat_template([{"role": "user", "content": "Hi"}], tokenize=False)
        except jinja2.TemplateSyntaxError as error:
            files = side_files_in(folder_of(name), CHAT_TEMPLATES) or tokenizer_files(name)
            raise unreadable(files, "a chat template", f"line {error.lineno}: {error}") from error
