"""Decides which mutable buffers a delegate may keep on the device."""

from collections import Counter
from functools import cached_property

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Node

from vkq.backend.frontend.partition import partition_of
from vkq.backend.frontend.shared_buffers import Use, shared_groups, uses_in

_HELD_KINDS = (InputKind.BUFFER, InputKind.PARAMETER, InputKind.CONSTANT_TENSOR)


class Buffers:
    """What the methods of one program do with their buffers.

    One that they share must be kept by a delegate in each of them. Separate tensors of one name
    stay with ExecuTorch, which may be told to share them, unless `by_name` is set.
    """

    def __init__(self, by_name: bool) -> None:
        self._by_name = by_name
        self._uses: list[Use] = []
        self._method_count = 0
        self.is_complete = False

    def note(self, program: ExportedProgram) -> None:
        """Takes in one method's functionalized program. All come before any is partitioned."""
        self._method_count += 1
        self._uses += uses_in(f"method {self._method_count}", partition_of(program))

    @property
    def has_notes(self) -> bool:
        return self._method_count > 0

    def changing(self, program: ExportedProgram) -> set[str]:
        """Returns the names of the tensors that this method or another one writes."""
        self.is_complete = True
        written = program.graph_signature.buffers_to_mutate.values()
        return {*written, *self._shared, *self._left_to_executorch}

    @cached_property
    def _shared(self) -> set[str]:
        return {use.name for group in shared_groups(self._uses, self._by_name) for use in group}

    @cached_property
    def _left_to_executorch(self) -> set[str]:
        methods = Counter(use.name for use in self._uses)
        return {u.name for u in self._uses if u.writes and methods[u.name] > 1} - self._shared

    def tag(self, program: ExportedProgram) -> None:
        """Hands each changing buffer to the delegate that can keep it, if there is one."""
        signature, nodes = program.graph_signature, {n.name: n for n in program.graph.nodes}
        updates = {name: nodes[node] for node, name in signature.buffers_to_mutate.items()}
        changing, with_results = self.changing(program), _tags_with_results(program)
        for spec in signature.input_specs:
            name, node = spec.target, nodes[spec.arg.name]
            if spec.kind not in _HELD_KINDS or name not in changing:
                continue
            is_complex = node.meta["val"].is_complex()  # a state is a single tensor of reals
            keeper = None if is_complex else _keeper(node, updates.get(name))
            if keeper in with_results and name not in self._left_to_executorch:
                node.meta["delegation_tag"] = keeper
            elif name in self._shared and (node.users or name in updates):
                raise ValueError(
                    f"methods hold the same buffer {name!r}, which cannot be shared on the device: "
                    "in each method, one delegate must do all its reading and writing, and compute "
                    "a result that is not the buffer itself, such as its .clone(). It must not be "
                    "complex"
                )
            elif not self.has_notes and node.users:
                # Only the other routes let a partitioner edit the program, as follow_resets does.
                raise ValueError(
                    f"by to_edge and to_backend, the buffer {name!r} would stay with ExecuTorch, "
                    "where no reset reaches it: use to_edge_transform_and_lower or vkq.export"
                )
            else:
                node.meta["et_init_buffer"] = self._starts_filled(name)

    def _starts_filled(self, name: str) -> bool:
        """ExecuTorch drops a buffer's first value unless it is told not to. Zeros need no room."""
        first_values = [use.tensor for use in self._uses if use.name == name]
        return not first_values or any(map(torch.any, first_values))


def _tag(node: Node) -> str | None:
    tag: str | None = node.meta.get("delegation_tag")
    return tag


def _tags_with_results(program: ExportedProgram) -> set[str]:
    """ExecuTorch removes a delegate that has no result besides its buffers' new values."""
    updates = program.graph_signature.buffers_to_mutate
    calls = (n for n in program.graph.nodes if n.op == "call_function" and n.name not in updates)
    leaving = (node for node in calls if any(_tag(user) != _tag(node) for user in node.users))
    return set(filter(None, map(_tag, leaving)))


def _keeper(buffer: Node, update: Node | None) -> str | None:
    """The tag of the delegate that can have the buffer to itself, if one can."""
    if update is not None:
        return _tag(update) if _is_private(buffer, update) else None
    readers = {_tag(user) for user in buffer.users}
    return readers.pop() if len(readers) == 1 else None


def _is_private(buffer: Node, update: Node) -> bool:
    """Whether one delegate holds the writer and every reader, and the new value stays inside."""
    output = buffer.graph.output_node()
    inside = [*buffer.users, *(user for user in update.users if user is not output)]
    if _tag(update) is None or not buffer.users or any(_tag(n) != _tag(update) for n in inside):
        return False
    return list(output.args[0]).count(update) == 1  # type: ignore[arg-type]
