"""Reads the text files of --calibration."""

from pathlib import Path

import charset_normalizer

from vkq_cli.output import CommandError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_MOST_BYTES = 100_000_000


def read_texts(paths: list[Path]) -> str:
    """A folder stands for its files, at any depth, without the hidden and the empty ones."""
    files = [file for path in paths for file in ([path] if path.is_file() else _files_in(path))]
    if sum(file.stat().st_size for file in files) > _MOST_BYTES:
        raise CommandError("the calibration text is over 100 MB; a few pages are enough")
    return "\n\n".join(map(_read_text, files))


def _files_in(folder: Path) -> list[Path]:
    def is_shown(path: Path) -> bool:
        return not any(part.startswith(".") for part in path.relative_to(folder).parts)

    files = sorted(p for p in folder.rglob("*") if p.is_file() and is_shown(p) and p.stat().st_size)
    if not files:
        raise CommandError(f"{folder}: holds no text")
    return files


def _read_text(path: Path) -> str:
    decoded = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS).best()
    if decoded is None or "\0" in str(decoded):
        raise CommandError(f"{path}: is a binary file, and a text model calibrates on text")
    text = "\n".join(str(decoded).splitlines()).strip()
    if not text:
        raise CommandError(f"{path}: is empty")
    return text
