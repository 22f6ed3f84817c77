"""Refuses a model that was exported in training mode, where that changes its answers."""

from typing import Any

from torch.fx import GraphModule, Node

from vkq.backend.frontend.importer import bind_arguments
from vkq.backend.frontend.registry import operator_name

# PyTorch's operators have several names for each of these.
_IS_TRAINING = ("training", "train", "use_input_stats")
_DROPOUT_RATE = ("p", "dropout", "dropout_p")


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
    values = bind_arguments(node.target, node.args, node.kwargs)
    given = {argument.name: value for argument, value in zip(schema.arguments, values, strict=True)}
    if not (given.get("dropout_p") or any(given.get(each) for each in _IS_TRAINING)):
        return None
    if given.get("running_mean") is not None:
        return "normalizes by each batch, and not by the statistics that it has learnt"
    if any(given.get(each) for each in _DROPOUT_RATE):
        return "drops values at random"
    return "draws its slopes at random" if "rrelu" in schema.name else None
