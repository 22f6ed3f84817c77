import pytest
import torch
from torch.nn import functional as F

from support.passes import try_pass, weights
from tools.random_graphs.program import decoded, per_token
from vkq.backend.fusion.row_quantization import fuse_row_quantization
from vkq.backend.operations.normalize import Normalize


def quantize_for(readers):
    def model(x, codes, scales):
        return readers(x, lambda rows: F.linear(rows, decoded(codes, scales)))

    return try_pass(fuse_row_quantization, model, torch.randn(8, 8), **weights(4, 8))


def test_a_norm_writes_the_codes():
    found = quantize_for(lambda x, linear: linear(per_token(F.layer_norm(x, [8]))))
    (norm,) = found.operations(Normalize)
    assert found.names == ["Normalize", "Matmul"]
    assert norm.quantization is not None
    assert not norm.writes_floats


def with_another_reader(x, linear):
    rounded = per_token(x)
    return linear(rounded), rounded + 1


def with_another_rows_range(x, linear):
    ops, block = torch.ops.torchao, [1, 8]
    qparams = ops.choose_qparams_affine(x.flip(0), "ASYMMETRIC", block, torch.int8)
    q = ops.quantize_affine(x, block, *qparams, torch.int8)
    return linear(ops.dequantize_affine(q, block, *qparams, torch.int8))


def down_the_columns(x, linear):
    return linear(per_token(x).T)


@pytest.mark.parametrize(
    "readers", [with_another_reader, with_another_rows_range, down_the_columns]
)
def test_near_misses(readers):
    assert not quantize_for(readers).changed
