"""Finds the files that are to be read."""

import errno
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

TEXT_SUFFIXES = (".txt", ".md")
# What Windows and file servers put in folders, and hide by other means than a leading dot.
_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "$recycle.bin", "@eadir"}


def check_readable(path: Path) -> None:
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, "no such file", str(path))
    if not path.is_file():
        raise ValueError(f"{path}: is not a file")


def check_exists(path: Path) -> None:
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, "no such file or folder", str(path))


def files_in(path: Path) -> list[Path]:
    """Returns a file itself, or a folder's files at any depth, in order of their paths.

    It follows links, and leaves out hidden files and hidden folders.
    """
    return list(_walk(path, set())) if path.is_dir() else [path]


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    visited.add(folder.resolve())  # a link may lead back to a folder above it
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name.lower() in _SYSTEM_NAMES:
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in visited:
            yield from _walk(path, visited)


def files_of_kind(paths: Iterable[Path], suffixes: Collection[str], noun: str) -> list[Path]:
    """Returns the given files, and the files with such a suffix in the given folders."""
    files = []
    for path in paths:
        found = [each for each in files_in(path) if each == path or each.suffix.lower() in suffixes]
        if not found:
            raise ValueError(f"{path}: holds no {noun}")
        files += found
    for path in files:
        check_readable(path)
    return files
