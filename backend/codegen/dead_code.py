"""Takes out of a kernel what no dispatch of a plan can run."""

import ctypes
from functools import lru_cache

from vkq._format.installed import runtime_library
from vkq.backend.codegen import spirv
from vkq.backend.codegen.spirv import Instruction
from vkq.backend.codegen.spirv_numbers import Op

_CONSTANTS = (Op.CONSTANT, Op.CONSTANT_COMPOSITE, Op.SPEC_CONSTANT_OP)


@lru_cache(maxsize=256)
def live_code(code: bytes, specializations: frozenset[tuple[int, ...]]) -> bytes:
    """Returns the kernel without the functions that none of the specializations calls.

    The runtime's own analysis finds them, so a driver gets the same instructions as without this.
    """
    prune = runtime_library().vkq_private_kernel_for_file
    prune.restype = ctypes.c_void_p
    words, lists = ctypes.c_size_t(len(code) // 4), len(specializations)
    constants = [value for each in specializations for value in each]
    given = (ctypes.c_uint32 * len(constants))(*constants)
    counts = map(ctypes.c_size_t, (len(constants) // lists, lists))
    address = prune(code, ctypes.byref(words), given, *counts)
    if not address:
        raise RuntimeError(runtime_library().vkq_last_error().decode())
    return _tidied(ctypes.string_at(address, 4 * words.value))


@lru_cache(maxsize=256)
def _tidied(code: bytes) -> bytes:
    header, instructions = spirv.parse(code)
    first = next(i for i, each in enumerate(instructions) if each.opcode == Op.FUNCTION)
    declarations, functions = instructions[:first], instructions[first:]
    return spirv.assemble(header, without_unused_constants(declarations, functions) + functions)


def without_unused_constants(
    declarations: list[Instruction], code: list[Instruction]
) -> list[Instruction]:
    """Most belonged to functions that were dropped. A literal that looks like an id keeps one."""
    others = [each for each in declarations if each.opcode not in _CONSTANTS]
    used = {word for each in others + code for word in each.operands}
    kept = []
    for each in reversed(declarations):  # a constant is made only of earlier ones
        if each.opcode not in _CONSTANTS or each.result in used:
            used.update(each.operands)
            kept.append(each)
    return kept[::-1]
