"""Reads a FlatBuffer as JSON, with the flatc of ExecuTorch's wheel: a schema is stated once."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any, TypeAlias

from vkq._format.installed import package_file

Document: TypeAlias = dict[str, Any]

# flatc spells these as C does. It writes one value on each line, so a string cannot end like them.
_IN_JSON = {"inf": "Infinity", "-nan": "NaN", "nan": "NaN"}


def flatc_path() -> Path:
    return package_file("executorch", "data/bin/flatc" + (".exe" if os.name == "nt" else ""))


def to_document(schema: Path, binary: bytes) -> Document:
    """Verify the bytes first, since flatc trusts them."""
    arguments: list[str | Path] = [
        "--json",
        "--strict-json",
        "--defaults-json",
        schema,
        "--",
        "data.bin",
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data.bin").write_bytes(binary)
        command = [flatc_path(), *arguments]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"flatc could not convert the data: {done.stderr or done.stdout}")
        text = Path(folder, "data.json").read_text("utf-8")
    for spelling, in_json in _IN_JSON.items():
        text = re.sub(rf"{spelling}(?=,?\n)", in_json, text)
    document: Document = json.loads(text)
    return document
