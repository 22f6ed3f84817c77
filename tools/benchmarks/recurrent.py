"""A two-layer LSTM of 100 steps: its export, and a call beside ExecuTorch's CPU kernels."""

import time

import torch

import vkq
from tools.benchmarks.measure import Run, alternate, cells
from tools.benchmarks.peers import execute_timer, execute_timers

_MOST_SECONDS = 3
_COLUMNS = ["vkq", "vkq, mobile tuning", "XNNPACK"]


def layers(run: Run) -> None:
    run.table("A two-layer LSTM of 100 steps, ms", "Width", *_COLUMNS, "Export, s", "Of 3 s")
    for width in (64, 256):
        model, x = torch.nn.LSTM(width, width, 2).eval(), torch.randn(100, 1, width)
        start = time.perf_counter()
        pte = bytes(vkq.export(model, (x,)).buffer)
        seconds = time.perf_counter() - start
        timers = {name: execute_timer(pte, [x], name) for name in _COLUMNS[:2]}
        times = alternate(timers | execute_timers(run, model, [x], _COLUMNS[2:]), run.calls)
        verdict = run.at_most(f"the export of an LSTM of {width}", seconds / _MOST_SECONDS, 1)
        run.row(str(width), *cells(times, _COLUMNS), seconds, verdict)
