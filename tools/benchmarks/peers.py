"""Lowers one model for vkq and for each peer."""

import os
from collections.abc import Callable, Sequence
from typing import Any
from unittest.mock import patch

import torch
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch import Tensor
from torch.export import ExportedProgram

import vkq
from tools.benchmarks.measure import Run, Timer, wall_clock
from vkq import recipes

BACKENDS = ["vkq", "in-tree", "XNNPACK", "CPU kernels"]


class Function(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *args: Any) -> Any:
        return self.function(*args)


class PrecomputedMask(torch.nn.Module):
    """The in-tree backend cannot load BERT's own mask and position code."""

    def __init__(self, bert: Any) -> None:
        super().__init__()
        self.bert = bert

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> Any:
        positions = torch.arange(tokens.shape[1])[None]
        hidden = self.bert.embeddings(tokens, torch.zeros_like(tokens), positions)
        return self.bert.encoder(hidden, mask).last_hidden_state


def partitioners(backend: str) -> list[Any]:
    if backend == "in-tree":
        from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner

        return [VulkanPartitioner()]
    if backend == "XNNPACK":
        from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

        return [XnnpackPartitioner()]
    return [vkq.VkqPartitioner()] if backend.startswith("vkq") else []


def lower(
    backend: str, model: torch.nn.Module | ExportedProgram, args: Sequence[Any] = ()
) -> bytes | None:
    """None if the backend takes no node, which would time the CPU kernels under its name."""
    program = (
        model if isinstance(model, ExportedProgram) else torch.export.export(model, tuple(args))
    )
    edge = to_edge_transform_and_lower(program, partitioner=partitioners(backend))
    modules = edge.exported_program().graph_module.modules()
    if backend != "CPU kernels" and not any(hasattr(m, "backend_id") for m in modules):
        return None
    return bytes(edge.to_executorch().buffer)


def load_methods(
    pte: bytes, backend: str = "vkq", **variables: str
) -> dict[str, Callable[..., list[Any]]]:
    program = Runtime.get().load_program(pte)
    variables |= {"VKQ_TUNING": "mobile"} if "mobile" in backend else {}

    def loaded(name: str) -> Callable[..., list[Any]]:
        method = program.load_method(name)
        return lambda *args, _alive=program: method.execute(list(args))

    with patch.dict(os.environ, variables):
        return {name: loaded(name) for name in program.method_names}


def load(pte: bytes, backend: str = "vkq", **variables: str) -> Callable[..., list[Any]]:
    return load_methods(pte, backend, **variables)["forward"]


def execute_timer(pte: bytes, args: Sequence[Any], backend: str = "vkq") -> Timer:
    method = load(pte, backend)
    return wall_clock(lambda: method(*args))


def execute_timers(
    run: Run, model: torch.nn.Module, args: Sequence[Any], backends: Sequence[str] = BACKENDS
) -> dict[str, Timer]:
    programs = {backend: lower(backend, model, args) for backend in run.backends(*backends)}
    return {
        name: execute_timer(pte, args, name) for name, pte in programs.items() if pte is not None
    }


def lower_encoder(backend: str, model: Any, args: Sequence[Tensor]) -> bytes | None:
    """Lowers a BERT at 8da4w. The in-tree backend gets the only form of it that it can load."""
    is_peer = backend == "in-tree"
    model.set_attn_implementation("eager" if is_peer else "sdpa")
    recipes.quantize(model.eval(), "8da4w", embeddings=not is_peer)
    return lower(backend, PrecomputedMask(model) if is_peer else model, args)
