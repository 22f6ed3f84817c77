"""The dispatches that vkq's runtime picks on a GPU, as the plan in a .pte describes them."""

import json
import shutil
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from executorch.exir._serialize._program import deserialize_pte_binary

from tools.builds import aarch64_toolchain, installed
from tools.counts.gpus import Gpu
from tools.counts.launches import Binding, Descriptor, Launch
from tools.wheels import unpacked_executorch
from tools.workspace import VENV
from vkq.backend.codegen.reflection import load_kernel
from vkq.backend.native import kernel_for_driver
from vkq.backend.serialization.container import decode
from vkq.backend.serialization.kernel_store import StoredKernel, restored
from vkq.backend.target.features import Feature

_ALL_KEYS = np.array([0, 1 << 30], np.uint32).tobytes()  # the range of a mask that hides nothing


def run_program(gpu: Gpu, path: Path, *arguments: str) -> dict[str, Any]:
    """Loads and calls it. Nothing executes, so the outputs mean nothing."""
    runner = runner_for(gpu.driver.architecture)
    output = gpu.run(runner, path, *arguments, "--fill-inputs", "--choices", "--json")
    report: dict[str, Any] = json.loads(output.splitlines()[-1])
    return report


def picked_launches(gpu: Gpu, path: Path) -> list[Launch]:
    """Returns those of a program with static shapes."""
    file = deserialize_pte_binary(path.read_bytes())
    plan = decode(file.program.backend_delegate_data[0].data)
    launches = []
    for pick in run_program(gpu, path)["choices"]:
        choice = plan["steps"][pick["step"]]["choices"][pick["choice"]]
        for dispatch in choice["dispatches"]:
            launches.append(_launch(plan, choice, dispatch, file.named_data))
    return launches


def _launch(plan: Any, choice: Any, dispatch: Any, store: Any) -> Launch:
    def value(expression: int) -> int:
        return int(plan["expressions"][expression]["a"])

    def packed(expressions: list[int]) -> bytes:
        return np.array([value(each) for each in expressions]).astype(np.uint32).tobytes()

    stored_kernel = plan["kernels"][dispatch["kernel"]]
    kernel = load_kernel(stored_kernel["name"])
    stored_kernels = [
        StoredKernel(store.buffers[store.pte_data[each["code"]["key"]].buffer_index], each["base"])
        for each in plan["kernels"]
    ]
    code = restored(stored_kernels, dispatch["kernel"])
    bindings = {}
    for number, (slot, stored) in enumerate(zip(kernel.slots, dispatch["bindings"], strict=True)):
        place = f"{stored['memory']} {stored['index']} {stored['offset']}"
        size = value(stored["size"])
        if slot.uniform:
            parameters = packed(dispatch["parameters"])
            bindings[number] = Binding(Descriptor.UNIFORM_BUFFER, place, size, parameters)
        else:
            contents = _ALL_KEYS * (size // len(_ALL_KEYS)) if slot.name == "ranges" else b""
            bindings[number] = Binding(Descriptor.STORAGE_BUFFER, place, size, contents)
    columns, rows, _ = map(value, dispatch["groups"])
    return Launch(
        kernel.name,
        kernel_for_driver(code, dispatch["specialization"]),
        bindings,
        packed(dispatch["push"]),
        (columns, rows, 1),
        threads=dispatch["specialization"][0],
        needs_subgroups=bool(choice["features"] & Feature.SUBGROUPS),
        subgroup_size=choice["subgroup_size"],
    )


@cache
def runner_for(architecture: str) -> Path:
    if architecture == "amd64":
        return VENV / "bin" / "vkq-run"
    # With ExecuTorch, since it also runs the in-tree backend's programs.
    version = metadata.version("executorch").partition("+")[0]
    executorch = unpacked_executorch(version, "aarch64") / "executorch"
    prefix = installed(
        "aarch64",
        CMAKE_TOOLCHAIN_FILE=aarch64_toolchain(),
        executorch_DIR=executorch / "share" / "cmake",
    )
    shutil.copytree(executorch / "lib", prefix / "lib", dirs_exist_ok=True)
    return prefix / "bin" / "vkq-run"
