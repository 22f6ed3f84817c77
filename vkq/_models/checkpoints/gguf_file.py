"""Loads a GGUF file. transformers builds the model, and the gguf package decodes the blocks."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
import transformers
from torch import Tensor

from vkq._models.checkpoints.gguf_blocks import BLOCK_TYPES, coded_weight
from vkq._models.checkpoints.gguf_parts import open_gguf
from vkq._models.checkpoints.gguf_settings import obey_keys, obey_rope_tensor
from vkq._quantize.layers import has_float_rows, hold_codes
from vkq._quantize.weight_format import CodedWeight, joined

_FLOAT_TYPES = ("F32", "F16", "BF16")
_END_KEYS = [f"tokenizer.ggml.{each}_token_id" for each in ("eos", "eot", "eom")]
# llama.cpp also ends a turn at these, since many files name none of them.
_END_TOKENS = {"<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|endoftext|>", "<end_of_turn>", "<EOT>"}
_END_TOKENS_OF = {"phi3": {"<|end|>"}}


class GgufFile:
    """One whole file. A type of tensor that has no reader here is refused before the slow work."""

    def __init__(self, path: Path) -> None:
        self._path, reader = path, open_gguf(path)
        self._tensors = {each.name: each for each in reader.tensors}
        self._fields = {name: field.contents() for name, field in reader.fields.items()}
        if (count := self._fields.get("split.count", 1)) > 1:
            raise ValueError(
                f"{path}: is one of {count} files, which must keep the names that llama.cpp gave "
                "them, such as model-00001-of-00002.gguf"
            )
        self.has_vocabulary = "tokenizer.ggml.tokens" in self._fields
        self.quantized = [t for t in reader.tensors if t.tensor_type.name not in _FLOAT_TYPES]
        for tensor in self.quantized:
            if tensor.tensor_type.name not in BLOCK_TYPES:
                raise ValueError(
                    f"{tensor.name} has the type {tensor.tensor_type.name}, which vkq cannot "
                    f"read. It reads {', '.join([*BLOCK_TYPES, *_FLOAT_TYPES])}"
                )

    def load_decoded(self) -> tuple[Any, Any]:
        """Returns the model with float weights, and transformers' report on loading it."""
        folder, where = self._path.parent, {"gguf_file": self._path.name}
        config = transformers.AutoConfig.from_pretrained(folder, **where)
        obey_keys(config, self._fields, self._tensors)
        model, loading = transformers.AutoModelForCausalLM.from_pretrained(
            folder, config=config, dtype=torch.float32, output_loading_info=True, **where
        )
        obey_rope_tensor(model, self._fields, self._tensors)
        self._refuse_unread_vectors(model)
        model.generation_config.eos_token_id = self._end_tokens() or None
        return model, loading

    def _end_tokens(self) -> list[int]:
        texts = _END_TOKENS | _END_TOKENS_OF.get(self._fields["general.architecture"], set())
        tokens = self._fields.get("tokenizer.ggml.tokens", [])
        ends = [self._fields[key] for key in _END_KEYS if key in self._fields]
        return list(dict.fromkeys([*ends, *(i for i, text in enumerate(tokens) if text in texts)]))

    def _refuse_unread_vectors(self, model: Any) -> None:
        """transformers drops a bias or a norm that its model lacks, and does not report it."""
        # A file may end with blocks that only predict further tokens.
        blocks = [f"blk.{i}." for i in range(model.config.num_hidden_layers)]
        vectors = [
            tensor
            for name, tensor in self._tensors.items()
            if len(tensor.shape) == 1 and name.startswith(("output", "token_embd", *blocks))
        ]
        held = sum(each.numel() for each in model.state_dict().values() if each.squeeze().dim() < 2)
        if sum(each.n_elements for each in vectors) > held:
            roles = sorted({".".join(each.name.split(".")[-2:]) for each in vectors})
            owner = type(model).__name__
            raise ValueError(f"{owner} has no use for some of the tensors {', '.join(roles)}")


def restore_codes(model: Any, tensors: list[Any]) -> None:
    """Finds each tensor's layers by the values of their rows.

    llama.cpp renames layers, reorders the rows of some and keeps others apart, in ways that depend
    on the model. transformers has undone all that, so it need not be known here.
    """
    layers_with: dict[bytes, set[Any]] = defaultdict(set)
    rows_of = {}
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear | torch.nn.Embedding) and has_float_rows(layer):
            rows_of[layer] = _digests(layer.weight.detach())
            for row in rows_of[layer]:
                layers_with[row].add(layer)

    parts: dict[Any, dict[str, tuple[list[bytes], CodedWeight]]] = defaultdict(dict)
    for tensor in tensors:
        values = torch.from_numpy(gguf.dequantize(tensor.data, tensor.tensor_type)).flatten(0, -2)
        rows, coded = _digests(values), coded_weight(tensor, values)
        if not (owners := set.intersection(*(layers_with[row] for row in rows))):
            raise ValueError(f"{tensor.name} is not the weight of a linear layer or an embedding")
        for layer in owners:
            parts[layer][tensor.name] = rows, coded
    for layer in list(parts):
        hold_codes(layer, _assembled(rows_of[layer], parts.pop(layer)))


def _assembled(
    rows: list[bytes], parts: Mapping[str, tuple[list[bytes], CodedWeight]]
) -> CodedWeight:
    """Returns the weight that has these rows, from the tensors that hold them."""
    for own_rows, coded in parts.values():
        if set(own_rows) == set(rows):  # a tied table may be in the file twice
            parts = {"": (own_rows, coded)}
    places = {row: i for i, row in enumerate(r for own_rows, _ in parts.values() for r in own_rows)}
    whole = joined([coded for _, coded in parts.values()])
    if whole is None or not places.keys() >= set(rows):
        raise ValueError(f"{', '.join(parts)}: must have the type of the rest of its layer")
    return whole.with_rows(torch.tensor([places[row] for row in rows]))


def _digests(weight: Tensor) -> list[bytes]:
    # Adding zero makes -0.0 the same as 0.0.
    return [hashlib.sha1(row + np.float32(0)).digest() for row in weight.numpy()]
