"""Gives a kernel's `program` function a body that computes one formula. See program.glsl.

A formula in specialization constants would make every driver compile each function at each step,
only to discard nearly all of them.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from vkq.backend.codegen import spirv
from vkq.backend.codegen.reflection import Kernel, kernel_code, reflect
from vkq.backend.codegen.spirv import Instruction
from vkq.backend.ir.sizes import Size
from vkq.backend.ir.terms import Call, Literal, Term, nodes

MAX_LITERALS = 32

# A function and the indices of its arguments among the parameters and the earlier steps. The step
# "literal" has the literal's number instead.
_Step: TypeAlias = tuple[str, tuple[int, ...]]
_PARAMETERS = 5


@dataclass(frozen=True)
class Program:
    kernel: Kernel
    literals: list[Size]


def link(name: str, term: Term, parameters: Sequence[Term]) -> Program:
    places = {parameter: i for i, parameter in enumerate(parameters)}
    steps: list[_Step] = []
    literals: list[Size] = []
    for part in nodes(term):
        if isinstance(part, Literal):
            steps.append(("literal", (len(literals),)))
            literals.append(part.word)
        elif isinstance(part, Call):
            steps.append((part.function, tuple(places[each] for each in part.arguments)))
        else:
            continue
        places[part] = _PARAMETERS + len(steps) - 1
    assert len(literals) <= MAX_LITERALS
    return Program(_link(name, tuple(steps), places[term]), literals)


@cache
def _link(name: str, steps: tuple[_Step, ...], result: int) -> Kernel:
    header, instructions = spirv.parse(kernel_code(name))
    ids = {
        spirv.text(i.operands[1:]).split("(")[0]: i.operands[0]
        for i in instructions
        if i.opcode == spirv.NAME
    }
    start = next(n for n, i in enumerate(instructions) if i.opcode == spirv.FUNCTION)
    head, functions = instructions[:start], _functions(instructions[start:])
    unsigned = next(i.operands[0] for i in head if i.opcode == spirv.INT and i.operands[2] == 0)

    body = functions[ids["program"]][: 2 + _PARAMETERS]  # up to its first label
    vector, values = body[0].operands[0], [i.operands[1] for i in body[1:-1]]
    bound = header[3]
    for function, arguments in steps:
        if function == "literal":
            head.append(Instruction(spirv.CONSTANT, (unsigned, bound + 1, *arguments)))
        passed = [bound + 1] if function == "literal" else [values[a] for a in arguments]
        body.append(Instruction(spirv.CALL, (vector, bound, ids[f"op_{function}"], *passed)))
        values.append(bound)
        bound += 2
    ending = [Instruction(spirv.RETURN_VALUE, (values[result],)), Instruction(spirv.END, ())]
    functions[ids["program"]] = body + ending

    code = _reachable(functions, ids["main"])
    defined = {i.operands[1] for i in code if i.opcode in spirv.ARITHMETIC}
    head = [i for i in head if not _marks_precise(i) or i.operands[0] in defined]
    words = struct.pack("<5I", *header[:3], bound, 0)
    return reflect(name, words + spirv.assemble(head + code))


def _functions(instructions: list[Instruction]) -> dict[int, list[Instruction]]:
    functions: dict[int, list[Instruction]] = {}
    for instruction in instructions:
        if instruction.opcode == spirv.FUNCTION:
            current = functions[instruction.operands[1]] = []
        current.append(instruction)
    return functions


def _reachable(functions: dict[int, list[Instruction]], main: int) -> list[Instruction]:
    found = [main]
    for function in found:
        called = (i.operands[2] for i in functions[function] if i.opcode == spirv.CALL)
        found += [each for each in dict.fromkeys(called) if each not in found]
    return [instruction for function in found for instruction in functions[function]]


def _marks_precise(instruction: Instruction) -> bool:
    return instruction.opcode == spirv.DECORATE and instruction.operands[1] == spirv.NO_CONTRACTION
