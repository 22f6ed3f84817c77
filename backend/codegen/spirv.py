"""Reads and writes SPIR-V's instruction stream. The numbers are its specification's."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

# Opcodes
NAME, MEMBER_NAME, CAPABILITY = 5, 6, 17
INT, VECTOR, ARRAY, STRUCT, POINTER, CONSTANT = 21, 23, 28, 30, 32, 43
SPEC_TRUE, SPEC_FALSE, SPEC_CONSTANT = 48, 49, 50
FUNCTION, END, CALL, VARIABLE, DECORATE, MEMBER_DECORATE = 54, 56, 57, 59, 71, 72
RETURN_VALUE = 254
ARITHMETIC = {12, *range(126, 153)}
DEBUG = {2, 3, 4, NAME, MEMBER_NAME, 7, 8, 317, 330}
# Decorations
SPEC_ID, NON_WRITABLE, BINDING, OFFSET, NO_CONTRACTION = 1, 24, 33, 35, 42
# Storage classes
UNIFORM, WORKGROUP, PUSH_CONSTANT = 2, 4, 9

HEADER_WORDS = 5


class Instruction(NamedTuple):
    opcode: int
    operands: tuple[int, ...]


def parse(code: bytes) -> tuple[tuple[int, ...], list[Instruction]]:
    """The header's words and the instructions."""
    words = struct.unpack(f"<{len(code) // 4}I", code)
    instructions, at = [], HEADER_WORDS
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        instructions.append(Instruction(opcode, words[at + 1 : at + length]))
        at += length
    return words[:HEADER_WORDS], instructions


def assemble(instructions: Iterable[Instruction]) -> bytes:
    words = [w for code, rest in instructions for w in ((len(rest) + 1) << 16 | code, *rest)]
    return struct.pack(f"<{len(words)}I", *words)


def text(words: tuple[int, ...]) -> str:
    return struct.pack(f"<{len(words)}I", *words).split(b"\0")[0].decode()
