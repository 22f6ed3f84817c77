"""Tags the nodes that lower, and keeps a reason for each that does not."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult
from executorch.exir.backend.utils import tag_constant_data
from executorch.exir.graph_module import get_control_flow_submodules
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import GraphModule, Node

from vkq.backend.graph import dry_run
from vkq.backend.preprocess import VkqBackend
from vkq.backend.refusal import Unsupported
from vkq.backend.registry import LOWERINGS, operator_name
from vkq.partitioner.stages import assign_stages, is_tuple_part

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
            stages = assign_stages(module.graph, self._accept(module), constants)
            for node, stage in stages.items():
                node.meta["delegation_tag"] = tag = f"vkq_{index}_{stage}"
                tags[tag] = DelegationSpec(VkqBackend.__name__, [])
        tag_constant_data(exported_program)
        return PartitionResult(exported_program, tags)

    def _accept(self, module: GraphModule) -> Collection[Node]:
        accepted: set[Node] = set()
        for node in module.graph.nodes:
            name = operator_name(node.target)
            if node.op != "call_function" or name == "executorch_call_delegate":
                continue
            if is_tuple_part(node):
                if node.args[0] in accepted:
                    accepted.add(node)
                continue
            try:
                dry_run(node)
            except Unsupported as reason:
                self.refusals.append(Refusal(node.name, name, str(reason)))
                # A known operator that is refused is a surprise, and may have no CPU kernel.
                _log.log(logging.WARNING if name in LOWERINGS else logging.INFO, self.refusals[-1])
            else:
                accepted.add(node)
        return accepted


def _modules(module: GraphModule) -> Iterator[GraphModule]:
    yield module
    for _, branch, _ in get_control_flow_submodules(module):
        yield from _modules(branch)
