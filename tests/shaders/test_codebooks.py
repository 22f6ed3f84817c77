"""dequantize_codebook.comp and quantize_codebook.comp."""

import pytest
import torch
import torchao.prototype.quantization.codebook_coreml  # noqa: F401

from support.kernels import Batch, Const, check
from support.reference import codes

decode, encode = torch.ops.quant.dequantize_codebook, torch.ops.vkq.quantize_codebook


def codebook(shape, block, bits, width=1):
    grid = [
        1 if length == -1 else size // length for size, length in zip(shape, block, strict=True)
    ]
    return torch.randn(*grid, 2**bits, width)


@pytest.mark.parametrize("width", [1, 3, 4])
def test_granularities(width, tuning):
    batch = Batch()
    for shape, block in [
        ((5, 13), [-1, -1]),
        ((5, 67), [1, -1]),
        ((6, 8), [-1, 2]),
        ((6, 9), [3, 3]),
        ((2, 4, 64), [1, 2, 32]),
    ]:
        book, q = codebook(shape, block, 3, width), codes(shape, torch.int32, -8, 7)
        batch.add(decode, q, book, 3, block)
        batch.add(encode, torch.randn(*shape, width), book, 3, block)
    batch.check()


@pytest.mark.parametrize("bits", range(1, 9))
def test_packed_codes_and_the_inverse(bits):
    batch, shape, block = Batch(), (7, 37), [1, -1]
    book, q = codebook(shape, block, bits), codes(shape, torch.int64, 0, 2**bits - 1)
    batch.add(decode, Const(q), Const(book.double()), bits, block, torch.half)
    batch.add(encode, decode(q, book, bits, block), book, bits, block, torch.uint8, expected=q)
    batch.check()


def test_the_first_entry_wins_a_tie():
    book = torch.tensor([3.0, 1.0, 1.0, -1.0]).view(1, 4, 1)
    x = torch.tensor([2.0, 1.0, 0.0, -9.0, torch.nan])
    expected = torch.tensor([0, 1, 1, 3, 0])
    assert encode(x, book, 2, [-1]).tolist() == expected.tolist()
    check(encode, x, book, 2, [-1], expected=expected)


def test_the_largest_search():
    book = torch.randn(1, 256, 64)
    check(encode, book[0, -40:], book, 8, [-1], expected=torch.arange(216, 256))


def test_a_code_outside_the_codebook_is_an_error():
    with pytest.raises(RuntimeError, match="outside its codebook"):
        check(decode, torch.tensor([0, 2]), torch.randn(1, 2, 1), 1, [-1], expected=torch.zeros(2))
