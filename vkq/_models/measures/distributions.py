"""Measures of logits, whose last dimension is the classes or the vocabulary."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

import torch
from torch import Tensor

from vkq._models.measures.measure import Figures, Measure

_NEAR_TIE = 0.8  # the ratio of two probabilities that any rounding may swap


class NextTokens(Measure):
    bounds: ClassVar = {"kl": 0.15}

    def figures(self, expected: Iterable[Tensor], actual: Iterable[Tensor]) -> Figures:
        """Returns the mean KL divergence, and how often the likeliest token is the same."""
        divergences, agreements = [], []
        for wanted, given in zip(expected, actual, strict=True):
            p, q = wanted.float().log_softmax(-1), given.float().log_softmax(-1)
            divergences.append(torch.where(p.isfinite(), p.exp() * (p - q), 0).sum(-1).flatten())
            agreements.append((p.argmax(-1) == q.argmax(-1)).flatten())
        return {
            "kl": float(torch.cat(divergences).mean().clamp(min=0)),
            "top1_agreement": float(torch.cat(agreements).float().mean()),
        }

    def features(self, result: Tensor) -> Tensor:
        """A small KL divergence is the squared change of the probabilities' roots."""
        return (result.float().log_softmax(-1) / 2).exp()


class Classes(NextTokens):
    """For a class of each sample, token or pixel. With under 200 of them, none may change."""

    # A few samples seldom change their class, so the KL stands for those that were not tried.
    bounds: ClassVar = {"changed_classes": 0.005, "kl": 0.03}

    def figures(self, expected: Sequence[Tensor], actual: Sequence[Tensor]) -> Figures:  # type: ignore[override]
        changes = [
            (classes_but_for_ties(wanted, given) != wanted.argmax(-1)).flatten()
            for wanted, given in zip(expected, actual, strict=True)
        ]
        changed = float(torch.cat(changes).float().mean())
        return super().figures(expected, actual) | {"changed_classes": changed}


def classes_but_for_ties(expected: Tensor, actual: Tensor) -> Tensor:
    """Returns the actual top classes, or the expected one where the two were nearly tied."""
    (greatest, wanted), given = expected.max(-1), actual.argmax(-1)
    ratios = (expected.gather(-1, given[..., None])[..., 0] - greatest).exp()
    return torch.where(ratios >= _NEAR_TIE, wanted, given)
