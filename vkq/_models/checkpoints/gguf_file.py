"""Loads a GGUF file. transformers builds the model, and the gguf package decodes the blocks."""

import hashlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
import transformers
from torch import Tensor

from vkq._models.checkpoints.gguf_blocks import BLOCK_TYPES, coded_weight
from vkq._quantize.layers import has_float_rows, hold_codes

_FLOAT_TYPES = ("F32", "F16", "BF16")


def quantized_among(tensors: list[Any]) -> list[Any]:
    """It refuses a type that has no reader here, before the slow work."""
    found = [each for each in tensors if each.tensor_type.name not in _FLOAT_TYPES]
    for tensor in found:
        if tensor.tensor_type.name not in BLOCK_TYPES:
            raise ValueError(
                f"{tensor.name} has the type {tensor.tensor_type.name}, which vkq cannot "
                f"read. It reads {', '.join([*BLOCK_TYPES, *_FLOAT_TYPES])}"
            )
    return found


def all_tensors(path: Path) -> list[Any]:
    try:
        return list(gguf.GGUFReader(path).tensors)
    except (ValueError, IndexError, KeyError) as error:
        raise ValueError(f"{path}: is not a whole GGUF file ({error})") from error


def has_vocabulary(path: Path) -> bool:
    return "tokenizer.ggml.tokens" in gguf.GGUFReader(path).fields


def load_decoded(path: Path, tensors: list[Any]) -> tuple[Any, Any]:
    """The model with float weights, and transformers' report on loading it."""
    model, loading = transformers.AutoModelForCausalLM.from_pretrained(
        path.parent, gguf_file=path.name, dtype=torch.float32, output_loading_info=True
    )
    # Llama 3 stretches its rotary frequencies by this tensor, which transformers passes over.
    for stretch in (each for each in tensors if each.name == "rope_freqs.weight"):
        if model.config.rope_parameters["rope_type"] == "default":
            model.model.rotary_emb.inv_freq /= torch.tensor(stretch.data)
    return model, loading


def restore_codes(model: Any, tensors: list[Any]) -> None:
    """Finds each tensor's layers by their values.

    llama.cpp renames layers, and reorders the rows of some, in ways that depend on the model.
    transformers has undone all that, so it need not be known here.
    """
    by_rows = defaultdict(list)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear | torch.nn.Embedding) and has_float_rows(layer):
            rows, order = _sorted_rows(layer.weight.detach())
            by_rows[rows].append((layer, order))
    seen = set()
    for tensor in tensors:
        values = torch.from_numpy(gguf.dequantize(tensor.data, tensor.tensor_type))
        rows, own_order = _sorted_rows(values.flatten(0, -2))
        if rows not in by_rows and rows not in seen:
            raise ValueError(f"{tensor.name} is not the weight of a linear layer or an embedding")
        seen.add(rows)
        coded = coded_weight(tensor, values)
        for layer, order in by_rows.pop(rows, []):
            hold_codes(layer, coded.with_rows(own_order[order.argsort()]))


def _sorted_rows(weight: Tensor) -> tuple[bytes, Tensor]:
    """A digest that does not depend on the order of the rows, and an order that it would sort."""
    # Adding zero makes -0.0 the same as 0.0.
    digests = np.array([hashlib.sha1(row + np.float32(0)).digest() for row in weight.numpy()])
    order = digests.argsort(kind="stable")
    return hashlib.sha1(digests[order].tobytes()).digest(), torch.from_numpy(order)
