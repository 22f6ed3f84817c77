"""Has a linear layer round its input to int8, with a scale and a zero point for each token."""

from functools import partial, wraps
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import Linear, Module
from torch.nn.functional import linear
from torch.nn.utils.parametrize import cached
from torch.overrides import TorchFunctionMode

from vkq._experts import ExpertLinear

_Rule: TypeAlias = tuple[str, tuple[int, int], float | None]
_ASYMMETRIC: _Rule = "ASYMMETRIC", (-128, 127), None
_SYMMETRIC: _Rule = "SYMMETRIC", (-127, 127), 1e-5 / 127


def quantize_input(layer: Module, is_symmetric: bool = False) -> None:
    """Changes a linear layer in place. Its weight must be quantized already.

    With `is_symmetric`, as BitNet has it, a token's largest magnitude becomes 127.
    """
    if is_symmetric:
        layer.register_forward_pre_hook(partial(_quantize_first_argument, is_symmetric=True))
    elif type(layer).forward is Linear.forward:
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


def _quantize_first_argument(
    _layer: Module, args: tuple[Any, ...], is_symmetric: bool = False
) -> tuple[Any, ...]:
    return _rounded_to_int8(args[0], is_symmetric), *args[1:]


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


def _rounded_to_int8(x: Tensor, is_symmetric: bool = False) -> Tensor:
    if x.is_nested:  # nn.TransformerEncoder makes these of a padded batch
        rows = [_rounded_to_int8(each, is_symmetric) for each in x.unbind()]
        return torch.nested.as_nested_tensor(rows, layout=x.layout)
    if statically_known_true(x.numel() == 0):
        return x
    ops, block = torch.ops.torchao, [1] * (x.dim() - 1) + [x.shape[-1]]
    mapping, bounds, least_scale = _SYMMETRIC if is_symmetric else _ASYMMETRIC
    scales, zeros = ops.choose_qparams_affine(
        x, mapping, block, torch.int8, *bounds, least_scale, zero_point_dtype=torch.int8
    )
    codes = ops.quantize_affine(x, block, scales, zeros, torch.int8, *bounds)
    rounded: Tensor = ops.dequantize_affine(
        codes, block, scales, zeros, torch.int8, *bounds, x.dtype
    )
    return rounded
