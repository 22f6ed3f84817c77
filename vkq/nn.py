"""Weight-only quantized embeddings that export. Both return fp32."""

from typing import Any

import torch

from vkq._ops.rowwise import embedding_bag_rowwise, embedding_rowwise
from vkq._packing import pack_rows, row_bytes

__all__ = ["QuantizedEmbedding", "QuantizedEmbeddingBag"]


class _RowwiseTable(torch.nn.Module):
    weight: torch.Tensor
    bit_width: torch.Tensor

    def __init__(self, num_embeddings: int, embedding_dim: int, bits: int = 8) -> None:
        super().__init__()
        if num_embeddings < 1 or embedding_dim < 1:
            raise ValueError("a table needs at least one row and one column")
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self._allocate(bits)

    def _allocate(self, bits: int) -> None:
        shape = self.num_embeddings, row_bytes(self.embedding_dim, bits)
        self.bits = bits
        self.register_buffer("weight", torch.zeros(shape, dtype=torch.uint8))
        self.register_buffer("bit_width", torch.tensor(bits))

    def _quantize(
        self, module: torch.nn.Embedding | torch.nn.EmbeddingBag, optimized: bool
    ) -> None:
        weight = module.weight.detach().float()
        if module.max_norm is not None:
            weight = weight.renorm(module.norm_type, 0, module.max_norm)
        self.weight = pack_rows(weight, self.bits, optimized)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        bits, weight = state_dict.get(prefix + "bit_width"), state_dict.get(prefix + "weight")
        if bits is not None and int(bits) != self.bits:
            shape = self.num_embeddings, row_bytes(self.embedding_dim, int(bits))
            if weight is None or weight.shape != shape:
                raise RuntimeError(
                    f"{prefix}weight must have the shape {shape} at {int(bits)} bits"
                )
            self._allocate(int(bits))
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, bits={self.bits}"


def _check_type(module: object, expected: type) -> None:
    if not isinstance(module, expected):
        raise TypeError(f"expected a torch.nn.{expected.__name__}, not a {type(module).__name__}")


class QuantizedEmbedding(_RowwiseTable):
    """torch.nn.Embedding at 8, 4 or 2 bits, with a scale and an offset for each row."""

    @classmethod
    def from_float(
        cls, module: torch.nn.Embedding, bits: int = 8, optimized_qparams: bool = False
    ) -> "QuantizedEmbedding":
        """Quantizes a torch.nn.Embedding. `optimized_qparams` searches for each row's range."""
        _check_type(module, torch.nn.Embedding)
        quantized = cls(module.num_embeddings, module.embedding_dim, bits)
        quantized._quantize(module, optimized_qparams)
        return quantized

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        rows: torch.Tensor = embedding_rowwise(self.weight, input, self.bits, self.embedding_dim)
        return rows


class QuantizedEmbeddingBag(_RowwiseTable):
    """torch.nn.EmbeddingBag at 8, 4 or 2 bits, with a scale and an offset for each row."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        bits: int = 8,
        mode: str = "mean",
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> None:
        super().__init__(num_embeddings, embedding_dim, bits)
        if mode not in ("sum", "mean", "max"):
            raise ValueError(f"mode must be sum, mean or max, not {mode!r}")
        if not -num_embeddings <= (padding_idx or 0) < num_embeddings:
            raise ValueError(f"padding_idx {padding_idx} lies outside the table")
        self.mode, self.include_last_offset = mode, include_last_offset
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings

    @classmethod
    def from_float(
        cls, module: torch.nn.EmbeddingBag, bits: int = 8, optimized_qparams: bool = False
    ) -> "QuantizedEmbeddingBag":
        """Quantizes a torch.nn.EmbeddingBag. `optimized_qparams` searches for each row's range."""
        _check_type(module, torch.nn.EmbeddingBag)
        settings = module.mode, module.include_last_offset, module.padding_idx
        quantized = cls(module.num_embeddings, module.embedding_dim, bits, *settings)
        quantized._quantize(module, optimized_qparams)
        return quantized

    def forward(
        self,
        input: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        if (input.dim(), None if offsets is None else offsets.dim()) not in [(1, 1), (2, None)]:
            raise ValueError("bags are 1-D indices with 1-D offsets, or 2-D indices without")
        weights = per_sample_weights
        if weights is not None and (self.mode != "sum" or weights.shape != input.shape):
            raise ValueError("per_sample_weights need the mode 'sum' and the shape of the indices")
        padding = -1 if self.padding_idx is None else self.padding_idx
        settings = self.bits, self.embedding_dim, self.mode, self.include_last_offset, padding
        bags: torch.Tensor = embedding_bag_rowwise(self.weight, input, offsets, weights, *settings)
        return bags

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"
