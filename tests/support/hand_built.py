"""Plans that are built by hand, from the copy kernel."""

from vkq.backend.codegen.dispatch import launch
from vkq.backend.codegen.plan import Choice, Plan


def copy(source, target, cost=1):
    quads = source.count // 4
    arguments = {"source": source, "target": target, "quad_count": quads}
    return launch("copy", arguments, threads=quads, workgroup=64, cost=cost)


def plan_of(graph, dispatches=()):
    """With the graph's inputs and outputs, and a step for each dispatch."""
    plan = Plan.around(graph)
    for dispatch in dispatches:
        plan.add_step(graph.origin, [Choice([dispatch])])
    return plan
