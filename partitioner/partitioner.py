"""Tags the nodes that lower, and keeps a reason for each that does not."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult
from executorch.exir.graph_module import get_control_flow_submodules
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import GraphModule, Node

from vkq.backend.preprocess import VkqBackend
from vkq.backend.registry import LOWERINGS, operator_name
from vkq.partitioner.cpu_kernels import widen_arguments_for_the_cpu
from vkq.partitioner.stages import assign_stages, is_tuple_part
from vkq.partitioner.stand_ins import keep_whole
from vkq.partitioner.support import Trials

_log = logging.getLogger("vkq")


@dataclass(frozen=True)
class Refusal:
    """A node that stays on the CPU."""

    node: str
    operator: str
    reason: str

    def __str__(self) -> str:
        return f"{self.node} ({self.operator}) stays on the CPU: {self.reason}"


class VkqPartitioner(Partitioner):
    """Delegates every node that vkq can run. `refusals` explains the rest, across all its uses."""

    def __init__(self) -> None:
        super().__init__()
        self.refusals: list[Refusal] = []

    def transform_for_pre_decomposition(self, exported_program: ExportedProgram) -> ExportedProgram:
        program = keep_whole(exported_program)
        widen_arguments_for_the_cpu(program)
        return program

    def partition(self, exported_program: ExportedProgram) -> PartitionResult:
        signature = exported_program.graph_signature
        mutated = set(signature.buffers_to_mutate.values())
        names = {
            spec.arg.name
            for spec in signature.input_specs
            if spec.kind != InputKind.USER_INPUT and spec.target not in mutated
        }
        constants = {node for node in exported_program.graph.nodes if node.name in names}
        tags: dict[str, DelegationSpec] = {}
        for index, module in enumerate(_modules(exported_program.graph_module)):
            stages = assign_stages(module.graph, self._accept(module, constants), constants)
            for node, stage in stages.items():
                node.meta["delegation_tag"] = tag = f"vkq_{index}_{stage}"
                tags[tag] = DelegationSpec(VkqBackend.__name__, [])
        for node in constants:
            _tag_constant(node, tags)
        return PartitionResult(exported_program, tags)

    def _accept(self, module: GraphModule, constants: Collection[Node]) -> Collection[Node]:
        refused = Trials().refusals(module.graph, constants)
        for node, reason in refused.items():
            name = operator_name(node.target)
            if name != "executorch_call_delegate":
                self.refusals.append(Refusal(node.name, name, reason))
                # A known operator that is refused is a surprise, and may have no CPU kernel.
                _log.log(logging.WARNING if name in LOWERINGS else logging.INFO, self.refusals[-1])
        accepted: set[Node] = set()
        for node in module.graph.nodes:
            lowers = node.args[0] in accepted if is_tuple_part(node) else node not in refused
            if node.op == "call_function" and lowers:
                accepted.add(node)
        return accepted


def _tag_constant(node: Node, tags: Collection[str]) -> None:
    """ExecuTorch copies a constant for readers elsewhere, unless one of them has it in a list."""
    readers = {user.meta.get("delegation_tag") for user in node.users}
    ours = sorted(tag for tag in tags if tag in readers)
    direct = all(node in (*user.args, *user.kwargs.values()) for user in node.users)
    if ours and (len(readers) == 1 or direct):
        node.meta["delegation_tag"] = ours[0]


def _modules(module: GraphModule) -> Iterator[GraphModule]:
    yield module
    for _, branch, _ in get_control_flow_submodules(module):
        yield from _modules(branch)
