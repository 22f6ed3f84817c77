"""Decides which mutable buffers a delegate may keep on the device."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch.export import ExportedProgram
from torch.fx import Node

# The key in a program's `meta` which says that its answers depend on another method's buffers.
NEEDS_SHARING = "vkq_needs_sharing"


def needs_sharing(program: ExportedProgram) -> bool:
    return NEEDS_SHARING in program.graph_module.meta


class Buffers:
    """What the methods of one program do with their buffers.

    A buffer is shared if several methods have it by one name, and one of them writes it. With
    `on_device`, their delegates keep it. Otherwise it stays with ExecuTorch, which can share it
    too, and a delegate cannot tell whether it will.
    """

    def __init__(self, *, on_device: bool = False) -> None:
        self._on_device = on_device
        self._forget()

    def _forget(self) -> None:
        self._initials: dict[str, list[torch.Tensor]] = defaultdict(list)  # one for each method
        self._written: set[str] = set()
        self._complete = False

    def note(self, program: ExportedProgram) -> None:
        """Every method is noted before any is partitioned."""
        if needs_sharing(program) and not self._on_device:
            raise ValueError("these methods pass each other buffers: set share_buffers=True")
        if self._complete:
            self._forget()
        tensors = {**program.state_dict, **program.constants}
        buffers = program.graph_signature.inputs_to_buffers
        # Tracing again is slow, but only it finds every write, such as one through `unbind`.
        traced = ExportedProgram.run_decompositions(program, {}) if self._on_device else program
        written = set(traced.graph_signature.buffers_to_mutate.values())
        for node in program.graph.find_nodes(op="placeholder"):
            if node.name in buffers and (node.users or buffers[node.name] in written):
                self._initials[buffers[node.name]].append(tensors[buffers[node.name]])
                written |= {buffers[node.name]} if _is_written(node) else set()
        self._written |= written

    def shared_on_device(self) -> list[str]:
        if not self._on_device:
            return []
        names = sorted(self._shared())
        if not names:
            raise ValueError(
                "share_buffers is set, but no method writes a buffer that another has by that name"
            )
        for name in names:
            first, *others = self._initials[name]
            if not all(_are_alike(first, each) for each in others):
                raise ValueError(f"methods give the shared buffer {name!r} different first values")
        return names

    def changing(self, program: ExportedProgram) -> set[str]:
        self._complete = True
        return {*program.graph_signature.buffers_to_mutate.values(), *self._shared()}

    def _shared(self) -> set[str]:
        return {name for name in self._written if len(self._initials[name]) > 1}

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
            is_complex = node.meta["val"].is_complex()  # a state is a single tensor of reals
            keeper = None if is_complex else _keeper(node, updates.get(name))
            may_keep = self._on_device if name in shared else name in updates
            if may_keep and keeper is not None and keeper in useful:
                node.meta["delegation_tag"] = keeper
            elif may_keep and name in shared and (node.users or name in updates):
                raise ValueError(
                    f"the buffer {name!r} cannot be shared on the device: in each method, one "
                    "delegate must do all its reading and writing, and have another result"
                )
            elif name in changing and any(each.any() for each in self._initials[name]):
                node.meta["et_init_buffer"] = True  # or ExecuTorch would drop its initial value


def shared_buffers_of(programs: Iterable[ExportedProgram]) -> list[str]:
    buffers = Buffers(on_device=True)
    for program in programs:
        buffers.note(program)
    return buffers.shared_on_device()


def _are_alike(one: torch.Tensor, other: torch.Tensor) -> bool:
    if (one.dtype, one.shape) != (other.dtype, other.shape):
        return False
    return one is other or bool(((one == other) | (one.isnan() & other.isnan())).all())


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
