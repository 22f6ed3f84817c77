"""torchao's affine, float8 and codebook operators, and the range search."""

import torch
import torchao.prototype.quantization.codebook_coreml  # noqa: F401

from tools.benchmarks.conversions import SIDE, against_copy, case
from tools.benchmarks.measure import Run

_ao, _vkq = torch.ops.torchao, torch.ops.vkq


def kernels(run: Run) -> None:
    x, group, rows = torch.randn(SIDE, SIDE), [1, 32], torch.rand(SIDE, 1) + 0.1
    parameters = [torch.rand(SIDE, SIDE // 32) + 0.1, torch.zeros(SIDE, SIDE // 32).char()]
    codes, decode = torch.randint(16, x.shape).int(), torch.ops.quant.dequantize_codebook
    one_book, row_books = torch.randn(1, 1, 16, 1), torch.randn(SIDE, 1, 16, 1)
    float8 = _ao.dequantize_affine_float8_non_decomposed
    held = [
        case("dequantize e4m3fn per row", float8, [x.to(torch.float8_e4m3fn), rows]),
        case("dequantize e5m2 per group", float8, [x.to(torch.float8_e5m2), parameters[0]]),
        case("dequantize codebook per tensor", decode, [codes, one_book], 4, [-1, -1]),
        case("dequantize codebook per row", decode, [codes, row_books], 4, [1, -1]),
    ]
    against_copy(run, "Float8 and codebook decoding at 2048x2048", held, 2)
    others = [
        case(
            "quantize_affine per group",
            lambda x, *rest: _ao.quantize_affine(x, group, *rest, torch.int8),
            [x, *parameters],
        ),
        case(
            "dequantize_affine per group",
            lambda q, *rest: _ao.dequantize_affine(q, group, *rest, torch.int8),
            [x.char(), *parameters],
        ),
        case(
            "choose_qparams_affine", _ao.choose_qparams_affine, [x], "ASYMMETRIC", group, torch.int8
        ),
        case("quantize e4m3fn per row", _ao.quantize_affine_float8_non_decomposed, [x, rows]),
        case("choose_scale_float8 per row", _ao.choose_scale_float8, [x], [1, SIDE]),
        case("quantize_codebook, 4 bits", _vkq.quantize_codebook, [x, row_books], 4, [1, -1]),
        case("choose_qparams_optimized", _vkq.choose_qparams_optimized, [x], 200, 0.16, 4),
    ]
    against_copy(run, "Other kernels at 2048x2048", others, None)
