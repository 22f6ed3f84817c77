"""vkq export"""

from argparse import Namespace
from collections import Counter
from dataclasses import asdict
from functools import partial
from pathlib import Path

from vkq._api import VkqPartitioner
from vkq._cli.output import CommandError, Result, size, stage, table
from vkq._export.lowering import lower
from vkq._files.folders import files_in
from vkq._files.saving.export_files import ExportFiles
from vkq._models.sources import is_saved_program, load_source
from vkq.partitioner.missing_kernels import MissingKernels, missing_kernels


def run(options: Namespace) -> Result:
    source = Path(options.model)
    files = ExportFiles(
        options.output or _default_output(source),
        has_default_name=options.output is None,
        external_weights=options.external_weights,
        etrecord=options.etrecord,
    )
    files.check(_inputs(source, options.calibration or []))
    new_partitioner = partial(
        VkqPartitioner,
        external_weights=files.weights.name if options.external_weights else None,
        precision=options.precision,
        gpus=options.gpus,
        own_kernels=options.own_kernels,
    )
    new_partitioner()  # refuses bad flags before the slow work
    exported = load_source(options)
    with stage("lowering, and compiling for Vulkan"):
        programs, has_record = exported.programs, bool(options.etrecord)
        partitioner = new_partitioner()
        try:
            edge = lower(programs, partitioner, has_record, exported.constant_methods)
        except MissingKernels as error:
            advice = "If your application registers its own, pass --own-kernels"
            raise CommandError(f"{error.problem}. {advice}") from error
    with stage("writing"):
        pte = edge.to_executorch()
        data = next(iter(pte._tensor_data.values()), None)
        backup = files.write(
            pte.write_to_file,
            weights=None if data is None else data.write_to_file,
            tokenizer=exported.tokenizer_files(),
            etrecord=pte.get_etrecord().save if options.etrecord else None,
        )
    written = filter(None, [files.program, None if data is None else files.weights, files.etrecord])
    plans = pte.executorch_program.execution_plan
    return {
        "files": [{"path": str(path), "bytes": path.stat().st_size} for path in written],
        "tokenizer": None if exported.tokenizer is None else str(files.tokenizer),
        "previous_tokenizer": backup and str(backup),
        "distance": exported.distance,
        "methods": list(exported.methods),
        "delegates": sum(len(plan.delegates) for plan in plans),
        "on_cpu": [asdict(refusal) for refusal in partitioner.refusals],
        "missing_kernels": missing_kernels(pte),
        "warnings": exported.warnings,
    }


def _default_output(source: Path) -> Path:
    return Path(source.resolve().name.removesuffix(".pt2").removesuffix(".gguf") + ".pte")


def _inputs(source: Path, calibration: list[Path]) -> list[Path]:
    """Returns what the export may read. The folders may also hold an earlier export."""
    inside = [*source.glob("*"), *(each for path in calibration for each in files_in(path))]
    exported = (".pte", ".ptd", ".etrecord", ".tokenizer")
    return [source, *calibration, *(each for each in inside if each.suffix not in exported)]


def show(result: Result, options: Namespace) -> None:
    for file in result["files"]:
        print(f"wrote {file['path']} ({size(file['bytes'])})")
    if result["tokenizer"]:
        print(f"wrote the tokenizer to {result['tokenizer']}")
    if result["previous_tokenizer"]:
        print(f"moved the earlier tokenizer's files to {result['previous_tokenizer']}")
    if result["methods"] != ["forward"]:
        print(f"methods: {', '.join(result['methods'])}")
    print(f"delegates: {result['delegates']}, nodes on the CPU: {len(result['on_cpu'])}")
    # A model's layers repeat, and so do their refusals.
    groups = Counter(
        (each["operator"], each["reason"], each["source"]) for each in result["on_cpu"]
    )
    table(
        [">Nodes", "Operator", "Why it is on the CPU", "Source"],
        ([count, *group] for group, count in groups.items()),
    )
    if missing := ", ".join(result["missing_kernels"]):
        print(f"\nwarning: ExecuTorch has no CPU kernel for {missing}.")
        print("The file loads only in an application that registers its own.")
    if result["distance"]:
        print(f"\n{_describe(result['distance'])}")
    elif not is_saved_program(Path(options.model)):
        print("\nThe checkpoint was quantized already: there is no float model to compare with.")
    for warning in result["warnings"]:
        print(f"\nwarning: {warning}.")


def _describe(distance: Result) -> str:
    if "cosine" in distance:
        found = f"cosine {distance['cosine']:.4f}"
    else:
        found = f"KL {distance['kl']:.3f}, top-1 agreement {distance['top1_agreement']:.1%}"
    if "image_cosine" in distance:
        found += f"; on synthetic images: cosine {distance['image_cosine']:.4f}"
    return f"distance from the float model, on {distance['inputs']}: {found}"
