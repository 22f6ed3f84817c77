"""Refuses a text encoder whose traced program holds only for the example's sizes."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.export import ExportedProgram

from vkq._models.unrounded import Unrounded, run_graph

_TOLERANCE = 1e-3
_MASKED = 1e30  # a head may rule a token out by an infinity or by the lowest float


def check_encoder(
    model: Any,
    program: ExportedProgram,
    own_results: Callable[..., list[Tensor]],
    calls: list[list[Tensor]],
) -> None:
    """Runs the program beside the model itself, on each call's inputs. The first must run."""
    for inputs in calls:
        with Unrounded(model.dtype):
            try:
                expected = own_results(*inputs)
            except (RuntimeError, ValueError):
                if inputs is calls[0]:
                    raise
                continue  # the text is too short for the model itself
            pairs = zip(run_graph(program, inputs), expected, strict=True)
        if not all(_is_close(*pair) for pair in pairs):
            raise ValueError(
                f"vkq does not support {type(model).__name__}: once it is traced, it gives "
                f"other results for a text of {inputs[0].shape[1]} tokens"
            )


def _is_close(actual: Tensor, expected: Tensor) -> bool:
    if actual.shape != expected.shape:
        return False
    is_masked = expected.abs() >= _MASKED
    differences, values = (actual.float() - expected)[~is_masked], expected[~is_masked].float()
    masks_agree = (actual[is_masked].abs() >= _MASKED).all()
    return bool(masks_agree and differences.norm() <= _TOLERANCE * values.norm())
