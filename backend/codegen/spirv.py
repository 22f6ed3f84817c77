"""Reads and writes SPIR-V's instruction stream."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from vkq.backend.codegen.spirv_numbers import Op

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
