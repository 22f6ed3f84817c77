"""Decodes text as people save and send it: in Unicode, or in Windows-1252."""

import codecs
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import chardet

from vkq_cli.output import CommandError

# Among all encodings, a few words are too little to tell the right one by.
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "cp1252"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
]
# Such as the end of „Gruß“. "Â" and "Ã" are how UTF-8's own accents and signs begin.
_WORD_END = re.compile(r"([Ä-ÿ]|(?<=[A-Z])[ÂÃ])[“”\u2018\u2019«»\u2039\u203a…\u2013—®™²³\xa0\xad]+")
# Four letters with no ASCII among them, as in Cyrillic or Chinese, or Polish "ł" or "ą" in a word.
_ANOTHER_CODE_PAGE = re.compile(r"([^\W\x00-\x7f][^\w\x00-\x7f]*){4}|[a-z]{2}[³¹][a-z]")
_MOST_STREAM_BYTES = 100_000_000


def decode_text(data: bytes, source: object, is_whole: bool = True) -> str:
    """Returns the text with no byte-order mark, and with "\\n" at the end of each line.

    Args:
        source: What to call the data in an error, such as its path.
        is_whole: False if more will follow, so that the data may end within a character.
    """
    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    encoding = codecs.lookup(found["encoding"] or "utf-8")
    refusal = CommandError(
        f"{source}: is a binary file, or text that is not saved as UTF-8, UTF-16 or Windows-1252"
    )
    try:
        text = encoding.incrementaldecoder().decode(data, is_whole)
    except UnicodeError as error:
        raise refusal from error
    if "\0" in text or (encoding.name == "cp1252" and _is_misread(text)):
        raise refusal
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined have a mark each. Within a line it may be a token of a vocabulary.
    return re.sub("(?m)^\ufeff+", "", text)


def _is_misread(text: str) -> bool:
    """Whether text that was read as Windows-1252 shows that it is in another encoding."""
    # UTF-8 with a stray byte. A word's last letter and a quotation mark may be UTF-8 by chance.
    rest = _WORD_END.sub(" ", text).encode("cp1252")
    has_utf8 = re.search(r"[^\x00-\x7f\ufffd]", rest.decode(errors="replace"))
    return bool(has_utf8 or _ANOTHER_CODE_PAGE.search(text))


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
            raise CommandError(f"{source}: is over 100 MB")
        if has_ended or b"\n" in chunk:
            # From the start each time, since that is where the byte-order mark is.
            lines = decode_text(bytes(data), source, has_ended).split("\n")
            complete = lines if has_ended else lines[:-1]
            yield from complete[lines_done:]
            lines_done = len(complete)
