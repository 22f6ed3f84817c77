"""One quantized linear layer."""

import torch

from tools.benchmarks.measure import SPEEDUPS, Run, alternate, cells
from tools.benchmarks.peers import execute_timers
from vkq.recipes import quantize

_BACKENDS = ["vkq", "vkq, mobile tuning", "in-tree", "XNNPACK"]


def layers(run: Run) -> None:
    run.table("A 2048x2048 linear, ms", "Scheme", "Rows", *_BACKENDS, *SPEEDUPS)
    for scheme in ("8da4w", "4w"):
        model = quantize(torch.nn.Sequential(torch.nn.Linear(2048, 2048, bias=False)), scheme)
        backends = _BACKENDS if scheme == "8da4w" else _BACKENDS[:-1]  # XNNPACK has no 4w kernel
        for rows in (1, 128):
            timers = execute_timers(run, model, [torch.randn(rows, 2048)], backends)
            times = alternate(timers, run.calls * (5 if rows == 1 else 1))
            name = f"linear {scheme} at {rows} rows"
            speedups = run.speedup(name, times, 2), run.mobile_speedup(name, times)
            run.row(scheme, str(rows), *cells(times, _BACKENDS), *speedups)
