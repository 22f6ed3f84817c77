"""Quantize, dequantize and choose_qparams."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import psutil
import torch

from tools.benchmarks.measure import Run, alternate, cells, wall_clock
from tools.benchmarks.peers import BACKENDS, Function, execute_timer, execute_timers, lower
from tools.benchmarks.plans import copy_plan, device_timer, empty_plan, model_plan

Case: TypeAlias = tuple[str, torch.nn.Module, list[torch.Tensor]]

SIDE = 2048

_qd = torch.ops.quantized_decomposed
_INT8 = (-128, 127, torch.int8)


def case(name: str, operator: Callable[..., Any], tensors: list[torch.Tensor], *rest: Any) -> Case:
    return name, Function(lambda *args: operator(*args, *rest)), tensors


def _per_tensor(x: torch.Tensor) -> list[Case]:
    return [
        case("quantize per tensor", _qd.quantize_per_tensor, [x], 0.05, 1, *_INT8),
        case("dequantize per tensor", _qd.dequantize_per_tensor, [x.char()], 0.05, 1, *_INT8),
    ]


def _granularities(x: torch.Tensor) -> Iterator[Case]:
    yield from _per_tensor(x)
    for name, suffix, shape, before, after, out_dtype in [
        ("tensor, tensor scale", "tensor.tensor", [1], [], [], []),
        ("channel, first axis", "channel.default", [SIDE], [0], [], []),
        ("channel, last axis", "channel.default", [SIDE], [1], [], []),
        ("token", "token.default", [SIDE, 1], [], [], [torch.float32]),
        ("group of 32", "channel_group.default", [SIDE, SIDE // 32], [], [32], [torch.float32]),
    ]:
        parameters = [torch.rand(shape) + 0.1, torch.randint(-9, 9, shape)]
        packet, overload = suffix.split(".")
        for verb, source, last in [("quantize", x, []), ("dequantize", x.char(), out_dtype)]:
            operator = getattr(getattr(_qd, f"{verb}_per_{packet}"), overload)
            rest = *before, *_INT8, *after, *last
            yield case(f"{verb} per {name}", operator, [source, *parameters], *rest)
    yield case("choose per tensor", _qd.choose_qparams.tensor, [x], -128, 127, 1e-9, torch.int8)
    yield case("choose per token", _qd.choose_qparams_per_token_asymmetric, [x], torch.int8)


def against_copy(run: Run, title: str, cases: Iterable[Case], limit: float | None) -> None:
    run.table(
        title, "Kernel", "ms", "Copy shader, ms", f"Ratio (at most {limit})" if limit else "Ratio"
    )
    copy = device_timer(copy_plan(torch.randn(SIDE, SIDE)))
    for name, model, args in cases:
        times = alternate({"vkq": device_timer(model_plan(model, args)), "copy": copy}, run.calls)
        run.row(
            name,
            *times.values(),
            run.at_most(name, times["vkq"] / times["copy"], limit or math.inf),
        )


def kernels(run: Run) -> None:
    against_copy(run, "Kernels at 2048x2048", _granularities(torch.randn(SIDE, SIDE) * 9), 1.5)


def execute(run: Run) -> None:
    run.table("A whole execute at 2048x2048, ms", "Operator", *BACKENDS, "Speed-up (at least 8)")
    for name, model, args in _per_tensor(torch.randn(SIDE, SIDE) * 9):
        times = alternate(execute_timers(run, model, args), run.calls)
        run.row(name, *cells(times, BACKENDS), run.speedup(f"execute {name}", times, 8))


def latency(run: Run) -> None:
    _, model, args = _per_tensor(torch.randn(16))[0]
    timers = {
        "empty": wall_clock(empty_plan().repeat),
        "delegate": wall_clock(model_plan(model, args).repeat),
        **execute_timers(run, model, args),
    }
    times = {name: 1e3 * ms for name, ms in alternate(timers, 50 * run.calls).items()}
    columns = "Empty submission", "vkq's call", "Ratio (at most 2)"
    run.table("A call on 16 elements, µs", *columns, *(f"execute: {b}" for b in BACKENDS))
    ratio = run.at_most("tiny call", times["delegate"] / times["empty"], 2)
    run.row(times["empty"], times["delegate"], ratio, *cells(times, BACKENDS))


def scaling(run: Run) -> None:
    columns = "Elements", "ms", "ns each (at most 1.5x the first)", "Bytes each (the same)"
    run.table("Per-tensor quantize as it grows", *columns)
    first: list[float] = []
    for millions in (10, 20, 40):
        name, model, args = _per_tensor(torch.randn(millions * 10**6))[0]
        pte = lower("vkq", model, args)
        assert pte is not None
        before = psutil.Process().memory_info().rss
        timer = execute_timer(pte, args)
        ms = alternate({name: timer}, run.calls)[name]
        each = [ms / millions, (psutil.Process().memory_info().rss - before) / (millions * 1e6)]
        first = first or each
        verdicts = [
            f"{now:.2f} ({run.at_most(f'scaling to {millions}M', now / then, 1.5)})"
            for now, then in zip(each, first, strict=True)
        ]
        run.row(f"{millions}M", ms, *verdicts)
        del timer
