"""The dispatches that vkq's runtime picks on a GPU, as the plan in a .pte describes them."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

from executorch.exir._serialize._program import deserialize_pte_binary

from tools.bundle.runners import add_aarch64_runner
from tools.counts.gpus import FOLDER, Gpu
from tools.counts.pipelines import Descriptor, Launch
from tools.counts.trips import loops_of
from tools.workspace import VENV
from vkq.backend.codegen.reflection import load_kernel
from vkq.backend.native import kernel_for_driver
from vkq.backend.serialization.container import decode
from vkq.backend.target.features import Feature

_HOT_KERNELS = "matmul|attention"


def run_program(gpu: Gpu, path: Path, *arguments: str) -> dict[str, Any]:
    """Loads and calls it. Nothing executes, so the outputs mean nothing."""
    runner = runner_for(gpu.driver.architecture)
    output = gpu.run(runner, path, *arguments, "--fill-inputs", "--choices", "--json")
    report: dict[str, Any] = json.loads(output.splitlines()[-1])
    return report


def hot_launches(gpu: Gpu, path: Path) -> list[Launch]:
    """Of the one step that multiplies, in a program of static shapes."""
    file = deserialize_pte_binary(path.read_bytes())
    plan, store = decode(file.program.backend_delegate_data[0].data), file.named_data
    (pick,) = (
        c for c in run_program(gpu, path)["choices"] if re.search(_HOT_KERNELS, c["kernels"])
    )
    choice = plan["steps"][pick["step"]]["choices"][pick["choice"]]
    launches = []
    for dispatch in choice["dispatches"]:
        key = plan["kernels"][dispatch["kernel"]]["code"]["key"]
        code = store.buffers[store.pte_data[key].buffer_index]
        subgroup_size = 0
        if choice["features"] & Feature.SUBGROUPS:
            usual = min(gpu.subgroup_size, dispatch["specialization"][0])
            subgroup_size = choice["subgroup_size"] or usual
        launches.append(_launch(plan, dispatch, code, subgroup_size))
    return launches


def _launch(plan: Any, dispatch: Any, code: bytes, subgroup_size: int) -> Launch:
    def value(expression: int) -> int:
        return int(plan["expressions"][expression]["a"])

    kernel = load_kernel(plan["kernels"][dispatch["kernel"]]["name"])
    constants, parameters = dispatch["specialization"], list(map(value, dispatch["parameters"]))
    arguments = {name: [constants[i]] for name, i in kernel.constant_ids.items()}
    for name, member in kernel.uniform.members.items():
        arguments[name] = parameters[member.first_word : member.first_word + member.words]
    columns, rows, _ = map(value, dispatch["groups"])
    buffers = {(b["memory"], b["index"], b["offset"], b["size"]) for b in dispatch["bindings"]}
    return Launch(
        kernel.name,
        kernel_for_driver(code, constants),
        {
            i: Descriptor.UNIFORM_BUFFER if slot.uniform else Descriptor.STORAGE_BUFFER
            for i, slot in enumerate(kernel.slots)
        },
        constants={},
        push_bytes=4 * kernel.push.words,
        workgroup=constants[:1],
        workgroups=columns * rows,
        loops=loops_of(kernel.name, arguments),
        bound_bytes=sum(value(size) for *_, size in buffers),
        subgroup_size=subgroup_size,
    )


@cache
def runner_for(architecture: str) -> Path:
    if architecture == "amd64":
        return VENV / "bin" / "vkq-run"
    add_aarch64_runner(FOLDER / "runner")
    return FOLDER / "runner" / "bin" / "vkq-run"
