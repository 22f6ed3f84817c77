"""Decides which mutable buffers a delegate may keep on the device."""

from collections import Counter

from torch.export import ExportedProgram
from torch.fx import Node


class Buffers:
    """What the methods of one program do with their buffers.

    ExecuTorch can share a buffer between methods, and a delegate cannot tell whether it will. So a
    buffer that several methods have, and one of them writes, stays with ExecuTorch.
    """

    def __init__(self) -> None:
        self._holders: Counter[str] = Counter()
        self._written: set[str] = set()
        self._zeros: set[str] = set()
        self._complete = False

    def note(self, program: ExportedProgram) -> None:
        """Every method is noted before any is partitioned."""
        if self._complete:
            self._holders, self._written, self._zeros, self._complete = (
                Counter(),
                set(),
                set(),
                False,
            )
        tensors = {**program.state_dict, **program.constants}
        buffers = program.graph_signature.inputs_to_buffers
        written = set(program.graph_signature.buffers_to_mutate.values())
        for node in program.graph.find_nodes(op="placeholder"):
            if node.name in buffers and (node.users or buffers[node.name] in written):
                self._holders[buffers[node.name]] += 1
                written |= {buffers[node.name]} if _is_written(node) else set()
        self._written |= written
        self._zeros |= {name for name in written if not tensors[name].any()}

    def changing(self, program: ExportedProgram) -> set[str]:
        self._complete = True
        return {*program.graph_signature.buffers_to_mutate.values(), *self._shared()}

    def _shared(self) -> set[str]:
        return {name for name in self._written if self._holders[name] > 1}

    def tag(self, program: ExportedProgram) -> None:
        signature, nodes = program.graph_signature, {n.name: n for n in program.graph.nodes}
        updates = {name: nodes[node] for node, name in signature.buffers_to_mutate.items()}
        changing, shared, written = self.changing(program), self._shared(), set(updates.values())
        # ExecuTorch removes a delegate that has no result.
        calls = (
            node for node in nodes.values() if node.op == "call_function" and node not in written
        )
        useful = {
            _tag(node) for node in calls if any(_tag(user) != _tag(node) for user in node.users)
        }
        for placeholder, name in signature.inputs_to_buffers.items():
            node = nodes[placeholder]
            update = None if name in shared else updates.get(name)
            if update and _tag(update) in useful and _is_private(node, update):
                node.meta["delegation_tag"] = _tag(update)
            elif name in changing and name not in self._zeros:
                node.meta["et_init_buffer"] = True  # or ExecuTorch would drop its initial value


def _is_written(node: Node) -> bool:
    """Before functionalization, a write is a call that mutates the buffer or a view of it."""
    for user in node.users:
        schema = getattr(user.target, "_schema", None)
        for argument, given in zip(schema.arguments, user.args, strict=False) if schema else ():
            aliased = given is node and argument.alias_info is not None
            if aliased and (argument.alias_info.is_write or _is_written(user)):
                return True
    return False


def _tag(node: Node) -> str | None:
    tag: str | None = node.meta.get("delegation_tag")
    return tag


def _is_private(buffer: Node, update: Node) -> bool:
    """Whether one delegate holds the writer and every reader, and the new value stays inside."""
    output = buffer.graph.output_node()
    inside = [*buffer.users, *(user for user in update.users if user is not output)]
    if _tag(update) is None or not buffer.users or any(_tag(n) != _tag(update) for n in inside):
        return False
    return list(output.args[0]).count(update) == 1  # type: ignore[arg-type]
