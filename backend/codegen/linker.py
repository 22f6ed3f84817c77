"""Gives a kernel's `program` function a body that computes one formula. See program.glsl.

    maximum(add(computed, %0), 0.0)    ->    uvec4 program(p0, p1, ...) {
                                               return op_maximum(op_add(p0, p1), op_literal(0));
                                             }

The op_ functions are compiled with the kernel, and those that the formula does not call are
dropped. A formula in specialization constants would make every driver compile each function at
each position, only to discard nearly all of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from typing import NamedTuple

from vkq.backend.codegen import spirv
from vkq.backend.codegen.dead_code import without_unused_constants
from vkq.backend.codegen.reflection import Kernel, kernel_code, load_kernel
from vkq.backend.codegen.spirv import Instruction
from vkq.backend.codegen.spirv_numbers import Decoration, Op
from vkq.backend.ir.sizes import Size
from vkq.backend.ir.terms import Call, Literal, Term, nodes

MAX_OPERANDS = 5  # the parameters of program()
MAX_LITERALS = 32


@dataclass(frozen=True)
class Linked:
    kernel: Kernel
    # Literals are parameters of the dispatch, so formulas that differ only in them share a kernel.
    literals: list[Size]


class _Statement(NamedTuple):
    """One call in the body. Values are numbered: first the parameters, then the statements."""

    function: str
    arguments: tuple[int, ...]  # for "literal", the literal's number instead


def link(name: str, term: Term, parameters: Sequence[Term]) -> Linked:
    """`parameters` are the parts of the term that the kernel passes in, in its order."""
    numbers = {parameter: i for i, parameter in enumerate(parameters)}
    statements: list[_Statement] = []
    literals: list[Size] = []
    for part in nodes(term):
        if isinstance(part, Literal):
            statements.append(_Statement("literal", (len(literals),)))
            literals.append(part.word)
        elif isinstance(part, Call):
            statements.append(_Statement(part.function, tuple(numbers[a] for a in part.arguments)))
        else:
            continue
        numbers[part] = MAX_OPERANDS + len(statements) - 1
    assert len(literals) <= MAX_LITERALS
    return Linked(_link(name, tuple(statements), numbers[term]), literals)


@dataclass(frozen=True)
class _Library:
    """A kernel as it was compiled."""

    header: spirv.Header
    declarations: list[Instruction]  # all that comes before the first function
    functions: dict[int, list[Instruction]]
    ids: dict[str, int]  # by name
    uint_type: int


@cache
def _library(name: str) -> _Library:
    header, instructions = spirv.parse(kernel_code(name))
    declarations: list[Instruction] = []
    functions: dict[int, list[Instruction]] = {}
    ids, current = {}, declarations
    for each in instructions:
        if each.opcode == Op.NAME:
            # A function's name goes on with its signature, as in "op_add(vu4;vu4;".
            ids[spirv.text(each.operands[1:]).partition("(")[0]] = each.operands[0]
        if each.opcode == Op.FUNCTION:
            current = functions[each.result] = []
        if each.opcode not in spirv.DEBUG:
            current.append(each)
    integers = (each.operands for each in declarations if each.opcode == Op.TYPE_INT)
    uint_type = next(type_id for type_id, _width, signed in integers if not signed)
    return _Library(header, declarations, functions, ids, uint_type)


@cache
def _link(name: str, statements: tuple[_Statement, ...], returned: int) -> Kernel:
    library = _library(name)
    new_ids = count(library.header.bound)
    placeholder = library.functions[library.ids["program"]]
    first_label = next(i for i, each in enumerate(placeholder) if each.opcode == Op.LABEL)
    body, constants = placeholder[: first_label + 1], []
    values = [each.result for each in body if each.opcode == Op.FUNCTION_PARAMETER]
    for function, arguments in statements:
        result, constant = next(new_ids), next(new_ids)
        if function == "literal":
            constants.append(Instruction(Op.CONSTANT, (library.uint_type, constant, *arguments)))
        passed = [constant] if function == "literal" else [values[each] for each in arguments]
        callee = library.ids[f"op_{function}"]
        body.append(Instruction(Op.FUNCTION_CALL, (body[0].result_type, result, callee, *passed)))
        values.append(result)
    body += [Instruction(Op.RETURN_VALUE, (values[returned],)), Instruction(Op.FUNCTION_END, ())]

    code = _reachable(library.functions | {library.ids["program"]: body}, library.ids["main"])
    declarations = _without_stray_decorations(library.declarations, code)
    declarations = without_unused_constants(declarations, code)
    header = library.header._replace(bound=next(new_ids))
    return replace(load_kernel(name), code=spirv.assemble(header, declarations + constants + code))


def _reachable(functions: dict[int, list[Instruction]], main: int) -> list[Instruction]:
    found = [main]
    for function in found:  # it grows meanwhile
        calls = (each.operands for each in functions[function] if each.opcode == Op.FUNCTION_CALL)
        callees = dict.fromkeys(callee for _type, _result, callee, *_ in calls)
        found += [callee for callee in callees if callee not in found]
    return [instruction for function in found for instruction in functions[function]]


def _without_stray_decorations(
    declarations: list[Instruction], code: list[Instruction]
) -> list[Instruction]:
    """`precise` decorates single instructions, some of which went with their functions."""
    remaining = {each.result for each in code if each.opcode in spirv.ARITHMETIC}

    def is_stray(declaration: Instruction) -> bool:
        if declaration.opcode != Op.DECORATE:
            return False
        target, decoration, *_ = declaration.operands
        return decoration == Decoration.NO_CONTRACTION and target not in remaining

    return [each for each in declarations if not is_stray(each)]
