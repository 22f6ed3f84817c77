"""vkq inspect"""

from argparse import Namespace
from collections import Counter
from itertools import groupby

from vkq._cli.contents import describe_program
from vkq._cli.output import Result, size, table


def run(options: Namespace) -> Result:
    return describe_program(options.program)


def show(result: Result, options: Namespace) -> None:
    print(f"{result['file']}: {size(result['bytes'])}")
    runtime = result["needs_executorch"] or "standalone, or ExecuTorch"
    _facts(kind=result["kind"], task=result["task"], runtime=runtime)
    if len(result["methods"]) > 1:
        print("  Weights and kernels that several methods list are stored and loaded once.")
    for method in result["methods"]:
        on_cpu = [_times(name, count) for name, count in method["cpu_operators"].items()]
        print(f"\nmethod {method['name']}")
        _facts(
            inputs=_runs(method["inputs"]),
            outputs=_runs(method["outputs"]),
            on_the_CPU=", ".join(on_cpu) or "nothing",
            host_memory=size(method["host_bytes"]),
        )
        for index, delegate in enumerate(method["delegates"]):
            print(f"\ndelegate {index} of {method['name']}: {delegate['backend']}")
            if "steps" in delegate:
                _show_delegate(delegate, options.steps)
    constants = result["constant_methods"].items()
    table(["Constant method", "Value"], ([n, ", ".join(map(str, each))] for n, each in constants))


def _show_delegate(delegate: Result, list_steps: bool) -> None:
    needs = delegate["requires"]
    _facts(
        format=f"version {delegate['format_version']}",
        precision=delegate["precision"],
        only_tuned_for=", ".join(delegate["gpus"] or []),
        dispatches=str(delegate["dispatches"]),
        memory=", ".join(f"{name} {size(count)}" for name, count in delegate["memory"].items()),
        weights_file=delegate["weights_file"],
        requires=f"Vulkan {needs['vulkan']}, {needs['storage_buffers']} storage buffers a shader, "
        "no optional feature",
        faster_with=", ".join(delegate["optional_features"]),
    )
    table(
        ["Weights", "Format", ">Tensors", ">Elements", ">Size"],
        (
            [*(each[key] for key in ("role", "format", "tensors", "elements")), size(each["bytes"])]
            for each in delegate["weights"]
        ),
    )
    table(
        [">Steps", "Kernels", "Operators fused"],
        ([f["steps"], _runs(f["kernels"]), _fused(f["operators"])] for f in delegate["fusions"]),
    )
    if list_steps:
        table(
            [">Step", "Node", "Kernels", ">Choices", "Only for", "Operators fused"],
            (
                [
                    i,
                    s["node"],
                    _runs(s["kernels"]),
                    s["choices"],
                    s["only_for"] or "",
                    _fused(s["operators"]),
                ]
                for i, s in enumerate(delegate["steps"])
            ),
        )


def _facts(**facts: str | None) -> None:
    for name, text in facts.items():
        if text:
            print(f"  {name.replace('_', ' '):<14} {text}")


def _times(name: str, count: int) -> str:
    return name if count == 1 else f"{name} x{count}"


def _runs(names: list[str]) -> str:
    return ", ".join(_times(name, len(list(run))) for name, run in groupby(names)) or "none"


def _fused(operators: list[str]) -> str:
    counts = Counter(name.split(".")[:2][-1] for name in operators)
    return ", ".join(_times(name, count) for name, count in counts.items())
