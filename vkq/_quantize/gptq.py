"""Rounds a weight's columns one by one, and lets the later ones make up for each error.

This is GPTQ (Frantar et al., 2022), in the form of LDLQ (Chee et al., 2023), which needs one
Cholesky factorization and no inverse. A layer's error is `(W - Q) @ x`. Where two inputs are
correlated, an error in one's weight can be cancelled by an opposite one in the other's.

The layers before it have errors too, so `x` has drifted from the float model's input. The weight is
first changed to undo what it can of that, by least squares (QEP; Arai and Ichikawa, 2025).
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from vkq._quantize.weight_format import WeightFormat

_DAMPING = 0.01  # of the median energy, for inputs that calibration has hardly seen
_LONGEST_ROW = 3.0  # times the median. A language model's first token is hundreds of times as long.
_UNDONE_DRIFT = 0.7  # the share of the correction that is made, since it is fitted to few samples
_SAMPLE_DAMPING = 1.0  # extra damping of the Hessian when there are few samples
_BLOCK = 128  # columns whose feedback from all earlier ones is one matrix product


@dataclass(frozen=True)
class InputStatistics:
    importance: Tensor  # [K]: each input's mean square, relative to the others'
    order: Tensor  # [K]: the columns, from the most important
    feedback: Tensor  # [K, K], in that order: how much of column j's error column i takes over
    pivots: Tensor  # [K], in that order: the Hessian is feedback.T @ diag(pivots) @ feedback
    drift: Tensor | None  # [K, K]: how the float model's inputs differ from these, times these

    @staticmethod
    def of(inputs: Tensor, float_inputs: Tensor | None = None) -> "InputStatistics | None":
        """Factors GPTQ's Hessian, from a layer's inputs of shape [samples, K].

        Returns None if they are all zero or not finite.
        """
        samples, k = inputs.shape
        lengths = inputs.norm(dim=1, keepdim=True)
        if not 0 < lengths.max() < torch.inf:
            return None
        weights = (_LONGEST_ROW * lengths[lengths > 0].median() / lengths).clamp(max=1)
        energies = (inputs * weights).square().sum(0)
        # Beside far greater inputs, the median would leave a factorization in fp32 no digits.
        weights /= energies.median().clamp(min=1e-4 * energies.mean()).sqrt()
        rows = inputs * weights
        drift = None if float_inputs is None else ((float_inputs - inputs) * weights).T @ rows

        importance = rows.square().sum(0) + _DAMPING
        # With the order reversed, a lower factor becomes the upper one: hessian = U @ U.T.
        rising = importance.argsort(stable=True)
        factor = _lower_triangle_of_gram(rows[:, rising])
        # Few samples show correlations that are only chance.
        factor.diagonal().copy_(importance[rising] * (1.01 + _SAMPLE_DAMPING * k / samples))
        factor = torch.linalg.cholesky(factor)
        factor = factor.flip(0, 1)
        roots = factor.diagonal().clone()
        return InputStatistics(importance, rising.flip(0), factor.div_(roots).T, roots**2, drift)

    def undoing_drift(self, weight: Tensor) -> Tensor:
        """Returns the weight that takes these inputs closer to the float layer's results."""
        if self.drift is None:
            return weight
        solve = partial(torch.linalg.solve_triangular, left=False, unitriangular=True)
        change = solve(self.feedback, (weight.float() @ self.drift)[:, self.order], upper=False)
        change = solve(self.feedback.T, change / self.pivots, upper=True)[:, self.order.argsort()]
        corrected: Tensor = (weight + _UNDONE_DRIFT * change).to(weight.dtype)
        return corrected if corrected.isfinite().all() else weight


def _lower_triangle_of_gram(rows: Tensor) -> Tensor:
    """Returns `rows.T @ rows`, with zeros for most of what lies above the diagonal."""
    k = rows.shape[1]
    gram = rows.new_zeros(k, k)
    for first in range(0, k, _BLOCK):
        end = first + _BLOCK
        gram[first:end, :end] = rows[:, first:end].T @ rows[:, :end]
    return gram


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
        # Rows of these are views, and to make them all at once is faster than one by one.
        rows = zip(wanted, columns[block], column_scales[block], errors[block], strict=True)
        for i, (target, column, scale, error) in enumerate(rows, start=first):
            target.addmv_(errors[first:i].T, feedback[i, first:i])
            levels[i] = level = stored.nearest_levels(target.div_(scale))
            torch.addcmul(column, level, scale, value=-1, out=error)
    return levels[order.argsort()].T
