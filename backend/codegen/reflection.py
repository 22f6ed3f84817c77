"""The compiled kernels, and what their SPIR-V says about their interfaces."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

from vkq.backend.codegen import spirv
from vkq.backend.codegen.spirv_numbers import Decoration, Op, StorageClass
from vkq.backend.native import built_file

WORKGROUP_SIZE_ID = 0  # the specialization constant that thread.glsl declares

# A number that follows from the specialization constants, which are given by their ids.
_Specialized: TypeAlias = Callable[[Sequence[int]], int]
_INTEGER_OPS: dict[int, Callable[..., int]] = {
    Op.I_ADD: operator.add,
    Op.I_SUB: operator.sub,
    Op.I_MUL: operator.mul,
    Op.U_DIV: operator.floordiv,
    Op.U_GREATER_THAN: operator.gt,
    Op.SELECT: lambda condition, chosen, otherwise: chosen if condition else otherwise,
}


@dataclass(frozen=True)
class Slot:
    """A binding."""

    name: str
    uniform: bool
    writes: bool
    texel_words: int = 0  # of one texel, if it is a texel buffer


class Member(NamedTuple):
    first_word: int
    words: int
    is_float: bool  # otherwise its scalars are integers


@dataclass(frozen=True)
class Block:
    """The push constants or the uniform block, as 32-bit words."""

    members: dict[str, Member]

    @property
    def words(self) -> int:
        return max((each.first_word + each.words for each in self.members.values()), default=0)


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    code: bytes  # without debug names
    capabilities: frozenset[int]
    slots: tuple[Slot, ...]
    constant_ids: dict[str, int]  # without the workgroup size
    push: Block
    uniform: Block
    shared_words: _Specialized


@cache
def kernel_code(name: str) -> bytes:
    return built_file(f"kernels/{name}.spv").read_bytes()


@cache
def is_built(name: str) -> bool:
    """An old shader compiler cannot build every kernel."""
    return (built_file("kernels") / f"{name}.spv").exists()


@cache
def load_kernel(name: str) -> Kernel:
    header, instructions = spirv.parse(kernel_code(name))
    module = _Module(instructions)
    return Kernel(
        name=name,
        code=spirv.assemble(header, (i for i in instructions if i.opcode not in spirv.DEBUG)),
        capabilities=frozenset(capability for (capability,) in module.each(Op.CAPABILITY)),
        slots=module.slots(),
        constant_ids=module.constant_ids(),
        push=module.block(StorageClass.PUSH_CONSTANT),
        uniform=module.block(StorageClass.UNIFORM),
        shared_words=module.shared_words,
    )


class _Module:
    def __init__(self, instructions: Sequence[spirv.Instruction]) -> None:
        self._operands: dict[int, list[tuple[int, ...]]] = defaultdict(list)
        for opcode, operands in instructions:
            self._operands[opcode].append(operands)
        self._names = {o[0]: spirv.text(o[1:]) for o in self.each(Op.NAME)}
        self._member_names = {o[:2]: spirv.text(o[2:]) for o in self.each(Op.MEMBER_NAME)}
        # By (id, decoration) and by (struct, member, decoration).
        self._decorations = {o[:2]: o[-1] for o in self.each(Op.DECORATE)}
        self._member_decorations = {o[:3]: o[-1] for o in self.each(Op.MEMBER_DECORATE)}
        # By id: the opcode, and the operands that follow the id.
        types = Op.TYPE_FLOAT, Op.TYPE_VECTOR, Op.TYPE_ARRAY, Op.TYPE_STRUCT, Op.TYPE_POINTER
        constants = Op.CONSTANT, Op.SPEC_CONSTANT, Op.SPEC_CONSTANT_COMPOSITE, Op.SPEC_CONSTANT_OP
        self._types = {o[0]: (op, o[1:]) for op in types for o in self.each(op)}
        self._constants = {o[1]: (op, o[2:]) for op in constants for o in self.each(op)}

    def each(self, opcode: Op) -> list[tuple[int, ...]]:
        """The operands of every such instruction."""
        return self._operands[opcode]

    def constant_ids(self) -> dict[str, int]:
        return {
            self._names[target]: constant_id
            for (target, decoration), constant_id in self._decorations.items()
            if decoration == Decoration.SPEC_ID and constant_id != WORKGROUP_SIZE_ID
        }

    def slots(self) -> tuple[Slot, ...]:
        slots: dict[int, Slot] = {}
        for variable, struct, storage_class in self._variables():
            binding = self._decorations.get((variable, Decoration.BINDING))
            if binding is None:
                continue
            uniform = storage_class == StorageClass.UNIFORM
            read_only = uniform or (struct, 0, Decoration.NON_WRITABLE) in self._member_decorations
            # One binding may be declared several times, as NAME_as_words and so on.
            name = self._names[struct].split("_as_")[0]
            writes = not read_only or (binding in slots and slots[binding].writes)
            slots[binding] = Slot(name, uniform, writes)
        return tuple(slots[binding] for binding in range(len(slots)))

    def block(self, wanted: StorageClass) -> Block:
        members = {}
        for _, struct, storage_class in self._variables():
            if storage_class != wanted:
                continue
            _, member_types = self._types[struct]
            for i, member_type in enumerate(member_types):
                offset = self._member_decorations[struct, i, Decoration.OFFSET]
                words, is_float = self._words(member_type, ()), self._holds_floats(member_type)
                members[self._member_names[struct, i]] = Member(offset // 4, words, is_float)
        return Block(members)

    def shared_words(self, specialization: Sequence[int]) -> int:
        shared = (t for _, t, where in self._variables() if where == StorageClass.WORKGROUP)
        return sum(self._words(type_id, specialization) for type_id in shared)

    def _variables(self) -> Iterator[tuple[int, int, int]]:
        """Each one's id, type and storage class, leaving out the locals of functions."""
        for pointer, variable, storage_class, *_ in self.each(Op.VARIABLE):
            if storage_class != StorageClass.FUNCTION:
                _, (_, pointee) = self._types[pointer]
                yield variable, pointee, storage_class

    def _words(self, type_id: int, specialization: Sequence[int]) -> int:
        opcode, operands = self._types.get(type_id, (Op.TYPE_INT, ()))
        if opcode == Op.TYPE_STRUCT:
            return sum(self._words(member, specialization) for member in operands)
        if opcode not in (Op.TYPE_VECTOR, Op.TYPE_ARRAY):
            return 1
        element, length = operands
        count = length if opcode == Op.TYPE_VECTOR else self._evaluate(length, specialization)
        return count * self._words(element, specialization)

    def _holds_floats(self, type_id: int) -> bool:
        opcode, operands = self._types.get(type_id, (Op.TYPE_INT, ()))
        if opcode in (Op.TYPE_VECTOR, Op.TYPE_ARRAY):
            return self._holds_floats(operands[0])
        return opcode == Op.TYPE_FLOAT

    def _evaluate(self, constant: int, specialization: Sequence[int]) -> int:
        """An array's length, such as `gl_WorkGroupSize.x * ROWS`."""
        opcode, operands = self._constants[constant]
        if opcode == Op.CONSTANT:
            return operands[0]
        if opcode == Op.SPEC_CONSTANT:
            return specialization[self._decorations[constant, Decoration.SPEC_ID]]
        function, *terms = operands
        if function == Op.COMPOSITE_EXTRACT:
            composite, index = terms
            _, components = self._constants[composite]
            return self._evaluate(components[index], specialization)
        if function not in _INTEGER_OPS:
            raise NotImplementedError("an array's length may use only +, -, *, /, > and ?:")
        return _INTEGER_OPS[function](*(self._evaluate(term, specialization) for term in terms))
