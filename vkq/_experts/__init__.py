"""Gives transformers' mixtures of experts linear layers, which quantize and export.

Their own forward loops over the experts that the data picks, and their weights are bare 3-D
parameters. Here each such parameter becomes one layer, with the experts' rows one below the other.
"""

from torch.nn import Module

from vkq._experts.common_form import has_common_form, with_linear_layers
from vkq._experts.layer import ExpertLinear
from vkq._experts.own_forms import OWN_FORMS

__all__ = [
    "ExpertLinear",
    "has_own_form_of_experts",
    "holds_bare_experts",
    "replace_experts",
    "with_expert_layers",
]


def holds_bare_experts(module: Module) -> bool:
    return has_common_form(module) or type(module).__name__ in OWN_FORMS


def has_own_form_of_experts(model: Module) -> bool:
    return any(type(each).__name__ in OWN_FORMS for each in model.modules())


def with_expert_layers(experts: Module) -> Module:
    """Returns a copy with linear layers, which shares the weights unless they are transposed."""
    convert = OWN_FORMS.get(type(experts).__name__, with_linear_layers)
    return convert(experts)


def replace_experts(model: Module) -> None:
    for name, module in list(model.named_modules()):
        if name and holds_bare_experts(module):
            model.set_submodule(name, with_expert_layers(module))
