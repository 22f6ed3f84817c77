"""Checks paths before long work, and never leaves half a file."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import BinaryIO

from vkq_cli.output import CommandError


def check_readable(path: Path) -> None:
    if not path.is_file():
        raise CommandError(f"{path}: {'is not a file' if path.exists() else 'no such file'}")


def files_of_kind(paths: Iterable[Path], suffixes: Collection[str], noun: str) -> list[Path]:
    """A folder stands for its files that have such a suffix, at any depth."""
    files = []
    for path in paths:
        inside = (p for p in path.rglob("*") if p.suffix.lower() in suffixes and p.name[0] != ".")
        found = [path] if path.is_file() else sorted(inside)
        if not found:
            raise CommandError(f"{path}: {f'holds no {noun}' if path.exists() else 'no such file'}")
        files += found
    return files


def check_writable(paths: Iterable[Path | None], keep: Iterable[Path | None]) -> None:
    taken = {path.resolve() for path in keep if path}
    for path in filter(None, paths):
        if path.resolve() in taken:
            raise CommandError(f"{path}: would overwrite a file that this command uses")
        if path.exists() and not path.is_file():
            raise CommandError(f"{path}: is not a file")
        if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise CommandError(f"{path}: its folder is missing or cannot be written")
        taken.add(path.resolve())


def write_whole(path: Path, write: Callable[[BinaryIO], None]) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            write(file)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def tokenizer_beside(program: Path) -> Path:
    """A folder for each file, so that several models can lie together."""
    return program.with_suffix(".tokenizer")


def write_folder(path: Path, write: Callable[[Path], object]) -> None:
    """Replaces the folder that an earlier export has written."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        new = Path(scratch, "new")
        write(new)
        if path.exists():
            path.rename(Path(scratch, "old"))
        new.rename(path)
