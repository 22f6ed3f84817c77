"""Keeps slow results between runs, so that tuning one kernel does not count the others again."""

import hashlib
import os
import pickle
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from tools.counts.gpus import FOLDER

_Result = TypeVar("_Result")


def result_of(work: Callable[[], _Result], *inputs: object) -> _Result:
    """Does the work, unless it has been done for these inputs."""
    path = path_for(*inputs)
    if not path.exists():
        write(path, work())
    result: _Result = read(path)
    return result


def path_for(*inputs: object) -> Path:
    """Returns the file for what the interpreter, or a driver, makes of these inputs."""
    digest = hashlib.sha256(_own_sources() + repr(inputs).encode())
    return _folder() / digest.hexdigest()


def read(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


def write(path: Path, result: object) -> None:
    unfinished = path.with_suffix(f".{os.getpid()}")
    unfinished.write_bytes(pickle.dumps(result))
    unfinished.replace(path)


@cache
def _own_sources() -> bytes:
    folder = Path(__file__).parent
    sources = [*sorted(folder.glob("interpreter/*.py")), folder / "compile.cpp"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


@cache
def _folder() -> Path:
    folder = FOLDER / "kept"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
