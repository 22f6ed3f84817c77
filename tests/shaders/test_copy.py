"""Copies, by pointwise.comp and copy.comp."""

import itertools

import pytest
import torch

from support.guards import guarded_run
from support.kernels import Batch
from support.reference import assert_same, codes
from vkq.backend.codegen.dispatch import launch
from vkq.backend.codegen.plan import Choice, Plan
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.values import empty
from vkq.backend.operations.layouts import materialize


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32], ids=str)
def test_every_permutation_and_a_strided_slice(dtype):
    batch = Batch()
    for shape in [(1, 1, 1), (3, 5, 17), (4, 8, 16), (3, 9, 19)]:
        x = codes(shape, dtype)
        source = batch.value(x)
        for order in itertools.permutations(range(3)):
            batch.expect(materialize(batch.graph, source, order), x)
    part = x[1:, ::2, 3:]
    view = source.view(part.shape, part.stride(), part.storage_offset())
    batch.expect(materialize(batch.graph, view, range(3)), part)
    batch.check()


@pytest.mark.parametrize(
    ("quads", "workgroup"), [(1, 64), (63, 64), (64, 64), (65, 64), (65_535, 1), (65_537, 1)]
)
def test_copy_around_a_workgroup_and_past_65535_groups(quads, workgroup):
    x, graph = torch.randn(quads * 4), Graph()
    source, target = graph.input("x", x.shape, x.dtype), empty(x.shape, x.dtype)
    arguments = {"source": source, "target": target, "quad_count": quads}
    dispatch = launch("copy", arguments, threads=quads, workgroup=workgroup, cost=quads)
    assert max(dispatch.groups) <= 65_535
    plan = Plan.around(graph)
    plan.add_step(graph.origin, [Choice([dispatch])])
    assert_same(guarded_run(plan, [x], [target]), x)
