"""Refuses an output's path before the long work starts."""

import os
from collections.abc import Iterable
from pathlib import Path


def real_path(path: Path) -> Path:
    """Returns the path with its links followed. The file need not exist."""
    return Path(os.path.realpath(path))


def is_same_file(first: Path, second: Path) -> bool:
    """Sees through symbolic links and hard links."""
    if first.exists() and second.exists():
        return first.samefile(second)
    return real_path(first) == real_path(second)


def check_distinct(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuses an output that is also an input, or another output."""
    taken = list(filter(None, inputs))
    for path in filter(None, outputs):
        if any(is_same_file(path, each) for each in taken):
            raise ValueError(f"{path}: would overwrite a file that is in use here")
        taken.append(path)


def check_writable(path: Path) -> None:
    """Refuses a path where no regular file can be made or replaced."""
    target = real_path(path)
    if os.path.lexists(target) and not target.is_file():
        raise ValueError(f"{path}: is not a file")
    if target.exists() and not os.access(target, os.W_OK):
        raise ValueError(f"{path}: is write-protected")
    if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise ValueError(f"{path}: its folder is missing or cannot be written")
