"""Keeps a model's assertions on its data, such as one_hot's, which ExecuTorch would drop.

Each becomes a check on a tensor that is read after it:

    _assert_async(holds, message)        x = check(x, holds, message)
    y = f(x)                       ->    y = f(x)
"""

import operator

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import optimization_hint

from vkq.partitioner.stand_ins import stand_in

_ASSERT = torch.ops.aten._assert_async
_COMPARISONS = {
    getattr(operator, name): getattr(torch.ops.aten, name).Scalar
    for name in ("eq", "ne", "lt", "le", "gt", "ge")
}


def assert_on_tensors(program: ExportedProgram) -> None:
    """Turns `assert x.max().item() <= n` into an assertion on `x.max() <= n`, which needs no host.

    An input's own number is left as it is, since the host has that, and checks its bounds.
    """
    graph = program.graph
    for item in graph.find_nodes(op="call_function", target=torch.ops.aten.item.default):
        tensor = item.all_input_nodes[0]
        if tensor.op == "placeholder" or not all(_only_asserts(u, item) for u in item.users):
            continue
        for comparison in list(item.users):
            with graph.inserting_before(comparison):
                arguments = tensor, comparison.args[1]
                holds = graph.call_function(_COMPARISONS[comparison.target], arguments)
            holds.meta = comparison.meta | {"val": tensor.meta["val"].bool()}
            for assertion in list(comparison.users):
                assertion.target, assertion.args = _ASSERT.msg, (holds, assertion.args[1])
            graph.erase_node(comparison)
        graph.erase_node(item)
        program.graph_module.recompile()


def _only_asserts(node: Node, item: Node) -> bool:
    compares = node.target in _COMPARISONS and node.args[0] is item and node.args[1] is not item
    return compares and all(u.target is torch.ops.aten._assert_scalar.default for u in node.users)


def give_assertions_messages(program: ExportedProgram) -> None:
    """Edits a program before it is decomposed, which drops an assertion that has no message."""
    for node in program.graph.find_nodes(op="call_function", target=_ASSERT.default):
        node.target, node.args = _ASSERT.msg, (*node.args, "an assertion has failed")


def keep_assertions(program: ExportedProgram) -> None:
    """Edits a functionalized program."""
    signature = program.graph_signature
    weights = {spec.arg.name for spec in signature.input_specs} - set(signature.user_inputs)
    for module in program.graph_module.modules():
        if not isinstance(module, GraphModule):
            continue
        # From the last, so that each assertion's own condition counts as read only once it is kept.
        for node in module.graph.find_nodes(op="call_function", target=_ASSERT.msg)[::-1]:
            _replace_by_check(node, weights)
            module.recompile()
    output_nodes = program.graph.output_node().args[0]
    for spec, node in zip(signature.output_specs, output_nodes, strict=True):
        if isinstance(node, Node):
            spec.arg.name = node.name


def _replace_by_check(assertion: Node, weights: set[str]) -> None:
    candidates = _tensors_read_after(assertion, weights)
    if not candidates:
        return  # no result depends on the data
    carrier = min(candidates, key=_example_size)
    holds = assertion.args[0]
    message = str(assertion.args[1]).replace("{}", "{ }")  # which would stand for a value
    with assertion.graph.inserting_before(assertion):
        check = assertion.graph.call_function(
            stand_in(torch.ops.vkq.check.default), (carrier, holds, message, [])
        )
    check.meta = {**assertion.meta, "val": torch.empty_like(carrier.meta["val"])}
    carrier.replace_all_uses_with(check, lambda reader: reader > assertion)
    assertion.graph.erase_node(assertion)


def _tensors_read_after(assertion: Node, weights: set[str]) -> list[Node]:
    """Returns the real tensors that are computed from the inputs before it, and read after it."""
    from_inputs: dict[Node, None] = {}
    for node in assertion.graph.nodes:
        if node is assertion:
            break
        is_input = node.op == "placeholder" and node.name not in weights
        if is_input or any(each in from_inputs for each in node.all_input_nodes):
            from_inputs[node] = None
    return [
        node
        for node in from_inputs
        if isinstance(node.meta.get("val"), torch.Tensor)
        and not node.meta["val"].is_complex()
        and _example_size(node) > 0  # a check has no thread for an empty tensor
        and any(reader > assertion for reader in node.users)
    ]


def _example_size(node: Node) -> int:
    return optimization_hint(node.meta["val"].numel(), fallback=2)
