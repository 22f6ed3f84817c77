"""Reads the text files to calibrate on."""

from pathlib import Path

from vkq._files.folders import check_readable, files_in
from vkq._files.text import read_text

_MOST_BYTES = 100_000_000


def read_texts(paths: list[Path]) -> str:
    """Joins the files' texts. A folder stands for its files, without hidden and empty ones."""
    files = {path: files_in(path) for path in paths}
    if sum(file.stat().st_size for each in files.values() for file in each) > _MOST_BYTES:
        raise ValueError("the calibration text is over 100 MB; a few pages are enough")
    texts = []
    for path, its_files in files.items():
        found = [text for text in map(_stripped_text, its_files) if text]
        if not found:
            raise ValueError(f"{path}: {'is empty' if path.is_file() else 'holds no text'}")
        texts += found
    return "\n\n".join(texts)


def _stripped_text(path: Path) -> str:
    check_readable(path)
    return "\n".join(read_text(path).splitlines()).strip()
