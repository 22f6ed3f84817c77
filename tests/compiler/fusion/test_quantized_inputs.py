import torch
from torch.nn import functional as F

from support.passes import try_pass, weights
from support.reference import qd
from tools.random_graphs.program import decoded
from vkq.backend.fusion.quantized_inputs import absorb_quantized_inputs
from vkq.backend.operations.conversion import Dequantize
from vkq.backend.operations.matmul import Matmul

INT8 = (-128, 127, torch.int8)


def multiply(dequantize, dtype=torch.int8):
    def model(q, pairs, codes, scales):
        return F.linear(dequantize(q, pairs), decoded(codes, scales))

    q, pairs = torch.randint(-99, 99, [8, 8], dtype=dtype), torch.randint(1, 9, [8, 3]).float()
    return try_pass(absorb_quantized_inputs, model, q, pairs, **weights(5, 8))


def test_a_product_reads_codes():
    found = multiply(lambda q, _: qd.dequantize_per_tensor(q, 0.5, 3, *INT8))
    assert found.names == ["Matmul"]
    assert found.operations(Matmul)[0].scaling == (0.5, 3)


def test_scales_and_zero_points_that_lie_side_by_side_in_an_input():
    def dequantize(q, pairs):
        return qd.dequantize_per_token(q, pairs[:, 0:1], pairs[:, 1:2], *INT8, torch.float32)

    assert not multiply(dequantize).operations(Dequantize)


def test_a_scale_for_each_column_is_left():
    found = multiply(lambda q, pairs: qd.dequantize_per_channel(q, pairs[:, 0], None, 1, *INT8))
    assert not found.changed


def test_codes_of_16_bits_are_left():
    def dequantize(q, _):
        return qd.dequantize_per_tensor(q, 0.5, 3, -999, 999, torch.int16)

    assert not multiply(dequantize, torch.int16).changed
