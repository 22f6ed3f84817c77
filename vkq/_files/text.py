"""Decodes text as people save and send it: in Unicode, or in Windows-1252."""

import codecs
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import chardet

# Among all encodings, a few words are too little to tell the right one by.
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "cp1252"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
]
# Western words have ASCII letters among their others. Signs may stand between these four.
_FOUR_LETTERS_BEYOND_ASCII = re.compile(r"([^\W\x00-\x7f][^\w\x00-\x7f]*){4}")
_MOST_STREAM_BYTES = 100_000_000


def decode_text(data: bytes, source: object, is_whole: bool = True) -> str:
    """Returns the text with no byte-order mark, and with "\\n" at the end of each line.

    Args:
        source: What to call the data in an error, such as its path.
        is_whole: False if more will follow, so that the data may end within a character.
    """
    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    encoding = codecs.lookup(found["encoding"] or "utf-8")
    refusal = ValueError(
        f"{source}: is a binary file, or text that is not saved as UTF-8, UTF-16 or Windows-1252"
    )
    try:
        text = encoding.incrementaldecoder().decode(data, is_whole)
    except UnicodeError as error:
        raise refusal from error
    if "\0" in text or (encoding.name == "cp1252" and _is_misread(data, text)):
        raise refusal
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined have a mark each. Within a line it may be a token of a vocabulary.
    return re.sub("(?m)^\ufeff+", "", text)


def _is_misread(data: bytes, as_cp1252: str) -> bool:
    """Whether the data is UTF-8 with stray bytes, or in a script such as Cyrillic or Chinese."""
    as_utf8 = data.decode(errors="replace")
    stray_bytes = as_utf8.count("\ufffd")
    utf8_characters = sum(not each.isascii() for each in as_utf8) - stray_bytes
    is_utf8 = utf8_characters > stray_bytes
    return is_utf8 or _FOUR_LETTERS_BEYOND_ASCII.search(as_cp1252) is not None


def read_text(path: Path) -> str:
    return decode_text(path.read_bytes(), path)


def decode_argument(argument: str, source: str) -> str:
    """Decodes text that Python has already read, such as "$(cat prompt.txt)" on a command line."""
    # Python keeps each byte that it could not decode as a lone surrogate.
    return decode_text(argument.encode(errors="surrogateescape"), source)


def read_lines(stream: TextIO, source: str) -> Iterator[str]:
    """Yields each line as soon as it has arrived, since the sender may wait for an answer."""
    buffer = getattr(stream, "buffer", None)
    if stream.isatty() or not isinstance(buffer, io.BufferedIOBase):
        yield from (decode_argument(line, source) for line in stream)
        return
    data, lines_done, has_ended = bytearray(), 0, False
    while not has_ended:
        chunk = buffer.read1(1 << 20)
        data += chunk
        has_ended = not chunk
        if len(data) > _MOST_STREAM_BYTES:
            raise ValueError(f"{source}: is over 100 MB")
        if has_ended or b"\n" in chunk:
            # From the start each time, since that is where the byte-order mark is.
            lines = decode_text(bytes(data), source, has_ended).split("\n")
            complete = lines if has_ended else lines[:-1]
            yield from complete[lines_done:]
            lines_done = len(complete)
