"""A short cut for the usual case, in which vkq is the only backend and takes every node.

ExecuTorch traces a program again in each of some twenty passes, which is most of an export's time.
Here it gets one opaque call instead, which carries the real graph to the compiler:

    logits = vkq_folded.program([tokens, positions])

Any program that needs more of ExecuTorch than that takes the usual route, through VkqPartitioner.
"""

import operator
from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakValueDictionary

import torch
from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult
from torch.export import ExportedProgram, ExportGraphSignature
from torch.export.graph_signature import InputKind, OutputKind, OutputSpec, TensorArgument
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._pytree import tree_map_only

from vkq.backend.frontend.partition import FOLDED, Partition, partition_of
from vkq.backend.frontend.registry import copying_form, is_assertion, name_of
from vkq.partitioner.caches import stop_caching_shapes
from vkq.partitioner.decomposition import decomposed
from vkq.partitioner.dry_run import Trials
from vkq.partitioner.editable import editable_copy
from vkq.partitioner.stand_ins import keep_whole
from vkq.partitioner.wide_integers import exceeds_int32

# The usual route leaves these in view of other backends. Here they would only be slow to trace.
_ALSO_KEPT_WHOLE = (
    "aten.linear",
    "torchao.choose_qparams_affine",
    "torchao.quantize_affine",
    "torchao.dequantize_affine",
)

_ASSERT_METADATA = torch.ops.aten._assert_tensor_metadata.default

_partitions: WeakValueDictionary[int, Partition] = WeakValueDictionary()
_library = torch.library.Library("vkq_folded", "DEF")
_library.define("program(Tensor[] inputs, int key) -> Tensor[]")


def _traced_results(_inputs: Sequence[torch.Tensor], key: int) -> list[torch.Tensor]:
    """ExecuTorch's passes keep the symbols of the first trace, so its shapes still hold."""
    traced = (node.meta["val"] for node in _partitions[key].outputs)
    return [torch.empty(each.shape, dtype=each.dtype) for each in traced]


def _eager_results(inputs: Sequence[torch.Tensor], key: int) -> list[torch.Tensor]:
    partition = _partitions[key]
    interpreter = torch.fx.Interpreter(partition.module, garbage_collect_values=False)
    interpreter.run(initial_env=partition.placeholders(inputs), enable_io_processing=False)
    return [interpreter.env[node] for node in partition.outputs]


torch.library.register_fake("vkq_folded::program", _traced_results, lib=_library)
_library.impl("program", _eager_results, "CompositeExplicitAutograd")


class FoldedPartitioner(Partitioner):
    """Delegates a program from `fold`."""

    def __init__(self, spec: DelegationSpec) -> None:
        super().__init__()
        self._spec = spec

    def partition(self, exported_program: ExportedProgram) -> PartitionResult:
        stop_caching_shapes(exported_program)
        for node in exported_program.graph.nodes:
            if node.op == "call_function":
                node.meta["delegation_tag"] = "vkq"
            if name_of(node) == "vkq_folded.program":  # tracing it again has dropped this
                node.meta[FOLDED] = _partitions[node.args[1]]
        return PartitionResult(exported_program, {"vkq": self._spec})


def sole_partition(program: ExportedProgram) -> tuple[ExportedProgram, Partition] | None:
    """Returns the decomposed program, and all of it as one delegate's work, if it can be that."""
    if not _has_only_row_major_tensors(program):
        return None
    program = editable_copy(program)
    keep_whole(program, also=_ALSO_KEPT_WHOLE)
    program = decomposed(program)
    if not _has_plain_results(program) or any(map(exceeds_int32, program.constants.values())):
        return None
    as_in_edge_dialect(program.graph)
    partition = partition_of(program)
    if any(buffer.initial.is_complex() for buffer in partition.buffers.values()):
        return None
    used = [node for node in partition.inputs if node.users]
    if not used or not all(isinstance(node.meta.get("val"), torch.Tensor) for node in used):
        return None
    refused = Trials().refusals(program.graph, partition.constants, used)
    if not all(map(is_assertion, refused)):
        return None
    return program, replace(partition, inputs=used)


def _has_only_row_major_tensors(program: ExportedProgram) -> bool:
    """Or else a result might be channels-last, which only ExecuTorch's passes work out."""
    for node in program.graph.nodes:
        traced = node.meta.get("val")
        is_given_tensor = node.op == "placeholder" and isinstance(traced, torch.Tensor)
        if is_given_tensor and not traced.is_contiguous():
            return False
        if node.kwargs.get("memory_format") in (torch.channels_last, torch.channels_last_3d):
            return False
    return True


def _has_plain_results(program: ExportedProgram) -> bool:
    """Whether each is a computed tensor of its own, with a shape that follows from the inputs'."""
    kinds = {spec.kind for spec in program.graph_signature.output_specs}
    if kinds - {OutputKind.BUFFER_MUTATION} != {OutputKind.USER_OUTPUT}:
        return False
    results = program.graph.output_node().args[0]
    if not all(isinstance(each, Node) and each.op == "call_function" for each in results):
        return False
    traced = [each.meta.get("val") for each in results]
    are_tensors = all(isinstance(each, torch.Tensor) for each in traced)
    return are_tensors and len(set(results)) == len(results) and not free_unbacked_symbols(traced)


def as_in_edge_dialect(graph: Graph) -> None:
    """Does in place what lowerings expect of ExecuTorch's passes: views become dense copies."""
    for node in graph.find_nodes(op="call_function", target=_ASSERT_METADATA):
        graph.erase_node(node)
    graph.eliminate_dead_code()
    for handle, node in enumerate(graph.nodes):
        if node.op == "call_function":
            node.target = copying_form(node.target)
            node.meta["val"] = tree_map_only(torch.Tensor, _dense, node.meta.get("val"))
            node.meta["debug_handle"] = handle


def _dense(traced: torch.Tensor) -> torch.Tensor:
    return traced if traced.is_contiguous() else traced.new_empty(traced.shape)


def fold(program: ExportedProgram, partition: Partition) -> ExportedProgram:
    """Returns the program as one call, with its inputs and outputs and no weights or buffers."""
    signature = program.graph_signature
    input_specs = [spec for spec in signature.input_specs if spec.kind == InputKind.USER_INPUT]
    names = {spec.arg.name for spec in input_specs}
    graph, copies = Graph(), {}
    for node in program.graph.find_nodes(op="placeholder"):
        if node.name in names:
            copies[node.name] = graph.node_copy(node)
            copies[node.name].name = node.name

    _partitions[id(partition)] = partition
    arguments = [copies[node.name] for node in partition.inputs], id(partition)
    call = graph.call_function(torch.ops.vkq_folded.program.default, arguments)
    call.meta = {"val": [node.meta["val"] for node in partition.outputs], FOLDED: partition}
    parts = [
        graph.call_function(operator.getitem, (call, i)) for i in range(len(partition.outputs))
    ]
    for part, traced in zip(parts, call.meta["val"], strict=True):
        part.meta["val"] = traced
    graph.output(tuple(parts))

    output_specs = [OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(p.name), None) for p in parts]
    return ExportedProgram(
        root=GraphModule(torch.nn.Module(), graph),
        graph=graph,
        graph_signature=ExportGraphSignature(input_specs, output_specs),
        state_dict={},
        range_constraints=program.range_constraints,
        module_call_graph=program.module_call_graph[:1],  # the root's has the structure of a call
        example_inputs=program.example_inputs,
    )
