"""The graph's text and its verifier, the switches, and a lowering that crashes."""

from dataclasses import replace

import pytest
import torch

import vkq
from support.programs import export, kernels, lower
from vkq.backend.frontend.registry import all_lowerings
from vkq.backend.fusion.passes import PASSES
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.values import empty
from vkq.backend.ir.verifier import MalformedGraph, verify
from vkq.partitioner.dry_run import LoweringCrashed

X = torch.randn(2, 8)


def model(x):
    return (x + 1).relu()


def test_the_graph_is_written_after_each_pass(tmp_path, monkeypatch):
    monkeypatch.setenv("VKQ_DUMP", str(tmp_path))
    vkq.export(export(model, [X]))
    (folder,) = tmp_path.iterdir()
    texts = {path.stem[3:]: path.read_text() for path in sorted(folder.iterdir())}
    assert list(texts) == ["import", *(each.__name__ for each in PASSES), "plan"]
    assert texts["import"].count("Pointwise") == 2
    assert "Pointwise(term=maximum(add(%args_0[2, 8], 1.0), 0.0))" in texts["fuse_elementwise"]
    assert "pointwise(" in texts["plan"]


@pytest.mark.parametrize(
    ("off", "count"), [("", 1), ("join_siblings,fuse_elementwise", 2), ("all", 2)]
)
def test_passes_can_be_turned_off(off, count, monkeypatch):
    monkeypatch.setenv("VKQ_DISABLE_PASSES", off)
    assert kernels(lower(model, [X])) == ["pointwise"] * count


def test_an_unknown_pass_is_named(monkeypatch):
    monkeypatch.setenv("VKQ_DISABLE_PASSES", "fuse_everything")
    with pytest.raises(ValueError, match=r"names fuse_everything.*fuse_rms_norms"):
        vkq.export(export(model, [X]))


def reorder(graph):
    graph.tasks.reverse()


def repeat(graph):
    graph.tasks.append(graph.tasks[0])


def drop(graph):
    graph.tasks.pop()


def reshape(graph):
    graph.tasks[-1] = replace(graph.tasks[-1], results=(empty([3], torch.float32),))


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (reorder, "not yet written"),
        (repeat, "from elsewhere"),
        (drop, "missing"),
        (reshape, "agree"),
    ],
)
def test_the_verifier_names_a_faulty_pass(spoil, fault):
    graph, relu = Graph(), all_lowerings()["aten.relu"]
    graph.output("y", relu(graph, relu(graph, graph.input("x", [8], torch.float32))))
    verify(graph, "import")
    spoil(graph)
    with pytest.raises(MalformedGraph, match=f"after {spoil.__name__}, .*{fault}"):
        verify(graph, spoil.__name__)


def test_a_lowering_that_crashes_warns_and_leaves_its_node_on_the_cpu(monkeypatch):
    monkeypatch.setitem(all_lowerings(), "aten.relu", lambda graph, x: 1 / 0)
    with pytest.warns(LoweringCrashed, match="aten.relu.*ZeroDivisionError"):
        lower(model, [X], on_cpu=["aten.relu"])
    with pytest.raises(LoweringCrashed):  # pyproject.toml makes it an error in every other test
        vkq.export(export(model, [X]))
