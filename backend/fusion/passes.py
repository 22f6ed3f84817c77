"""The order of the passes."""

from vkq.backend.fusion.dataflow import Dataflow
from vkq.backend.fusion.elementwise import fuse_elementwise
from vkq.backend.fusion.epilogues import fold_columns
from vkq.backend.fusion.grouped_heads import share_key_heads
from vkq.backend.fusion.in_place import scatter_in_place
from vkq.backend.fusion.lookups import fuse_lookups
from vkq.backend.fusion.norms import fuse_rms_norms
from vkq.backend.fusion.padding import fold_padding
from vkq.backend.fusion.quantized_inputs import absorb_activations, quantize_rows
from vkq.backend.fusion.rotary import fuse_halves
from vkq.backend.fusion.siblings import join_siblings
from vkq.backend.fusion.weights import absorb_weights
from vkq.backend.ir.builder import PlanBuilder, State
from vkq.backend.ir.operation import Origin
from vkq.backend.ir.views import same_layout
from vkq.backend.operations.pointwise import copy, evaluate

_PASSES = (
    fuse_rms_norms,
    share_key_heads,
    fold_padding,
    absorb_weights,
    absorb_activations,
    quantize_rows,
    fold_columns,
    join_siblings,
    fuse_lookups,
    fuse_elementwise,
    fuse_halves,
)


def finish(plan: PlanBuilder) -> PlanBuilder:
    """Fuses the plan's tasks and turns them into steps."""
    flow = Dataflow(plan)
    # Nothing outside the delegate can see a state that it only writes.
    plan.states = [state for state in plan.states if flow.is_read(state.value)]
    flow = Dataflow(plan)
    for rewrite in _PASSES:
        rewrite(flow)
    scatter_in_place(plan, flow)
    plan.emit(flow.tasks())
    for state in plan.states:
        _write_back(plan, state)
    return plan


def _write_back(plan: PlanBuilder, state: State) -> None:
    assert state.updated is not None
    plan.origin, updated = Origin(state.name), state.updated
    if plan.home(updated.storage)[0] is state.value.storage:
        if same_layout(updated, state.value):
            return
        updated = copy(plan, updated)
    evaluate(plan, updated, state.value)
