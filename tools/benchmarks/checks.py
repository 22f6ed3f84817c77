"""What the checks in each call cost: of a decoder's positions, and that a submission finished."""

import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tools.benchmarks import smollm
from tools.benchmarks.measure import Run, alternate, cells

_JOB = Path(__file__).with_name("checks_job.py")
_ROWS = [("SmolLM2, token 33, ms", "token", 1), ("A call on 16 elements, µs", "short", 1000)]
_MOST_RATIO = 1.05
# For each of --calls. A few percent show above the noise only in hundreds of turns.
_TURNS = 50


def overhead(run: Run) -> None:
    """Each vkq exports and runs in a process of its own, and the two take turns."""
    pythons = {"vkq": Path(sys.executable)} | ({"baseline": run.baseline} if run.baseline else {})
    run.table("The cost of checks", "Work", "vkq", "baseline", f"Ratio (at most {_MOST_RATIO})")
    with ExitStack() as stack:
        jobs = {name: stack.enter_context(_started(python)) for name, python in pythons.items()}
        for title, kind, scale in _ROWS:
            timers = {name: partial(_seconds, job, kind) for name, job in jobs.items()}
            medians = alternate(timers, run.calls * _TURNS)
            times = {name: ms * scale for name, ms in medians.items()}
            verdict = "not run"
            if run.baseline:
                verdict = run.at_most(title, times["vkq"] / times["baseline"], _MOST_RATIO)
            run.row(title, *cells(times, ["vkq", "baseline"]), verdict)


def _started(python: Path) -> "subprocess.Popen[str]":
    # Isolated mode keeps this checkout out of the baseline's path.
    command = [str(python), "-I", str(_JOB), smollm.MODEL]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _seconds(job: "subprocess.Popen[str]", kind: str) -> float:
    assert job.stdin
    assert job.stdout
    print(kind, file=job.stdin, flush=True)
    if not (answer := job.stdout.readline()):
        raise RuntimeError(f"{job.args!r} failed; its output is above")
    return float(answer)
