"""Refuses a text encoder whose traced program holds only for the example's sizes."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.export import ExportedProgram

from vkq._models.unrounded import Unrounded, run_graph

_TOLERANCE = 1e-3


def check_encoder(
    model: Any,
    program: ExportedProgram,
    own_results: Callable[..., list[Tensor]],
    calls: list[list[Tensor]],
) -> None:
    """Runs the program beside the model itself, on each call's inputs."""
    for inputs in calls:
        with Unrounded(model.dtype):
            pairs = zip(run_graph(program, inputs), own_results(*inputs), strict=True)
        for actual, expected in pairs:
            agrees = actual.shape == expected.shape and _is_close(actual, expected)
            if not agrees:
                raise ValueError(
                    f"vkq does not support {type(model).__name__}: once it is traced, it gives "
                    f"other results for a text of {inputs[0].shape[1]} tokens"
                )


def _is_close(actual: Tensor, expected: Tensor) -> bool:
    differences = (actual.float() - expected.float()).nan_to_num()  # of equal infinities
    return bool(differences.norm() <= _TOLERANCE * expected.float().nan_to_num(0, 0, 0).norm())
