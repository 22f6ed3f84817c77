"""Scales and zero points that broadcast against their tensor."""

from vkq.backend.builder import PlanBuilder
from vkq.backend.operations.blocks import Blocks
from vkq.backend.refusal import Unsupported
from vkq.backend.sizes import describe, equal
from vkq.backend.values import Value


def broadcast_blocks(plan: PlanBuilder, x: Value, *parameters: Value) -> tuple[Blocks, list[Value]]:
    """The coarsest blocks that the parameters allow, and each parameter spread over their grid."""
    varying: list[dict[int, int]] = []  # from a dimension of x to one of the parameter
    for parameter in parameters:
        missing = x.rank - parameter.rank
        message = f"{describe(parameter.shape)} does not broadcast to {describe(x.shape)}"
        if missing < 0 and (x.rank > 0 or parameter.count != 1):
            raise Unsupported(message)
        varying.append({missing + d: d for d, size in enumerate(parameter.shape) if size != 1})
        for dimension, own in varying[-1].items():
            sizes = parameter.shape[own], x.shape[dimension]
            plan.require(equal(*sizes), message + " ({} against {})", *sizes)
    blocks = Blocks.across(x.shape, [d for dimensions in varying for d in dimensions])
    return blocks, [
        p.view(blocks.grid, [p.strides[own[d]] if d in own else 0 for d in range(x.rank)])
        if own
        else p
        for p, own in zip(parameters, varying, strict=True)
    ]
