"""How far a quantized model's results lie from the float model's."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import torch
from torch import Tensor

from vkq._format.schemes import SCHEMES
from vkq._models.options import ExportOptions

# Its figures by name, such as "kl" or "cosine", and "inputs", which says what they were taken on.
Distance: TypeAlias = dict[str, Any]

_LARGE_KL = 0.25
_SMALL_COSINE = 0.97


def next_token_distance(expected: Iterable[Tensor], actual: Iterable[Tensor]) -> Distance:
    """Returns the mean KL divergence and top-1 agreement, of logits of [tokens, vocabulary]."""
    divergences, agreements = [], []
    for wanted, given in zip(expected, actual, strict=True):
        p, q = wanted.float().log_softmax(-1), given.float().log_softmax(-1)
        divergences.append(torch.where(p.isfinite(), p.exp() * (p - q), 0).sum(-1))
        agreements.append(p.argmax(-1) == q.argmax(-1))
    return {
        "kl": max(float(torch.cat(divergences).mean()), 0.0),
        "top1_agreement": float(torch.cat(agreements).float().mean()),
    }


def cosine_distance(expected: Tensor, actual: Tensor) -> float:
    """Returns the mean cosine of the inputs' vectors. Hidden states are pooled first."""

    def vectors(result: Tensor) -> Tensor:
        pooled = result.mean(1) if result.dim() == 3 else result.reshape(len(result), -1)
        # A reranker's scores make one vector. Only their differences matter to a ranking.
        return (pooled - pooled.mean()).T if pooled.shape[1] == 1 else pooled

    return float(torch.cosine_similarity(vectors(expected), vectors(actual)).mean())


def warnings_about(distance: Distance, scheme: str, options: ExportOptions) -> list[str]:
    least_cosine = min(distance.get("cosine", 1), distance.get("image_cosine", 1))
    if distance.get("kl", 0) <= _LARGE_KL and least_cosine >= _SMALL_COSINE:
        return []
    remedies = ", or ".join(_remedies(scheme, options))
    return [f"the loss from quantization is large. Try {remedies}"]


def _remedies(name: str, options: ExportOptions) -> Iterable[str]:
    scheme = SCHEMES.get(name)
    if options.kv_cache == "int8":
        yield '`kv_cache="fp16"`'
    if scheme is None:
        yield "more varied images as `calibration`" if name == "int8" else '`kv_cache="fp32"`'
        return
    if options.no_calibration:
        yield "leaving out `no_calibration`"
    if scheme.weight_bits <= 4 and scheme.weight_format == "integer":
        yield '`scheme="codebook4"` with `embedding_bits=8`'
    elif scheme.weight_bits < 8 and options.embedding_bits != 8:
        yield "`embedding_bits=8`"
    if scheme.weight_bits < 8:
        yield '`scheme="8da8w"`'
    elif scheme.quantizes_inputs:
        yield '`scheme="8w"`'
    else:
        yield "`skip` for the most sensitive layers"
