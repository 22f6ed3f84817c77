"""Says which layer each of static int8's roundings belongs to. In PT2E, an observer stands for one.

A layer answers for its weight, for its result, and for all that follows up to the next layer. What
comes before any layer, such as the model's input, belongs to the first layers that it reaches.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import ops
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e import ObserverBase

INT8, WEIGHTS_ONLY = "int8", "8w"

PRODUCTS = {
    *(ops.aten.linear.default, ops.aten.conv1d.default, ops.aten.conv2d.default),
    *(ops.aten.conv1d.padding, ops.aten.conv2d.padding, ops.aten.conv_transpose2d.input),
    *(ops.aten.conv_transpose1d.default, ops.aten.conv3d.default),
}


@dataclass(frozen=True)
class Rounding:
    observer: Node
    layers: tuple[str, ...]  # that answer for it; the last is the nearest
    is_weight: bool


def roundings_in(observed: GraphModule) -> list[Rounding]:
    before = _layers_before(observed)
    after: dict[Node, tuple[str, ...]] = {}
    for node in reversed(observed.graph.nodes):
        reached = (name for user in node.users for name in after[user])
        after[node] = before[node] or tuple(dict.fromkeys(reached))
    return [
        Rounding(node, after[node], any(_is_weight_of(user, node) for user in node.users))
        for node in observed.graph.find_nodes(op="call_module")
        if isinstance(observed.get_submodule(node.target), ObserverBase)
    ]


def _layers_before(observed: GraphModule) -> dict[Node, tuple[str, ...]]:
    found: dict[Node, tuple[str, ...]] = {}
    for node in observed.graph.nodes:
        inherited = {name: None for source in node.all_input_nodes for name in found[source]}
        found[node] = (module_of(node),) if node.target in PRODUCTS else tuple(inherited)
    return found


def _is_weight_of(user: Node, observer: Node) -> bool:
    return user.target in PRODUCTS and user.args[1] is observer


def module_of(node: Node) -> str:
    """Returns the name of the innermost module that the node comes from."""
    paths = [path for path, _kind in node.meta.get("nn_module_stack", {}).values()]
    return str(paths[-1]).partition("@")[0] if paths else ""


def drop_roundings(observed: GraphModule, schemes: Mapping[str, str]) -> None:
    """Takes out the observers that the modules' schemes do not ask for."""

    def is_int8(name: str) -> bool:
        return schemes.get(name, INT8) == INT8

    # A module with no weights may be asked for in float too, such as one that decodes boxes.
    floats: set[Node] = set()
    for node in observed.graph.nodes:
        is_asked = node.op == "call_function" and not is_int8(module_of(node))
        follows = node.target not in PRODUCTS and not floats.isdisjoint(node.all_input_nodes)
        if is_asked or follows:
            floats.add(node)

    for rounding in roundings_in(observed):
        node, source = rounding.observer, rounding.observer.all_input_nodes[0]
        if rounding.is_weight:
            is_own = source.op == "get_attr"  # or else `quantize` has rounded it already
            stays = all(
                is_int8(name) or (is_own and schemes[name] == WEIGHTS_ONLY)
                for name in rounding.layers
            )
        else:
            is_read_as_floats = all(user in floats for user in node.users)
            stays = all(map(is_int8, rounding.layers)) and node not in floats
            stays &= not (is_read_as_floats and source.op != "call_function")
        if not stays:
            node.replace_all_uses_with(source)
            observed.graph.erase_node(node)
    observed.delete_all_unused_submodules()
    observed.recompile()
