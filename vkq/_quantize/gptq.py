"""Rounds a weight's columns one by one, and lets the later ones make up for each error.

This is GPTQ (Frantar et al., 2022), in the form of LDLQ (Chee et al., 2023), which needs one
Cholesky factorization and no inverse. A layer's error is `(W - Q) @ x`. Where two inputs are
correlated, an error in one's weight can be cancelled by an opposite one in the other's.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from vkq._quantize.weight_format import WeightFormat

_DAMPING = 0.01  # of the mean energy, for inputs that calibration has hardly seen
_SAMPLE_DAMPING = 1.0  # extra damping of the Hessian when there are few samples
_BLOCK = 128  # columns whose feedback from all earlier ones is one matrix product


@dataclass(frozen=True)
class InputStatistics:
    importance: Tensor  # [K]: each input's mean square, relative to the others'
    order: Tensor  # [K]: the columns, from the most important
    feedback: Tensor  # [K, K], in that order: how much of column j's error column i takes over

    @staticmethod
    def of(inputs: Tensor) -> "InputStatistics | None":
        """Factors GPTQ's Hessian, from a layer's inputs of shape [samples, K].

        Returns None if they are all zero or not finite.
        """
        samples, k = inputs.shape
        hessian = inputs.T @ inputs
        mean_energy = hessian.diagonal().mean()
        if not 0 < mean_energy < torch.inf:
            return None
        hessian /= mean_energy
        importance = hessian.diagonal() + _DAMPING
        # Few samples show correlations that are only chance.
        hessian.diagonal().copy_(importance * (1.01 + _SAMPLE_DAMPING * k / samples))

        # With the order reversed, a lower factor becomes the upper one: hessian = U @ U.T.
        rising = importance.argsort(stable=True)
        hessian = hessian[rising[:, None], rising]
        upper = torch.linalg.cholesky(hessian).flip(0, 1)
        upper /= upper.diagonal().clone()
        return InputStatistics(importance, rising.flip(0), upper.T)


def gptq_levels(
    weight: Tensor, scales: Tensor, statistics: InputStatistics, stored: WeightFormat
) -> Tensor:
    """Rounds a weight of [rows, K] by GPTQ, for scales of [rows, groups]. Returns its levels."""
    order, feedback = statistics.order, statistics.feedback
    columns, column_scales = weight.T[order], scales.T[order // stored.group]
    levels, errors = torch.empty_like(columns), torch.empty_like(columns)
    for first in range(0, len(columns), _BLOCK):
        block = slice(first, first + _BLOCK)
        wanted = torch.addmm(columns[block], feedback[block, :first], errors[:first])
        for i, target in enumerate(wanted, start=first):
            target.addmv_(errors[first:i].T, feedback[i, first:i])
            levels[i] = stored.nearest_levels(target / column_scales[i])
            torch.addcmul(columns[i], levels[i], column_scales[i], value=-1, out=errors[i])
    return levels[order.argsort()].T
