"""Has a GPU's driver compile pipelines, and counts what their threads issue."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from math import prod
from pathlib import Path

from tools.counts.gpus import FOLDER, Gpu
from tools.counts.machine_code import Trips, weigh
from tools.workspace import BUILD, ROOT, run

_COMPILERS = {"amd64": "g++", "arm64": "aarch64-linux-gnu-g++"}


class Descriptor(IntEnum):
    """VkDescriptorType"""

    SAMPLED_IMAGE = 1
    STORAGE_IMAGE = 3
    UNIFORM_BUFFER = 6
    STORAGE_BUFFER = 7


@dataclass(frozen=True)
class Launch:
    """One dispatch, of vkq or of another backend."""

    kernel: str
    code: bytes
    bindings: Mapping[int, Descriptor]
    constants: Mapping[int, int]
    push_bytes: int
    workgroup: Sequence[int]
    workgroups: int
    loops: Sequence[Trips]
    bound_bytes: int
    subgroup_size: int = 0


@dataclass
class Counts:
    """Over all threads of a layer's dispatches."""

    loop_slots: float = 0
    loop_loads: float = 0
    loop_spills: float = 0
    inner_spills: float = 0
    all_slots: float = 0
    # The most of any dispatch, by the driver's statistics.
    registers: int = 0
    spills: int = 0


def count(gpu: Gpu, launches: Sequence[Launch]) -> Counts:
    counts, driver = Counts(), gpu.driver
    for launch, report in zip(launches, compile_on(gpu, launches), strict=True):
        head, *texts = report.split("\n=== ")
        statistics = dict(line.split(": ") for line in head.splitlines())
        counts.registers = max(counts.registers, driver.registers(statistics))
        counts.spills = max(counts.spills, int(statistics[driver.spills]))

        text = next(each for each in texts if each.startswith(driver.dialect.section))
        code = list(driver.dialect.read(text.splitlines()[1:]))
        weights, threads = weigh(code, launch.loops), launch.workgroups * prod(launch.workgroup)
        for index, instruction in enumerate(code):
            weight = weights.get(index)
            in_loops = weight.runs * threads if weight else 0
            counts.loop_slots += in_loops * instruction.slots
            counts.loop_loads += in_loops * instruction.loads
            counts.loop_spills += in_loops * instruction.spills
            counts.inner_spills += (
                in_loops * instruction.spills * bool(weight and weight.is_innermost)
            )
            counts.all_slots += (in_loops if weight else threads) * instruction.slots
    return counts


def compile_on(gpu: Gpu, launches: Sequence[Launch]) -> list[str]:
    """The driver's report on each, as compile.cpp writes it."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(i)) for i in range(len(launches))]
        for path, launch in zip(paths, launches, strict=True):
            lines = [f"binding {slot} {kind}" for slot, kind in launch.bindings.items()]
            lines += [f"constant {key} {value}" for key, value in launch.constants.items()]
            lines += [f"push 0 {launch.push_bytes}", f"subgroup 0 {launch.subgroup_size}"]
            path.write_text("\n".join(lines))
            path.with_suffix(".spv").write_bytes(launch.code)
        gpu.run(_tool(gpu.driver.architecture), *paths)
        return [path.with_suffix(".out").read_text(errors="replace") for path in paths]


@cache
def _tool(architecture: str) -> Path:
    source, tool = Path(__file__).with_name("compile.cpp"), FOLDER / f"compile-{architecture}"
    if not tool.exists() or tool.stat().st_mtime < source.stat().st_mtime:
        FOLDER.mkdir(exist_ok=True)
        includes = [f"-I{ROOT / 'runtime/src'}", f"-isystem{BUILD / 'runtime/generated'}"]
        run(_COMPILERS[architecture], "-std=c++17", *includes, source, "-o", tool, "-ldl")
    return tool
