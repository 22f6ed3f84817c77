"""Reads the text files of --calibration."""

import json
from pathlib import Path

from vkq_cli.output import CommandError

_MOST_BYTES = 100_000_000


def read_texts(paths: list[Path]) -> str:
    """A folder stands for its files, at any depth, without the hidden and the empty ones."""
    files = {path: [path] if path.is_file() else _files_in(path) for path in paths}
    if sum(file.stat().st_size for each in files.values() for file in each) > _MOST_BYTES:
        raise CommandError("the calibration text is over 100 MB; a few pages are enough")
    texts = []
    for path, its_files in files.items():
        found = [text for text in map(_read_text, its_files) if text]
        if not found:
            raise CommandError(f"{path}: {'is empty' if path.is_file() else 'holds no text'}")
        texts += found
    return "\n\n".join(texts)


def _files_in(folder: Path) -> list[Path]:
    def is_shown(path: Path) -> bool:
        return not any(part.startswith(".") for part in path.relative_to(folder).parts)

    return sorted(path for path in folder.rglob("*") if path.is_file() and is_shown(path))


def _read_text(path: Path) -> str:
    data = path.read_bytes()
    refusal = CommandError(
        f"{path}: is a binary file, or text that is not saved as UTF-8 or UTF-16"
    )
    try:
        text = data.decode(json.detect_encoding(data))  # it goes by the byte-order mark
    except UnicodeDecodeError as error:
        raise refusal from error
    if "\0" in text:
        raise refusal
    return "\n".join(text.splitlines()).strip()
