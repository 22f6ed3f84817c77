"""Layers that export and run on the device: quantized embeddings, and box suppression."""

import math
from typing import Any

import torch

from vkq._ops.rowwise import embedding_bag_rowwise, embedding_rowwise
from vkq._packing import pack_rows, row_bytes

__all__ = ["QuantizedEmbedding", "QuantizedEmbeddingBag", "non_maximum_suppression"]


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


def non_maximum_suppression(
    boxes: torch.Tensor,
    scores: torch.Tensor,
    count: int,
    *,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    classes: torch.Tensor | None = None,
) -> torch.Tensor:
    """Keeps the best boxes, and drops each that overlaps a better one that is kept.

    Args:
        boxes: [candidates, 4], or with a batch before that, as (left, top, right, bottom).
        scores: One for each box. Of equal ones, the first wins.
        count: How many indices to return for each image.
        iou_threshold: A box is dropped if its intersection over union is above this.
        score_threshold: A box needs a score above this.
        classes: An integer for each box. Then only boxes of one class suppress each other.

    Returns:
        The indices of the kept boxes, the best first, and then -1 up to `count`.

    Raises:
        ValueError: The shapes do not agree, or a dtype, the count or the threshold is wrong.

    Example:
        >>> boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 8, 8]])
        >>> kept = vkq.nn.non_maximum_suppression(boxes, torch.tensor([0.7, 0.9, 0.5]), 3)
        >>> assert kept.tolist() == [1, 2, -1]
    """
    has_a_class_each = classes is None or classes.shape == scores.shape
    if scores.dim() not in (1, 2) or boxes.shape != (*scores.shape, 4) or not has_a_class_each:
        raise ValueError(
            f"boxes of {list(boxes.shape)} must be [candidates, 4] or [images, candidates, 4], "
            f"with one score and at most one class for each; the scores are {list(scores.shape)}"
        )
    if classes is not None and classes.is_floating_point():
        raise ValueError(f"classes must be integers, not {classes.dtype}")
    if count < 1 or not 0 <= iou_threshold <= 1:
        raise ValueError("count must be at least 1, and iou_threshold from 0 to 1")
    is_batch = scores.dim() == 2
    if not is_batch:
        boxes, scores, classes = (
            boxes[None],
            scores[None],
            None if classes is None else classes[None],
        )
    kept: torch.Tensor = torch.ops.vkq.non_maximum_suppression(
        boxes.detach().float(),
        scores.detach().float(),
        classes,
        count,
        iou_threshold,
        score_threshold,
    )
    return kept if is_batch else kept[0]
