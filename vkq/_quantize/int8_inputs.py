"""Has a linear layer round its input to int8, with a scale and a zero point for each token."""

from functools import wraps
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import Linear, Module
from torch.nn.functional import linear
from torch.nn.utils.parametrize import cached
from torch.overrides import TorchFunctionMode

from vkq._experts import ExpertLinear

_INT8_RANGE = (-128, 127)


def quantize_input(layer: Module) -> None:
    """Changes a linear layer in place. Its weight must be quantized already."""
    if type(layer).forward is Linear.forward:
        layer.register_forward_pre_hook(_quantize_only_argument, with_kwargs=True)
    elif isinstance(layer, ExpertLinear):
        layer.register_forward_pre_hook(_quantize_first_argument)
    else:
        _quantize_inside_forward(layer)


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
