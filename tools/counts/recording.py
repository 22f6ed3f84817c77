"""Runs a .pte on lavapipe with a phone's kernels, and records its dispatches: see recorder.cpp."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from tools.counts import kept
from tools.counts.gpus import FOLDER, CannotRun, Gpu
from tools.counts.interpreter.trace import shader_in
from tools.counts.launches import Binding, Descriptor, Launch
from tools.drivers import driver_environment
from tools.workspace import TOOLCHAIN, compiled
from vkq.backend.native import kernel_for_driver

_PHONE_BUDGET = 1 << 25  # as in runtime/src/executor/options.cpp
# By VkFormat: four channels of 8, 16 and 32 bits.
_TEXEL_BYTES = {
    **dict.fromkeys(range(37, 44), 4),
    **dict.fromkeys(range(91, 98), 8),
    **dict.fromkeys(range(107, 110), 16),
}


def vkq_launches(gpu: Gpu, program: Path, inputs: Sequence[Tensor], runs_all: bool) -> list[Launch]:
    """Returns those of one call, with the tuning of this Adreno or Mali.

    Args:
        runs_all: Runs the large dispatches too, since addresses depend on their results.
    """
    variables = _as_on(gpu, budget=2**32 - 1)  # so that no dispatch is cut into portions
    variables |= {"RECORDER_RUNS_ALL": "1"} if runs_all else {}
    with _recorded(program, inputs, variables) as recording:
        launches, choices = recording.launches(), recording.report["choices"]
    kernels = [name for step in choices for name in step["kernels"].split(" + ")]
    return [replace(each, kernel=name) for each, name in zip(launches, kernels, strict=True)]


def submitted_workgroups(gpu: Gpu, program: Path, inputs: Sequence[Tensor]) -> list[int]:
    """Returns how many of the call's workgroups each submission has, under a phone's budget."""
    with _recorded(program, inputs, _as_on(gpu, _PHONE_BUDGET)) as recording:
        return [sum(prod(each["groups"]) for each in own) for own in recording.submissions]


def _as_on(gpu: Gpu, budget: int) -> dict[str, str]:
    return {
        "VKQ_TUNING": "adreno" if gpu.title.startswith("Adreno") else "mali",
        "VKQ_SLOW_FEATURES": "1",
        "VKQ_BUDGET": str(budget),
        "VKQ_COMPILE_THREADS": "1",
        "VKQ_TIMEOUT_MS": "600000",
    }


def in_tree_launches(
    gpu: Gpu, program: Path, inputs: Sequence[Tensor], library: Path
) -> list[Launch]:
    """Returns those of one call. The library registers the backend, which goes by a GPU's name."""
    variables = {"LD_PRELOAD": str(library.resolve()), "RECORDER_DEVICE_NAME": gpu.title}
    with _recorded(program, inputs, variables) as recording:
        return recording.launches()


@dataclass(frozen=True)
class _Recording:
    folder: Path  # which has the shaders
    submissions: list[list[Any]]  # the dispatches of one call
    report: Any  # vkq-run's

    def launches(self) -> list[Launch]:
        dispatches = (each for own in self.submissions for each in own)
        return [_launch(each, self.folder) for each in dispatches if all(each["groups"])]


@contextmanager
def _recorded(
    program: Path, inputs: Sequence[Tensor], variables: dict[str, str]
) -> Iterator[_Recording]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, environment = Path(scratch), driver_environment("lavapipe") | variables
        environment |= {
            "LD_LIBRARY_PATH": f"{_recorder().parent}{os.pathsep}{environment['LD_LIBRARY_PATH']}",
            "RECORDER_LOADER": str(TOOLCHAIN / "lib/libvulkan.so.1"),
            "RECORDER_FOLDER": scratch,
        }
        command: list[str | Path] = ["vkq-run", program, "--fill-inputs", "--choices", "--json"]
        for number, tensor in enumerate(inputs):
            np.save(folder / f"{number}.npy", tensor.numpy())
            command += ["--input", folder / f"{number}.npy"]
        command += ["--repeat", "1"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode != 0:
            raise CannotRun(f"{program.name} failed on lavapipe:\n{done.stderr}")
        submissions = _repeated_call((folder / "submitted.jsonl").read_text().splitlines())
        yield _Recording(folder, submissions, json.loads(done.stdout.splitlines()[-1]))


def _repeated_call(lines: list[str]) -> list[list[Any]]:
    """A backend submits the same command buffers for each call, which shows where one starts."""
    submitted = [json.loads(line) for line in lines]
    handles = [each["handle"] for each in reversed(submitted)]
    count = handles.index(handles[0], 1)
    return [commands["dispatches"] for commands in submitted[-count:]]


def _launch(dispatch: Any, folder: Path) -> Launch:
    constants = {int(number): value for number, value in dispatch["constants"].items()}
    values = [constants[number] for number in range(len(constants))]
    code = (folder / f"{dispatch['shader']}.spv").read_bytes()
    if values:  # vkq has specialized its own
        code = kernel_for_driver(code, values)
    return Launch(
        f"in-tree {dispatch['shader']}",
        code,
        {int(slot): _binding(each) for slot, each in dispatch["bindings"].items()},
        bytes.fromhex(dispatch["push"]),
        tuple(dispatch["groups"]),
        _threads_in(code),
        needs_subgroups=bool(dispatch["needs_subgroups"]),
        follows_barrier=bool(dispatch["follows_barrier"]),
    )


@cache
def _threads_in(code: bytes) -> int:
    return kept.result_of(lambda: shader_in(code).threads, "threads", code)


def _binding(recorded: Any) -> Binding:
    descriptor = Descriptor(recorded["type"])
    if "format" in recorded:
        texel_bytes = _TEXEL_BYTES[recorded["format"]]
        size = prod(recorded["extent"]) * texel_bytes
        return Binding(descriptor, recorded["handle"], size, texel_bytes=texel_bytes)
    place = f"{recorded['handle']}+{recorded['offset']}"
    return Binding(descriptor, place, recorded["size"], bytes.fromhex(recorded["contents"]))


@cache
def _recorder() -> Path:
    source, library = Path(__file__).with_name("recorder.cpp"), FOLDER / "recorder/libvulkan.so.1"
    flags = ["-O1", "-shared", "-fPIC", f"-isystem{TOOLCHAIN / 'include'}"]
    return compiled("g++", source, library, *flags)
