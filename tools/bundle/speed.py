"""The self-test's speed report: programs that measure the device, and layers to hold against that.

A line of speed.txt is a name, multiply-adds, bytes, the arithmetic, and vkq-run's arguments.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import transformers

import vkq
from tools.hot_layers import HOT_LAYERS
from vkq import recipes
from vkq.backend import preprocess
from vkq.backend.codegen.dispatch import Arguments, launch
from vkq.backend.codegen.plan import Choice, Guard, Plan
from vkq.backend.emission.emitter import emit_plan
from vkq.backend.ir.formats import Format, Kind
from vkq.backend.ir.graph import Graph, State
from vkq.backend.ir.operation import Origin
from vkq.backend.ir.values import Value, empty
from vkq.backend.operations.matmul import Matmul
from vkq.backend.target.tiles import Arithmetic
from vkq.backend.weights.matrix import Matrix

_COPIED_BYTES = 64 << 20
_PEAK_THREADS, _PEAK_ROUNDS = 1 << 18, 128
_PEAK_ARITHMETIC = {
    "fp32": [],
    "fp16": [Arithmetic.HALF],
    "int8": [Arithmetic.SIGNED_DOT, Arithmetic.MIXED_DOT],
}
_LARGE_N, _LARGE_K = 16_384, 8192  # 80 MiB with its scales: more than a GPU's caches hold
_SQUARE = 2048
_DECODER = {
    "hidden_size": 384,
    "intermediate_size": 1024,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "vocab_size": 1024,
}
_CONTEXT = 256


@dataclass(frozen=True)
class _Program:
    name: str
    export: Callable[[], bytes]
    multiply_adds: int
    least_bytes: int
    arithmetic: str
    inputs: tuple[torch.Tensor, ...] = ()


def write_speed_list(folder: Path, pattern: str = "") -> None:
    lines = []
    for program in _programs():
        name = f"speed/{program.name}"
        if not re.search(pattern, name):
            continue
        (folder / "speed").mkdir(exist_ok=True)
        (folder / f"{name}.pte").write_bytes(program.export())
        words = [
            name,
            program.multiply_adds,
            program.least_bytes,
            program.arithmetic,
            f"{name}.pte",
        ]
        for index, tensor in enumerate(program.inputs):
            np.save(folder / f"{name}_{index}.npy", tensor.numpy())
            words.append(f"--input={name}_{index}.npy")
        lines.append(" ".join(map(str, words)) + "\n")
    (folder / "speed.txt").write_text("".join(lines))


def _programs() -> Iterator[_Program]:
    """The device's own rates come first."""
    yield _Program("bandwidth", _copy, 0, 2 * _COPIED_BYTES, "none")
    for name, kinds in _PEAK_ARITHMETIC.items():
        yield _Program(
            f"peak_{name}", partial(_peak, kinds), 64 * _PEAK_THREADS * _PEAK_ROUNDS, 0, name
        )
    for layer in HOT_LAYERS:
        yield _Program(
            layer.name, layer.export, layer.multiply_adds, layer.least_bytes, layer.arithmetic
        )
    for name, rows, n, k in [
        ("large_vector", 1, _LARGE_N, _LARGE_K),
        ("large_matmul", 512, _SQUARE, _SQUARE),
    ]:
        yield _Program(
            name, partial(_unstored_product, rows, n, k), rows * n * k, n * k * 5 // 8, "int8"
        )
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**_DECODER)).eval()
    weights = sum(
        each.weight.numel() for each in model.modules() if isinstance(each, torch.nn.Linear)
    )
    last_token = torch.tensor([[1]]), torch.tensor([_CONTEXT - 1])
    yield _Program(
        "decoder_token", partial(_decoder, model), weights, weights * 5 // 8, "int8", last_token
    )


def _decoder(model: Any) -> bytes:
    program = recipes.export_decoder(
        recipes.quantize(model, "8da4w"), context=_CONTEXT, max_tokens=32
    )
    return bytes(vkq.export(program).buffer)


def _copy() -> bytes:
    graph = Graph()
    source, target = _zeros(graph, [_COPIED_BYTES // 4]), empty([_COPIED_BYTES // 4], torch.float32)
    quads = _COPIED_BYTES // 16
    arguments: Arguments = {"source": source, "target": target, "quad_count": quads}
    plan = Plan.around(graph)
    copy = launch("copy", arguments, threads=quads, workgroup=128, cost=quads)
    plan.add_step(Origin("copy"), [Choice([copy])])
    return _as_program(plan)


def _peak(kinds: list[Arithmetic]) -> bytes:
    """The tuner keeps the fastest that the device has."""
    arguments: Arguments = {"target": empty([4], torch.float32), "rounds": _PEAK_ROUNDS, "zero": 0}
    peak = partial(launch, arguments=arguments, threads=_PEAK_THREADS, workgroup=128, cost=1 << 26)
    choices = [
        Choice([peak(f"peak{kind.suffix}")], Guard(features=kind.feature))
        for kind in [*kinds, Arithmetic.FLOAT]
    ]
    plan = Plan.around(Graph())
    plan.add_step(Origin("peak"), choices)
    return _as_program(plan)


def _unstored_product(rows: int, n: int, k: int) -> bytes:
    """8da4w. Its weights are a state of zeros, which takes no room in the file."""
    graph, codes = Graph(), torch.zeros(n, 1, k, dtype=torch.int8)
    matrix = Matrix(codes, Format(Kind.SIGNED, 4), torch.rand(n, k // 32), None, None)
    source = _zeros(graph, [1, rows, k], torch.int8)
    graph.compute(Matmul(source, matrix, scaling=(1.0, 0)), empty([rows, n], torch.float32))
    for table in filter(None, [matrix.packed, matrix.packed_scales]):
        table.storage.data = None
        _keep_as_zeros(graph, table)
    return _as_program(emit_plan(graph))


def _zeros(graph: Graph, shape: list[int], dtype: torch.dtype = torch.float32) -> Value:
    return _keep_as_zeros(graph, empty(shape, dtype))


def _keep_as_zeros(graph: Graph, value: Value) -> Value:
    graph.states.append(State("zeros", value, torch.zeros(1, dtype=value.dtype), updated=value))
    return value


def _as_program(plan: Plan) -> bytes:
    """ExecuTorch writes a .pte only for a model, so the plan takes the place of a ReLU's."""
    ports = Graph()
    ports.output("y", ports.input("x", [4], torch.float32))
    plan = replace(plan, inputs=ports.inputs, outputs=ports.outputs)
    with patch.object(preprocess, "compile_partition", return_value=(None, plan)):
        return bytes(vkq.export(torch.nn.ReLU(), (torch.zeros(4),)).buffer)
