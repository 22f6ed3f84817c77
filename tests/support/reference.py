"""The reference: eager PyTorch on fp32 operands, converted once to the output dtype."""

import torch
from torch.utils._pytree import tree_leaves

import vkq  # noqa: F401  (defines the operators)

qd = torch.ops.quantized_decomposed

FLOATS = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
CODES = [torch.int8, torch.uint8, torch.int16, torch.uint16, torch.int32]


def _widen(argument):
    if isinstance(argument, torch.Tensor) and argument.dtype in FLOATS:
        return argument.float()
    return torch.float32 if isinstance(argument, torch.dtype) and argument in FLOATS else argument


def reference(operator, *args, **kwargs):
    """Results are not yet converted: assert_same does that."""
    return operator(*map(_widen, args), **{k: _widen(v) for k, v in kwargs.items()})


def assert_same(actual, expected, label=""):
    """Value for value, with NaN equal to NaN."""
    for i, (got, wanted) in enumerate(zip(tree_leaves(actual), tree_leaves(expected), strict=True)):
        assert got.shape == wanted.shape, f"{label} result {i}"
        got, wanted = got.double(), wanted.to(got.dtype).double()
        wrong = (got != wanted) & ~(got.isnan() & wanted.isnan())
        assert not wrong.any(), (
            f"{label} result {i}: {int(wrong.sum())} of {wrong.numel()} differ, first at "
            f"{wrong.nonzero()[0].tolist()}: {got[wrong][0].item()} != {wanted[wrong][0].item()}"
        )


def bounds(dtype):
    return torch.iinfo(dtype).min, torch.iinfo(dtype).max


def codes(shape, dtype=torch.int8, low=None, high=None):
    low, high = bounds(dtype) if low is None else (low, high)
    return torch.randint(low, high + 1, shape).to(dtype)


def scales(*shape):
    return torch.rand(shape) * 0.1 + 0.01


def zeros(*shape):
    return torch.randint(-20, 20, shape)


def near_ties(shape, scale, span=140):
    """Values within two ULP of a rounding tie. `scale` broadcasts to `shape`."""
    x = ((torch.randint(-span, span, shape) + 0.5).double() * scale).float()
    return (x.view(torch.int32) + torch.randint(-2, 3, shape, dtype=torch.int32)).view(
        torch.float32
    )


def channels_last(x):
    return x.contiguous(memory_format=torch.channels_last)


def relative_error(actual, expected):
    return float(
        (actual.double() - expected.double()).norm() / expected.double().norm().clamp(min=1e-30)
    )


def assert_close(actual, expected, label=""):
    """For sums and functions: within 2e-5 of the result's size, after its own dtype's rounding."""
    for i, (got, wanted) in enumerate(zip(tree_leaves(actual), tree_leaves(expected), strict=True)):
        if not got.is_floating_point():
            assert_same(got, wanted, f"{label} result {i}")
            continue
        finite = wanted[wanted.isfinite()].double().abs()
        torch.testing.assert_close(
            got.double(),
            wanted.double(),
            rtol=max(2e-5, torch.finfo(got.dtype).eps),
            atol=2e-5 * float(finite.median()) + 1e-7 if finite.numel() else 0,
            equal_nan=True,
            msg=lambda text, i=i: f"{label} result {i}: {text}",
        )


def assert_within_a_step(actual, expected, label=""):
    """For codes. Only values next to a tie may differ."""
    for got, wanted in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        steps = (got.int() - wanted.int()).abs()
        assert got.shape == wanted.shape, label
        assert steps.max() <= 1, label
        assert steps.sum() <= 1 + steps.numel() // 100, label
