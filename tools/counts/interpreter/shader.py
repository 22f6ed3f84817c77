"""A compute shader as one function of basic blocks, read from SPIRV-Tools' disassembly."""

import subprocess
from dataclasses import dataclass, field
from functools import cache
from math import prod
from typing import NamedTuple

import networkx

from tools.workspace import TOOLCHAIN

# They inline every function, and unroll the loops that ask for it.
_PASSES = ["--freeze-spec-const", "--fold-spec-const-op-composite", "-O"]
_SEQUENCES = ("TypeVector", "TypeMatrix", "TypeArray", "TypeRuntimeArray")


class Instruction(NamedTuple):
    result: str  # such as "%7"; empty if it has none
    op: str  # such as "IAdd"
    words: tuple[str, ...]  # ids start with "%". Of a value, the first is its type.

    @property
    def operands(self) -> tuple[str, ...]:
        """Of an instruction that computes a value."""
        return self.words[1:]


_RETURN = Instruction("", "Return", ())


@dataclass
class Block:
    label: str
    body: list[Instruction] = field(default_factory=list)
    merge: Instruction | None = None  # of a block that opens a loop or a selection
    branch: Instruction = _RETURN

    @property
    def successors(self) -> list[str]:
        labels = self.branch.words if self.branch.op == "Branch" else self.branch.words[1:]
        return [each for each in labels if each.startswith("%")]


class Shader:
    def __init__(self, code: bytes) -> None:
        instructions = [_parsed(line) for line in _disassembly(code).splitlines()]
        self.defined = {each.result: each for each in instructions if each.result}
        self.blocks = _in_structured_order(_blocks_of(instructions))
        # By the id, any member's number, and the decoration's name.
        self.decorations = {e.words[:-1]: e.words[-1] for e in instructions if "Decorate" in e.op}
        self.workgroup = self._workgroup(instructions)
        self.words_in = cache(self._words_in)

    @property
    def threads(self) -> int:
        return prod(self.workgroup)

    def _workgroup(self, instructions: list[Instruction]) -> list[int]:
        for (target, *_), value in self.decorations.items():
            if value == "WorkgroupSize":
                return [self.number(each) for each in self.defined[target].operands]
        mode = next(each for each in instructions if "LocalSize" in " ".join(each.words))
        return [self.number(each) for each in mode.words[2:]]

    def number(self, word: str) -> int:
        """Returns the value of a literal, or of an integer constant."""
        return int(self.defined[word].operands[0] if word.startswith("%") else word)

    def type_of(self, value: str) -> str:
        return self.defined[value].words[0]

    def pointee_of(self, pointer: str) -> str:
        return self.defined[self.type_of(pointer)].words[1]

    def variable_of(self, value: str) -> str:
        """Returns the variable that a pointer points into, or from which an image was loaded."""
        while self.defined[value].op != "Variable":
            value = self.defined[value].operands[0]
        return value

    def storage_of(self, pointer: str) -> str:
        """Returns a storage class. The old form of a storage buffer counts as the new one."""
        variable = self.variable_of(pointer)
        is_buffer = self.decorations.get((self.pointee_of(variable),)) == "BufferBlock"
        return "StorageBuffer" if is_buffer else self.defined[variable].operands[0]

    def is_struct(self, type_id: str) -> bool:
        return self.defined[type_id].op == "TypeStruct"

    def member_type(self, type_id: str, index: int) -> str:
        return self.defined[type_id].words[index if self.is_struct(type_id) else 0]

    def member_types(self, type_id: str) -> list[str]:
        """Returns those of a composite's parts, and none for a scalar."""
        _, op, words = self.defined[type_id]
        if op in _SEQUENCES:
            return [words[0]] * self.number(words[1])
        return list(words) if op == "TypeStruct" else []

    def _words_in(self, type_id: str) -> int:
        """Returns the number of its scalars."""
        return sum(map(self.words_in, self.member_types(type_id))) or 1

    def first_word(self, type_id: str, index: int) -> int:
        """Returns the number of scalars before a composite's part."""
        if self.is_struct(type_id):
            return sum(map(self.words_in, self.member_types(type_id)[:index]))
        return index * self.words_in(self.member_type(type_id, 0))

    def first_byte(self, type_id: str, index: int) -> int:
        """Returns where a composite's part lies in a buffer."""
        if self.is_struct(type_id):
            return int(self.decorations[type_id, str(index), "Offset"])
        stride = self.decorations.get((type_id, "ArrayStride"))
        return index * (int(stride) if stride else self._bytes_in(self.member_type(type_id, 0)))

    def _bytes_in(self, type_id: str) -> int:
        members = self.member_types(type_id)
        return sum(map(self._bytes_in, members)) or int(self.defined[type_id].words[0]) // 8

    def scalar_offsets(self, type_id: str) -> list[int]:
        """Returns where each of a value's scalars lies in a buffer, in bytes from its start."""
        return [
            self.first_byte(type_id, index) + offset
            for index, member in enumerate(self.member_types(type_id))
            for offset in self.scalar_offsets(member)
        ] or [0]

    def holds_integers(self, type_id: str) -> bool:
        """Booleans and pointers count too."""
        _, op, words = self.defined[type_id]
        if op == "TypeStruct" or op in _SEQUENCES:
            return any(map(self.holds_integers, words if op == "TypeStruct" else words[:1]))
        return op in ("TypeInt", "TypeBool", "TypePointer")


def _disassembly(code: bytes) -> str:
    tools = TOOLCHAIN / "bin"
    optimized = subprocess.check_output([tools / "spirv-opt", *_PASSES, "-", "-o", "-"], input=code)
    flags = ["--raw-id", "--no-header", "--no-indent"]
    return subprocess.check_output([tools / "spirv-dis", *flags, "-"], input=optimized).decode()


def _parsed(line: str) -> Instruction:
    words = line.split()
    result, (op, *rest) = (words[0], words[2:]) if line.startswith("%") else ("", words)
    return Instruction(result, op.removeprefix("Op"), tuple(rest))


def _blocks_of(instructions: list[Instruction]) -> list[Block]:
    blocks: list[Block] = []
    for each in instructions:
        if each.op == "Label":
            blocks.append(Block(each.result))
        elif each.op in ("LoopMerge", "SelectionMerge"):
            blocks[-1].merge = each
        elif each.op in ("Branch", "BranchConditional", "Switch"):
            blocks[-1].branch = each
        elif blocks and each.op not in ("Return", "Unreachable", "FunctionEnd", "Variable"):
            blocks[-1].body.append(each)
    return blocks


def _in_structured_order(blocks: list[Block]) -> list[Block]:
    """Orders them so that a loop or a selection lies whole between its header and its merge."""
    flow = networkx.DiGraph()
    flow.add_node(blocks[0].label)
    for block in blocks:
        ends = [each for each in block.merge.words if each[0] == "%"] if block.merge else []
        # A depth-first search is done first with what it visits first, and that then comes last.
        flow.add_edges_from((block.label, each) for each in [*ends, *block.successors[::-1]])
    by_label = {block.label: block for block in blocks}
    return [by_label[each] for each in networkx.dfs_postorder_nodes(flow, blocks[0].label)][::-1]
