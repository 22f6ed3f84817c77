"""Text as people save it and send it."""

import io
import os

import pytest

from vkq._files.text import decode_argument, decode_text, read_lines

SHORT = ["é", "un café", "it\u2019s", "“hello”", "naïve", "¿Qué tal?", "5 €", "½ cup", "Größe"]
MARKED = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_a_few_words(encoding):
    assert [decode_text(each.encode(encoding), "prompt") for each in SHORT] == SHORT


@pytest.mark.parametrize("encoding", MARKED)
def test_a_byte_order_mark_and_line_ends_do_not_show(encoding):
    assert decode_text("\ufeff你好\r\nжизнь\r".encode(encoding), "notes") == "你好\nжизнь\n"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_one_accent_at_the_end_of_a_long_text(encoding):
    text = "plain words " * 100_000 + "in a café."
    assert decode_text(text.encode(encoding), "notes") == text


@pytest.mark.parametrize(
    "data", [bytes(range(256)), "Добрый день, мир".encode("cp1251"), "été".encode("utf-16")[:-1]]
)
def test_what_cannot_be_decoded_is_named(data):
    with pytest.raises(ValueError, match=r"^notes\.txt: is a binary file, or text that"):
        decode_text(data, "notes.txt")


@pytest.mark.parametrize(
    "text",
    [
        "Il a été créé à «\xa0l\u2019été\xa0»\xa0!",
        "„Gruß“, ich weiß… 5 m³, die größte",
        "«¿Él está aquí?» ¡Sí…!",
        "A ação, “AMANHÃ” e “você”",
        "Það er óþægilegt að þýða þjóðþing",
    ],
)
def test_western_text(text):
    assert decode_text(text.encode("cp1252"), "notes") == text


@pytest.mark.parametrize(
    "data",
    [
        "It\u2019s here. ".encode() * 20 + b"\xe9 x",
        "déjà vu ".encode() + b"caf\xe9 x",
        "Translate to English: Доброе утро".encode("cp1251"),
        "你好世界".encode("gbk"),
        "こんにちは、みなさんお元気ですか".encode("shift_jis"),
    ],
)
def test_other_encodings_are_not_taken_for_windows_1252(data):
    with pytest.raises(ValueError, match="not saved as UTF-8"):
        decode_text(data, "notes")


def test_an_argument_that_a_shell_has_read_from_a_file():
    for encoding in ["cp1252", "utf-8-sig"]:
        assert decode_argument(os.fsdecode("un café".encode(encoding)), "prompt") == "un café"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_a_line_of_a_pipe_arrives_before_the_next_is_sent(encoding):
    reading, writing = os.pipe()
    with open(reading) as stream, open(writing, "w", encoding=encoding, newline="\r\n") as sender:
        lines = read_lines(stream, "standard input")
        for line in ["hello", "un café", "“oui”"]:
            print(line, file=sender, flush=True)
            assert next(lines) == line


def test_joined_files_lose_each_of_their_marks():
    stream = io.TextIOWrapper(io.BytesIO("a\n".encode("utf-8-sig") + "b".encode("utf-8-sig")))
    assert list(read_lines(stream, "standard input")) == ["a", "b"]
    assert decode_text("a\r\n".encode("utf-16") * 2, "notes") == "a\na\n"
    assert decode_text('{"\ufeff": 1}'.encode(), "vocab.json") == '{"\ufeff": 1}'


def test_an_endless_line_is_refused():
    with open("/dev/zero") as stream, pytest.raises(ValueError, match="is over 100 MB"):
        next(read_lines(stream, "standard input"))
