"""Measures of embeddings, and of other results that are compared as vectors."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vkq._models.measures.measure import Figures, Measure


class Vectors(Measure):
    """Each sample's whole result is one vector."""

    bounds: ClassVar = {"least_cosine": 0.98}

    def figures(self, expected: Sequence[Tensor], actual: Sequence[Tensor]) -> Figures:
        pairs = zip(map(self.features, expected), map(self.features, actual), strict=True)
        # Unlike a dot product, this takes two vectors of zeros for the same.
        cosines = torch.stack([1 - (wanted - given).square().sum() / 2 for wanted, given in pairs])
        return {"cosine": float(cosines.mean()), "least_cosine": float(cosines.min())}

    def features(self, result: Tensor) -> Tensor:
        return normalize(result.float().flatten(), dim=0)


class Embeddings(Vectors):
    """`ranking` compares the order of all pairs' similarities, which is what a search goes by."""

    bounds: ClassVar = {"least_cosine": 0.98, "ranking": 0.9}

    def figures(self, expected: Sequence[Tensor], actual: Sequence[Tensor]) -> Figures:
        distances = (torch.pdist(torch.stack([*map(self.features, r)])) for r in (expected, actual))
        return super().figures(expected, actual) | {"ranking": _rank_correlation(*distances)}


class DepthMaps(Vectors):
    """Only the differences within a map matter."""

    bounds: ClassVar = {"least_cosine": 0.995}

    def features(self, result: Tensor) -> Tensor:
        return super().features(result - result.mean())


class Scores(Measure):
    """One number for each sample, as a reranker gives. Only their differences matter."""

    bounds: ClassVar = {"cosine": 0.99, "ranking": 0.95}

    def figures(self, expected: Sequence[Tensor], actual: Sequence[Tensor]) -> Figures:
        wanted, given = (torch.cat([*map(self.features, each)]) for each in (expected, actual))
        cosine = DepthMaps().figures([wanted], [given])["cosine"]
        return {"cosine": cosine, "ranking": _rank_correlation(wanted, given)}

    def features(self, result: Tensor) -> Tensor:
        return result.float().flatten()


def _rank_correlation(first: Tensor, second: Tensor) -> float:
    """Returns Spearman's coefficient."""
    ranks = torch.stack([first, second]).argsort(stable=True).argsort()
    return float(torch.corrcoef(ranks.float())[0, 1])
