"""ExecuTorch's entry point to the compiler."""

from executorch.exir._serialize._named_data_store import NamedDataStore
from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.backend.utils import is_same_node
from torch.export import ExportedProgram

from vkq._format import EXTERNAL_WEIGHTS, GPUS, PRECISION, SHARE_BY_NAME
from vkq._format.plan import check_plan
from vkq.backend.codegen.plan import Plan
from vkq.backend.compiler import compile_graph
from vkq.backend.dump import Dump
from vkq.backend.frontend.importer import Importer, import_partition
from vkq.backend.frontend.partition import Partition, partition_of
from vkq.backend.frontend.shared_buffers import with_shared_buffers
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.serialization.writer import write_plan
from vkq.backend.target.settings import DEFAULT_SETTINGS, Settings


def compile_partition(
    partition: Partition, settings: Settings = DEFAULT_SETTINGS, dump: Dump | None = None
) -> tuple[Importer, Plan]:
    """The importer knows the view that each node has become."""
    try:
        importer = import_partition(partition)
        return importer, compile_graph(importer.graph, settings, dump)
    except Unsupported:
        # Every node has lowered alone, from dense operands. Here one may get a view whose strides
        # spread what a single dispatch reads over more than a binding.
        importer = import_partition(partition, copies_large_views=True)
        return importer, compile_graph(importer.graph, settings, dump)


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
        return _compiled(partition_of(edge_program), compile_specs)

    @classmethod
    def preprocess_multimethod(
        cls,
        edge_programs: dict[str, list[ExportedProgram]],
        compile_specs: dict[str, list[list[CompileSpec]]],
    ) -> dict[str, list[PreprocessResult]]:
        """Compiles every method's delegates together, since they may share buffers."""
        is_same_node.cache_clear()  # ExecuTorch would keep every program's nodes, and its weights
        every_spec = (spec for own in compile_specs.values() for specs in own for spec in specs)
        by_name = any(spec.key == SHARE_BY_NAME for spec in every_spec)
        partitions = {method: list(map(partition_of, own)) for method, own in edge_programs.items()}
        return {
            method: list(map(_compiled, own, compile_specs[method]))
            for method, own in with_shared_buffers(partitions, by_name).items()
        }


def _compiled(partition: Partition, compile_specs: list[CompileSpec]) -> PreprocessResult:
    specs = {spec.key: spec.value.decode() for spec in compile_specs}
    gpus = specs[GPUS].split(",") if GPUS in specs else None
    settings = Settings.parse(specs.get(PRECISION, "fp32"), gpus)
    _, plan = compile_partition(partition, settings, Dump.if_asked_for())
    compiled = write_plan(plan)
    blob = compiled.blob()
    check_plan(blob)  # a plan past the runtime's limits must fail here, not on the device
    tag = specs.get(EXTERNAL_WEIGHTS)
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
