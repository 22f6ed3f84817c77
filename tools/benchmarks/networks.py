"""Static int8 convolutions and whole convolutional networks."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
import transformers

from tools.benchmarks import ncnn_peer
from tools.benchmarks.measure import SPEEDUPS, Run, alternate, cells
from tools.benchmarks.peers import execute_timer, lower
from tools.benchmarks.programs import peak_live_bytes, stored_plans
from vkq.recipes import quantize_static

_BACKENDS = ["vkq", "vkq, mobile tuning", "in-tree", "ncnn", "XNNPACK"]


def _compare(run: Run, name: str, build: Callable[[], torch.nn.Module], x: torch.Tensor) -> bytes:
    floating = cache(build)
    model = cache(lambda: quantize_static(floating(), [x]))

    def export(backend: str) -> bytes | None:
        return lower(backend, model(), [x])

    backends = run.backends("vkq", "in-tree", "XNNPACK")
    programs = {b: run.program(f"{name} {b}", partial(export, b)) for b in backends}
    programs[_BACKENDS[1]] = programs["vkq"]
    timers = {backend: execute_timer(pte, [x], backend) for backend, pte in programs.items()}
    if name.endswith("56x56"):
        timers["ncnn"] = ncnn_peer.convolution(floating()[0], x)  # type: ignore[index]
    times = alternate(timers, run.calls)
    run.row(
        name,
        *cells(times, _BACKENDS),
        run.speedup(name, times, 2),
        run.mobile_speedup(name, times),
    )
    return programs["vkq"]


def _layer(*args: Any, **kwargs: Any) -> torch.nn.Module:
    return torch.nn.Sequential(torch.nn.Conv2d(*args, **kwargs)).eval()


def convolutions(run: Run) -> None:
    run.table("One int8 convolution, from floats to floats, ms", "Layer", *_BACKENDS, *SPEEDUPS)
    for name, build in [
        ("3x3, 64 to 64", partial(_layer, 64, 64, 3, padding=1)),
        ("Pointwise, 64 to 256", partial(_layer, 64, 256, 1)),
        ("Depthwise 3x3, 64", partial(_layer, 64, 64, 3, padding=1, groups=64)),
    ]:
        _compare(run, f"{name} at 56x56", build, torch.randn(1, 64, 56, 56))


def resnet() -> Any:
    return transformers.AutoModelForImageClassification.from_pretrained(
        "microsoft/resnet-50"
    ).eval()


def _mobilenet() -> Any:
    config = transformers.MobileNetV2Config(num_labels=1000, initializer_range=0.2)
    return transformers.MobileNetV2ForImageClassification(config).eval()


def whole(run: Run) -> None:
    run.table("Static int8 networks at 224x224, ms", "Network", *_BACKENDS, *SPEEDUPS)
    image = torch.randn(1, 3, 224, 224)
    (plan,) = stored_plans(_compare(run, "ResNet-50", resnet, image))
    _compare(run, "MobileNetV2", _mobilenet, image)

    dispatches = sum(len(step["choices"][-1]["dispatches"]) for step in plan["steps"])
    planned, live = sum(plan["arenas"]) / 1e6, peak_live_bytes(plan) / 1e6
    run.table(
        "ResNet-50's plan",
        "Dispatches (at most 65)",
        "Planned, MB",
        "Peak live, MB",
        "Ratio (at most 1.25)",
    )
    run.at_most("ResNet-50's dispatches", dispatches, 65)
    run.row(str(dispatches), planned, live, run.at_most("ResNet-50's memory", planned / live, 1.25))
