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

import vkq  # noqa: F401
from benchmarks.measure import Run


def measure(run: Run, pte: bytes, args: Sequence[torch.Tensor]) -> tuple[float, float]:
    """Milliseconds for the load and the call, and the megabytes that the load adds at its peak."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.pte").write_bytes(pte)
        torch.save(list(args), f"{folder}/args.pt")
        command = [
            sys.executable,
            "-m",
            __name__,
            folder,
            *([str(run.in_tree)] if run.in_tree else []),
        ]
        env = {**os.environ, "MESA_SHADER_CACHE_DISABLE": "true"}
        output = subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout
    milliseconds, megabytes = map(float, output.splitlines()[-1].split())
    return milliseconds, megabytes


def _peak_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def _main(folder: str, *libraries: str) -> None:
    for library in libraries:
        ctypes.CDLL(str(Path(library).resolve()))
    torch.set_num_threads(1)
    args, runtime = torch.load(f"{folder}/args.pt"), Runtime.get()
    pte = Path(folder, "model.pte").read_bytes()
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    program = runtime.load_program(pte)
    method = program.load_method("forward")
    peak = _peak_bytes()
    method.execute(args)
    print(1e3 * (time.perf_counter() - start), (peak - before) / 1e6)


if __name__ == "__main__":
    _main(*sys.argv[1:])
