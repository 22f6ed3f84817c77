"""Runs a decoder without the rounding of its activations and its cache.

Rounding is chaotic: a difference in the last bit flips a code, and that flips others. Without it,
two ways to compute the same logits agree to a float's precision, and a small fault shows.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.nn import Module
from torch.overrides import TorchFunctionMode

from vkq._models.caches.kv_cache import is_kv_cache
from vkq.backend.operations.packed_rows import TAIL_BYTES

_aten, _torchao, _vkq = torch.ops.aten, torch.ops.torchao, torch.ops.vkq


class Unrounded(TorchFunctionMode):
    """Within it, a model or a program skips the rounding of a layer's input and of cached rows."""

    def __init__(self, model_dtype: torch.dtype) -> None:
        super().__init__()
        self._keeps_fp32 = model_dtype != torch.half
        self._codes: Tensor | None = None  # of the input that was quantized last
        self._input: Tensor | None = None

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        operator = getattr(function, "overloadpacket", function)
        if operator is _torchao.quantize_affine:
            self._input, self._codes = args[0], function(*args, **kwargs or {})
            return self._codes
        if operator is _torchao.dequantize_affine and args[0] is self._codes:
            return self._input
        if operator in (_vkq.pack_rows, _vkq.unpack_rows, _aten._assert_tensor_metadata):
            return args[0]
        narrows = function is _aten.to.dtype and args[1] == torch.half
        if self._keeps_fp32 and (narrows or operator is _vkq.within_half):
            return args[0]
        return function(*args, **kwargs or {})


class OwnState:
    """Runs the programs that were traced from one module, on a copy of that module's buffers.

    The copy of a KV cache has the model's dtype, so the programs must run within `Unrounded`.
    """

    def __init__(self, module: Module, model_dtype: torch.dtype) -> None:
        self._copies = {
            buffer.data_ptr(): _as_floats(buffer, model_dtype)
            if is_kv_cache(name)
            else buffer.clone()
            for name, buffer in module.named_buffers()
        }

    def call(self, program: ExportedProgram, *inputs: Tensor) -> Tensor:
        """Returns the program's first result."""
        return run_graph(program, inputs, self._copies)[0]


def run_graph(
    program: ExportedProgram, inputs: Iterable[Tensor], buffers: Mapping[int, Tensor] | None = None
) -> list[Tensor]:
    """Returns the program's results. `buffers` replace its own, by their addresses."""
    held, given, arguments = program.state_dict | program.constants, iter(inputs), []
    for spec in program.graph_signature.input_specs:
        if spec.kind == InputKind.USER_INPUT:
            arguments.append(next(given))
        elif spec.kind == InputKind.BUFFER and buffers:
            arguments.append(buffers.get(held[spec.target].data_ptr(), held[spec.target]))
        else:
            arguments.append(held[spec.target])
    return list(program.graph_module(*arguments))


def _as_floats(cache: Tensor, dtype: torch.dtype) -> Tensor:
    width = cache.shape[-1] - (TAIL_BYTES if cache.dtype == torch.uint8 else 0)
    return torch.zeros(*cache.shape[:-1], width, dtype=dtype)
