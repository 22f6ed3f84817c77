"""vkq export"""

from argparse import Namespace
from collections import Counter

import vkq._api  # noqa: F401  (registers the backend and the operators)
from vkq._cli.arguments import export_options
from vkq._cli.output import Result, size, table, with_flags
from vkq._models.pretrained import export_source


def run(options: Namespace) -> Result:
    report = export_source(options.model, export_options(options), will_save=True).report
    return {**report, "warnings": list(map(with_flags, report["warnings"]))}


def show(result: Result, options: Namespace) -> None:
    for file in result["files"]:
        print(f"wrote {file['path']} ({size(file['bytes'])})")
    if result["tokenizer"]:
        print(f"wrote its tokenizer, processor or labels to {result['tokenizer']}")
    if result["runner_tokenizer"]:
        print(f"ExecuTorch's runners read {result['runner_tokenizer']}")
    if result["previous_tokenizer"]:
        print(f"moved the earlier tokenizer's files to {result['previous_tokenizer']}")
    if result["task"]:
        print(f"task: {result['task']}")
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
    if result["widened"]:
        print("\nThese layers were widened, so that the model keeps its answers.")
        table(["Layer", "Scheme"], result["widened"].items())
    if result["distance"]:
        _show_distance(result, options.int8_activations)
    elif result["kind"]:
        print("\nThe checkpoint was quantized already: there is no float model to compare with.")
    for warning in result["warnings"]:
        print(f"\nwarning: {warning}.")


def _show_distance(result: Result, has_int8_activations: bool) -> None:
    figures = dict(result["distance"])
    inputs, bounds = figures.pop("inputs"), figures.pop("bounds")
    cache = f" and a KV cache of {result['kv_cache']}" if result["kv_cache"] else ""
    origin = "the checkpoint as it is" if has_int8_activations else "the float model"
    activations = result["precision"] + (", rounded to int8" if has_int8_activations else "")
    print(f"\ndistance from {origin}, with activations of {activations}{cache},")
    print(f"on {inputs}:")
    table(
        ["Figure", ">Value", ">Bound"],
        ([name, f"{value:.4f}", bounds.get(name, "")] for name, value in figures.items()),
    )
