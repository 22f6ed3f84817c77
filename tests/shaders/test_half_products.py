"""fp16 products where drivers may differ: in the bits of NaNs and subnormals, and at overflows."""

import pytest
import torch

from support.kernels import Batch, Const, both, used_kernels
from support.own_kernels import use_own_kernel
from support.reference import assert_close, codes
from tools.workspace import ROOT

MATMUL = ROOT / "shaders/matmul"
# What a driver may do to the halves of a word, once they are fp16 numbers.
CARELESS_UNPACKING = """
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
f16vec2 carelessly_unpacked(uint word) {
  uvec2 halves = uvec2(word & 0xFFFFu, word >> 16), sizes = halves & 0x7FFFu;
  halves = mix(halves, uvec2(0x7E00u), greaterThan(sizes, uvec2(0x7C00u)));
  halves = mix(halves, uvec2(0u), lessThan(sizes, uvec2(0x0400u)));
  return unpackFloat2x16(halves.x | halves.y << 16);
}
#define unpackFloat2x16 carelessly_unpacked
"""


@pytest.fixture(autouse=True, params=["adreno", "mali"])
def fp16_tuning(request, monkeypatch):
    monkeypatch.setenv("VKQ_TUNING", request.param)
    monkeypatch.setenv("VKQ_SLOW_FEATURES", "1")


def product(batch, x, q, scale):
    parameters = [1, 32], Const(torch.full([len(q), q.shape[1] // 32], scale)), None, torch.int8
    weight = both(batch, torch.ops.torchao.dequantize_affine, Const(q), *parameters)
    batch.expect(*both(batch, torch.ops.aten.linear, x, weight, None))


def assert_rounded(actual, expected, label):
    assert_close(actual[0].half(), expected.half(), label)


def test_weights_survive_a_driver_that_changes_nans_and_subnormals(monkeypatch):
    version, rest = (MATMUL / "matmul.comp").read_text().split("\n", 1)
    source = version + CARELESS_UNPACKING + rest
    use_own_kernel(monkeypatch, "matmul_half", source, "-DHALVES", "-I", MATMUL)
    batch = Batch("fp16")
    for bits in (3, 4, 8):
        q = codes([64, 64], torch.int8, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
        product(batch, torch.eye(64), q, 0.25)
    batch.check(assert_rounded)
    assert "matmul_half" in used_kernels(batch)


def test_a_sum_that_overflows_on_its_way_is_right():
    """Each sum passes 65,504, and then comes back."""
    batch, x = Batch("fp16"), torch.full([24, 32], 8192.0)
    q = torch.tensor([7] * 16 + [-7] * 15 + [-3], dtype=torch.int8).repeat(36, 1)
    product(batch, x, q, 0.25)
    batch.check(assert_rounded)
