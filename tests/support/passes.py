"""Compiles a small function with one pass on and off."""

from dataclasses import dataclass

import torch

from support.programs import export
from support.reference import assert_close
from vkq.backend.compiler import run_passes
from vkq.backend.emission.emitter import emit_plan
from vkq.backend.frontend.importer import import_partition
from vkq.backend.fusion.passes import PASSES
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.printer import graph_text
from vkq.backend.standalone import LoadedPlan
from vkq.partitioner.whole_program import sole_partition


@dataclass
class Outcome:
    graph: Graph  # just after the pass
    changed: bool

    def operations(self, kind):
        return [task.operation for task in self.graph.tasks if isinstance(task.operation, kind)]

    @property
    def names(self):
        return [type(task.operation).__name__ for task in self.graph.tasks]


def try_pass(rewrite, function, *args, **buffers):
    """Asserts that two calls give eager's answers, both with the pass and without it."""
    program = export(function, args, **{name: each.clone() for name, each in buffers.items()})
    _, partition = sole_partition(program)
    expected = [function(*args, **buffers) for _ in range(2)]
    used = [each for each, node in zip(args, _inputs(program), strict=True) if node.users]
    for passes in (PASSES, [each for each in PASSES if each is not rewrite]):
        run = LoadedPlan(emit_plan(_graph_after(partition, passes)))
        for wanted in expected:
            assert_close(run(*used), wanted, "on" if rewrite in passes else "off")
    before = _graph_after(partition, PASSES[: PASSES.index(rewrite)])
    after = _graph_after(partition, PASSES[: PASSES.index(rewrite) + 1])
    return Outcome(after, graph_text(before) != graph_text(after))


def _inputs(program):
    names = program.graph_signature.user_inputs
    return [node for node in program.graph.find_nodes(op="placeholder") if node.name in names]


def _graph_after(partition, passes):
    graph = import_partition(partition).graph
    run_passes(graph, passes)
    return graph


def weights(*shape):
    """As the keyword arguments of a function that calls `decoded(codes, scales)`."""
    scales = torch.rand(shape[0], *[1] * (len(shape) - 1)) * 0.1 + 0.01
    return {"codes": torch.randint(-8, 8, shape, dtype=torch.int8), "scales": scales}
