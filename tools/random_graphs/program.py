"""A random program is Python text, so that a failing one can be read, and pasted into a test."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

_INT8 = (-128, 127, torch.int8)
_DECOMPOSED = torch.ops.quantized_decomposed


def round_trip(x: Tensor, scale: float, zero: int) -> Any:
    codes = _DECOMPOSED.quantize_per_tensor(x, scale, zero, *_INT8)
    return _DECOMPOSED.dequantize_per_tensor(codes, scale, zero, *_INT8)


def per_token(x: Tensor) -> Any:
    ops, block = torch.ops.torchao, [1] * (x.dim() - 1) + [x.shape[-1]]
    scales, zeros = ops.choose_qparams_affine(x, "ASYMMETRIC", block, torch.int8)
    codes = ops.quantize_affine(x, block, scales, zeros, torch.int8)
    return ops.dequantize_affine(codes, block, scales, zeros, torch.int8)


def decoded(codes: Tensor, scales: Tensor) -> Any:
    block = [size // count for size, count in zip(codes.shape, scales.shape, strict=True)]
    return torch.ops.torchao.dequantize_affine(codes, block, scales, None, torch.int8)


_NAMES = {"torch": torch, "F": torch.nn.functional} | {
    helper.__name__: helper for helper in (round_trip, per_token, decoded)
}


@dataclass
class Program:
    calls: list[dict[str, Tensor]]  # the inputs of each
    is_dynamic: bool  # in the first dimension of every input
    buffers: dict[str, Tensor] = field(default_factory=dict)  # constants, unless they are written
    lines: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def execute(
        self, tensors: dict[str, Tensor], disturb: Callable[[Tensor], Tensor] | None = None
    ) -> dict[str, Tensor]:
        """All the tensors after one call. `disturb` changes each as it is computed."""
        scope = dict(tensors)
        for line in self.lines:
            known = set(scope)
            exec(line, dict(_NAMES), scope)
            if disturb:
                scope |= {name: disturb(scope[name]) for name in scope if name not in known}
        return scope

    def in_eager(
        self, disturb: Callable[[Tensor], Tensor] | None = None
    ) -> list[dict[str, Tensor]]:
        """The tensors after each call. Buffers carry over."""
        buffers = {name: tensor.clone() for name, tensor in self.buffers.items()}
        scopes = (self.execute(buffers | inputs, disturb) for inputs in self.calls)
        return [{name: tensor.clone() for name, tensor in scope.items()} for scope in scopes]

    def __str__(self) -> str:
        tensors = self.calls[0] | self.buffers
        given = [f"# {name}: {each.dtype}{list(each.shape)}" for name, each in tensors.items()]
        return "\n".join([*given, *self.lines, f"return {', '.join(self.outputs)}"])


class ProgramModule(torch.nn.Module):
    def __init__(self, program: Program) -> None:
        super().__init__()
        self.program = program
        for name, tensor in program.buffers.items():
            self.register_buffer(name, tensor.clone())

    def forward(self, *inputs: Tensor) -> list[Tensor]:
        named = dict(zip(self.program.calls[0], inputs, strict=True))
        scope = self.program.execute(dict(self.named_buffers()) | named)
        # ExecuTorch returns no strided tensor.
        dense = torch.contiguous_format
        return [scope[name].clone(memory_format=dense) for name in self.program.outputs]


def agree(one: Tensor, other: Tensor, tolerance: float) -> bool:
    """Floats may differ by a share of the largest of them."""
    if (one.shape, one.dtype) != (other.shape, other.dtype):
        return False
    if not one.is_floating_point():
        return torch.equal(one, other)
    return bool((one - other).abs().max() <= tolerance * other.abs().max() + 1e-6)
