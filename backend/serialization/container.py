"""A plan's bytes: a checksummed header, then the FlatBuffer that plan.fbs describes."""

import zlib

from vkq._format import FORMAT_VERSION, HEADER, MAGIC
from vkq._format.flatc import Document
from vkq._format.plan import decode
from vkq.backend.serialization.builder import build_plan

__all__ = ["FORMAT_VERSION", "HEADER", "MAGIC", "decode", "encode"]


def encode(document: Document) -> bytes:
    body = build_plan(document)
    return HEADER.pack(MAGIC, FORMAT_VERSION, len(body), zlib.crc32(body)) + body
