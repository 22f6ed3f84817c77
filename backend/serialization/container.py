"""A plan's bytes: a checksummed header, then the FlatBuffer that plan.fbs describes."""

import json
import struct
import subprocess
import tempfile
import zlib
from importlib import resources
from pathlib import Path
from typing import Any

from vkq.backend.native import check_plan
from vkq.backend.serialization.sharing import with_shared_lists, without_repeats

FORMAT_VERSION = 2
MAGIC = b"VKQP"
HEADER = struct.Struct("<4sIII")  # magic, format version, size and CRC-32 of the rest

_SCHEMA = Path(__file__).with_name("plan.fbs")


def encode(document: dict[str, Any]) -> bytes:
    document, repeats = without_repeats(document)
    body = _flatc(["--binary", _SCHEMA, "plan.json"], json.dumps(document).encode(), "plan.bin")
    body = with_shared_lists(body, repeats)
    return HEADER.pack(MAGIC, FORMAT_VERSION, len(body), zlib.crc32(body)) + body


def decode(blob: bytes) -> dict[str, Any]:
    check_plan(blob)  # flatc trusts its input
    arguments = ["--json", "--strict-json", "--defaults-json", _SCHEMA, "--", "plan.bin"]
    document: dict[str, Any] = json.loads(_flatc(arguments, blob[HEADER.size :], "plan.json"))
    return document


def _flatc(arguments: list[Any], source: bytes, result: str) -> bytes:
    """Runs the flatc of ExecuTorch's wheel, so that the schema is stated only once."""
    flatc = resources.files("executorch.data.bin") / "flatc"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, arguments[-1]).write_bytes(source)
        done = subprocess.run([str(flatc), *arguments], cwd=folder, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"flatc could not convert the plan: {done.stderr or done.stdout}")
        return Path(folder, result).read_bytes()
