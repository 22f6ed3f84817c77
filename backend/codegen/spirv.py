"""Reads and writes SPIR-V's instruction stream. The numbers are its specification's."""

import struct
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple


class Op(IntEnum):
    SOURCE_CONTINUED = 2
    SOURCE = 3
    SOURCE_EXTENSION = 4
    NAME = 5
    MEMBER_NAME = 6
    STRING = 7
    LINE = 8
    EXT_INST = 12
    CAPABILITY = 17
    TYPE_INT = 21
    TYPE_FLOAT = 22
    TYPE_VECTOR = 23
    TYPE_ARRAY = 28
    TYPE_STRUCT = 30
    TYPE_POINTER = 32
    CONSTANT = 43
    SPEC_CONSTANT_TRUE = 48
    SPEC_CONSTANT_FALSE = 49
    SPEC_CONSTANT = 50
    SPEC_CONSTANT_COMPOSITE = 51
    SPEC_CONSTANT_OP = 52
    FUNCTION = 54
    FUNCTION_PARAMETER = 55
    FUNCTION_END = 56
    FUNCTION_CALL = 57
    VARIABLE = 59
    DECORATE = 71
    MEMBER_DECORATE = 72
    COMPOSITE_EXTRACT = 81
    S_NEGATE = 126
    I_ADD = 128
    I_SUB = 130
    I_MUL = 132
    U_DIV = 134
    S_MUL_EXTENDED = 152
    LABEL = 248
    RETURN_VALUE = 254
    NO_LINE = 317
    MODULE_PROCESSED = 330


class Decoration(IntEnum):
    SPEC_ID = 1
    NON_WRITABLE = 24
    BINDING = 33
    OFFSET = 35
    NO_CONTRACTION = 42  # GLSL's `precise`


class StorageClass(IntEnum):
    UNIFORM = 2
    WORKGROUP = 4
    FUNCTION = 7
    PUSH_CONSTANT = 9


SHADER_CAPABILITY = 1  # the one that every device has

ARITHMETIC = {Op.EXT_INST, *range(Op.S_NEGATE, Op.S_MUL_EXTENDED + 1)}
DEBUG = {*range(Op.SOURCE_CONTINUED, Op.LINE + 1), Op.NO_LINE, Op.MODULE_PROCESSED}


class Header(NamedTuple):
    magic: int
    version: int
    generator: int
    bound: int  # every id is below this
    reserved: int


class Instruction(NamedTuple):
    opcode: int
    operands: tuple[int, ...]

    @property
    def result_type(self) -> int:
        """Of an instruction that computes a value."""
        return self.operands[0]

    @property
    def result(self) -> int:
        """Of an instruction that computes a value."""
        return self.operands[1]


def parse(code: bytes) -> tuple[Header, list[Instruction]]:
    words = struct.unpack(f"<{len(code) // 4}I", code)
    at = len(Header._fields)
    header, instructions = Header(*words[:at]), []
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        instructions.append(Instruction(opcode, words[at + 1 : at + length]))
        at += length
    return header, instructions


def assemble(header: Header, instructions: Iterable[Instruction]) -> bytes:
    words = list(header)
    for opcode, operands in instructions:
        words += [(len(operands) + 1) << 16 | opcode, *operands]
    return struct.pack(f"<{len(words)}I", *words)


def text(words: tuple[int, ...]) -> str:
    return struct.pack(f"<{len(words)}I", *words).split(b"\0")[0].decode()
