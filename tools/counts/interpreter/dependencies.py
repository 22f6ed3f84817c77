"""Finds a shader's accesses to memory, and the values on which they and its branches depend."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tools.counts.interpreter.shader import Instruction, Shader

# Their integer results come from a tensor's data, and so count as zero.
_READS_DATA = re.compile(
    r"F(Ord|Unord|rexp)|ConvertF|Is(Nan|Inf)|[SU]+Dot|Pack|Atomic|GroupNonUniform|Image(Fetch|Read)"
    r"|CooperativeMatrix|Undef|ConstantNull"
)
OWN_MEMORY = ("Function", "Private", "Input", "Workgroup")


class Access(NamedTuple):
    """Of a storage buffer or an image."""

    slot: int
    where: str  # the id of a pointer, or of a texel's coordinates
    writes: bool


def name_of(instruction: Instruction) -> str:
    """Returns its operation's, or that of the function of GLSL.std.450 that it calls."""
    return instruction.operands[1] if instruction.op == "ExtInst" else instruction.op


def inputs_of(instruction: Instruction) -> list[str]:
    if instruction.op == "Phi":
        return list(instruction.operands[::2])
    operands = instruction.operands[2:] if instruction.op == "ExtInst" else instruction.operands
    return [each for each in operands if each.startswith("%")]


def counts_as_zero(shader: Shader, instruction: Instruction) -> bool:
    is_data = _READS_DATA.match(name_of(instruction)) is not None
    return is_data or not shader.holds_integers(instruction.words[0])


def pointer_in(instruction: Instruction) -> str | None:
    """Returns the pointer through which it loads or stores."""
    if instruction.op in ("Store", "AtomicStore"):
        return instruction.words[0]
    loads = re.match("Load|Atomic|CooperativeMatrixLoad", instruction.op)
    return instruction.operands[0] if loads else None


def access_in(shader: Shader, instruction: Instruction) -> Access | None:
    if instruction.op in ("ImageFetch", "ImageRead", "ImageWrite"):
        image, where = (instruction.operands if instruction.result else instruction.words)[:2]
        variable = shader.variable_of(image)
    elif (pointer := pointer_in(instruction)) and shader.storage_of(pointer) == "StorageBuffer":
        variable, where = shader.variable_of(pointer), pointer
    else:
        return None
    return Access(int(shader.decorations[variable, "Binding"]), where, not instruction.result)


def loads_memory(shader: Shader, instruction: Instruction) -> bool:
    """Returns whether it reads a storage buffer, an image or shared memory."""
    pointer = pointer_in(instruction)
    is_shared = pointer is not None and shader.storage_of(pointer) == "Workgroup"
    return bool(instruction.result) and (is_shared or access_in(shader, instruction) is not None)


class Dependencies:
    def __init__(self, shader: Shader) -> None:
        self._shader = shader
        self._stores: dict[str, list[Instruction]] = defaultdict(list)  # by their variable
        for block in shader.blocks:
            for each in block.body:
                if each.op == "Store":
                    self._stores[shader.variable_of(each.words[0])].append(each)

    def of_branches_and_addresses(self) -> set[str]:
        shader = self._shader
        conditions = [b.branch.words[0] for b in shader.blocks if len(b.successors) > 1]
        accesses = (access_in(shader, each) for block in shader.blocks for each in block.body)
        return self.of([*conditions, *(each.where for each in accesses if each)])

    def of(self, values: Iterable[str]) -> set[str]:
        """Returns these values and all that they depend on. A variable depends on its stores."""
        shader, found, waiting = self._shader, set(), list(values)
        while waiting:
            value = waiting.pop()
            if value in found:
                continue
            found.add(value)
            instruction = shader.defined[value]
            if counts_as_zero(shader, instruction):
                continue
            waiting += inputs_of(instruction)
            if instruction.op == "Variable" and shader.storage_of(value) in OWN_MEMORY:
                waiting += [word for store in self._stores[value] for word in store.words[:2]]
        return found
