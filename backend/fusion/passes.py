"""The order of the passes."""

from vkq.backend.builder import PlanBuilder
from vkq.backend.fusion.dataflow import Dataflow
from vkq.backend.fusion.encodings import fuse_lookups


def finish(plan: PlanBuilder) -> PlanBuilder:
    """Fuses the plan's tasks and turns them into steps."""
    flow = Dataflow(plan)
    fuse_lookups(flow)
    plan.emit(flow.tasks())
    return plan
