"""Runs a shader's integer instructions, for many threads in step."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tools.counts.interpreter.arithmetic import OPERATIONS, Words, as_words, side_by_side
from tools.counts.interpreter.dependencies import (
    OWN_MEMORY,
    Access,
    Dependencies,
    access_in,
    counts_as_zero,
    inputs_of,
    name_of,
)
from tools.counts.interpreter.shader import Block, Instruction, Shader
from tools.counts.interpreter.threads import Threads
from tools.counts.launches import Launch

Step: TypeAlias = Callable[[], None]
# Gets an access, each thread's byte offset or texel, and which threads make it.
Watcher: TypeAlias = Callable[[Access, Words, Any], None]

_MOST_BLOCKS = 2_000_000


class Machine:
    """A value has a row for each thread, or one row if all have the same. A pointer is an offset.

    The threads that are furthest behind run first, as in a wave. So all meet again after a branch,
    and a barrier needs no work.
    """

    def __init__(self, shader: Shader, launch: Launch, threads: Threads, watch: Watcher) -> None:
        self._shader, self._launch, self._threads, self._watch = shader, launch, threads, watch
        self._needed = Dependencies(shader).of_branches_and_addresses()
        self._values: dict[str, Words] = {}
        self._memory: dict[str, Words] = {}  # by variable: [owners, scalars]
        self._running = np.ones(len(threads), bool)
        self._came_from = np.zeros(len(threads), int)
        self._numbers = {block.label: number for number, block in enumerate(shader.blocks)}
        in_blocks = {each.result for block in shader.blocks for each in block.body}
        for value, instruction in shader.defined.items():
            if value in self._needed:
                self._values[value] = self._first_value(instruction, value in in_blocks)

    def run(self) -> dict[str, float]:
        """Returns how often a sampled wave runs each block, on average."""
        blocks, waves = self._shader.blocks, self._threads.waves
        steps = [self._steps_of(block) for block in blocks]
        runs: dict[str, float] = defaultdict(float)
        next_blocks = np.zeros(len(self._threads), int)
        for _ in range(_MOST_BLOCKS):
            number = int(next_blocks.min())
            if number == len(blocks):
                return runs
            self._running = next_blocks == number
            runs[blocks[number].label] += np.count_nonzero(self._running[waves].any(1)) / len(waves)
            for step in steps[number]:
                step()
            next_blocks = np.where(self._running, self._targets(blocks[number]), next_blocks)
            self._came_from[self._running] = number
        raise RuntimeError(f"the kernel {self._launch.kernel} does not end")

    def _first_value(self, instruction: Instruction, is_computed: bool) -> Words:
        shader, (result, op, words) = self._shader, instruction
        if op == "Variable" and shader.storage_of(result) in OWN_MEMORY:
            self._memory[result] = self._new_memory(instruction)
        if op == "Variable" or is_computed or counts_as_zero(shader, instruction):
            return np.zeros((1, shader.words_in(words[0])), np.uint32)
        if op == "ConstantComposite":
            return side_by_side(*(self._values[each] for each in instruction.operands))
        number = op == "ConstantTrue" if op != "Constant" else shader.number(result)
        if op not in ("Constant", "ConstantTrue", "ConstantFalse"):
            raise NotImplementedError(f"the interpreter lacks Op{op}")
        return as_words(np.array([[number]]))

    def _new_memory(self, variable: Instruction) -> Words:
        shader, threads = self._shader, self._threads
        owners = self._owners(variable.result).max() + 1
        memory = np.zeros((owners, shader.words_in(shader.pointee_of(variable.result))), np.uint32)
        if built_in := shader.decorations.get((variable.result, "BuiltIn")):
            memory[:] = threads.built_ins[built_in]
        for initializer in inputs_of(variable):
            memory[:] = self._values[initializer]
        return memory

    def _owners(self, variable: str) -> Any:
        is_shared = self._shader.storage_of(variable) == "Workgroup"
        return self._threads.owners if is_shared else np.arange(len(self._threads))

    def _targets(self, block: Block) -> Any:
        """Returns the number of each thread's next block. Past the last one, it has ended."""
        numbers, words = [self._numbers[each] for each in block.successors], block.branch.words
        if len(numbers) <= 1:
            return numbers[0] if numbers else len(self._numbers)
        selector = self._values[words[0]][:, 0]
        if block.branch.op == "BranchConditional":
            return np.where(selector, *numbers)
        cases = [selector == int(literal) % (1 << 32) for literal in words[2::2]]
        return np.select(cases, numbers[1:], default=numbers[0])

    def _steps_of(self, block: Block) -> list[Step]:
        shader, needed = self._shader, self._needed
        computed = [e for e in block.body if e.result in needed and not counts_as_zero(shader, e)]
        steps: list[Step] = [partial(self._enter, [e for e in computed if e.op == "Phi"])]
        results = {each.result for each in computed if each.op != "Phi"}
        for each in block.body:
            if access := access_in(shader, each):
                steps.append(partial(self._report, access))
            if each.op == "Store" and shader.variable_of(each.words[0]) in self._memory:
                steps.append(partial(self._store, *each.words[:2]))
            elif each.result in results:
                steps.append(partial(self._assign, each.result, self._formula(each)))
        return steps

    def _enter(self, phis: list[Instruction]) -> None:
        """Sets a block's phis all at once. The threads that are not running keep theirs."""
        chosen = {}
        for phi in phis:
            value = self._values[phi.result]
            for incoming, label in zip(phi.operands[::2], phi.operands[1::2], strict=True):
                arrivals = self._running & (self._came_from == self._numbers.get(label))
                if arrivals.all():
                    value = self._values[incoming]
                elif arrivals.any():
                    value = np.where(arrivals[:, None], self._values[incoming], value)
            chosen[phi.result] = value
        self._values |= chosen

    def _report(self, access: Access) -> None:
        self._watch(access, self._values[access.where], self._running)

    def _assign(self, result: str, formula: Callable[[], Any]) -> None:
        self._values[result] = as_words(formula())

    def _formula(self, instruction: Instruction) -> Callable[[], Any]:
        values, inputs, name = self._values, inputs_of(instruction), name_of(instruction)
        if name in OPERATIONS:
            operation = OPERATIONS[name]
            return lambda: operation(*[values[each] for each in inputs])
        if name in ("AccessChain", "InBoundsAccessChain"):
            return self._offset(*inputs)
        if name == "Load":
            return self._load(instruction.result, inputs[0])
        if name in ("CompositeExtract", "CompositeInsert", "VectorShuffle"):
            scalars = self._picked_scalars(instruction)
            return lambda: side_by_side(*[values[each] for each in inputs])[:, scalars]
        raise NotImplementedError(f"the interpreter lacks Op{name}")

    def _picked_scalars(self, instruction: Instruction) -> list[int]:
        """Returns the result's scalars, numbered among those of the inputs side by side."""
        shader, inputs = self._shader, inputs_of(instruction)
        indices = [int(each) for each in instruction.operands[len(inputs) :]]
        if instruction.op == "VectorShuffle":
            return [0 if each == 0xFFFF_FFFF else each for each in indices]  # which is undefined
        part, first = shader.type_of(inputs[-1]), 0
        for index in indices:
            part, first = shader.member_type(part, index), first + shader.first_word(part, index)
        count = shader.words_in(part)
        if instruction.op == "CompositeExtract":
            return list(range(first, first + count))
        scalars = [count + each for each in range(shader.words_in(instruction.words[0]))]
        scalars[first : first + count] = range(count)
        return scalars

    def _offset(self, base: str, *indices: str) -> Callable[[], Any]:
        """It counts scalars in a variable, and bytes in a buffer."""
        shader, values = self._shader, self._values
        start_of = shader.first_word if shader.storage_of(base) in OWN_MEMORY else shader.first_byte
        part, constant, strides = shader.pointee_of(base), 0, []
        for index in indices:
            number = shader.number(index) if shader.is_struct(part) else 1
            if shader.is_struct(part):
                constant += start_of(part, number)
            else:
                strides.append((index, start_of(part, 1)))
            part = shader.member_type(part, number)
        return lambda: sum((values[i] * stride for i, stride in strides), values[base] + constant)

    def _load(self, result: str, pointer: str) -> Callable[[], Any]:
        shader, values = self._shader, self._values
        variable = shader.variable_of(pointer)
        if variable in self._memory:

            def from_variable() -> Any:
                loaded = self._memory[variable][self._cells(pointer)]
                return np.where(self._running[:, None], loaded, values[result])

            return from_variable
        slot = shader.decorations.get((variable, "Binding"))
        known = self._launch.bindings[int(slot)].contents if slot else self._launch.push
        words = np.frombuffer(known[: len(known) // 4 * 4] + bytes(4), np.uint32)
        offsets = np.array(shader.scalar_offsets(shader.type_of(result)))
        if len(words) == 1:
            return lambda: values[result]
        return lambda: words.take((values[pointer] + offsets) // 4, mode="clip")

    def _cells(self, pointer: str) -> tuple[Any, Any]:
        """Returns the indices of what each thread's pointer points to, in its variable's memory."""
        shader, variable = self._shader, self._shader.variable_of(pointer)
        scalars = self._values[pointer] + np.arange(shader.words_in(shader.pointee_of(pointer)))
        scalars = np.minimum(scalars, self._memory[variable].shape[1] - 1)
        owners, scalars = np.broadcast_arrays(self._owners(variable)[:, None], scalars)
        return owners, scalars

    def _store(self, pointer: str, value: str) -> None:
        (owners, scalars), running = self._cells(pointer), self._running
        stored = np.broadcast_to(self._values[value], owners.shape)[running]
        self._memory[self._shader.variable_of(pointer)][owners[running], scalars[running]] = stored
