"""Tags the nodes that lower, and keeps a reason for each that does not."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult
from executorch.exir.graph_module import get_control_flow_submodules
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import GraphModule, Node

from vkq._format import EXTERNAL_WEIGHTS, GPUS, PRECISION, SHARE_BY_NAME
from vkq.backend.frontend.registry import is_assertion, is_known, name_of
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.preprocess import VkqBackend
from vkq.backend.target.settings import DEFAULT_SETTINGS, Settings
from vkq.partitioner.affine_shapes import AffineShapes
from vkq.partitioner.bounds import hold_bounds
from vkq.partitioner.caches import stop_caching_shapes
from vkq.partitioner.cpu_kernels import widen_arguments_for_the_cpu
from vkq.partitioner.decomposition import (
    NEVER_DECOMPOSED,
    check_was_decomposed,
    decompose_when_functionalized,
)
from vkq.partitioner.dry_run import Trials
from vkq.partitioner.editable import editable_copy
from vkq.partitioner.grouping import assign_partitions, is_tuple_part
from vkq.partitioner.missing_kernels import require_kernels
from vkq.partitioner.refusal import Refusal
from vkq.partitioner.result_types import return_plain_tuples
from vkq.partitioner.source_lines import source_line
from vkq.partitioner.stand_ins import keep_whole
from vkq.partitioner.state import Buffers
from vkq.partitioner.training_mode import refuse_training_mode
from vkq.partitioner.wide_integers import exceeds_int32, readers_of_wide

_log = logging.getLogger("vkq")


class VkqPartitioner(Partitioner):
    """Delegates every node that vkq can run. `refusals` explains the rest, across all its uses.

    A tensor that one method writes and another holds is one buffer on the device, for each load of
    the program.

    Args:
        external_weights: A name. The delegates' weights then go to NAME.ptd instead of the .pte.
        precision: "fp16" keeps activations in fp16.
        gpus: Such as ["adreno", "mali"]. It leaves out the kernels that only other families of GPUs
            use. Those still run the file, on its plain kernels.
        share_buffers: Also shares separate tensors that have the same name.
        own_kernels: Says that the application registers its own CPU kernels. Otherwise lowering
            fails if a node is left to one that ExecuTorch lacks or gets wrong.

    Example:
        >>> from executorch.exir import to_edge_transform_and_lower
        >>>
        >>> program = torch.export.export(torch.nn.Tanh(), (torch.zeros(3),))
        >>> edge = to_edge_transform_and_lower(program, partitioner=[vkq.VkqPartitioner()])
    """

    def __init__(
        self,
        *,
        external_weights: str | None = None,
        precision: str = "fp32",
        gpus: Iterable[str] | None = None,
        share_buffers: bool = False,
        own_kernels: bool = False,
    ) -> None:
        super().__init__()
        specs = [] if external_weights is None else [_weights_spec(external_weights)]
        specs += _settings_specs(Settings.parse(precision, gpus))
        specs += [CompileSpec(SHARE_BY_NAME, b"")] if share_buffers else []
        self.delegation_spec = DelegationSpec(VkqBackend.__name__, specs)
        self.refusals: list[Refusal] = []
        self.share_buffers, self.own_kernels = share_buffers, own_kernels
        self._buffers = Buffers(share_buffers)
        self._affine_shapes = AffineShapes()
        self._is_decomposing = self._awaits_note = False

    def note_buffers(self, functionalized: ExportedProgram) -> None:
        """Tells it of one of the program's methods. It must know all before it partitions any."""
        if self._buffers.is_complete:  # so this is another export
            self._buffers = Buffers(self.share_buffers)
        self._buffers.note(functionalized)

    def transform_for_pre_decomposition(self, exported_program: ExportedProgram) -> ExportedProgram:
        self._is_decomposing = self._awaits_note = True
        program = editable_copy(exported_program)
        keep_whole(program)
        widen_arguments_for_the_cpu(program)
        decompose_when_functionalized(program)
        self._affine_shapes.remember_for(program)
        return program

    def ops_to_not_decompose(self, ep: ExportedProgram) -> tuple[list[Any], None]:
        """ExecuTorch asks of each method once it is functionalized, and once it is lowered."""
        if not self._is_decomposing:
            if self._buffers.is_complete:
                self._affine_shapes.release()
            if self._buffers.is_complete and not self.own_kernels:
                require_kernels(ep.graph_module, self.refusals)
            return [], None  # or it would fail on any that is left on the CPU
        if self._awaits_note:
            self._awaits_note = False
            check_was_decomposed(ep)
            self.note_buffers(ep)
        return list(NEVER_DECOMPOSED), None

    def partition(self, exported_program: ExportedProgram) -> PartitionResult:
        # By to_edge and to_backend, this is all that ExecuTorch calls.
        is_only_call = not self._buffers.has_notes
        if is_only_call:
            refuse_training_mode(exported_program.graph_module)
            return_plain_tuples(exported_program)
        self._is_decomposing = False
        hold_bounds(exported_program)
        stop_caching_shapes(exported_program)
        signature = exported_program.graph_signature
        changing = self._buffers.changing(exported_program)
        specs = {spec.arg.name: spec for spec in signature.input_specs}
        placeholders = exported_program.graph.find_nodes(op="placeholder")
        inputs = {node for node in placeholders if specs[node.name].kind == InputKind.USER_INPUT}
        constants = {
            n for n in placeholders if n not in inputs and specs[n.name].target not in changing
        }
        too_wide = {
            n
            for n in constants
            if exceeds_int32(exported_program.constants.get(specs[n.name].target))
        }
        tags: dict[str, DelegationSpec] = {}
        for index, module in enumerate(_modules(exported_program.graph_module)):
            refused = Trials().refusals(module.graph, constants, inputs)
            refused |= readers_of_wide(module.graph, too_wide, refused)
            partitions = assign_partitions(module.graph, self._accept(module, refused), constants)
            for node, number in partitions.items():
                node.meta["delegation_tag"] = tag = f"vkq_{index}_{number}"
                tags[tag] = self.delegation_spec
        for node in constants:
            _tag_constant(node, tags)
        self._buffers.tag(exported_program)
        if is_only_call and not self.own_kernels:
            require_kernels(exported_program.graph_module, self.refusals)
        return PartitionResult(exported_program, tags)

    def _accept(self, module: GraphModule, refused: Mapping[Node, Unsupported]) -> Collection[Node]:
        for node, reason in refused.items():
            name = name_of(node)
            if name != "executorch_call_delegate" and not is_assertion(node):
                self.refusals.append(Refusal(node.name, name, str(reason), source_line(node)))
                # A known operator that is refused is a surprise.
                _log.log(logging.WARNING if is_known(name) else logging.INFO, self.refusals[-1])
        accepted: set[Node] = set()
        for node in module.graph.nodes:
            lowers = node.args[0] in accepted if is_tuple_part(node) else node not in refused
            if is_assertion(node):
                # ExecuTorch drops it, but first traces the delegate again, and needs its bounds.
                lowers = bool(node.all_input_nodes) and accepted.issuperset(node.all_input_nodes)
            if node.op == "call_function" and lowers:
                accepted.add(node)
        return accepted


def _weights_spec(name: str) -> CompileSpec:
    stem = name.removesuffix(".ptd") if isinstance(name, str) else ""
    if not stem or "/" in stem:
        raise ValueError(f"external_weights must be a file's name, with no folder, not {name!r}")
    return CompileSpec(EXTERNAL_WEIGHTS, stem.encode())


def _settings_specs(settings: Settings) -> Iterator[CompileSpec]:
    if settings.precision != DEFAULT_SETTINGS.precision:
        yield CompileSpec(PRECISION, settings.precision.value.encode())
    if settings.tunings != DEFAULT_SETTINGS.tunings:
        yield CompileSpec(GPUS, ",".join(each.name for each in settings.tunings).encode())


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
