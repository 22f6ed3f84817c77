"""A plan's bytes: a checksummed header, then the FlatBuffer that plan.fbs describes."""

import zlib

from vkq._format import FORMAT_VERSION, HEADER, MAGIC
from vkq._format.flatc import Document, to_binary
from vkq._format.plan import SCHEMA, decode
from vkq.backend.serialization.sharing import with_shared_lists, without_repeats

__all__ = ["FORMAT_VERSION", "HEADER", "MAGIC", "decode", "encode"]


def encode(document: Document) -> bytes:
    document, repeats = without_repeats(document)
    body = with_shared_lists(to_binary(SCHEMA, document), repeats)
    return HEADER.pack(MAGIC, FORMAT_VERSION, len(body), zlib.crc32(body)) + body
