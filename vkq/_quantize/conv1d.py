"""Turns the layers of GPT-2 and its kin into the linear layers that they are."""

import torch


def replace_conv1d(model: torch.nn.Module) -> None:
    """Replaces each of transformers' Conv1D, which holds its weight transposed."""
    for name, layer in list(model.named_modules()):
        is_conv1d = type(layer).__name__ == "Conv1D" and hasattr(layer, "nf")
        if name and is_conv1d:
            weight = layer.get_parameter("weight")
            linear = torch.nn.Linear(weight.shape[0], weight.shape[1], device="meta")
            linear.weight = torch.nn.Parameter(weight.T.contiguous(), weight.requires_grad)
            linear.bias = layer.get_parameter("bias")
            model.set_submodule(name, linear)
