"""ExecuTorch's entry point to the compiler."""

import torch
from executorch.exir._serialize._named_data_store import NamedDataStore
from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec
from torch.export import ExportedProgram

from vkq.backend.frontend.importer import GraphLowering
from vkq.backend.frontend.registry import is_assertion
from vkq.backend.fusion.passes import finish
from vkq.backend.native import check_plan
from vkq.backend.serialization.writer import write_plan

# The compile spec that names the .ptd file of a delegate's weights.
EXTERNAL_WEIGHTS = "external_weights"


def lower_program(program: ExportedProgram) -> GraphLowering:
    tensors = {**program.state_dict, **program.constants}
    targets = {spec.arg.name: spec.target for spec in program.graph_signature.input_specs}
    mutated = program.graph_signature.buffers_to_mutate
    lowering = GraphLowering()
    for node in program.graph.find_nodes(op="placeholder"):
        tensor = tensors.get(targets[node.name] or "")
        if targets[node.name] in mutated.values():
            lowering.add_state(node, str(targets[node.name]), tensors[str(targets[node.name])])
        elif isinstance(tensor, torch.Tensor):
            lowering.add_constant(node, tensor)
        else:
            lowering.add_input(node)
    lowering.symbols.check_derived_sizes()
    for node in program.graph.nodes:
        if node.op == "call_function" and not is_assertion(node):
            lowering.lower(node)
    for node in program.graph.output_node().args[0]:
        if node.name in mutated:
            lowering.update_state(node, mutated[node.name])
        else:
            lowering.add_output(node)
    return lowering


class VkqBackend(BackendDetails):
    @classmethod
    def copy_exported_program_for_preprocess(
        cls, edge_program: ExportedProgram, compile_specs: list[CompileSpec]
    ) -> ExportedProgram:
        return edge_program  # compiling changes nothing in it, and weights are costly to copy

    @staticmethod
    def preprocess(
        edge_program: ExportedProgram, compile_specs: list[CompileSpec]
    ) -> PreprocessResult:
        compiled = write_plan(finish(lower_program(edge_program).plan))
        blob = compiled.blob()
        check_plan(blob)  # a plan past the runtime's limits must fail here, not on the device
        tag = next((s.value.decode() for s in compile_specs if s.key == EXTERNAL_WEIGHTS), None)
        kernels = {kernel["code"]["key"] for kernel in compiled.document["kernels"]}
        store = NamedDataStore()
        for key, data in compiled.named_data.items():
            store.add_named_data(key, data, external_tag=None if key in kernels else tag)
        steps = compiled.document["steps"]
        return PreprocessResult(
            processed_bytes=blob,
            debug_handle_map={i: step["debug_handles"] for i, step in enumerate(steps)},
            data_store_output=store.get_named_data_store_output(),
        )
