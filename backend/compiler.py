"""Takes a graph through the passes to a plan, under the switches that help to debug that."""

import os
from collections.abc import Sequence

from vkq.backend.codegen.plan import Plan
from vkq.backend.dump import Dump
from vkq.backend.emission.emitter import emit_plan
from vkq.backend.fusion.passes import PASSES, Pass
from vkq.backend.ir.dataflow import Dataflow
from vkq.backend.ir.graph import Graph
from vkq.backend.ir.verifier import verify
from vkq.backend.target.settings import DEFAULT_SETTINGS, Settings


def compile_graph(
    graph: Graph, settings: Settings = DEFAULT_SETTINGS, dump: Dump | None = None
) -> Plan:
    graph.precision = settings.precision
    run_passes(graph, enabled_passes(), dump)
    plan = emit_plan(graph, settings.tunings)
    if dump:
        dump.write_plan(graph, plan)
    return plan


def enabled_passes() -> list[Pass]:
    """All but those in VKQ_DISABLE_PASSES, which is `all` or names with commas between them."""
    disabled = set(os.environ.get("VKQ_DISABLE_PASSES", "").replace(",", " ").split())
    names = [each.__name__ for each in PASSES]
    if unknown := disabled - {"all", *names}:
        raise ValueError(
            f"VKQ_DISABLE_PASSES names {', '.join(sorted(unknown))}, "
            f"but the passes are {', '.join(names)}"
        )
    return [each for each in PASSES if not disabled & {"all", each.__name__}]


def run_passes(graph: Graph, passes: Sequence[Pass], dump: Dump | None = None) -> None:
    _drop_unread_states(graph)
    flow = Dataflow(graph)

    def after(stage: str) -> None:
        graph.tasks = flow.tasks()
        if dump:
            dump.write_graph(graph, stage)
        if os.environ.get("VKQ_VERIFY_GRAPH") == "1":
            verify(graph, stage)

    after("import")
    for rewrite in passes:
        rewrite(flow)
        after(rewrite.__name__)


def _drop_unread_states(graph: Graph) -> None:
    """Nothing outside the delegate can see a state of its own that it only writes."""
    flow = Dataflow(graph)
    graph.states = [each for each in graph.states if each.is_shared or flow.is_read(each.value)]
