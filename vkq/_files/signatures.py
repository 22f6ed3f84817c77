"""Tells by a file's content what it is, and whether vkq wrote it."""

import re
import zipfile
from pathlib import Path

from vkq._format import BACKEND_ID, EXTERNAL_WEIGHTS

_HEAD_BYTES = 16 << 20  # the FlatBuffer of a .pte or a .ptd lies before its weights
_WEIGHT_KEY = re.compile(rb"vkq/[0-9a-f]{32}")


def _head(path: Path, size: int = _HEAD_BYTES) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(size)


def is_pte(path: Path) -> bool:
    return re.fullmatch(rb"ET\d\d", _head(path, 8)[4:]) is not None


def is_vkq_pte(path: Path) -> bool:
    return is_pte(path) and BACKEND_ID.encode() in _head(path)


def needs_ptd(program: Path) -> bool:
    return EXTERNAL_WEIGHTS.encode() in _head(program)


def is_vkq_ptd(path: Path) -> bool:
    return _head(path, 6)[4:] == b"FT" and _WEIGHT_KEY.search(_head(path)) is not None


def is_ptd_of(path: Path, program: Path) -> bool:
    """Whether this is a .ptd that holds weights of that .pte."""
    key = _WEIGHT_KEY.search(_head(path)) if is_vkq_ptd(path) else None
    return key is not None and needs_ptd(program) and key[0] in program.read_bytes()


def is_etrecord(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.startswith("ETRECORD_") for name in archive.namelist())
