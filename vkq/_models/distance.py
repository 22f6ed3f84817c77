"""How far a quantized model's results lie from the float model's."""

from argparse import Namespace
from collections.abc import Iterable

import torch
from torch import Tensor

from vkq._cli.output import Result
from vkq._format.schemes import DEFAULT_SCHEME, SCHEMES

_LARGE_KL = 0.25
_SMALL_COSINE = 0.97


def next_token_distance(expected: Iterable[Tensor], actual: Iterable[Tensor]) -> Result:
    """From logits of [tokens, vocabulary], a piece at a time."""
    divergences, agreements = [], []
    for wanted, given in zip(expected, actual, strict=True):
        p, q = wanted.float().log_softmax(-1), given.float().log_softmax(-1)
        divergences.append(torch.where(p.isfinite(), p.exp() * (p - q), 0).sum(-1))
        agreements.append(p.argmax(-1) == q.argmax(-1))
    return {
        "kl": max(float(torch.cat(divergences).mean()), 0.0),
        "top1_agreement": float(torch.cat(agreements).float().mean()),
    }


def cosine_distance(expected: Tensor, actual: Tensor) -> Result:
    """The mean cosine of the inputs' vectors. Hidden states are pooled, as for an embedding."""

    def vectors(result: Tensor) -> Tensor:
        pooled = result.mean(1) if result.dim() == 3 else result.reshape(len(result), -1)
        # A reranker's scores make one vector. Only their differences matter to a ranking.
        return (pooled - pooled.mean()).T if pooled.shape[1] == 1 else pooled

    return {"cosine": float(torch.cosine_similarity(vectors(expected), vectors(actual)).mean())}


def warnings_about(distance: Result, options: Namespace) -> list[str]:
    least_cosine = min(distance.get("cosine", 1), distance.get("image_cosine", 1))
    if distance.get("kl", 0) <= _LARGE_KL and least_cosine >= _SMALL_COSINE:
        return []
    return [f"the loss from quantization is large. Try {', or '.join(_remedies(options))}"]


def _remedies(options: Namespace) -> Iterable[str]:
    scheme = SCHEMES.get(options.scheme or DEFAULT_SCHEME)
    if options.kv_cache == "int8":
        yield "--kv-cache fp16"
    if scheme is None:
        yield "more varied --calibration images" if options.scheme == "int8" else "--kv-cache fp32"
        return
    if options.no_calibration:
        yield "leaving out --no-calibration"
    if scheme.weight_bits <= 4 and not scheme.uses_codebook:
        yield "--scheme codebook4 --embedding-bits 8"
    elif scheme.weight_bits < 8 and options.embedding_bits != 8:
        yield "--embedding-bits 8"
    if scheme.weight_bits < 8:
        yield "--scheme 8da8w"
    elif scheme.quantizes_inputs:
        yield "--scheme 8w"
    else:
        yield "--skip for the most sensitive layers"
