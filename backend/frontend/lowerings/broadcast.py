"""Broadcasting, of operands and of scales against their tensor."""

from collections.abc import Sequence

from vkq.backend.ir.graph import Graph
from vkq.backend.ir.refusal import Unsupported
from vkq.backend.ir.sizes import Shape, Size, at_most, describe, equal, minimum, upper_bound
from vkq.backend.ir.values import Value
from vkq.backend.ir.views import expand
from vkq.backend.operations.blocks import Blocks


def broadcast_blocks(graph: Graph, x: Value, *parameters: Value) -> tuple[Blocks, list[Value]]:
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
            graph.require(equal(*sizes), message + " ({} against {})", *sizes)
    blocks = Blocks.across(x.shape, [d for dimensions in varying for d in dimensions])
    return blocks, [
        p.view(blocks.grid, [p.strides[own[d]] if d in own else 0 for d in range(x.rank)])
        if own
        else p
        for p, own in zip(parameters, varying, strict=True)
    ]


def broadcast_to(graph: Graph, value: Value, shape: Sequence[Size]) -> Value:
    if value.rank > len(shape):
        raise Unsupported(f"{describe(value.shape)} does not broadcast to {describe(shape)}")
    own_shape = list(value.shape)
    for d in range(-value.rank, 0):
        own, size = own_shape[d], shape[d]
        message = "a size of {} does not broadcast to {}"
        if _is_one_unless_empty(own) and upper_bound(size) > 1:
            graph.require(at_most(minimum(size, 1), own), message, own, size)
            own_shape[d] = 1
        elif own != 1:
            graph.require(equal(own, size), message, own, size)
    return expand(value.view(own_shape, value.strides), shape)


def common_shape(values: Sequence[Value]) -> Shape:
    rank = max((value.rank for value in values), default=0)
    sizes = ([v.shape[d] for v in values if v.rank >= -d] for d in range(-rank, 0))
    return tuple(
        min((size for size in each if size != 1), key=_is_one_unless_empty, default=1)
        for each in sizes
    )


def _is_one_unless_empty(size: Size) -> bool:
    """Such as the length of `row[max(0, 1 - tokens) :]`, which PyTorch broadcasts."""
    return not isinstance(size, int) and upper_bound(size) == 1
