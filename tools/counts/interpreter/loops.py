"""A shader's loops, with how much of each a wave has run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tools.counts.interpreter.dependencies import OWN_MEMORY, Dependencies, loads_memory
from tools.counts.interpreter.shader import Block, Shader

# They only name a value or a part of one, and a compiler makes no instruction of them.
_FREE = ("Phi", "Bitcast", "Composite", "VectorShuffle", "Copy", "Undef")


@dataclass(frozen=True)
class SourceLoop:
    """A loop, or the whole shader. The first two figures leave out the loops inside it."""

    size: int  # in instructions
    executed: float  # instructions, by an average wave
    trips: float  # each time that it is reached
    is_constant: bool  # whether a compiler can know its trips, and so may unroll it
    loads: bool  # whether it reads a buffer, an image or shared memory
    inner: tuple["SourceLoop", ...]
    asks_to_unroll: bool = False

    @property
    def whole_size(self) -> int:
        return self.size + sum(each.whole_size for each in self.inner)


def loops_of(shader: Shader, runs: Mapping[str, float]) -> SourceLoop:
    """`runs` says how often a wave has run each block."""
    dependencies = Dependencies(shader)

    def described(blocks: Sequence[Block], trips: float, is_constant: bool) -> SourceLoop:
        nested = list(_outermost_loops(blocks[1:]))
        in_nested = {block.label for loop in nested for block in loop}
        own = [block for block in blocks if block.label not in in_nested]
        return SourceLoop(
            sum(map(_size, own)),
            sum(_size(block) * runs[block.label] for block in own),
            trips,
            is_constant,
            any(loads_memory(shader, each) for block in blocks for each in block.body),
            tuple(described(each, _trips(each, runs), has_fixed_trips(each)) for each in nested),
            asks_to_unroll=bool(blocks[0].merge and "Unroll" in blocks[0].merge.words),
        )

    def has_fixed_trips(loop: Sequence[Block]) -> bool:
        assert loop[0].merge is not None
        exits = [b for b in loop if loop[0].merge.words[0] in b.successors and b.successors[1:]]
        inputs = [shader.defined[v] for v in dependencies.of(b.branch.words[0] for b in exits)]
        storages = {shader.storage_of(each.result) for each in inputs if each.op == "Variable"}
        return storages <= set(OWN_MEMORY) - {"Input", "Workgroup"}

    return described(shader.blocks, 1, is_constant=True)


def _size(block: Block) -> int:
    return 1 + sum(not each.op.startswith(_FREE) for each in block.body)


def _trips(loop: Sequence[Block], runs: Mapping[str, float]) -> float:
    """The header runs once for each entry, and once after each run of the block that continues."""
    assert loop[0].merge is not None
    repeats = runs[loop[0].merge.words[1]]
    entries = runs[loop[0].label] - repeats
    return max(repeats / entries, 1) if entries > 1e-6 else 1


def _outermost_loops(blocks: Sequence[Block]) -> Iterator[Sequence[Block]]:
    labels, number = [block.label for block in blocks], 0
    while number < len(blocks):
        merge = blocks[number].merge
        end = number + 1
        if merge and merge.op == "LoopMerge":
            end = labels.index(merge.words[0])
            yield blocks[number:end]
        number = end
