"""The compiled kernels, and what their SPIR-V says about their interfaces."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

from vkq.backend.codegen import spirv
from vkq.backend.native import built_file

SHADER_CAPABILITY = 1


@dataclass(frozen=True)
class Slot:
    name: str
    uniform: bool
    writes: bool


@dataclass(frozen=True)
class Block:
    """A block of 32-bit words: each member's name and first word."""

    members: dict[str, int]
    words: int


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    code: bytes  # without debug names
    capabilities: frozenset[int]
    slots: tuple[Slot, ...]
    constant_ids: dict[str, int]
    constant_defaults: tuple[int, ...]  # by id; 0 is the workgroup size
    push: Block
    uniform: Block
    # Per shared variable: its words, times the specialization constants with these ids.
    shared: tuple[tuple[int, tuple[int, ...]], ...]


@cache
def kernel_code(name: str) -> bytes:
    return built_file(f"kernels/{name}.spv").read_bytes()


@cache
def load_kernel(name: str) -> Kernel:
    return reflect(name, kernel_code(name))


class _Module:
    def __init__(self, code: bytes) -> None:
        _, instructions = spirv.parse(code)
        self.operands: dict[int, list[tuple[int, ...]]] = defaultdict(list)
        for opcode, operands in instructions:
            self.operands[opcode].append(operands)
        kept = (each for each in instructions if each.opcode not in spirv.DEBUG)
        self.stripped = code[: 4 * spirv.HEADER_WORDS] + spirv.assemble(kept)
        self.names = {o[0]: spirv.text(o[1:]) for o in self.operands[spirv.NAME]}
        self.member_names = {o[:2]: spirv.text(o[2:]) for o in self.operands[spirv.MEMBER_NAME]}
        self.decorations = {o[:2]: o[-1] for o in self.operands[spirv.DECORATE]}
        self.member_decorations = {o[:3]: o[-1] for o in self.operands[spirv.MEMBER_DECORATE]}
        self.types = {
            o[0]: o[1:]
            for op in (spirv.VECTOR, spirv.ARRAY, spirv.STRUCT)
            for o in self.operands[op]
        }
        self.vectors = {o[0] for o in self.operands[spirv.VECTOR]}
        self.literals = {o[1]: o[2] for o in self.operands[spirv.CONSTANT]}
        pointees = {o[0]: o[2] for o in self.operands[spirv.POINTER]}
        self.variables = [(o[1], pointees[o[0]], o[2]) for o in self.operands[spirv.VARIABLE]]

    def size(self, type_id: int) -> tuple[int, tuple[int, ...]]:
        """The words of a scalar, vector or array, and the specialization ids that multiply them."""
        if type_id not in self.types:
            return 1, ()
        element, length = self.types[type_id]
        words, ids = self.size(element)
        if type_id in self.vectors:
            return words * length, ids
        if length in self.literals:
            return words * self.literals[length], ids
        # An array as long as the workgroup has a derived constant for its length.
        return words, (*ids, self.decorations.get((length, spirv.SPEC_ID), 0))

    def block(self, storage_class: int) -> Block:
        members, words = {}, 0
        for _, type_id, found in self.variables:
            for i, member in enumerate(self.types[type_id] if found == storage_class else ()):
                first = self.member_decorations[type_id, i, spirv.OFFSET] // 4
                members[self.member_names[type_id, i]] = first
                words = max(words, first + self.size(member)[0])
        return Block(members, words)

    def slots(self) -> tuple[Slot, ...]:
        slots: dict[int, Slot] = {}
        for variable, type_id, storage_class in self.variables:
            binding = self.decorations.get((variable, spirv.BINDING))
            if binding is not None:
                uniform = storage_class == spirv.UNIFORM
                writes = (
                    not uniform and (type_id, 0, spirv.NON_WRITABLE) not in self.member_decorations
                )
                # One binding may be declared several times, as NAME_as_words and so on.
                name = self.names[type_id].split("_as_")[0]
                slots[binding] = Slot(name, uniform, writes or slots.get(binding, _NONE).writes)
        return tuple(slots[binding] for binding in range(len(slots)))


_NONE = Slot("", uniform=False, writes=False)


def reflect(name: str, code: bytes) -> Kernel:
    module = _Module(code)
    values = {o[1]: o[2] for o in module.operands[spirv.SPEC_CONSTANT]}
    values |= {o[1]: 1 for o in module.operands[spirv.SPEC_TRUE]}
    values |= {o[1]: 0 for o in module.operands[spirv.SPEC_FALSE]}
    ids = {result: module.decorations[result, spirv.SPEC_ID] for result in values}
    defaults = {ids[result]: value for result, value in values.items()}
    return Kernel(
        name=name,
        code=module.stripped,
        capabilities=frozenset(o[0] for o in module.operands[spirv.CAPABILITY]),
        slots=module.slots(),
        constant_ids={module.names[r]: i for r, i in ids.items() if r in module.names},
        constant_defaults=tuple(defaults.get(i, 0) for i in range(max(defaults) + 1)),
        push=module.block(spirv.PUSH_CONSTANT),
        uniform=module.block(spirv.UNIFORM),
        shared=tuple(
            module.size(t) for _, t, found in module.variables if found == spirv.WORKGROUP
        ),
    )
