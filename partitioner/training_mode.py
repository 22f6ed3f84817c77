"""Refuses a model that was exported in training mode, where that changes its answers."""

import re
from typing import Any

import torch
from torch.fx import GraphModule, Node

from vkq.backend.frontend.importer import bind_arguments
from vkq.backend.frontend.registry import operator_name

# PyTorch's operators have several names for each of these.
_IS_TRAINING = ("training", "train", "use_input_stats")
_DROPOUT_RATE = ("p", "dropout", "dropout_p")
# Libraries write stochastic depth with plain random numbers, so only its name tells it from a
# model that samples on purpose.
_DROPS_PATHS = re.compile(r"drop_?path|stochastic_?depth|drop_?connect", re.IGNORECASE)


def refuse_training_mode(traced: GraphModule) -> None:
    """Raises ValueError for dropout, or for a norm that ignores the statistics it has learnt."""
    modules = (each for each in traced.modules() if isinstance(each, GraphModule))
    for node in (node for module in modules for node in module.graph.nodes):
        if effect := _effect_of_training(node):
            raise ValueError(
                f"the model is in training mode, so {operator_name(node.target)} {effect}. Call "
                "model.eval() before export, or after PT2E, move_exported_model_to_eval(model)"
            )


def _effect_of_training(node: Node) -> str | None:
    schema: Any = getattr(node.target, "_schema", None)
    if schema is None or not schema.name.startswith("aten::"):
        return None
    if torch.Tag.nondeterministic_seeded in getattr(
        node.target, "tags", ()
    ) and _is_stochastic_depth(node):
        return "drops paths at random"
    values = bind_arguments(node.target, node.args, node.kwargs)
    given = {argument.name: value for argument, value in zip(schema.arguments, values, strict=True)}
    if not (given.get("dropout_p") or any(given.get(each) for each in _IS_TRAINING)):
        return None
    if given.get("running_mean") is not None:
        return "normalizes by each batch, and not by the statistics that it has learnt"
    if any(given.get(each) for each in _DROPOUT_RATE):
        return "drops values at random"
    return "draws its slopes at random" if "rrelu" in schema.name else None


def _is_stochastic_depth(node: Node) -> bool:
    """Goes by the class of the innermost module, and by the innermost function."""
    classes = [kind for _path, kind in node.meta.get("nn_module_stack", {}).values()]
    functions = re.findall(r", in (\w+)", node.meta.get("stack_trace") or "")
    return any(_DROPS_PATHS.search(str(name)) for name in [*classes[-1:], *functions[-1:]])
