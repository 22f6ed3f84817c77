"""Has a GPU's driver compile the pipelines of dispatches."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tools.counts import kept
from tools.counts.dialects import Instruction
from tools.counts.gpus import FOLDER, Gpu
from tools.counts.launches import Launch
from tools.workspace import BUILD, ROOT, compiled

_COMPILERS = {"amd64": "g++", "arm64": "aarch64-linux-gnu-g++"}
_AT_ONCE = 8  # so that a driver under qemu is done before `Gpu.run` loses patience


@dataclass(frozen=True)
class Pipeline:
    code: list[Instruction]
    # By the driver's statistics.
    registers: int
    spills: int


def pipelines_of(gpu: Gpu, launches: Sequence[Launch]) -> list[Pipeline]:
    sources = [(each.code, _description(gpu, each)) for each in launches]
    paths = {source: kept.path_for(gpu.title, source) for source in dict.fromkeys(sources)}
    new = [source for source, path in paths.items() if not path.exists()]
    for first in range(0, len(new), _AT_ONCE):
        some = new[first : first + _AT_ONCE]
        for source, report in zip(some, _reports(gpu, some), strict=True):
            kept.write(paths[source], report)
    pipelines = {source: _pipeline_in(gpu, kept.read(path)) for source, path in paths.items()}
    return [pipelines[source] for source in sources]


def wave_size(gpu: Gpu, launch: Launch) -> int:
    """A small workgroup takes the narrower waves of an Adreno."""
    threads = max(launch.threads, gpu.least_subgroup_size or gpu.subgroup_size)
    return launch.subgroup_size or min(gpu.subgroup_size, 1 << (threads - 1).bit_length())


def _description(gpu: Gpu, launch: Launch) -> str:
    lines = [f"binding {slot} {each.descriptor}" for slot, each in launch.bindings.items()]
    lines.append(f"push 0 {128 if launch.push else 0}")
    lines.append(f"subgroup 0 {wave_size(gpu, launch) if launch.needs_subgroups else 0}")
    return "\n".join(lines)


def _reports(gpu: Gpu, pipelines: Sequence[tuple[bytes, str]]) -> list[str]:
    """Returns the driver's report on each, as compile.cpp writes it."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(i)) for i in range(len(pipelines))]
        for path, (code, description) in zip(paths, pipelines, strict=True):
            path.write_text(description)
            path.with_suffix(".spv").write_bytes(code)
        gpu.run(_tool(gpu.driver.architecture), *paths)
        return [path.with_suffix(".out").read_text(errors="replace") for path in paths]


def _pipeline_in(gpu: Gpu, report: str) -> Pipeline:
    driver, (head, *texts) = gpu.driver, report.split("\n=== ")
    statistics = dict(line.split(": ") for line in head.splitlines())
    text = next(each for each in texts if each.startswith(driver.dialect.section))
    code = list(driver.dialect.read(text.splitlines()[1:]))
    return Pipeline(code, driver.registers(statistics), int(statistics[driver.spills]))


@cache
def _tool(architecture: str) -> Path:
    source, tool = Path(__file__).with_name("compile.cpp"), FOLDER / f"compile-{architecture}"
    includes = [f"-I{ROOT / 'runtime/src'}", f"-isystem{BUILD / 'runtime/headers'}"]
    return compiled(_COMPILERS[architecture], source, tool, *includes)
