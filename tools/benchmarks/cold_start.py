"""Loads a program in a new process, with no shader cache, and calls it once."""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import psutil
import torch
from executorch.runtime import Runtime

from tools.benchmarks.measure import Run
from tools.benchmarks.plans import copy_plan


def measure(run: Run, pte: bytes, args: Sequence[torch.Tensor], purpose: str = "time") -> float:
    """Milliseconds for the load and the call, or for "memory" the megabytes of the load's peak."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.pte").write_bytes(pte)
        torch.save(list(args), f"{folder}/args.pt")
        command = [
            sys.executable,
            "-m",
            __name__,
            purpose,
            folder,
            *([str(run.in_tree)] if run.in_tree else []),
        ]
        env = {**os.environ, "MESA_SHADER_CACHE_DISABLE": "true"}
        output = subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout
    return float(output.splitlines()[-1])


def _peak_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def _main(purpose: str, folder: str, *libraries: str) -> None:
    for library in libraries:
        ctypes.CDLL(str(Path(library).resolve()))
    torch.set_num_threads(1)
    args, runtime = torch.load(f"{folder}/args.pt"), Runtime.get()
    start = time.perf_counter()
    if purpose == "memory":
        copy_plan(torch.zeros(4))  # starts the driver, whose own code is not the model's
    before = psutil.Process().memory_info().rss
    program = runtime.load_program(Path(folder, "model.pte"))
    method = program.load_method("forward")
    peak = _peak_bytes()
    method.execute(args)
    print((peak - before) / 1e6 if purpose == "memory" else 1e3 * (time.perf_counter() - start))


if __name__ == "__main__":
    _main(*sys.argv[1:])
