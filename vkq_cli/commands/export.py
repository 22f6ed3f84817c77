"""vkq export"""

from argparse import Namespace
from collections import Counter
from dataclasses import asdict
from functools import partial
from pathlib import Path

from vkq import VkqPartitioner
from vkq._export import lower
from vkq.partitioner.missing_kernels import MissingKernels, missing_kernels
from vkq_cli.files import check_writable, tokenizer_beside, write_folder, write_whole
from vkq_cli.output import CommandError, Result, size, stage, table
from vkq_cli.sources import is_saved_program, load_source


def run(options: Namespace) -> Result:
    source = Path(options.model)
    output = options.output or Path(
        source.resolve().name.removesuffix(".pt2").removesuffix(".gguf") + ".pte"
    )
    weights = output.with_suffix(".ptd") if options.external_weights else None
    checkpoint = (p for p in source.glob("*") if p.suffix not in (".pte", ".ptd", ".etrecord"))
    inputs = [source, *checkpoint, *(options.calibration or [])]
    check_writable([output, weights, options.etrecord], keep=inputs)
    new_partitioner = partial(
        VkqPartitioner,
        external_weights=weights.name if weights else None,
        precision=options.precision,
        gpus=options.gpus,
        own_kernels=options.own_kernels,
    )
    new_partitioner()  # refuses bad flags before the slow work
    tokenizer = tokenizer_beside(output)
    if tokenizer.exists() and not (tokenizer / "tokenizer_config.json").exists():
        raise CommandError(f"{tokenizer}: is in the way of the tokenizer's folder")
    exported = load_source(options)
    if exported.tokenizer is None and tokenizer.exists():
        exported.warnings.append(
            f"{tokenizer} is from an earlier export, and may not suit this one"
        )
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
        written = [output]
        for data in pte._tensor_data.values() if weights else ():
            write_whole(output.with_suffix(".ptd"), data.write_to_file)
            written.append(output.with_suffix(".ptd"))
        write_whole(output, pte.write_to_file)
        if exported.tokenizer is not None:
            write_folder(tokenizer, exported.write_tokenizer)
        if options.etrecord:
            write_whole(options.etrecord, pte.get_etrecord().save)
            written.append(options.etrecord)
    plans = pte.executorch_program.execution_plan
    return {
        "files": [{"path": str(path), "bytes": path.stat().st_size} for path in written],
        "tokenizer": None if exported.tokenizer is None else str(tokenizer),
        "distance": exported.distance,
        "methods": list(exported.methods),
        "delegates": sum(len(plan.delegates) for plan in plans),
        "on_cpu": [asdict(refusal) for refusal in partitioner.refusals],
        "missing_kernels": missing_kernels(pte),
        "warnings": exported.warnings,
    }


def show(result: Result, options: Namespace) -> None:
    for file in result["files"]:
        print(f"wrote {file['path']} ({size(file['bytes'])})")
    if result["tokenizer"]:
        print(f"wrote the tokenizer to {result['tokenizer']}")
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
