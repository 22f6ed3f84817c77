"""Reads a delegate's plan."""

import ctypes
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from vkq._format import HEADER
from vkq._format.flatc import Document, to_document
from vkq._format.installed import package_file, runtime_library

SCHEMA = package_file("vkq", "backend/serialization/plan.fbs")


def check_plan(blob: bytes) -> None:
    """Raises ValueError for a plan that the runtime would refuse. It needs no device."""
    library = runtime_library()
    if not library.vkq_private_check_plan(bytes(blob), ctypes.c_size_t(len(blob))):
        raise ValueError(library.vkq_last_error().decode(errors="replace"))


def decode(blob: bytes, last_fields: Mapping[str, str] | None = None) -> Document:
    """Returns the plan's fields.

    Args:
        last_fields: For some of the schema's tables, the last field to read, which saves time.
    """
    check_plan(blob)
    text = SCHEMA.read_text()
    for table, field in (last_fields or {}).items():
        text = re.sub(rf"(table {table} {{[^}}]*?\b{field}: .*\n)[^}}]*", r"\1", text)
    with tempfile.TemporaryDirectory() as folder:
        schema = Path(folder, SCHEMA.name)
        schema.write_text(text)
        return to_document(schema, blob[HEADER.size :])
