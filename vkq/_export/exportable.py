"""Replaces the modules and the quantized weights that torch.export cannot trace, or not well."""

import warnings
from typing import Any

import torch
import torch.ao.nn.quantized as eager
from torch.nn import Module
from torch.nn.utils.parametrize import register_parametrization

from vkq._experts import holds_bare_experts, with_expert_layers
from vkq._export.block_floats import has_block_floats, with_plain_block_floats
from vkq._export.fake_quantizers import frozen, is_fake_quantizer
from vkq._export.recurrent import with_any_length
from vkq._module_copy import with_own_tables
from vkq._ops.codebook import dequantize_scaled_codebook
from vkq._packing import join_rows
from vkq.nn import QuantizedEmbedding, QuantizedEmbeddingBag

_PLAIN_CODEBOOK = "torchao.prototype.quantization.codebook."


def make_exportable(model: Module) -> Module:
    """Returns the model with equivalents for the modules that torch.export cannot trace.

    Those are some quantized ones, and an LSTM or a GRU on sequences of dynamic length.
    The original is unchanged, and shares its tensors. `vkq.export` calls this.
    """
    return _convert(model, {})


def _convert(module: Module, done: dict[Module, Module]) -> Module:
    if module in done:
        return done[module]
    if isinstance(module, eager.Embedding):
        done[module] = _table(module)
    elif holds_bare_experts(module):
        done[module] = with_expert_layers(module)
    elif is_fake_quantizer(module):
        done[module] = frozen(module)
    elif has_block_floats(module):
        done[module] = with_plain_block_floats(module)
    elif isinstance(module, torch.nn.RNNBase):
        done[module] = with_any_length(module)
    else:
        done[module] = _parts(module, done)
    return done[module]


def _parts(module: Module, done: dict[Module, Module]) -> Module:
    children = {name: m if m is None else _convert(m, done) for name, m in module._modules.items()}
    coded = [
        n for n, p in module._parameters.items() if type(p).__module__.startswith(_PLAIN_CODEBOOK)
    ]
    if not coded and children == module._modules:
        return module
    clone = with_own_tables(module)
    clone._modules.update(children)
    for name in coded:
        register_parametrization(clone, name, _Codebook(), unsafe=True)
    return clone


class _Codebook(Module):
    def right_inverse(self, weight: Any) -> list[torch.Tensor]:
        codes = weight.codes.get_plain() if hasattr(weight.codes, "get_plain") else weight.codes
        return [codes.detach(), weight.codebook.detach(), weight.scales.detach()]

    def forward(
        self, codes: torch.Tensor, book: torch.Tensor, scales: torch.Tensor
    ) -> torch.Tensor:
        weight: torch.Tensor = dequantize_scaled_codebook(codes, book, scales, book.dtype)
        return weight


def _table(module: eager.Embedding) -> Module:
    weight = module.weight()
    rows, columns = weight.shape
    bits = 4 if weight.dtype == torch.quint4x2 else 8
    table: QuantizedEmbedding | QuantizedEmbeddingBag = QuantizedEmbedding(rows, columns, bits)
    if isinstance(module, eager.EmbeddingBag):
        if module.pruned_weights:
            raise ValueError("call the *_rowwise_offsets operators directly to export pruned rows")
        if module.mode != "sum":
            message = f"torch.ao's EmbeddingBag ignores mode={module.mode!r} and sums, as its"
            warnings.warn(
                f"{message} replacement will; vkq.nn's from_float keeps modes", stacklevel=2
            )
        table = QuantizedEmbeddingBag(rows, columns, bits, "sum", module.include_last_offset)
    scales, zeros = (
        weight.q_per_channel_scales().float(),
        weight.q_per_channel_zero_points().float(),
    )
    table.weight = join_rows(weight.int_repr().view(rows, -1), scales, -(zeros * scales), bits)
    return table
