"""Compiles every kernel family with RADV, a real GPU's compiler, which needs no hardware."""

import itertools
import pickle
import re
import sys
from pathlib import Path

import executorch
import pytest
import torch

from support.kernels import Batch, Const, both, used_kernels
from support.programs import run_command
from support.reference import codes, qd, scales, zeros
from vkq.backend.native import built_file
from vkq.backend.serialization.container import encode
from vkq.backend.serialization.writer import write_plan

aten, ao, ops = torch.ops.aten, torch.ops.torchao, torch.ops.vkq
INT8 = (-128, 127, torch.int8)

# Loading needs no Python beyond this, and so no import of PyTorch.
LOAD = """
import ctypes, pickle, sys
ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
library = ctypes.CDLL(sys.argv[2])
blobs, named = pickle.load(open(sys.argv[3], "rb"))
class Entry(ctypes.Structure):
    _fields_ = [("key", ctypes.c_char_p), ("data", ctypes.c_char_p), ("size", ctypes.c_size_t)]
entries = (Entry * len(named))(*(Entry(k.encode(), v, len(v)) for k, v in named.items()))
for blob in blobs:
    library.vkq_private_load(blob, ctypes.c_size_t(len(blob)), entries, ctypes.c_size_t(len(named)))
"""


def int8_products(batch):
    for rows in (1, 128):
        for bits, group, zero in [
            (4, 32, None),
            (8, 256, None),
            (3, 32, Const(codes([256, 8], low=-4, high=3))),
        ]:
            q = Const(codes([256, 256], low=-(2 ** (bits - 1)), high=2 ** (bits - 1) - 1))
            weight = both(
                batch,
                ao.dequantize_affine,
                q,
                [1, group],
                Const(scales(256, 256 // group)),
                zero,
                torch.int8,
            )
            x = both(
                batch,
                qd.dequantize_per_token,
                codes([rows, 256]),
                scales(rows, 1),
                zeros(rows, 1),
                *INT8,
                torch.float32,
            )
            batch.expect(*both(batch, aten.gelu, both(batch, aten.linear, x, weight, None)))
    for groups, transposed in [(1, False), (4, False), (1, True)]:
        batch.expect(*int8_convolution(batch, groups, transposed))


def int8_convolution(batch, groups, transposed=False):
    x = both(
        batch,
        qd.dequantize_per_tensor,
        codes([1, 64, 14, 14]).contiguous(memory_format=torch.channels_last),
        0.1,
        3,
        *INT8,
    )
    weight = both(
        batch, qd.dequantize_per_tensor, Const(codes([64, 64 // groups, 3, 3])), 0.1, 0, *INT8
    )
    y = both(
        batch, aten.convolution, x, weight, None, [1, 1], [1, 1], [1, 1], transposed, [0, 0], groups
    )
    return both(batch, qd.quantize_per_tensor, both(batch, aten.add.Tensor, y, x), 0.1, 3, *INT8)


def everything_else(batch):
    x, index = torch.randn(128, 256), torch.arange(4)
    parameters = scales(256), zeros(256), 1, *INT8
    batch.add(qd.quantize_per_channel, x, *parameters)
    batch.add(qd.dequantize_per_channel, x.char(), *parameters)
    batch.add(
        qd.quantize_per_tensor.tensor2, x, scales(1), zeros(1), index[0], index[3], torch.int8
    )
    batch.add(qd.choose_qparams.tensor, x, -128, 127, 1e-9, torch.int8)
    batch.add(ops.quantize_codebook, x, torch.randn(1, 1, 16, 1), 4, [-1, -1])
    batch.add(
        ops.dequantize_scaled_codebook,
        codes([8, 8], low=0, high=3),
        torch.randn(4, 1, 1),
        scales(8, 1, 1),
        x.dtype,
    )
    batch.add(ops.choose_qparams_optimized, x[:2], 200, 0.16, 4)
    table = torch.ops.quantized.embedding_bag_4bit_prepack(x)
    batch.add(ops.embedding_rowwise, table, index, 4, 256)
    batch.add(ops.embedding_bag_rowwise, table, index, index, None, 4, 256, "mean", False, -1)
    for rows in (x[:1], x):
        weight = both(
            batch,
            ao.dequantize_affine,
            Const(codes([256, 256], low=-8, high=7)),
            [1, 32],
            Const(scales(256, 8)),
            None,
            torch.int8,
        )
        batch.expect(*both(batch, aten.linear, rows, weight, None))
        batch.add(aten.linear, rows, Const(torch.randn(256, 256)), None)
    for width in (64, 128):
        batch.add(
            aten.scaled_dot_product_attention,
            *torch.randn(3, 1, 2, 16, width),
            torch.rand(16, 16) < 0.5,
        )
    batch.add(aten.native_layer_norm, x, [256], x[0], x[1], 1e-5)
    batch.add(aten._softmax, x, 1, False)
    batch.add(aten.cumsum, x, 1)
    batch.add(aten.upsample_bilinear2d.vec, x.view(1, 128, 16, 16), None, False, [2.0, 2.0])
    batch.expect(*int8_convolution(batch, 64))


def single_dispatches(document, tuning):
    """A plan for each, since pipelines compile in parallel and RADV's reports would interleave."""
    always = document["expressions"].index({"opcode": "Constant", "a": 1, "b": 0})
    for step in document["steps"]:
        classes = [choice["device_class"] for choice in step["choices"]]
        own = tuning.title() if tuning.title() in classes else "Any"
        for choice in step["choices"]:
            for dispatch in choice["dispatches"] if choice["device_class"] == own else ():
                alone = choice | {"condition": always, "dispatches": [dispatch]}
                yield encode(document | {"steps": [step | {"choices": [alone]}]})


def compiled(batch, tuning, folder):
    """RADV's report on each pipeline."""
    plan = write_plan(batch.compile())
    (folder / "plan").write_bytes(
        pickle.dumps((list(single_dispatches(plan.document, tuning)), plan.named_data))
    )
    drivers = sorted(Path("/usr/share/vulkan/icd.d").glob("radeon_icd*.json"))
    assert drivers, "RADV is missing: install mesa-vulkan-drivers"
    runtime = Path(next(iter(executorch.__path__)), "lib", "libexecutorch.so")
    done = run_command(
        *(sys.executable, "-c", LOAD, runtime, built_file("lib/libvkq.so"), folder / "plan"),
        VK_DRIVER_FILES=str(drivers[0]),
        VK_INSTANCE_LAYERS="",
        RADV_FORCE_FAMILY="vangogh",
        RADV_DEBUG="shaders,shaderstats,nocache",
        VKQ_TUNING=tuning,
    )
    reports = done.stderr.split("*** SHADER STATS ***")
    # Each pipeline's instructions come before its statistics.
    return [(code.rsplit("disasm:", 1)[-1], stats) for code, stats in itertools.pairwise(reports)]


@pytest.mark.parametrize("tuning", ["mobile", "desktop"])
def test_no_kernel_spills_and_int8_products_use_the_dot_instruction(tuning, tmp_path):
    products, others = Batch(), Batch()
    int8_products(products)
    everything_else(others)
    reports = [compiled(batch, tuning, tmp_path) for batch in (products, others)]
    kernels = used_kernels(products) | used_kernels(others)
    assert kernels == {path.stem for path in built_file("kernels").iterdir()} - {"copy"}
    assert sum("v_dot4" in code for code, _ in reports[0]) == 9
    assert len(reports[1]) >= len(used_kernels(others))
    for _, stats in reports[0] + reports[1]:
        assert re.findall(r"(?:Spilled [SV]GPRs|Scratch size): (\d+)", stats) == ["0"] * 3, stats[
            :400
        ]
