"""Gives a layer quantized weights and inputs, without a tensor subclass for export to unwrap.

`layer.weight` is dequantized when it is read, to a read-only tensor. So a model that reads it
directly, as nn.MultiheadAttention does, still runs, and export traces three plain operators.
"""

from functools import wraps
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import Linear, Module, Parameter
from torch.nn.functional import linear
from torch.nn.utils.parametrize import cached, register_parametrization
from torch.overrides import TorchFunctionMode

from vkq._experts import ExpertLinear
from vkq._ops.codebook import dequantize_scaled_codebook
from vkq._quantize.fitting import fit
from vkq._quantize.formats import CodedWeight
from vkq._quantize.read_only import read_only

_INT8_RANGE = (-128, 127)


def has_float_rows(layer: Module) -> bool:
    """Not if the weight is quantized already, or computed from others, as by weight norm.

    Nor if a row has a single element, which its own scale would only make larger.
    """
    weight = dict(layer.named_parameters(recurse=False)).get("weight")
    if type(weight) is not Parameter or not weight.is_floating_point():
        return False
    return weight.dim() == 2 and weight.shape[0] > 0 and weight.shape[1] > 1


def hold_codes(layer: Module, coded: CodedWeight) -> None:
    """In place of the layer's float weight, whose dtype they decode to."""
    weight = layer.get_parameter("weight")
    # A parameter of its own, since another layer may share this one, and codes have no gradient.
    layer.weight = Parameter(weight.detach(), requires_grad=False)
    register_parametrization(layer, "weight", _Codes(coded, weight.dtype), unsafe=True)


def quantize_input(layer: Module) -> None:
    """Of a linear layer whose weight is quantized."""
    if type(layer).forward is Linear.forward:
        layer.register_forward_pre_hook(_quantize_only_argument, with_kwargs=True)
    elif isinstance(layer, ExpertLinear):
        layer.register_forward_pre_hook(_quantize_first_argument)
    else:
        _quantize_inside_forward(layer)


class _Codes(Module):
    """Holds a weight as codes, scales, and either zero points or a codebook."""

    def __init__(self, coded: CodedWeight, dtype: torch.dtype) -> None:
        super().__init__()
        self.format, self.dtype = coded.format, dtype
        self._first: CodedWeight | None = coded

    def right_inverse(self, weight: Tensor) -> list[Tensor]:
        """PyTorch calls this on registration, and then for each weight that is assigned."""
        coded, self._first = self._first or fit(weight, self.format), None
        if self.format.uses_codebook:
            return [coded.codes, coded.scales[..., None], coded.codebook.view(-1, 1, 1).clone()]
        no_zeros = torch.zeros_like(coded.scales, dtype=torch.int8)
        return [coded.codes, coded.scales, no_zeros if coded.zeros is None else coded.zeros]

    def forward(self, codes: Tensor, scales: Tensor, table: Tensor) -> Tensor:
        if self.format.uses_codebook:
            looked_up: Tensor = dequantize_scaled_codebook(codes, table, scales, self.dtype)
            return read_only(looked_up)
        block, lowest = (1, self.format.group), self.format.lowest
        weight: Tensor = torch.ops.torchao.dequantize_affine(
            codes, block, scales, table, torch.int8, lowest, -lowest - 1, self.dtype
        )
        return read_only(weight)


def _quantize_only_argument(
    _layer: Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    (x,) = *args, *kwargs.values()
    return (_rounded_to_int8(x),), {}


def _quantize_first_argument(_layer: Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
    return _rounded_to_int8(args[0]), *args[1:]


def _quantize_inside_forward(layer: Module) -> None:
    """A subclass may take any arguments, and use its input again, as for a residual."""
    forward = type(layer).forward

    @wraps(forward)
    def quantizing_forward(self: Module, *args: Any, **kwargs: Any) -> Any:
        # Cached, the weight is the same tensor each time that it is read.
        with cached(), _Int8Inputs(self.weight):
            return forward(self, *args, **kwargs)

    # A parametrized layer has a class of its own, so no other layer changes.
    type(layer).forward = quantizing_forward


class _Int8Inputs(TorchFunctionMode):
    """Rounds the input of each `linear` with this weight."""

    def __init__(self, weight: object) -> None:
        self.weight = weight

    def __torch_function__(
        self, function: Any, _types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is linear:
            given = dict(zip(("input", "weight", "bias"), args, strict=False), **kwargs)
            if given["weight"] is self.weight:
                return linear(_rounded_to_int8(given["input"]), given["weight"], given.get("bias"))
        return function(*args, **kwargs)


def _rounded_to_int8(x: Tensor) -> Tensor:
    """With a scale and a zero point for each token."""
    if x.is_nested:  # nn.TransformerEncoder makes these of a padded batch
        rows = [_rounded_to_int8(each) for each in x.unbind()]
        return torch.nested.as_nested_tensor(rows, layout=x.layout)
    if statically_known_true(x.numel() == 0):
        return x
    ops, block = torch.ops.torchao, [1] * (x.dim() - 1) + [x.shape[-1]]
    scales, zeros = ops.choose_qparams_affine(
        x, "ASYMMETRIC", block, torch.int8, *_INT8_RANGE, zero_point_dtype=torch.int8
    )
    codes = ops.quantize_affine(x, block, scales, zeros, torch.int8, *_INT8_RANGE)
    rounded: Tensor = ops.dequantize_affine(
        codes, block, scales, zeros, torch.int8, *_INT8_RANGE, x.dtype
    )
    return rounded


def replace_conv1d(model: torch.nn.Module) -> None:
    """GPT-2's linear layers are of a class of transformers' own, with transposed weights."""
    for name, layer in list(model.named_modules()):
        is_conv1d = type(layer).__name__ == "Conv1D" and hasattr(layer, "nf")
        if name and is_conv1d:
            weight = layer.get_parameter("weight")
            linear = torch.nn.Linear(weight.shape[0], weight.shape[1], device="meta")
            linear.weight = torch.nn.Parameter(weight.T.contiguous(), weight.requires_grad)
            linear.bias = layer.get_parameter("bias")
            model.set_submodule(name, linear)
